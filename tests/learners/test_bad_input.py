"""Each fault gets a `MarginsError` that names its cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import margins as mg
from tests.support import WAYS, blobs

X, Y = [[1.0, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1]
SVM = mg.SoftMargin(X, Y)
FAULTS = {
    "NaN at row 1, column 0": lambda: mg.SoftMargin([[1], [np.nan]], [0, 1]),
    "infinity at row 0, column 1": lambda: mg.OneClass(sparse.csr_array([[0, np.inf]])),
    r"1e\+200 at row 0": lambda: mg.OneClass([[1e200]]),
    "no rows": lambda: mg.SoftMargin(np.empty((0, 2)), []),
    "two dimensions": lambda: mg.SoftMargin([1, 2], [0, 1]),
    "differ in length": lambda: mg.SoftMargin([[1], [1, 2]], [0, 1]),
    "'red' at row 0": lambda: mg.SoftMargin(pd.DataFrame({"a": ["red", "blue"]}), [0, 1]),
    "only one class": lambda: mg.HardMargin(X, [1] * 4),
    "3 classes.*Multiclass": lambda: mg.SoftMargin(X, [0, 1, 2, 2]),
    "no label at row 2": lambda: mg.SoftMargin(X, ["a", "b", None, "a"]),
    "4 rows but y has length 3": lambda: mg.SoftMargin(X, Y[:3]),
    "y has NaN at row 3": lambda: mg.Regression(X, [0, 1, 2, np.nan]),
    "C is 0": lambda: SVM.replace(C=0),
    "HardMargin for that": lambda: SVM.replace(C=np.inf),
    "has no gamma": lambda: SVM.replace(gamma=1),
    "-1 at row 2": lambda: SVM.replace(sample_weight=[1, 1, -1, 1]),
    "class 1 has weight zero": lambda: SVM.replace(sample_weight=[1, 0, 1, 0]),
    "class_weight names 7": lambda: SVM.replace(class_weight={7: 1}),
    "epsilon is -1": lambda: mg.Regression(X, Y, epsilon=-1),
    "largest feasible nu is 0.5": lambda: mg.NuMargin(X, [0, 0, 0, 1], nu=0.6),
    "needs the entries of w": lambda: SVM.replace(penalty="l1", kernel=mg.RBF(gamma=1)),
    "must be square": lambda: SVM.replace(kernel=mg.Precomputed()),
    "not symmetric": lambda: mg.SoftMargin([[1, 0], [1, 1]], [0, 1], kernel=mg.Precomputed()),
    "not positive semidefinite": mg.SoftMargin(
        [[0, 1], [1, 0]], [0, 1], kernel=mg.Precomputed()
    ).solve,
    "gamma is -1": lambda: mg.RBF(gamma=-1),
    "3 (features|columns)": lambda: SVM.solve().predict([[1, 2, 3]]),
    "tol is 0": lambda: SVM.solve(tol=0),
    "route is 'fast'": lambda: SVM.solve(route="fast"),
    "needs the linear kernel": lambda: SVM.replace(kernel=mg.RBF(gamma=1)).solve(route="sparse"),
    "cannot take a warm_start": lambda: SVM.solve(route="osqp", warm_start=SVM.solve()),
    "the same features": lambda: mg.SoftMargin(*blobs(9, 7)).solve(warm_start=SVM.solve()),
    "threads is 0": lambda: SVM.solve(threads=0),
    "memory, in bytes, is 200": lambda: SVM.solve(memory=200),
    r"solve\(\)": lambda: mg.SoftMargin(*blobs(5000, 2), kernel=mg.RBF(gamma=1)).dual(),
    "1 to 100,000,000": lambda: mg.SoftMargin(sparse.csr_array((2, 10**12)), [0, 1]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_message_names_the_cause(cause):
    with pytest.raises(mg.MarginsError, match=cause) as caught:
        FAULTS[cause]()
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix, pd.DataFrame])
def test_the_callers_arrays_are_neither_changed_nor_relied_on(way, convert):
    rows, y = blobs(30, 3)
    given, weights = convert(rows + 50), np.ones(30)
    problem = mg.SoftMargin(given, y, sample_weight=weights)
    before = WAYS[way](problem)
    before.predict(given)
    assert (np.asarray(sparse.csr_array(given).toarray()) == rows + 50).all()
    given *= 0
    y[:], weights[:] = 1, 0
    assert WAYS[way](problem).objective == before.objective


def test_an_indefinite_kernel_gives_a_stationary_point_only_when_asked():
    problem = mg.SoftMargin(*blobs(60, 2), kernel=mg.Sigmoid(1, coef0=1))
    with pytest.raises(mg.MarginsError, match="allow_indefinite"):
        problem.solve()
    with pytest.warns(mg.MarginsWarning, match="stationary point"):
        solution = problem.solve(allow_indefinite=True)
    assert solution.status == "stationary"
    assert np.isnan(solution.certificate.gap)
