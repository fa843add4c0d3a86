"""Small inputs on which other libraries fail. Each lists the reports that it is modelled on."""

import numpy as np
import pytest

import margins as mg
from tests.support import CASES, WAYS, kernel_of

LEARNERS = {
    "hard_margin": mg.HardMargin,
    "soft_margin": mg.SoftMargin,
    "nu_svc": mg.NuMargin,
    "svr": mg.Regression,
    "one_class": mg.OneClass,
}


def solve(case, way):
    given = {name: value for name, value in case["input"].items() if name != "X_test"}
    return WAYS[way](LEARNERS[case["task"]](**{**given, "kernel": kernel_of(given["kernel"])}))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "case", [case for case in CASES if case["task"] in LEARNERS], ids=lambda case: case["id"]
)
def test_case_holds(case, way):
    expected, tolerance = case["expected"], case["tolerance"]
    if "error" in expected:
        with pytest.raises(mg.MarginsError, match=expected["error"]):
            solve(case, way)
        return
    solution = solve(case, way)
    assert solution.status == "optimal"
    X_test = case["input"].get("X_test")
    found = {
        "decision": lambda: solution.decision_function(X_test),
        "predictions": lambda: solution.predict(X_test),
    }
    for name in expected.keys() - {"most_probable", "b_interval"}:
        value = found[name]() if name in found else getattr(solution, name)
        if name in ("support", "predictions"):
            assert value.tolist() == expected[name], name
        else:
            allowed = tolerance["atol"] + tolerance["rtol"] * np.abs(expected[name]).max()
            np.testing.assert_allclose(value, expected[name], rtol=0, atol=allowed, err_msg=name)
    if "b_interval" in expected:
        low, high = expected["b_interval"]
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        assert solution.b_interval == pytest.approx((low, high))
        assert solution.b == pytest.approx(np.mean([e for e in (low, high) if np.isfinite(e)]))
