"""Logistic regression, against scikit-learn's."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold

import margins as mg
from margins import estimators, plot
from tests.model.test_onnx import assert_same
from tests.support import WAYS

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((80, 3))
T = X @ [1, -1, 0.5] + RANDOM.logistic(size=80) / 2
TWO, THREE = np.where(T > 0.8, "yes", "no"), np.array(list("cab"))[np.digitize(T, [-1, 0.5])]
WEIGHTS = np.arange(80) % 3
FOLDS = KFold(2, shuffle=True, random_state=0)
LABELS = pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])


def peer(**arguments):
    return LogisticRegression(solver="newton-cg", tol=1e-10, **arguments)


def objective(fitted, rows, y, weights=None):
    loss = log_loss(y, fitted.predict_proba(rows), normalize=False, sample_weight=weights)
    return np.square(fitted.coef_).sum() / 2 + fitted.C * loss


@LABELS
@pytest.mark.parametrize("way", [*WAYS.values(), mg.Logistic.solve], ids=[*WAYS, "auto"])
def test_the_optimum_and_the_probabilities_are_scikit_learns(way, y):
    expected = peer(C=2).fit(X, y, WEIGHTS)
    solution = way(mg.Logistic(X, y, C=2, sample_weight=WEIGHTS))
    assert solution.objective == pytest.approx(objective(expected, X, y, WEIGHTS), rel=1e-6)
    assert_allclose(solution.predict_proba(X), expected.predict_proba(X), atol=1e-3)
    assert_array_equal(solution.predict(X), expected.predict(X))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", [mg.Linear(), mg.RBF(gamma=0.5)], ids=repr)
def test_the_shortcut_solves_the_form_that_is_derived_from_the_primal(kernel, fit_intercept):
    weights = {"sample_weight": WEIGHTS, "class_weight": "balanced"}
    problem = mg.Logistic(X + 50, TWO, C=2, kernel=kernel, fit_intercept=fit_intercept, **weights)
    direct, derived = problem.solve(tol=1e-9), problem.primal().solve(tol=1e-9)
    assert direct.objective == pytest.approx(derived.objective, rel=1e-8)
    assert_allclose(direct.alpha, derived.alpha, atol=1e-4)
    assert_allclose(direct.predict_proba(X + 50), derived.predict_proba(X + 50), atol=1e-4)
    assert_allclose(direct.slack[WEIGHTS > 0], derived.slack[WEIGHTS > 0], atol=1e-4)


def test_newtons_method_alone_solves_rows_so_wide_that_numpy_reuses_temporaries():
    rows = sparse.random_array((80, 40_000), density=0.01, format="csr", rng=0)
    solution = mg.Logistic(rows, TWO).solve()
    assert (solution.status, [step.solver for step in solution.steps]) == ("optimal", ["Newton"])


def test_two_classes_need_no_cvxpy():
    code = "import sys, margins; margins.Logistic([[0], [1]], [0, 1]).solve(); print(*sys.modules)"
    assert b" cvxpy " not in subprocess.check_output([sys.executable, "-c", code])


@LABELS
def test_a_warm_start_from_a_nearby_c_takes_fewer_steps(y):
    problem = mg.Logistic(X, y, C=100)
    warm = problem.solve(warm_start=problem.replace(C=90).solve())
    assert warm.objective == pytest.approx(objective(peer(C=100).fit(X, y), X, y), rel=1e-6)
    steps = [sum(step.iterations for step in each.steps) for each in (warm, problem.solve())]
    assert steps[0] < steps[1]


@LABELS
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_weights_for_sparse_rows_are_scikit_learns(y, fit_intercept):
    expected = peer(fit_intercept=fit_intercept).fit(X, y)
    solution = mg.Logistic(sparse.csr_array(X), y, fit_intercept=fit_intercept).solve()
    assert_allclose([solution.b, solution.model.b], [expected.intercept_.squeeze()] * 2, atol=2e-3)
    assert_allclose(solution.w.T, expected.coef_.squeeze(), atol=2e-3)


@LABELS
def test_a_kernel_gives_the_linear_fit_to_a_factor_of_its_matrix(y):
    values, vectors = np.linalg.eigh(np.exp(-0.5 * np.square(X[:, None] - X).sum(axis=2)))
    expected = peer(C=5).fit(features := vectors * np.sqrt(values), y)
    solution = mg.Logistic(X, y, C=5, kernel=mg.RBF(gamma=0.5)).solve()
    assert solution.objective == pytest.approx(objective(expected, features, y), rel=1e-6)
    assert_allclose(solution.predict_proba(X), expected.predict_proba(features), atol=1e-3)


@LABELS
@pytest.mark.parametrize("through", ["learner", "tune"])
def test_class_weights_move_the_predictions_and_are_divided_out_of_the_probabilities(through, y):
    weights = {label: 1.0 + 4 * k for k, label in enumerate(np.unique(y).tolist())}
    expected = peer(class_weight=weights).fit(X, y)
    if through == "tune":
        fixed = {"kernel": "linear", "C": 1, "scale": None, "folds": 2}
        model = mg.tune(X, y, learner=mg.Logistic, class_weight=weights, **fixed).model
    else:
        model = mg.Logistic(X, y, class_weight=weights).solve().model
    odds = expected.predict_proba(X) / [*weights.values()]
    assert_allclose(p := model.predict_proba(X), odds / odds.sum(axis=1)[:, None], atol=1e-3)
    assert_allclose(p.mean(axis=0), np.unique(y, return_counts=True)[1] / 80, atol=0.04)
    assert_array_equal(model.predict(X), expected.predict(X))


def test_a_class_of_weight_zero_is_left_out():
    kept = THREE != "a"
    solution = mg.Logistic(X, THREE, class_weight={"a": 0}).solve()
    expected = peer().fit(X[kept], THREE[kept]).predict_proba(X)
    assert_allclose(solution.predict_proba(X), expected, atol=1e-3)


@LABELS
def test_a_search_scores_as_scikit_learns(y):
    Cs, scoring = [0.01, 1, 100], {"scoring": "neg_log_loss"}
    expected = GridSearchCV(peer(), {"C": Cs}, cv=FOLDS, **scoring).fit(X, y)
    fixed = {"kernel": "linear", "refine": False, "scale": None, "folds": FOLDS}
    tuned = mg.tune(X, y, learner=mg.Logistic, C=Cs, **fixed, **scoring)
    scores = expected.cv_results_["mean_test_score"]
    assert_allclose([row["score"] for row in tuned.table], scores, rtol=0.03)
    assert_allclose(tuned.model.predict_proba(X), expected.predict_proba(X), atol=1e-3)
    alone = mg.cross_validate(mg.Logistic, X, y, folds=FOLDS, **scoring)
    assert alone.score == pytest.approx(scores[1], abs=1e-3)


@LABELS
def test_it_is_an_estimator_and_is_stored_and_exported(y, tmp_path):
    expected = peer().fit(X, y).predict_proba(X)
    fitted = pickle.loads(pickle.dumps(estimators.classifier(mg.Logistic).fit(X, y)))
    fitted.model_.save(tmp_path / "model")
    loaded = estimators.from_model(mg.load(tmp_path / "model"))
    for each in (fitted, loaded):
        assert_allclose(each.predict_proba(X), expected, atol=1e-3)
    found = permutation_importance(loaded, X, y, scoring="neg_log_loss", random_state=0)
    assert found.importances_mean.argmin() == 2
    assert_same(mg.Logistic(X, y, class_weight="balanced").solve().model, X)


def test_libsvms_format_holds_two_classes_and_refuses_more(tmp_path):
    mg.write_libsvm_model(mg.Logistic(X, 1 * (TWO == "yes")).solve().model, tmp_path / "model")
    found = mg.read_libsvm_model(tmp_path / "model").predict_proba(X)
    assert_allclose(found, peer().fit(X, TWO).predict_proba(X), atol=1e-3)
    with pytest.raises(mg.InputError, match="multinomial Logistic"):
        mg.write_libsvm_model(mg.Logistic(X, THREE).solve().model, tmp_path / "model")


@LABELS
def test_its_answers_are_compared_and_explained(y):
    problem = mg.Logistic(X, y)
    assert mg.compare(solution := problem.solve(), problem.dual().solve())
    assert f"{solution.objective:.4f}"[:-1] in str(mg.explain(problem, solution))


def test_its_picture_outlines_the_probability_of_nine_tenths():
    ax = plot.boundary(mg.Logistic(X[:, :2], TWO), ax=Figure().subplots())
    (outline,) = [each for each in ax.collections if list(getattr(each, "levels", [])) == [0.9]]
    p = peer().fit(X[:, :2], TWO).predict_proba(np.concatenate(outline.allsegs[0]))
    assert_allclose(p.max(axis=1), 0.9, atol=1e-3)


def test_an_edit_keeps_the_probabilities_unless_it_replaces_the_loss():
    primal = mg.Logistic(X, TWO).primal()
    w = primal.variables["w"]
    solution = primal.subject_to(unused=w[1] == 0).solve()
    expected = peer().fit(X[:, ::2], TWO).predict_proba(X[:, ::2])
    assert_allclose(solution.predict_proba(X), expected, atol=1e-3)
    with pytest.raises(mg.InputError, match="no probabilities"):
        primal.minimize(((w - 1) ** 2).sum() + 1).solve().predict_proba(X)


@LABELS
def test_the_commands_train_it(y, command):
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y}).to_csv("rows.csv", index=False)
    expected = peer(C=3).fit(X, y).predict_proba(X)
    train = "train rows.csv --logistic -C 3 --no-scale -o model"
    command(train)
    assert_allclose(mg.load("model").predict_proba(X), expected, atol=1e-3)
    assert "Logistic(" in command("inspect model").out
    told = command(f"{train} --tune --kernel linear --scoring neg_log_loss --test rows.csv").err
    assert float(told.split()[-1]) == pytest.approx(-log_loss(y, expected), abs=1e-3)
    assert "--hard" in command("train rows.csv --logistic --hard -o model", 1).err


@pytest.mark.parametrize(
    ("y", "arguments", "cause"),
    [
        (T, {}, "use Regression"),
        (np.ones(80), {}, "only one class"),
        (TWO, {"class_weight": {"yes": 0}}, "only one class with any weight"),
        (TWO, {"class_weight": {"maybe": 2}}, "names 'maybe'"),
        (TWO, {"C": np.inf}, "C"),
        (TWO, {"fit_intercept": "no"}, "fit_intercept"),
    ],
)
def test_bad_arguments_are_named(y, arguments, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.Logistic(X, y, **arguments)


@pytest.mark.parametrize("gamma", [0.5, 8])
def test_newtons_method_solves_a_softmax_under_the_largest_c_of_a_search(gamma):
    rows, species = load_iris(return_X_y=True)
    solution = mg.Logistic(rows / 4, species, C=2**15, kernel=mg.RBF(gamma=gamma)).solve()
    assert (solution.status, [step.solver for step in solution.steps]) == ("optimal", ["Newton"])


def test_many_rows_start_from_a_sample_and_end_at_the_weights_of_scikit_learn():
    random = np.random.default_rng(0)
    rows = random.standard_normal((60_000, 4))
    labels = rows @ [1, -2, 0, 0.5] + random.logistic(size=60_000) > 1
    solution, peer = (
        mg.Logistic(rows, labels).solve(),
        LogisticRegression(tol=1e-10).fit(rows, labels),
    )
    assert (solution.status, solution.steps[0].iterations <= 3) == ("optimal", True)
    assert_allclose(solution.w, peer.coef_[0], atol=1e-5)
