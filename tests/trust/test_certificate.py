"""The certificate, on answers that were spoiled on purpose."""

from dataclasses import replace

import numpy as np
import pytest

import margins as mg
from margins._certificate.certificate import Certificate, certify, rank
from margins._form.form import Candidate
from margins._form.l1 import L1Form
from margins._solve import iteration
from tests import referee
from tests.support import LEARNERS, blobs


@pytest.mark.parametrize("name", LEARNERS)
def test_a_spoiled_answer_is_rejected_and_its_bounds_still_hold(name):
    problem = LEARNERS[name]
    solution, dual = problem.solve(), problem._standard
    beta, w = solution._training.beta, solution._w if isinstance(dual, L1Form) else None
    assert certify(dual, Candidate(beta, w)).certificate.gap <= 1e-6
    random, optimum = np.random.default_rng(0), solution.objective
    dropped = np.where(np.arange(len(beta)) == np.abs(beta).argmax(), 0.0, beta)
    noisy = beta + 0.05 * np.abs(beta).max() * random.standard_normal(len(beta))
    for spoiled in (dropped, noisy, np.roll(beta, 2), -beta):
        certificate = certify(dual, Candidate(spoiled, w)).certificate
        assert not certificate.gap <= 1e-6
        assert certificate.dual - 1e-9 <= optimum <= certificate.primal + 1e-9


def test_the_gap_of_a_hand_made_answer():
    # α = (1/4, 0) gives w = 1/2, so P = 1/8 + 0 + 3/2 = 13/8 and D = 1/4 − 1/8 = 1/8.
    dual = mg.SoftMargin([[2], [1]], [1, -1], fit_intercept=False)._standard
    certificate = certify(dual, Candidate(np.array([1 / 4, 0]))).certificate
    assert (certificate.primal, certificate.dual) == pytest.approx((13 / 8, 1 / 8))
    assert certificate.gap == pytest.approx(12 / 13)


def test_a_solver_that_lies_gains_nothing(monkeypatch):
    problem = mg.SoftMargin(*blobs(300, 3), kernel=mg.RBF(gamma=1))
    [(name, honest)] = iteration._methods(problem._standard, "working_set", True)

    def lying(dual, start, target, run):
        attempt = honest(dual, start, 0.3, run)
        perfect = np.where(attempt.candidate.beta == 0, 2 * dual.sign, dual.sign)
        return replace(attempt, gap=0.0, candidate=replace(attempt.candidate, scores=perfect))

    monkeypatch.setattr(iteration, "_methods", lambda *_: [(name, lying)])
    monkeypatch.setattr(iteration, "finish", lambda *_: None)
    monkeypatch.setattr("margins._solve.whole.supports", lambda *_: False)
    with pytest.warns(mg.MarginsWarning, match="inaccurate"):
        solution = problem.solve()
    assert solution.status == "inaccurate"
    assert solution.certificate.gap == pytest.approx(referee.gap(problem, solution))
    assert solution.certificate.gap > 1e-3


def test_a_gap_below_what_rounding_resolves_is_not_optimal():
    X, y = blobs(40, 2)
    with pytest.warns(mg.MarginsWarning, match="Scale the features"):
        solution = mg.SoftMargin(X * 1e6, y, C=1e9, kernel=mg.Polynomial(2)).solve()
    assert solution.status == "inaccurate"


@pytest.mark.parametrize("route", ["osqp", "working_set"])
def test_a_kernel_that_rounding_makes_indefinite_does_not_overflow(route):
    X, y = blobs(26, 2)
    kernel = mg.Polynomial(3, gamma=3e-4)
    problem = mg.SoftMargin(X * 60 + 5e4, y, C=5e6, loss="squared_hinge", kernel=kernel)
    with pytest.warns(mg.MarginsWarning, match="inaccurate"):
        solution = problem.solve(route=route)
    assert np.isfinite([solution.objective, solution.certificate.dual, solution.b]).all()


def test_osqp_prints_nothing_when_it_cannot_start(capfd):
    X, y = blobs(30, 2)
    problem = mg.SoftMargin(X + 1e5, y, kernel=mg.Polynomial(3))
    with pytest.warns(mg.MarginsWarning, match="inaccurate"):
        solution = problem.dual().solve()
    assert "set-up failed" in solution.steps[0].note
    assert capfd.readouterr() == ("", "")


def test_near_an_optimum_of_zero_the_narrower_bounds_are_the_better_ones():
    def between(dual, primal):
        return Certificate(primal, dual, (primal - dual) / max(primal, -dual), *[0.0] * 6)

    assert rank(between(-1e-18, 1e-18)) < rank(between(-1e-2, 0.0)) < rank(between(-1.0, 0.0))
    assert rank(between(0.9, 1.0)) < rank(between(-1e-18, 1e-18))
