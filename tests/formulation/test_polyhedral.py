"""The direct way to a program's arrays gives what CVXPY's own compiler gives."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import margins as mg
from margins._certificate.conic import Point
from margins._formulation import canonical, trees
from margins._formulation.polyhedral import OtherKindError, Polyhedral
from tests.formulation.drawn import Drawn

RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((3, 4)), RANDOM.standard_normal((4, 2))
x, M, t = cp.Variable(4), cp.Variable((3, 4)), cp.Variable(nonneg=True)


def assert_as_cvxpy(terms, constraints, anchors):
    ours, theirs = (kind(terms, constraints, anchors) for kind in (Polyhedral, trees.Compilation))
    for name in ("P", "q", "offset", "A", "b"):
        one, other = (getattr(side.conic, name) for side in (ours, theirs))
        one, other = (v.toarray() if sparse.issparse(v) else v for v in (one, other))
        np.testing.assert_allclose(one, other, rtol=1e-12, atol=1e-13, err_msg=name)
    assert (ours.dims.zero, ours.dims.nonneg) == (theirs.dims.zero, theirs.dims.nonneg)
    point = Point(*(RANDOM.standard_normal(len(v)) for v in (ours.conic.q, ours.conic.b)))
    for one, other in zip(ours.named(point), theirs.named(point), strict=True):
        for key, value in other.items():
            np.testing.assert_array_equal(one[key], value, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        A @ x, x @ B, A[0] @ x, x @ A[0], sparse.csr_array(A) @ x, x @ sparse.csc_array(B),
        M @ B, B.T @ M.T, M @ A[0], A[:, 0] @ M, A.T @ (A @ (A.T @ M)),
        M + x, M - A[:, :1], M + t, M + M[:, :1], 2 - x / 4, M / A, cp.multiply(A, x),
        cp.multiply(M, A[0]), cp.multiply(sparse.csr_array(A), M), t * A,
        M[1:, ::-2], M[1], M[A > 0], M[[0, 0, 2], [1, 1, 3]], x[[3, 3, 0]], M[:, [2, 0]],
        M.T, cp.reshape(M, (2, 6), order="C"), cp.reshape(M, (6, 2), order="F"), cp.diff(x),
        cp.hstack([x, t, A[0]]), cp.vstack([M, x, A]), cp.concatenate([M, A, M], axis=1),
        cp.sum(M), cp.sum(M, axis=0), cp.sum(M, axis=1, keepdims=True), cp.mean(M, axis=1),
        x - x + t,
    ],
)  # fmt: skip
def test_each_linear_function(expression):
    weights = RANDOM.standard_normal(expression.shape)
    terms = [cp.sum(cp.multiply(weights, expression)), 3 * cp.sum_squares(x), A[0] ** 2 @ x**2]
    terms = [trees.lowered(term)[0] for term in terms]
    constraints = [expression <= 1, weights == expression, cp.NonNeg(expression), t >= expression]
    assert_as_cvxpy(terms, constraints, [x])


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(seed, monkeypatch):
    parts = []
    monkeypatch.setattr(canonical, "Polyhedral", lambda *own: parts.append(own) or Polyhedral(*own))
    canonical.Canonical(Drawn(seed).formulation()._program)
    assert_as_cvxpy(*parts[0])


@pytest.mark.parametrize(
    "constraint",
    [cp.SOC(t, x), cp.trace(M[:, :3] + cp.diag(x[:3])) <= 1, cp.Variable(2, bounds=[0, 1]) >= t],
    ids=["cone", "function", "variable"],
)
def test_what_it_does_not_know_it_refuses(constraint):
    with pytest.raises(OtherKindError):
        Polyhedral([t], [constraint], [x])


def test_cvxpy_compiles_what_it_refuses():
    """The least w²/2 with w·1 + w·2 ≥ 6 is at w = 2."""
    f = mg.Function(intercept=False)
    total = cp.trace(cp.diag(f([[1.0], [2.0]])))
    assert mg.minimize(f.norm_squared / 2, reach=total >= 6).solve().w == pytest.approx([2])
