"""A user's own kernel, written with public names alone."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.svm import SVC

import margins as mg
from margins import estimators
from tests.support import blobs

X, Y = blobs(300, 3)
NEW = blobs(9, 3, seed=1)[0]


@dataclass(frozen=True)
class Laplace(mg.Kernel):
    gamma: float
    psd = True

    def matrix(self, A, B):
        return laplacian_kernel(A, B, self.gamma)


class Plain(mg.Kernel):
    """No dataclass, and an attribute for each instance."""

    def __init__(self, function, psd=False):
        self.function, self.psd = function, psd

    def matrix(self, A, B):
        return self.function(A, B)


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (Laplace(0.5), lambda A, B: laplacian_kernel(A, B, 0.5)),
        (Plain(laplacian_kernel), laplacian_kernel),
        (
            2 * Laplace(0.5).on([1]) + mg.RBF(gamma=1),
            lambda A, B: 2 * laplacian_kernel(A[:, 1:2], B[:, 1:2], 0.5) + rbf_kernel(A, B, 1),
        ),
    ],
)
def test_a_subclass_gives_libsvms_model(kernel, formula, held):
    expected = SVC(kernel=formula, tol=1e-9).fit(X, Y).decision_function(NEW)
    solution = mg.SoftMargin(held(X), Y, kernel=kernel).solve(tol=1e-10)
    assert solution.status == "optimal"
    assert_allclose(solution.decision_function(held(NEW)), expected, atol=1e-5)


@pytest.mark.parametrize("kernel", [Laplace(1 / 3), Plain(laplacian_kernel)])
def test_a_subclass_serves_many_classes_the_search_and_the_estimators(kernel):
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    expected = SVC(kernel=laplacian_kernel).fit(X, y).predict(NEW)
    assert_array_equal(mg.Multiclass(X, y, kernel=kernel).solve().predict(NEW), expected)
    assert_array_equal(estimators.SVC(kernel=kernel).fit(X, y).predict(NEW), expected)
    assert_array_equal(mg.tune(X, y, kernel=kernel, C=[1], scale=None).model.predict(NEW), expected)


def test_only_a_kernel_that_is_not_declared_psd_is_checked():
    problem = mg.SoftMargin(*blobs(1600, 3), kernel=Laplace(0.5))
    assert not problem.solve().certificate.assumes_psd
    assert problem.replace(kernel=Plain(laplacian_kernel)).solve().certificate.assumes_psd
    with pytest.raises(mg.InputError, match="not positive semidefinite"):
        mg.SoftMargin(X, Y, kernel=Plain(lambda A, B: 1 - rbf_kernel(A, B))).solve()


def test_arithmetic_keeps_psd_only_if_every_part_has_it():
    assert (2 * Laplace(1) * mg.Linear() + 1).psd
    assert not (Laplace(1) + Plain(laplacian_kernel)).psd


def test_a_model_pickles_but_is_not_saved(tmp_path):
    model = mg.SoftMargin(X, Y, kernel=Laplace(0.5)).solve().model
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.decision_function(NEW), model.decision_function(NEW))
    with pytest.raises(mg.InputError, match="Laplace kernel cannot be saved"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda A, B: B @ A.T, r"the Plain kernel returned shape \(9, 300\)"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), "the Plain kernel's result"),
    ],
)
def test_a_wrong_result_names_the_kernel(function, cause):
    with pytest.raises(mg.InputError, match=cause):
        Plain(function)(X, NEW)


def test_an_array_that_the_kernel_keeps_is_not_changed():
    kept = np.ones((300, 300))
    mg.SoftMargin(X, Y, kernel=3 * Plain(lambda A, B: kept[: len(A), : len(B)], True)).solve()
    assert (kept == 1).all()


def test_a_subclass_that_would_be_misread_is_refused():
    with pytest.raises(TypeError, match="matrix"):
        type("Empty", (mg.Kernel,), {})()
    with pytest.raises(mg.InputError, match="psd is a method"):
        type("Doubtful", (Laplace,), {"psd": lambda self: False})
    with pytest.raises(mg.InputError, match="Subclass Kernel"):
        type("Other", (mg.RBF,), {"matrix": Laplace.matrix})


def test_a_kernel_with_an_array_among_its_fields_is_told_what_it_needs():
    kernel = Laplace(np.ones(3))
    for attempt in mg.SoftMargin, mg.tune:
        with pytest.raises(mg.InputError, match="eq=False"):
            attempt(X, Y, kernel=kernel + 1)


def test_a_built_in_kernel_has_the_same_method():
    kernel = mg.RBF(gamma=1)
    assert isinstance(kernel, mg.Kernel)
    assert_allclose(kernel.matrix(X, NEW), rbf_kernel(X, NEW, 1), rtol=1e-12)
