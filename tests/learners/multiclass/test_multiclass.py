"""One against one and one against the rest."""

import dataclasses
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_svmlight_files
from sklearn.multiclass import OneVsRestClassifier

import margins as mg
from tests.support import CASES, data_path, kernel_of

RBF = mg.RBF(gamma=0.5)


def classes(n=80, k=4, *, spread=1.0, seed=0):
    """Gaussian classes of unequal sizes, around points on a circle."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n) % (k + 1) % k)
    centres = 2 * np.column_stack([np.cos(2 * np.pi * y / k), np.sin(2 * np.pi * y / k)])
    return centres + spread * random.standard_normal((n, 2)), y


X, y = classes()
NEW = classes(30, seed=1)[0]


@pytest.mark.parametrize("route", ["auto", "osqp", "working_set"])
@pytest.mark.parametrize(
    "case", [case for case in CASES if case["task"] == "multiclass"], ids=lambda case: case["id"]
)
def test_case_holds(case, route):
    given, expected, tolerance = dict(case["input"]), case["expected"], case["tolerance"]
    X_test = given.pop("X_test")
    result = mg.Multiclass(**{**given, "kernel": kernel_of(given["kernel"])}).solve(route=route)
    assert result.status == "optimal"
    assert result.predict(X_test).tolist() == expected["predictions"]
    if "decision" in expected:
        np.testing.assert_allclose(
            result.decision_function(X_test), expected["decision"], **tolerance
        )


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_one_against_one_matches_libsvm_with_balanced_weights(kernel, layout):
    peer = svm.SVC(C=3, kernel=kernel, gamma=0.5, class_weight="balanced", tol=1e-9).fit(X, y)
    ours = RBF if kernel == "rbf" else mg.Linear()
    result = mg.Multiclass(layout(X), y, C=3, kernel=ours, class_weight="balanced").solve()
    assert list(result.solutions) == list(combinations(range(4), 2))
    np.testing.assert_allclose(
        result.decision_function(layout(NEW)),
        -peer.set_params(decision_function_shape="ovo").decision_function(NEW),
        atol=1e-4,
    )
    peer.set_params(decision_function_shape="ovr", break_ties=True)
    assert result.predict(NEW).tolist() == peer.predict(NEW).tolist()


def test_one_against_the_rest_matches_libsvm():
    peer = OneVsRestClassifier(svm.SVC(gamma=0.5, tol=1e-9)).fit(X, y)
    result = mg.Multiclass(X, y, strategy="ovr", kernel=RBF).solve()
    assert list(result.solutions) == [0, 1, 2, 3]
    np.testing.assert_allclose(
        result.decision_function(NEW), peer.decision_function(NEW), atol=1e-5
    )
    assert result.predict(NEW).tolist() == peer.predict(NEW).tolist()


@pytest.mark.parametrize(
    ("learner", "arguments"),
    [
        (mg.HardMargin, {"kernel": mg.RBF(gamma=3)}),
        (mg.NuMargin, {"nu": 0.4, "kernel": RBF}),
        (mg.SoftMargin, {"loss": "squared_hinge", "fit_intercept": False}),
    ],
)
def test_a_pair_is_the_learner_on_its_rows_and_speaks_in_the_callers_rows(learner, arguments):
    result = mg.Multiclass(X, y, learner=learner, **arguments).solve()
    rows = np.flatnonzero((y == 1) | (y == 3))
    alone, pair = learner(X[rows], y[rows], **arguments).dual().solve(), result.solutions[1, 3]
    assert pair.objective == pytest.approx(alone.objective, rel=1e-6)
    assert pair.support.tolist() == rows[alone.support].tolist()
    assert pair.support.tolist() == np.flatnonzero(pair.alpha).tolist()
    np.testing.assert_array_equal(pair.support_vectors, X[pair.support])
    np.testing.assert_allclose(pair.slack[rows], alone.slack, atol=1e-6)
    np.testing.assert_allclose(pair.multipliers["margin"], pair.alpha)
    np.testing.assert_allclose(result.decision_function(NEW)[:, 4], pair.decision_function(NEW))
    assert set(pair.predict(NEW)) == {1, 3}


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
def test_a_precomputed_kernel_gives_the_same_model(strategy):
    direct = mg.Multiclass(X, y, strategy=strategy, kernel=RBF).solve()
    result = mg.Multiclass(RBF(X), y, strategy=strategy, kernel=mg.Precomputed()).solve()
    expected = direct.decision_function(NEW)
    np.testing.assert_allclose(result.decision_function(RBF(NEW, X)), expected, atol=1e-8)
    last = list(result.solutions.values())[-1]
    np.testing.assert_allclose(last.decision_function(RBF(NEW, X)), expected[:, -1], atol=1e-8)


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
def test_weights_equal_repeats_and_a_weightless_class_is_left_out(strategy):
    counts = np.random.default_rng(0).integers(0, 4, len(y)) * (y != 2)
    problem = mg.Multiclass(X, y, strategy=strategy, kernel=RBF, class_weight="balanced")
    weighted = problem.replace(sample_weight=counts).solve()
    repeated = problem.replace(X=X.repeat(counts, axis=0), y=y.repeat(counts)).solve()
    assert weighted.model.classes.tolist() == [0, 1, 3]
    np.testing.assert_allclose(
        weighted.decision_function(NEW), repeated.decision_function(NEW), atol=1e-8
    )


def test_text_labels_and_column_names_reach_the_model():
    names = np.array(["d", "c", "b", "a"])
    problem = mg.Multiclass(pd.DataFrame(X, columns=["u", "v"]), names[y].tolist()).replace(C=2)
    result = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(problem)).solve()))
    swapped = pd.DataFrame(NEW[:, ::-1], columns=["v", "u"])
    expected = names[mg.Multiclass(X, y, C=2).solve().predict(NEW)]
    assert result.predict(swapped).tolist() == expected.tolist()
    pair = result.solutions["a", "c"]
    assert pair.predict(swapped).tolist() == pair.predict(NEW).tolist()


def test_each_support_vector_is_held_once():
    result = mg.Multiclass(X, y, kernel=RBF).solve()
    supports = [set(solution.support) for solution in result.solutions.values()]
    assert len(result.model._function.vectors) == len(set().union(*supports))
    assert len(set().union(*supports)) < sum(map(len, supports))


def test_the_answer_does_not_depend_on_the_threads():
    problem = mg.Multiclass(X, y, kernel=RBF)
    one, three = (problem.solve(threads=count).decision_function(NEW) for count in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_problem_is_immutable_and_replace_changes_a_copy():
    problem = mg.Multiclass(X, y, C=2, fit_intercept=False)
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.C = 3
    assert (problem.replace(C=5).C, problem.C) == (5, 2)
    assert repr(problem.replace(learner=mg.HardMargin)) == (
        "Multiclass(80 × 2, 4 classes, strategy='ovo', learner=HardMargin, kernel=Linear(), "
        "fit_intercept=False)"
    )


def test_a_warm_start_reaches_the_same_answer_in_fewer_steps():
    problem = mg.Multiclass(X, y, kernel=RBF)
    cold = problem.solve()
    warm = problem.solve(warm_start=cold)
    np.testing.assert_allclose(warm.decision_function(NEW), cold.decision_function(NEW), atol=1e-9)
    assert warm.solutions[0, 1].steps[0].iterations < cold.solutions[0, 1].steps[0].iterations
    with pytest.raises(mg.MarginsError, match="same classes and strategy"):
        problem.replace(strategy="ovr").solve(warm_start=cold)


def test_a_pair_that_overlaps_is_named_with_a_proof_in_the_callers_rows():
    points, labels = [[9, 9], [0, 0], [8, 9], [2, 2], [1, 1]], ["a", "b", "a", "b", "c"]
    message = r"classes 'b' and 'c'.*\(1, 1\).*rows 1, 3 and row 4"
    with pytest.raises(mg.NotSeparableError, match=message) as caught:
        mg.Multiclass(points, labels, learner=mg.HardMargin).solve()
    np.testing.assert_allclose(caught.value.weights, [0, 0.5, 0, 0.5, 1])


def test_the_time_limit_gives_one_warning_and_a_model():
    with pytest.warns(mg.MarginsWarning, match=r"6 of 6 .* time limit.*\(0, 1\)") as caught:
        result = mg.Multiclass(X, y, kernel=RBF).solve(time_limit=1e-9)
    assert len(caught) == 1
    assert result.status == "time_limit"
    assert set(result.predict(NEW)) <= set(y)


def test_an_indefinite_kernel_is_refused_unless_allowed():
    problem = mg.Multiclass(X, y, kernel=mg.Sigmoid(1.0, -1.0))
    with pytest.raises(mg.MarginsError, match=r"classes 0 and 1.*not positive semidefinite"):
        problem.solve()
    with pytest.warns(mg.MarginsWarning, match="6 of 6") as caught:
        assert problem.solve(allow_indefinite=True).status != "optimal"
    assert len(caught) == 1


def test_there_is_one_progress_bar(capsys):
    mg.Multiclass(X, y).solve(progress=True)
    shown = capsys.readouterr().err
    assert "6/6" in shown
    assert "gap" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "all"}, "'ovo', 'ovr'"),
        ({"learner": mg.Regression}, "SoftMargin, HardMargin or NuMargin"),
        ({"nu": 0.5}, "SoftMargin has no nu"),
        ({"C": 0}, "greater than 0"),
        ({"penalty": "l1", "kernel": RBF}, "linear kernel"),
        ({"learner": mg.HardMargin, "class_weight": "balanced"}, "takes no weights"),
        ({"learner": mg.NuMargin, "nu": 0.7}, "largest feasible nu is 0.666"),  # 2·16/(16 + 32)
        ({"learner": mg.NuMargin, "strategy": "ovr"}, "largest feasible nu is 0.4,"),  # 2·16/80
        ({"y": np.zeros(80)}, "only one class"),
        ({"sample_weight": y == 0}, "only one class with any weight"),
        ({"class_weight": {7: 1}}, "names 7"),
        ({"kernel": mg.Precomputed()}, "square"),
        ({"y": X[:, 0]}, "continuous quantity, use Regression"),
        ({"X": np.zeros((1001, 1)), "y": np.arange(1001)}, "limit is 1,000 classes"),
    ],
)
def test_bad_arguments_are_refused_when_the_problem_is_made(arguments, message):
    with pytest.raises(mg.MarginsError, match=message):
        mg.Multiclass(**{"X": X, "y": y, **arguments})


def test_pendigits_gets_as_many_right_as_libsvm():
    files = [data_path(f"multiclass/{name}") for name in ("pendigits", "pendigits.t")]
    X, y, X_test, y_test = load_svmlight_files(files)
    result = mg.Multiclass(X / 100, y, kernel=mg.RBF(gamma=1), C=8).solve()
    assert result.status == "optimal"
    # scikit-learn gets 3443 by giving tied votes to the first class, and 3442 with break_ties.
    votes = np.zeros((len(y_test), 10))
    for (i, j), f in zip(result.solutions, result.decision_function(X_test / 100).T, strict=True):
        votes[np.arange(len(f)), np.where(f > 0, int(j), int(i))] += 1
    assert (votes.argmax(axis=1) == y_test).sum() == 3443
    assert (result.predict(X_test / 100) == y_test).sum() == 3442
