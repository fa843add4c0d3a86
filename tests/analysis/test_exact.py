import itertools
from fractions import Fraction as F

import numpy as np
import pytest
from scipy.optimize import linprog

import margins as mg
from margins import textbook
from tests.support import EXAMPLES, blobs, example_problem

RATIONAL = [example for example in EXAMPLES if example["kernel"]["kind"] != "rbf"]


@pytest.mark.parametrize("example", RATIONAL, ids=lambda example: example["name"])
def test_a_worked_example_gives_its_fractions(example):
    answer = mg.exact(example_problem(example))
    assert (answer.b, answer.objective) == (F(example["b"]), F(example["objective"]))
    assert (answer.alpha_unique, answer.b_unique) == (example["alpha_unique"], example["b_unique"])
    assert answer.b_interval == tuple(map(F, example.get("b_range", [example["b"]] * 2)))
    if "w" in example:
        assert answer.w == tuple(map(F, example["w"]))
    lows, highs = (example.get(end, example["alpha"]) for end in ("alpha_min", "alpha_max"))
    for alpha, low, high in zip(answer.alpha, lows, highs, strict=True):
        assert type(alpha) is F
        assert F(low) <= alpha <= F(high)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["name"])
def test_the_textbook_has_the_example(example):
    ours = textbook.example(example["name"])
    assert ours.source == example["source"]
    assert float(ours.answer["objective"]) == pytest.approx(float(F(example["objective"])))
    assert ours.problem.solve().objective == pytest.approx(float(F(example["objective"])))


def test_fractions_are_kept_in_every_argument():
    """Two points d apart, with α at C: w = Cd, and the objective is 2C − ½(Cd)²."""
    problem = mg.SoftMargin([["1/3"], [F(1, 7)]], [1, 0], C="2/3", sample_weight=["1/9", F(1, 9)])
    C, d = F(2, 27), F(4, 21)
    answer = mg.exact(problem)
    assert (answer.alpha, answer.w) == ((C, C), (C * d,))
    assert answer.objective == 2 * C - (C * d) ** 2 / 2
    assert mg.exact(mg.HardMargin([[0.1], [0.4]], [0, 1])).w == (F(20, 3),)


def alpha_ranges(problem, solution):
    """The least and the greatest of each α over all optima, by linear programs."""
    y, K = problem._signs, problem.kernel(problem.X)
    rows = np.vstack([K * y, np.ones(len(y)), *[y] * problem.fit_intercept])
    bounds = (0, getattr(problem, "C", None))
    return [
        linprog(sign * unit, A_eq=rows, b_eq=rows @ solution.alpha, bounds=bounds).fun * sign
        for unit, sign in itertools.product(np.eye(len(y)), (1, -1))
    ]


@pytest.mark.parametrize("seed", range(150))
def test_exact_and_solve_agree_on_small_integer_problems(seed):
    random = np.random.default_rng(seed)
    n, d = random.integers(2, 10), random.integers(1, 4)
    X, y = random.integers(-2, 3, (n, d)), np.append([0, 1], random.integers(0, 2, n - 2))
    kernel = [mg.Linear(), mg.Polynomial(2, coef0=1), mg.Linear() + 0.5 * mg.Polynomial(3)][
        seed % 3
    ]
    shared = {"kernel": kernel, "fit_intercept": seed % 7 > 0}
    squared = seed % 10 == 1
    loss = "squared_hinge" if squared else "hinge"
    problem = mg.SoftMargin(X, y, C=random.choice([0.1, 0.5, 1, 4]), loss=loss, **shared)
    if seed % 4 == 0:
        try:
            (problem := mg.HardMargin(X, y, **shared)).solve()
        except mg.NotSeparableError:
            with pytest.raises(mg.NotSeparableError):
                mg.exact(problem)
            return
    answer, solution = mg.exact(problem), problem.solve()
    assert float(answer.objective) == pytest.approx(solution.objective, rel=1e-9)
    assert [float(end) for end in answer.b_interval] == pytest.approx(solution.b_interval, abs=1e-7)
    assert mg.verify(problem, alpha=answer.alpha, b=answer.b).ok
    if not squared:
        spread = np.ptp(np.reshape(alpha_ranges(problem, solution), (-1, 2)), axis=1).max()
        assert answer.alpha_unique == (spread < 1e-6)


def test_a_wrong_numerical_start_is_corrected():
    """The third row is 1e-14 nearer the boundary, which float64 cannot weigh."""
    tiny = F(1, 10**14)
    answer = mg.exact(mg.HardMargin([[0], [2], [2 - tiny], [2 - tiny / 2]], [0, 1, 1, 1]))
    assert (answer.support, answer.w) == ((0, 2), (2 / (2 - tiny),))


@pytest.mark.parametrize("root", [1.4142, np.sqrt(2), 1 / 3])
def test_a_rounded_number_is_pointed_out(root):
    with pytest.warns(mg.MarginsWarning, match="rounded"):
        mg.exact(mg.HardMargin([[0], [root]], [0, 1]))


REFUSED = {
    "irrational": mg.HardMargin([[0], [1]], [0, 1], kernel=mg.RBF(gamma=1) + mg.Linear()),
    "300 rows": mg.SoftMargin(*blobs(301, 2)),
    "60 free": mg.HardMargin(np.eye(70), np.arange(70) % 2),
    "3,000 digits": mg.HardMargin([[0.123456789], [1]], [0, 1], kernel=mg.Polynomial(900)),
    "L2 penalty": mg.SoftMargin([[0], [1]], [0, 1], penalty="l1"),
    "PSD": mg.SoftMargin(
        [[0, 0, 0], [0, 1, 1], [0, 1, "99999999999/100000000000"]],
        [0, 1, 1],
        kernel=mg.Precomputed(),
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_problem_beyond_exact_arithmetic_is_refused(message):
    with pytest.raises(mg.MarginsError, match=message):
        mg.exact(REFUSED[message])


def test_the_margin_is_half_the_distance_between_two_points():
    assert mg.exact(mg.HardMargin([[0, 0], [3, 4]], [0, 1])).margin == pytest.approx(2.5)
