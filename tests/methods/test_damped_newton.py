"""The Newton step that takes over where SMO crawls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._form.form import FunctionAtoms, general_form
from margins._methods.kernel import rounds
from margins._methods.kernel.damped_newton import damped_newton
from tests.methods import forms
from tests.support import blobs

N = 90
X, GROUP = blobs(N, 3)[0], np.arange(N) % 4 - 1
K, P = np.exp(-2 * cdist(X, X, "sqeuclidean")), np.cos(np.arange(N))


def stepped(cap, damping):
    """β, the scores, the gain and the next damping, after one step from 0."""
    parts, ends = [FunctionAtoms(forms.gram(X, 2.0), sparse.eye_array(N))], np.full(N, cap)
    form = general_form(parts, P, -ends, ends, group=GROUP, sums=np.zeros(3))
    beta, scores = np.zeros((2, N))
    found = damped_newton(form, np.arange(N), beta, scores, -P, damping, Run(Settings()))
    return beta, scores, *found


def test_with_no_bound_in_the_way_it_solves_the_optimality_conditions():
    G = 1.0 * (np.arange(3)[:, None] == GROUP)
    system = np.block([[K, G.T], [G, np.zeros((3, 3))]])
    expected = np.linalg.solve(system, np.append(-P, np.zeros(3)))[:N]
    assert_allclose(stepped(1e6, 1e-11)[0], expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("cap", [0.01, 1.0, 5.0])
def test_it_keeps_the_box_and_the_sums_and_reports_its_gain(cap):
    beta, scores, gain, _ = stepped(cap, 1e-4)
    assert np.abs(beta).max() <= cap
    assert_allclose(np.bincount(GROUP + 1, beta)[1:], 0, atol=1e-12)
    assert_allclose(scores, K @ beta, atol=1e-12)
    assert 0 < gain == pytest.approx(-beta @ K @ beta / 2 - P @ beta)


def test_it_certifies_a_slack_function_that_is_zero_on_whole_regions(monkeypatch):
    steps = []
    monkeypatch.setattr(
        rounds, "damped_newton", lambda *given: steps.append(1) or damped_newton(*given)
    )
    X = np.random.default_rng(0).standard_normal((1000, 6))
    y = np.sign(np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2])
    status, _, _ = forms.solved(forms.privileged(X[:, :3], X[:, 3:], y, 0.4, C=10), "working_set")
    assert status == "optimal"
    assert steps
