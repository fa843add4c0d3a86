import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support import EXAMPLES, WAYS, example_problem, numbers

each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["name"])


@each_example
@pytest.mark.parametrize("way", WAYS)
def test_every_route_gives_the_known_answer(example, way):
    solution = WAYS[way](example_problem(example))
    assert solution.status == "optimal"
    for name in {"objective", "w", "b", "slack"} & example.keys():
        assert_allclose(getattr(solution, name), numbers(example[name]), rtol=0, atol=1e-8)
    if "b_range" in example:
        assert_allclose(solution.b_interval, numbers(example["b_range"]), rtol=0, atol=1e-8)
    if example["alpha_unique"]:
        assert_allclose(solution.alpha, numbers(example["alpha"]), rtol=0, atol=1e-8)
        assert solution.support.tolist() == example["support"]
    else:
        assert np.all(solution.alpha >= numbers(example["alpha_min"]) - 1e-8)
        assert np.all(solution.alpha <= numbers(example["alpha_max"]) + 1e-8)


@each_example
@pytest.mark.parametrize("side", ["primal", "dual"])
def test_osqp_alone_reaches_the_known_objective(example, side):
    solution = getattr(example_problem(example), side)().solve(finish=False)
    assert solution.steps[-1].solver == "OSQP"
    assert solution.steps[-1].objective == pytest.approx(numbers(example["objective"]), rel=1e-6)
    assert solution.objective == pytest.approx(numbers(example["objective"]), rel=1e-6)
