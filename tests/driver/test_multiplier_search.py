"""Budgets on a sum of losses, and levels that all the losses share."""

import tracemalloc
import warnings

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import margins as mg
from margins._driver import multiplier_search
from margins._duality import elimination
from tests.formulation import drawn
from tests.support import blobs

X, y = blobs(260, 3)
t = X[:, 0] + np.sin(3 * X[:, 1])
ODD = X[:, 2] > 0


def hinges(f, rows=slice(None)):
    return cp.pos(1 - cp.multiply(y, f(X)))[rows]


def with_slack(f):
    slack = cp.Variable(len(y), nonneg=True)
    return 0, {"budget": cp.sum(slack) <= 130, "margin": cp.multiply(y, f(X)) >= 1 - slack}


PROBLEMS = {
    "Neyman-Pearson": lambda f: (
        cp.sum(hinges(f, y > 0)),
        {"budget": cp.mean(hinges(f, y < 0)) <= 0.2},
    ),
    "slack": with_slack,
    "idle": lambda f: (cp.sum(hinges(f)), {"budget": cp.mean(hinges(f, y < 0)) <= 5}),
    "two": lambda f: (
        cp.sum(hinges(f, y > 0)),
        {"budget": cp.mean(hinges(f, y < 0)) <= 0.3, "other": cp.norm1(t / 9 - f(X)) <= 200},
    ),
    "and a hard constraint": lambda f: (
        cp.sum(hinges(f, y > 0)),
        {"budget": cp.mean(hinges(f, y < 0)) <= 0.2, "even": cp.mean(f(X)[ODD]) == -0.6},
    ),
    "worst group": lambda f: (cp.maximum(cp.sum(hinges(f, ODD)), cp.sum(hinges(f, ~ODD))), {}),
    "worst rows": lambda f: (cp.sum_largest(cp.abs(t - f(X)), 40), {}),
    "level at a kink": lambda f: (cp.sum_largest(hinges(f), 220), {}),
}


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_search_ends_at_clarabels_optimum(name, kernel):
    f, plain = mg.Function(drawn.KERNELS[kernel][0]), drawn.Plain(kernel, X)
    (loss, named), (plain_loss, plain_named) = PROBLEMS[name](f), PROBLEMS[name](plain)
    solution = mg.minimize(f.norm_squared / 2 + loss, **named).solve()
    objective = cp.Minimize(plain.norm_squared / 2 + plain_loss)
    _, optimum = drawn.by_clarabel(cp.Problem(objective, list(plain_named.values())))
    assert (solution.status, solution.steps[-1].solver) == ("optimal", "cutting planes")
    assert solution.objective == pytest.approx(optimum, rel=1.1e-6)
    if named:
        assert named["budget"].violation() <= 1e-6
        price = plain_named["budget"].dual_value
        assert_allclose(solution.multipliers["budget"], price, rtol=0.02, atol=1e-3)


def test_a_budget_that_no_hyperplane_meets_is_named():
    f = mg.Function()
    with pytest.raises(mg.MarginsError, match="infeasible: nothing meets budget"):
        mg.minimize(f.norm_squared, budget=cp.mean(hinges(f)) <= 0.05).solve()


def test_a_warm_start_is_checked_and_said_to_be_of_no_use():
    f = mg.Function()
    primal = mg.minimize(f.norm_squared, budget=cp.mean(hinges(f)) <= 0.6)
    assert "of no use" in primal.solve(warm_start=primal.solve()).steps[0].note
    with pytest.raises(mg.MarginsError, match="warm_start must be"):
        primal.solve(warm_start="yes")


def test_the_derivation_holds_no_square_array():
    X, y = blobs(3000, 2)
    f = mg.Function()
    primal = mg.minimize(f.norm_squared, b=cp.mean(cp.pos(1 - cp.multiply(y, f(X)))) <= 0.6)
    tracemalloc.start()
    primal.dual()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(y) ** 2


@pytest.mark.parametrize("seed", range(60, 90))
def test_random_problems_in_which_a_few_links_make_a_linking_variable(seed, monkeypatch):
    for module in (multiplier_search, elimination):
        monkeypatch.setattr(module, "LEAST_LINKS", 4)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ended = drawn.outcomes(seed)
    assert set(ended) <= {"optimal", "infeasible", "unbounded", "optimum of 0", "no reference"}
