"""The certificate, on answers that were spoiled on purpose."""

from dataclasses import replace

import numpy as np
import pytest

import margins as mg
from margins._certificate.certificate import Certificate, certify, rank
from margins._certificate.partitions import PartitionSums, added_up
from margins._driver import iteration, small_forms
from margins._driver.form_task import FormTask
from margins._driver.loop import State
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._form.form import Candidate
from margins._form.l1 import L1Form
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
    monkeypatch.setattr("margins._driver.small_forms.supports", lambda *_: False)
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


def poor_answer(form):
    """A feasible β with some variables free and some at each bound."""
    beta = np.random.default_rng(1).standard_normal(form.size)
    return form.feasible(beta * np.abs(np.clip(form.cap, 0, 1)))


@pytest.mark.parametrize(
    "name", [name for name in LEARNERS if "rbf" in name and "hard" not in name]
)
def test_the_compiled_certificate_agrees_on_a_poor_answer(name, monkeypatch):
    form = LEARNERS[name]._standard
    monkeypatch.setattr(small_forms, "_WORK", 0.0)
    monkeypatch.setattr(small_forms, "proven", lambda *_: [True])
    state = State(FormTask(form), Run(Settings()), "working_set", Candidate(poor_answer(form)))
    (outcome,) = small_forms.in_one_call(state)
    compiled, expected = (
        outcome.answer.certificate,
        certify(form, outcome.answer.candidate).certificate,
    )
    assert expected.gap > 0.1
    assert compiled.dual == pytest.approx(expected.dual, rel=1e-12)
    assert compiled.primal >= expected.primal - 1e-12  # its intercept need not be the best
    at_its_intercept = replace(outcome.answer.candidate, b=outcome.answer.multipliers.mean())
    if len(form.sums) < 2:
        primal = certify(form, at_its_intercept).certificate.primal
        assert compiled.primal == pytest.approx(primal, rel=1e-12)


@pytest.mark.parametrize("name", ["no intercept", "squared hinge", "regression"])
def test_the_sums_of_partitions_add_up_to_the_certificate_of_all_rows(name):
    form, w = LEARNERS[name]._standard, np.array([0.3, -0.2, 0.1])
    beta, b = poor_answer(form), np.full(len(form.sums), 0.4)
    expected = certify(form, Candidate(beta, w, 0.4)).certificate
    cuts = np.split(np.arange(form.size), [7, 7, 30])
    sums = [PartitionSums.of(form.subset(cut), beta[cut], w, b) for cut in cuts]
    found = added_up(form, sums, w, b).certificate
    assert expected.gap > 0.1
    for figure in ("primal", "dual", "stationarity", "complementary_slackness"):
        assert getattr(found, figure) == pytest.approx(getattr(expected, figure), rel=1e-12)
