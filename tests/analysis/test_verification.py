import itertools

import numpy as np
import pytest
from sklearn import svm

import margins as mg
from tests.support import EXAMPLES, LEARNERS, blobs, example_problem

BY_NAME = {example["name"]: example for example in EXAMPLES}
FOUR = mg.HardMargin([[1, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1])


def check(name, **answer):
    return mg.verify(example_problem(BY_NAME[name]), **answer)


def found(verdict):
    return {failure.condition: failure.rows for failure in verdict.failures}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["name"])
@pytest.mark.parametrize("parts", ["alpha", "w", "b", "w b", "alpha b", "alpha w b"])
def test_every_part_of_a_right_answer_passes(example, parts):
    answer = {part: example[part] for part in parts.split() if part in example}
    verdict = check(example["name"], **(answer or {"b": example["b"]}))
    assert verdict.ok, verdict
    assert abs(verdict.gap) < 1e-8


@pytest.mark.parametrize(
    "example", [e for e in EXAMPLES if e["published_is_right"]], ids=lambda e: e["name"]
)
def test_what_a_source_rightly_prints_passes(example):
    printed = {k: v for k, v in example["published"].items() if k in ("w", "b", "alpha")}
    solver_output = example["name"] in ("lin_seven_points_polynomial", "zaki_meira_separable")
    marking = {"tol": 0.01} if solver_output else {"decimals": 3}
    assert check(example["name"], **(printed or {"b": example["b"]}), **marking).ok


def test_each_misprint_is_rejected_for_its_reason():
    verdict = check("learning_from_data_exercise_8_13", w=[0, -2], b=1, alpha=[0, None, None])
    assert set(found(verdict)) == {"stationarity"}
    assert check("learning_from_data_exercise_8_13", w=[0, -2], b=1, alpha=[None, 0, None]).ok

    verdict = check("ventura_linear", w=[1, 0], b=-2, alpha=[0.75, 0.75, 0, 0, -3.5, 0, 0, 0])
    assert set(found(verdict)) == {"dual_feasibility", "balance"}
    assert "is -2, but must be 0" in str(verdict)
    assert "penalises b" in " ".join(verdict.notes)

    assert check("mlcourse_outlier_hard_margin", w=["2/3", "2/3"], b="-7/3").ok

    verdict = check("mlcourse_five_points_1d", w=[1], b=-3.75)
    assert found(verdict) == {"primal_feasibility": (2, 3)}
    assert "y·f = 0.25" in str(verdict)
    assert "wrong scale" in verdict.notes[0]

    verdict = check("mlcourse_three_points_dual", alpha=[0.5, 0.5, 1], w=[1.5, 1.5], b=-0.5)
    assert found(verdict) == {"complementary_slackness": (2,)}
    assert "row 2 has α > 0, but lies outside the margin: y·f = 3.5" in str(verdict)


def test_decimals_mark_as_a_teacher_would():
    name, alpha = "five_points_1d_polynomial_variant", [0, 2.5, 0, 7.33, 4.83]
    assert check(name, alpha=alpha, b=9, decimals=2).ok
    assert check(name, alpha=[0, 6.17, 7.33, 0, 1.17], decimals=2).ok  # the other extreme optimum
    assert "primal_feasibility" in found(check(name, alpha=alpha, b=8.5, decimals=2))
    assert not check(name, alpha=[0, 2.5, 0, 7.35, 4.85], b=9, decimals=2).ok
    assert not check(name, alpha=alpha, b=9).ok
    assert not check("cisc3024_three_points", w=[0.66, -1.33], decimals=2).ok
    assert check("cisc3024_three_points", w=[0.67, -1.33], decimals=2).ok


@pytest.mark.parametrize(("b", "ok"), [(-1.1, True), (-1, True), (-1.11, False), (-0.99, False)])
def test_any_b_in_its_interval_passes(b, ok):
    for marking in ({}, {"decimals": 2}):
        assert check("mlcourse_outlier_soft_margin", w=[0.3, 0.3], b=b, **marking).ok is ok


def test_w_of_a_polynomial_kernel_is_over_its_feature_map():
    assert check("haykin_xor_polynomial", w=[0, 0, 0, 0, -(0.5**0.5), 0], b=0).ok


SLIPS = {
    "not the widest": {"w": [1, 0], "b": -2},
    "divide the answer by 2": {"w": [1, 1], "b": -4},
    "opposite sign": {"w": [0.5, 0.5], "b": 2},
    "signs of w and b are reversed": {"w": [-0.5, -0.5], "b": 2},
    "products αᵢyᵢ": {"alpha": [-0.25, 0.25, 0, 0]},
}


@pytest.mark.parametrize("marking", [{}, {"decimals": 2}])
@pytest.mark.parametrize("slip", SLIPS)
def test_a_usual_slip_is_recognised(slip, marking):
    verdict = mg.verify(FOUR, **SLIPS[slip], **marking)
    assert not verdict.ok
    assert [slip in note for note in verdict.notes] == [True]


@pytest.mark.parametrize("problem", LEARNERS.values(), ids=LEARNERS)
def test_every_learner_passes_its_optimum_and_fails_a_spoiled_one(problem):
    solution = problem.primal().solve()
    assert mg.verify(problem, solution).ok
    assert mg.verify(problem, b=solution.b).ok
    assert not mg.verify(problem, b=solution.b + 0.3).ok
    alpha = np.bincount(solution.support, solution.dual_coef, len(solution.alpha))
    alpha = alpha if hasattr(problem, "C") and not hasattr(problem, "loss") else solution.alpha
    assert mg.verify(problem, alpha=alpha.round(3), b=round(solution.b, 3), decimals=3).ok
    assert not mg.verify(problem, alpha=np.roll(alpha, 1)).ok
    assert not mg.verify(problem, alpha=np.roll(alpha, 1).round(3), decimals=3).ok
    if hasattr(solution, "w"):
        assert mg.verify(problem, w=solution.w).ok
        assert mg.verify(problem, w=solution.w.round(2), decimals=2).ok
        assert not mg.verify(problem, w=solution.w + 0.01).ok


def test_a_scikit_learn_model_is_measured():
    X, y = blobs(200, 3)
    problem = mg.SoftMargin(X, y, kernel=mg.RBF(gamma=0.5))
    tight, loose = (svm.SVC(gamma=0.5, tol=tol).fit(X, y) for tol in (1e-9, 0.1))
    assert mg.verify(problem, tight, tol=1e-5).ok
    assert 1e-4 < mg.verify(problem, loose).gap < 0.1
    with pytest.raises(mg.MarginsError, match="same rows and kernel"):
        mg.verify(problem, svm.SVC(gamma=2).fit(X, y))

    linear = svm.LinearSVC().fit(X + 3, y)
    w, b = linear.coef_[0], linear.intercept_[0]
    verdict = mg.verify(mg.SoftMargin(X + 3, y), linear)
    assert verdict.objective == pytest.approx(
        w @ w / 2 + np.maximum(1 - y * ((X + 3) @ w + b), 0).sum()
    )
    assert "penalises b" in str(verdict)
    assert "loss = 'squared_hinge'" in verdict.notes[0]


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("give either", {}),
        ("3 entries", {"w": [1, 2, 3]}),
        ("length 2", {"alpha": [1, 2]}),
        ("not clearly one real number", {"w": ["1/2", "half"]}),
        ("one of them", {"b": 1, "tol": 0.1, "decimals": 2}),
        ("not a fitted SVM", {"estimator": svm.SVC()}),
        ("row numbers", {"support": [4]}),
        ("row numbers", {"support": "all"}),
        ("Give its w", {"b": 1, "any_scale": True}),
    ],
)
def test_a_mistake_in_the_call_is_named(message, arguments):
    with pytest.raises(mg.MarginsError, match=message):
        mg.verify(FOUR, **arguments)


@pytest.mark.parametrize("answer", [{"w": [0.67, 0], "b": "−1"}, {"alpha": [0.22, 0.22]}])
def test_a_rounded_answer_is_told_from_a_wrong_one(answer):
    verdict = mg.verify(mg.HardMargin([[0, 0], [3, 0]], [0, 1]), **answer)
    assert not verdict
    assert ["decimals=2" in note for note in verdict.notes] == [True]


def test_a_blank_answer_is_refused():
    with pytest.raises(mg.MarginsError, match="give either"):
        mg.verify(mg.HardMargin([[0], [3]], [0, 1]), alpha=[None, None])


def test_unsigned_multipliers_of_a_regression_get_a_hint():
    problem = mg.Regression([[0], [1], [2]], [0, 2, 1])
    assert "α − α*" in str(mg.verify(problem, alpha=problem.solve().alpha))


ISLR = mg.HardMargin([[3, 4], [2, 2], [4, 4], [1, 4], [2, 1], [4, 3], [4, 1]], [1] * 4 + [0] * 3)


@pytest.mark.parametrize("kernel", [mg.Linear(), mg.Polynomial(1)], ids=repr)
def test_the_support_of_any_optimum_passes(kernel):
    """The optima are α₁ = 1 + t, α₂ = 3 − t, α₄ = t, α₅ = 4 − t, for t from 0 to 3."""
    problem = ISLR.replace(kernel=kernel)
    subsets = [rows for k in range(2, 5) for rows in itertools.combinations([1, 2, 4, 5], k)]
    passed = [rows for rows in subsets if mg.verify(problem, support=rows)]
    assert passed == [(1, 2, 5), (1, 4, 5), (1, 2, 4, 5)]
    assert found(mg.verify(problem, support={0, 1, 2, 5})) == {"support": (0,)}
    assert not mg.verify(problem, support=[])


def test_a_row_on_the_margin_is_not_always_a_support_vector():
    assert found(check("learning_from_data_exercise_8_13", support=[0, 1, 2])) == {"support": (1,)}
    assert check("learning_from_data_exercise_8_13", support=[True, False, True], b=1).ok


def test_the_margin_is_marked():
    assert mg.verify(ISLR, margin=8**-0.5).ok
    assert mg.verify(ISLR, margin=0.35, decimals=2).ok
    assert found(mg.verify(ISLR, margin=0.36, decimals=2)) == {"margin": ()}
    assert "whole band" in str(mg.verify(ISLR, margin=0.707))
    assert "rounded" in str(mg.verify(ISLR, margin=0.354))


@pytest.mark.parametrize("factor", [1, 0.5, 1e-3, 40])
def test_a_boundary_passes_at_any_scale_if_that_was_asked(factor):
    w = factor * np.array([-2, 2])
    assert mg.verify(ISLR, w=w, b=factor, any_scale=True).ok
    assert mg.verify(ISLR, w=w, b=factor).ok is (factor == 1)
    assert not mg.verify(ISLR, w=w, b=1.1 * factor, any_scale=True).ok
    assert not mg.verify(ISLR, w=w * [1, 1.1], b=factor, any_scale=True).ok


def test_any_scale_does_not_pass_a_classifier_that_gets_every_row_wrong():
    exercise = mg.HardMargin([[1], [2], [6], [9]], [-1, -1, 1, 1])
    verdict = mg.verify(exercise, w=[-1], b=4, any_scale=True)
    assert not verdict.ok
    assert "signs of w and b are reversed" in str(verdict)


def test_a_rounded_unit_normal_passes_at_any_scale():
    assert mg.verify(ISLR, w=[-0.71, 0.71], b=0.35, any_scale=True, decimals=2).ok
    assert not mg.verify(ISLR, w=[-0.71, 0.71], b=0.37, any_scale=True, decimals=2).ok
    assert not mg.verify(ISLR, w=[0, 0], b=0, any_scale=True).ok


def test_an_exact_answer_and_a_line_are_marked_whole():
    assert mg.verify(ISLR, mg.exact(ISLR)).ok
    assert mg.verify(ISLR, mg.LinearClassifier([-2, 2], 1)).ok
    assert not mg.verify(ISLR, mg.LinearClassifier([-2, 2], 0)).ok


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("learner", "peer"), [(mg.Regression, svm.SVR), (mg.NuRegression, svm.NuSVR)]
)
def test_a_regression_from_scikit_learn_is_measured(learner, peer, kernel):
    X, y = blobs(30, 2)
    y = X[:, 0] + y
    problem = learner(X, y, kernel=mg.RBF(gamma=1) if kernel == "rbf" else mg.Linear())
    assert abs(mg.verify(problem, peer(kernel=kernel, gamma=1, tol=1e-9).fit(X, y)).gap) < 1e-5
    assert not mg.verify(problem, peer(kernel=kernel, gamma=1, C=0.1).fit(X, y)).ok


def test_a_w_that_cancels_to_rounding_counts_as_zero():
    """The one positive row lies among the negative ones, so the best f is the constant −1."""
    problem = mg.SoftMargin([[0.1 * 2**0.5], [0.7 * 3**0.5], [0.3 * 5**0.5]], [0, 0, 1])
    solution = problem.solve()
    assert mg.verify(problem, solution).ok
    assert mg.verify(problem, w=[1e-17], b=-1).ok
    assert mg.verify(problem, w=[1e-17], alpha=solution.alpha).ok
    assert mg.verify(problem, support=[0, 1, 2]).ok
    assert not mg.verify(problem, w=[1e-3], b=-1).ok
    assert "f(x) = −1\n" in str(mg.explain(problem))


def test_a_quantile_is_marked_over_the_whole_range_of_b():
    """Two rows lie on each side, so w = C/2·(−0 + 1 − 2 + 3). y − wx has the middle 0.8 to 1.9."""
    problem = mg.Quantile([[0], [1], [2], [3]], [0, 2, 1, 5], C=0.1)
    assert problem.solve().b_interval == pytest.approx((0.8, 1.9))
    assert tuple(map(float, mg.exact(problem).b_interval)) == (0.8, 1.9)
    assert mg.verify(problem, w=[0.1], b=0.8, alpha=[-0.05, 0.05, -0.05, 0.05]).ok
    assert not mg.verify(problem, w=[0.1], b=0.79).ok
    assert mg.verify(problem, problem.primal().solve()).ok


def test_rows_of_one_label_are_marked():
    """Through the origin, the shortest w with w·(2, 0) ≥ 1 and w·(0, 2) ≥ 1 is (1/2, 1/2)."""
    problem = mg.HardMargin([[2, 0], [0, 2], [3, 3]], [1, 1, 1], fit_intercept=False)
    assert mg.verify(problem, w=[0.5, 0.5], alpha=[0.25, 0.25, 0], support=[0, 1]).ok
    assert not mg.verify(problem, w=[1, 1]).ok
    assert "w = 1/4 (2, 0) + 1/4 (0, 2) = (1/2, 1/2)" in str(mg.explain(problem))


def test_a_learner_without_a_constraint_for_each_row_is_marked_by_its_w():
    """The one pair is 3 apart, so the least w that parts it by 1 is 1/3."""
    problem = mg.Ranking([[1], [4]], [(1, 0)])
    assert mg.verify(problem, w=["1/3"], b=0, margin=3).ok
    assert mg.verify(problem, w=[0.33], decimals=2).ok
    assert mg.verify(problem, problem.dual().solve()).ok
    for wrong in ({"w": [0.33]}, {"w": ["1/3"], "b": 1}, {"margin": 6}):
        assert not mg.verify(problem, **wrong).ok
    assert not mg.verify(problem, problem.replace(C=0.01).solve()).ok
    with pytest.raises(mg.MarginsError, match="w= or margin="):
        mg.verify(problem, alpha=[1, 1])


@pytest.mark.parametrize("root", ["sqrt(2)", "√2", "2/√2", "2^(1/2)", "2√2/2", " √(3 − 1)"])
def test_a_margin_may_be_written_with_a_root(root):
    """The hulls are (3, 3) − (1, 1) apart, which is 2√2."""
    problem = mg.HardMargin([[3, 3], [1, 1]], [1, -1])
    assert mg.verify(problem, margin=root).ok
    assert "whole band" in mg.verify(problem, margin=f"2*({root})").notes[0]


def test_every_part_may_be_written_with_a_root():
    problem = mg.HardMargin([[0, 0], [2**0.5, 0]], [-1, 1])
    assert mg.verify(problem, w=["√2", 0], b="−√1", alpha=[None, "sqrt(4)/2"]).ok
    assert not mg.verify(problem, w=["√3", 0]).ok


@pytest.mark.parametrize(
    "text", ["sqrt(-1)", "1/0", "9^9^9", "1/2√2", "abs(2)", "(2).real", "2j", "", "1+" * 500 + "1"]
)
def test_text_that_is_no_plain_arithmetic_is_refused(text):
    with pytest.raises(mg.InputError, match=r"margin has .* not clearly one real number"):
        mg.verify(mg.HardMargin([[3, 3], [1, 1]], [1, -1]), margin=text)
