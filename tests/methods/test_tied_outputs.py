"""Equalities that tie a function's outputs at every row, against Clarabel on a plain statement."""

import cvxpy as cp
import numpy as np
import pytest

import margins as mg
from margins._methods.tied_outputs import TiedOutputs
from tests.methods import forms
from tests.support import blobs

X = blobs(60, 3)[0]
OWN = np.eye(4)[np.digitize(np.sin(2 * X[:, 0]) + X[:, 1], [-1, 0, 1])]


def lee_lin_wahba(scores):
    return cp.sum(cp.multiply(1 - OWN, cp.pos(scores + 1 / 3)))


def crammer_singer(scores):
    return cp.sum(cp.max(scores + 1 - OWN, axis=1)) - cp.sum(cp.multiply(OWN, scores))


def softmax(scores):
    return cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(cp.multiply(OWN, scores))


def zero_sum(scores):
    return cp.sum(scores, axis=1) == 0


def notes_of_optimum(loss, tie, intercept):
    F = forms.features(X, 0.5)
    w = cp.Variable((F.shape[1], 4))
    scores = F @ w + (np.ones((60, 1)) @ cp.Variable((1, 4)) if intercept else 0)
    expected = forms.optimum(cp.sum_squares(w) / 2 + loss(scores), [tie(scores)])
    f = mg.Function(mg.RBF(gamma=0.5), outputs=4, intercept=intercept)
    scores = f(X)
    problem = mg.minimize(f.norm_squared / 2 + loss(scores), tie=tie(scores))
    solution = problem.solve(route="working_set")
    assert solution.status == "optimal"
    assert solution.certificate.primal == pytest.approx(expected, rel=2e-6)
    return [step.note for step in solution.steps]


@pytest.mark.parametrize(
    ("loss", "tie", "intercept"),
    [
        (lee_lin_wahba, zero_sum, True),
        (lee_lin_wahba, zero_sum, False),
        (lee_lin_wahba, lambda scores: scores @ np.array([1, 2, 0, 0.5]) == 1, True),
        (lee_lin_wahba, lambda scores: scores[:, :2] == -scores[:, 2:], True),
        (crammer_singer, lambda scores: scores[:, 0] == 2 * scores[:, 1], True),
        (softmax, lambda scores: scores[:, 0] == 0.5 * scores[:, 1], False),
    ],
)
def test_an_equality_on_every_row_is_built_into_the_dual(loss, tie, intercept):
    assert notes_of_optimum(loss, tie, intercept)[-1] == TiedOutputs.NOTE


def test_a_linear_function_of_many_rows_is_tied_too():
    random = np.random.default_rng(0)
    X = random.standard_normal((1500, 12))
    others = 1 - np.eye(4)[(X[:, :4] + random.standard_normal((1500, 4))).argmax(axis=1)]

    def loss(scores):
        return cp.sum(cp.multiply(others, cp.pos(scores + 1 / 3)))

    w, b, f = cp.Variable((12, 4)), cp.Variable((1, 4)), mg.Function(outputs=4)
    sums = [zero_sum(w), zero_sum(b)]
    expected = forms.optimum(cp.sum_squares(w) / 2 + loss(X @ w + np.ones((1500, 1)) @ b), sums)
    solution = mg.minimize(f.norm_squared / 2 + loss(f(X)), tie=zero_sum(f(X))).solve()
    assert (solution.status, solution.steps[-1].note) == ("optimal", TiedOutputs.NOTE)
    assert solution.certificate.primal == pytest.approx(expected, rel=2e-6)


def test_an_equality_on_some_rows_is_left_to_the_solver():
    notes = notes_of_optimum(lee_lin_wahba, lambda scores: zero_sum(scores[:10]), True)
    assert TiedOutputs.NOTE not in notes


def test_sums_that_differ_from_row_to_row_are_met_all_the_same():
    notes = notes_of_optimum(lee_lin_wahba, lambda s: cp.sum(s, axis=1) == X[:, 0] / 10, False)
    assert notes[-1] != TiedOutputs.NOTE
