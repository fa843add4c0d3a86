"""Each loss agrees with CVXPY's function, with its own slopes, and with its conjugate."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from margins._form import losses

BOTH, ABOVE, BELOW = np.linspace(-3, 3, 8), np.linspace(0.2, 3, 8), np.linspace(-3, -0.2, 8)
CASES = [
    (losses.Logistic(), BOTH, lambda u: np.log(1 + np.exp(u))),
    (losses.Exponential(), BOTH, np.exp),
    (losses.NegativeEntropy(), ABOVE, lambda u: u * np.log(u)),
    (losses.NegativeLog(), BELOW, lambda u: -np.log(-u)),
    (losses.Power(1.5), ABOVE, lambda u: u**1.5),
    (losses.Power(3, symmetric=True), BOTH, lambda u: np.abs(u) ** 3),
    (losses.FractionalPower(-1), BELOW, lambda u: -1 / u),
    (losses.FractionalPower(0.5), BELOW, lambda u: -np.sqrt(-u)),
]
each_loss = pytest.mark.parametrize(("loss", "u", "plain"), CASES, ids=[repr(c[0]) for c in CASES])


def test_every_loss_is_among_the_cases():
    own = {kind for kind in losses.Loss.__subclasses__() if kind.__module__ == losses.__name__}
    assert {type(loss) for loss, _, _ in CASES} == own


@each_loss
def test_value_slope_and_curvature(loss, u, plain):
    value, slope, curvature = loss.at(u)
    h = 1e-4
    assert_allclose(value, plain(u), rtol=1e-12)
    assert_allclose(loss.in_cvxpy(cp.Constant(u)).value, plain(u), rtol=1e-12)
    assert_allclose(slope, (plain(u + h) - plain(u - h)) / (2 * h), rtol=1e-6)
    assert_allclose(curvature, (plain(u + h) - 2 * plain(u) + plain(u - h)) / h**2, rtol=1e-5)


@each_loss
def test_the_conjugate_is_the_largest_of_uv_less_the_loss(loss, u, plain):
    v = loss.at(u)[1]
    assert np.all((loss.slopes[0] < v) & (v < loss.slopes[1]))
    assert_allclose(loss.argument(v), u, rtol=1e-10)
    largest = (np.outer(v, u) - plain(u)).max(axis=1)
    assert_allclose(loss.conjugate(v), largest, atol=1e-12)
    assert_allclose(loss.conjugate_in_cvxpy(cp.Constant(v)).value, largest, atol=1e-12)


def test_the_logistic_loss_keeps_its_digits_far_from_0():
    value, slope, _ = losses.Logistic().at(np.array([-700.0, -50.0, 800.0]))
    assert_allclose(value, [np.exp(-700), np.exp(-50), 800], rtol=1e-14)
    assert_allclose(slope, [np.exp(-700), np.exp(-50), 1], rtol=1e-14)
