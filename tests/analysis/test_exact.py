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
        least, most = np.reshape(alpha_ranges(problem, solution), (-1, 2)).T
        assert answer.alpha_unique == ((most - least).max() < 1e-6)
        assert answer.essential_support == tuple(np.flatnonzero(least > 1e-7))
        assert answer.possible_support == tuple(np.flatnonzero(most > 1e-7))
        assert mg.verify(problem, support=answer.possible_support).ok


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


ISLR = mg.HardMargin([[3, 4], [2, 2], [4, 4], [1, 4], [2, 1], [4, 3], [4, 1]], [1] * 4 + [0] * 3)


def test_both_supports_are_given_where_alpha_is_not_unique():
    """Four rows lie on the margin. Without row 1 or row 5 the band could turn and widen."""
    answer = mg.exact(ISLR)
    assert (answer.essential_support, answer.possible_support) == ((1, 5), (1, 2, 4, 5))
    assert [i for i in range(7) if mg.exact(ISLR.without_rows(i)).w != answer.w] == [1, 5]
    text = " ".join(str(mg.explain(ISLR)).split())
    assert "every optimum, is rows 1, 5" in text
    assert "some optimum, is rows 1, 2, 4, 5" in text
    assert "essential" not in str(mg.explain(ISLR.without_rows(2)))


def test_an_exact_answer_predicts_in_fractions():
    answer = mg.exact(mg.HardMargin([[0], [3]], ["no", "yes"]))  # f = 2x/3 − 1
    rows = [["3/2"], [F(1, 7)], [1.6]]
    assert answer.decision_function(rows).tolist() == [0, F(-19, 21), F(1, 15)]
    assert answer.predict(rows).tolist() == ["no", "no", "yes"]
    with pytest.raises(mg.MarginsError, match="features"):
        answer.predict([[1, 2]])


def test_a_regression_in_fractions():
    """The flattest line within 1/10 of (0, 0) and (2, 3) runs from (0, 1/10) to (2, 29/10)."""
    answer = mg.exact(mg.Regression([[0], [2]], [0, 3]))
    assert (answer.w, answer.b, answer.dual_coef) == ((F(7, 5),), F(1, 10), (F(-7, 10), F(7, 10)))
    assert answer.predict([[1]]).tolist() == [F(3, 2)]


@pytest.mark.parametrize(
    "phi",
    [lambda x: [x[0], x[0] ** 2], lambda X: np.c_[X, X**2], lambda x: [x[0], np.sqrt(x[0] ** 4)]],
)
def test_w_is_over_a_feature_map(phi):
    """x² is 0 in one class and 9 in the other, so f = 2x²/9 − 1."""
    answer = mg.exact(mg.HardMargin([[-3], [0], [3]], [1, 0, 1], kernel=mg.Mapped(phi)))
    assert (answer.w, answer.b) == ((0, F(2, 9)), -1)
    assert answer.decision_function([[1]]).tolist() == [F(-7, 9)]


SQUARES = mg.Mapped(lambda x: 0.1 * x**2)


@pytest.mark.parametrize(
    "kernel",
    [
        SQUARES + 4 * mg.Linear() + 1,
        SQUARES * mg.Linear().on([1]),
        (SQUARES + mg.Linear()).on([0]) ** 2,
        mg.Polynomial(2, gamma=2, coef0=1).on([0]),
    ],
    ids=range(4),
)
def test_kernel_arithmetic_gives_the_numerical_answer(kernel):
    X = np.random.default_rng(0).integers(-4, 5, (9, 2))
    problem = mg.SoftMargin(X, np.arange(9) % 2, kernel=kernel)
    answer, solution = mg.exact(problem), problem.solve()
    assert float(answer.objective) == pytest.approx(solution.objective)
    assert answer.decision_function(X / 2).astype(float) == pytest.approx(
        solution.decision_function(X / 2)
    )
    if not isinstance(kernel, type(SQUARES**2)):  # a power's map has √2 in it
        assert np.array(answer.w, float) == pytest.approx(solution.w)


def test_an_irrational_map_is_refused():
    with pytest.raises(mg.MarginsError, match="irrational"):
        mg.exact(mg.HardMargin([[1], [2]], [0, 1], kernel=mg.Mapped(np.sqrt)))


def test_a_map_with_a_root_has_rational_multipliers():
    """φ(x) = (1, √2·x, x²) is the map of (1 + uv)². Here K = 1, 1, 25."""
    phi = mg.Mapped(lambda x: (1, 2**0.5 * x[0], x[0] ** 2))
    answer = mg.exact(mg.HardMargin([[0], [2]], [-1, 1], kernel=phi))
    assert (answer.alpha, answer.b) == ((F(1, 12), F(1, 12)), -1)
    assert answer.decision_function([[0], ["1/2"]]).tolist() == [-1, F(-3, 4)]
    with pytest.raises(mg.MarginsError, match="short vector"):
        _ = answer.w
