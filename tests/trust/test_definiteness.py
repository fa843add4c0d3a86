"""A kernel that is indefinite only on rows that the sample for definiteness leaves out."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import margins as mg
from margins._form.form import Candidate
from margins._methods.finish.active_set import finish
from margins._native import smo

N = 1600
HIDDEN = np.random.default_rng(0).permutation(N)[1500:]
X = np.random.default_rng(1).standard_normal((N, 2))
Y = np.where(X[:, 0] + np.random.default_rng(2).standard_normal(N) > 0, 1, -1)
RBF = np.exp(-cdist(X, X, "sqeuclidean"))
REFUSED = "not positive semidefinite .*allow_indefinite=True"
TRIPLE = np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])
"""Each pair of its rows is PSD, but (−2, 1, 1) has the curvature −3."""


def hiding(block, rows):
    """The RBF matrix, but for some rows that meet only one another."""
    K = RBF.copy()
    K[rows] = K[:, rows] = 0
    K[np.ix_(rows, rows)] = block
    return K


def opposed(count=1):
    """Hidden rows of each class."""
    return np.r_[HIDDEN[Y[HIDDEN] > 0][:count], HIDDEN[Y[HIDDEN] < 0][:count]]


@dataclass(frozen=True, eq=False)
class Table(mg.Kernel):
    """Unlike a precomputed matrix, its pairs of rows are not all checked before the fit."""

    K: np.ndarray

    def matrix(self, A, B):
        return self.K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))]


def assert_not_optimal(problem, **options):
    assert problem()._gram.definiteness.sampled
    with pytest.raises(mg.MarginsError, match=REFUSED):
        problem().solve(**options)
    with pytest.warns(mg.MarginsWarning):
        assert problem().solve(allow_indefinite=True, **options).status == "stationary"


@pytest.mark.parametrize("memory", [None, 2**25], ids=["in one call", "in rounds"])
def test_a_pair_with_a_negative_curvature_ends_the_claim(memory):
    kernel, rows = Table(hiding([[1, 1.5], [1.5, 1]], opposed())), np.arange(N)[:, None]
    assert_not_optimal(lambda: mg.SoftMargin(rows, Y, kernel=kernel), memory=memory)


def test_such_a_pair_ends_the_claim_of_a_written_problem():
    kernel, rows = Table(hiding([[1, 1.5], [1.5, 1]], opposed())), np.arange(N)[:, None]
    with pytest.raises(mg.MarginsError, match=REFUSED):
        mg.SoftMargin(rows, Y, kernel=kernel).primal().solve()


def test_such_a_pair_ends_the_claim_of_a_batch_of_classes():
    kernel, rows = Table(hiding([[1, 1.5], [1.5, 1]], opposed())), np.arange(N)[:, None]
    classes = np.where(X[:, 1] > 1, 2, Y)
    classes[opposed()] = 1, -1
    assert_not_optimal(lambda: mg.Multiclass(rows, classes, kernel=kernel))


def test_a_negative_norm_ends_the_claim():
    """Every pair has a positive curvature, but the hidden rows of a class repel one another."""
    rows, signs = opposed(40), np.repeat([1, -1], 40)
    K = hiding(1.5 * np.eye(80) - 0.5 * np.outer(signs, signs), rows)
    assert_not_optimal(lambda: mg.SoftMargin(K, Y, C=0.1, kernel=mg.Precomputed()))


def test_the_finish_reports_a_face_that_is_not_convex():
    rows = HIDDEN[Y[HIDDEN] > 0][:3]
    form = mg.SoftMargin(hiding(TRIPLE, rows), Y, kernel=mg.Precomputed())._standard
    beta = np.zeros(N)
    beta[rows], beta[Y.argmin()] = 0.2, -0.6
    assert form.gram.definiteness.psd
    finish(form, Candidate(beta), 1e8, 2**30, bool)
    assert not form.gram.definiteness.psd


def test_a_newton_step_marks_its_variables_if_it_finds_no_factor():
    """Nearly equal rows make SMO crawl, and the triple starts where it is stationary."""
    random = np.random.default_rng(0)
    points, Q = random.standard_normal((20, 1)), np.zeros((23, 23))
    Q[:3, :3], Q[3:, 3:] = TRIPLE, np.exp(-cdist(points, points, "sqeuclidean"))
    form = mg.SoftMargin(
        Q, np.arange(23) % 2, C=1e6, kernel=mg.Precomputed(), fit_intercept=False
    )._standard
    beta, gradient = (form.lo + form.hi) / 2, np.r_[0, 0, 0, random.standard_normal(20)]
    suspects = np.zeros(23, bool)
    smo.solve_block(Q, form.terms, np.arange(23), beta, gradient, 1e-9, suspects)
    assert suspects[:3].all()


def test_a_long_fit_is_followed_by_a_check_of_the_whole_matrix():
    """The hidden rows have no weight to speak of, so no step and no norm gives them away."""
    weights, rows = np.ones(N), HIDDEN[Y[HIDDEN] > 0][:3]
    weights[rows] = 1e-9

    def problem(K, C):
        return mg.SoftMargin(K, Y, C=C, kernel=mg.Precomputed(), sample_weight=weights)

    assert problem(hiding(TRIPLE, rows), 0.1).solve().certificate.assumes_psd
    assert_not_optimal(lambda: problem(hiding(TRIPLE, rows), 1e3))
    proved = problem(RBF, 1e3).solve()
    assert (proved.status, proved.certificate.assumes_psd) == ("optimal", False)
