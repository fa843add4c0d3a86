"""Multiple-kernel learning, against a plain CVXPY statement over factors of the Gram matrices."""

import pickle
from functools import cache, partial

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import margins as mg
from margins import estimators
from tests.model.test_onnx import assert_same
from tests.support import WAYS

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((50, 3))
T = np.square(X[:, 0]) + X[:, 1] + 0.2 * RANDOM.standard_normal(50)
TWO, THREE = np.where(T > 0.8, "yes", "no"), np.digitize(T, [0.2, 1.3])
WEIGHTS = np.arange(50) % 3
KERNELS = [mg.RBF(gamma=0.5).on([0]), mg.Linear().on([1]), mg.Linear().on([2]) * 0.01]
GRAMS = (
    rbf_kernel(X[:, :1], gamma=0.5),
    np.outer(X[:, 1], X[:, 1]),
    np.outer(X[:, 2], X[:, 2]) / 100,
)


@cache
def reference(p, classes):
    """The optimum and θ of the paper's first form, ½ Σ ‖wₖ‖²/θₖ + the loss, with ‖θ‖ₚ ≤ 1."""
    signs = 2 * (TWO[:, None] == ["yes"] if classes == 2 else THREE[:, None] == range(3)) - 1
    theta, scores, penalty = cp.Variable(3), cp.Variable((1, signs.shape[1])), 0
    for k, (values, vectors) in enumerate(map(np.linalg.eigh, GRAMS)):
        factor = vectors[:, values > 1e-11] * np.sqrt(values[values > 1e-11])
        w = cp.Variable((factor.shape[1], signs.shape[1]))
        scores, penalty = scores + factor @ w, penalty + cp.quad_over_lin(w, theta[k]) / 2
    loss = cp.sum(2 * WEIGHTS @ cp.pos(1 - cp.multiply(signs, scores)))
    bound = (
        cp.max(theta)
        if p == np.inf
        else cp.pnorm(theta, p, approx=False)
        if p > 1
        else cp.sum(theta)
    )
    return cp.Problem(cp.Minimize(penalty + loss), [bound <= 1]).solve("CLARABEL"), theta.value


@pytest.mark.parametrize(
    ("p", "y", "way"),
    [
        *((p, TWO, "large") for p in (1, 1.0005, 2, np.pi, np.inf)),
        *((p, TWO, way) for p in (1, 2) for way in ("primal", "dual")),
        (1, THREE, "large"),
        (2, THREE, "dual"),
    ],
    ids=lambda value: f"{len(set(value))} classes" if np.ndim(value) else str(value),
)
def test_the_optimum_and_the_weights_are_the_papers(p, y, way):
    objective, theta = reference(p, len(set(y)))
    solution = WAYS[way](mg.MultipleKernel(X, y, KERNELS, C=2, p=p, sample_weight=WEIGHTS))
    assert solution.objective == pytest.approx(objective, rel=2e-6)
    assert_allclose(solution.kernel_weights, theta, atol=5e-3)


def test_the_model_is_the_soft_margin_of_the_weighted_kernel():
    solution = mg.MultipleKernel(X, TWO, KERNELS, class_weight={"yes": 2}).solve()
    gram = sum(weight * K for weight, K in zip(solution.kernel_weights, GRAMS, strict=True))
    peer = svm.SVC(kernel="precomputed", tol=1e-8, class_weight={"yes": 2}).fit(gram, TWO)
    assert_allclose(solution.decision_function(X), peer.decision_function(gram), atol=5e-3)
    assert solution.kernel_weights[2] == 0
    assert_array_equal(solution.decision_function(X * [1, 1, 9]), solution.decision_function(X))


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_it_is_an_estimator_and_is_stored_and_exported(y, tmp_path):
    unfitted = estimators.classifier(mg.MultipleKernel, kernels=KERNELS, C=10)
    search = GridSearchCV(unfitted, {"kernels__0__kernel__gamma": [1e-6, 0.5]}, cv=2).fit(X, y)
    fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    assert fitted.kernels == KERNELS
    assert fitted.score(X, y) > 0.7
    fitted.model_.save(tmp_path / "model")
    assert_array_equal(mg.load(tmp_path / "model").predict(X), fitted.predict(X))
    assert_same(fitted.model_, X)


def test_a_search_chooses_its_kernels_and_gives_probabilities():
    choices = {"kernels": [KERNELS[2:], KERNELS]}
    fixed = {"C": [1, 10], "refine": False, "scale": None, "folds": 2, "probability": True}
    tuned = mg.tune(X, TWO, learner=partial(mg.MultipleKernel, p=2), parameters=choices, **fixed)
    assert tuned.best["kernels"] == KERNELS
    assert np.linalg.norm(tuned.solution.kernel_weights) == pytest.approx(1, abs=1e-3)
    assert tuned.model.predict_proba(X)[TWO == "yes", 1].mean() > 0.7


def test_a_changed_problem_is_the_new_one_and_has_another_solution():
    first = mg.MultipleKernel(X, TWO, KERNELS[:1], C=2, sample_weight=WEIGHTS)
    problem = first.replace(kernels=KERNELS).replace(p=2)
    solution = problem.solve(warm_start=first.solve())
    assert solution.objective == pytest.approx(reference(2, 2)[0], rel=2e-6)
    assert mg.compare(solution, problem.dual().solve())
    assert "optimal" in str(mg.explain(problem, solution))
    for other, cause in [(first.replace(p=2), "the kernel"), (problem.replace(p=1), "another p")]:
        with pytest.raises(mg.InputError, match=cause):
            mg.explain(other, solution)


@pytest.mark.parametrize(
    ("kernels", "p", "cause"),
    [
        ([], 1, "list of one or more"),
        (mg.Linear(), 1, "list of one or more"),
        (["rbf"], 1, "Give a kernel object"),
        ([mg.Precomputed()], 1, "Use Custom"),
        (KERNELS, 0.5, "p is 0.5"),
    ],
)
def test_bad_arguments_are_named(kernels, p, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.MultipleKernel(X, TWO, kernels, p=p)


@pytest.mark.parametrize("C", [0.5, 1, 3])
def test_the_weights_are_the_optimums_even_where_a_wrong_scale_gives_the_same_w(C):
    """The margin is 1 along the first column, so ‖w‖² = Σα = 1."""
    kernels = [mg.Linear().on([0]), mg.Linear().on([1])]
    rows, labels = [[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]
    solution = mg.MultipleKernel(rows, labels, kernels, C=C).solve()
    assert_allclose(solution.kernel_weights, [1, 0], atol=2e-3)
    assert solution.alpha.sum() == pytest.approx(1, abs=2e-3)
