"""Smooth losses on Dask collections, against scikit-learn, SciPy and sums worked out here."""

import pickle
import time
from dataclasses import dataclass, replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import entr, expit
from sklearn.linear_model import LogisticRegression

import margins as mg
from margins._certificate.certificate import certify
from margins._certificate.partitions import PartitionSums, added_up
from margins._form import losses
from margins._form.form import Candidate
from margins._form.smooth import SmoothCost
from margins._form.terms import RowTerms, one_sided
from tests.distributed.test_partitions import (
    LABELS,
    VALUES,
    WEIGHTS,
    N,
    X,
    cut,
    lazily,
    passes,
    same_optimum,
)

SIGNS, CENTRED = np.where(LABELS == "yes", 1.0, -1.0), X - X.mean(axis=0)


def logistic_dual(rows, y, costs, alpha):
    p, implied = alpha / np.maximum(costs, 1e-300), (alpha * y) @ rows
    return costs @ (entr(p) + entr(1 - p)) - implied @ implied / 2


def assert_true_bounds(solution, costs):
    alpha, loss = solution.alpha.compute(), np.logaddexp(0, -SIGNS * (X @ solution.w + solution.b))
    assert solution.objective == pytest.approx(solution.w @ solution.w / 2 + costs @ loss, 1e-12)
    assert ((alpha >= 0) & (alpha <= costs)).all()
    assert abs(alpha @ SIGNS) < 1e-7
    dual = logistic_dual(CENTRED, SIGNS, costs, alpha)
    assert solution.certificate.dual <= dual + 1e-11 * abs(dual)


def test_the_probabilities_are_scikit_learns_and_the_certificate_is_of_every_row():
    solution = mg.Logistic(cut(X), cut(LABELS), C=2, sample_weight=cut(WEIGHTS)).solve()
    assert solution.status == "optimal"
    assert len(passes(solution)) <= 5
    assert isinstance(solution.alpha, da.Array)
    assert_true_bounds(solution, 2 * WEIGHTS)
    peer = LogisticRegression(C=2, solver="newton-cholesky", tol=1e-10)
    expected = peer.fit(CENTRED, LABELS, WEIGHTS).predict_proba(CENTRED)
    again = pickle.loads(pickle.dumps(solution))
    assert_allclose(again.model.predict_proba(cut(X)), expected, atol=1e-4)
    assert_array_equal(again.support, np.flatnonzero(WEIGHTS))


@pytest.mark.parametrize("off", [0.0, 1e-4, 0.05, -3.0])
def test_the_bound_holds_for_a_poor_answer_whose_one_side_is_scaled(off):
    rows, y, costs = CENTRED[:300], SIGNS[:300], WEIGHTS[:300]
    form, w = mg.Logistic(rows, y, sample_weight=costs)._standard, np.array([0.3, -0.2, 0.1])
    alpha = costs * expit(-y * (rows @ [1, -1, 0.2]))
    balanced = np.where(y < 0, min(alpha[y > 0].sum() / alpha[y < 0].sum(), 1), 1) * alpha
    balanced *= np.where(y > 0, balanced[y < 0].sum() / balanced[y > 0].sum(), 1)
    alpha = balanced * np.where(y * off > 0, np.exp(-abs(off)), 1)
    cuts, b = np.split(np.arange(300), [7, 7, 130]), np.array([0.4])
    sums = [PartitionSums.of(form.subset(k), (y * alpha)[k], w, b) for k in cuts]
    found, feasible = added_up(form, sums, w, b).certificate, balanced * np.exp(-abs(off))
    expected = certify(form, Candidate(y * feasible, w, 0.4)).certificate
    assert expected.gap > 0.1
    assert expected.dual == pytest.approx(logistic_dual(rows, y, costs, feasible), rel=1e-12)
    assert found.primal == pytest.approx(expected.primal, rel=1e-12)
    assert found.stationarity == pytest.approx(expected.stationarity, rel=1e-10)
    # Near a factor of 1, the chord's error is of the second order.
    slack = costs.sum() * abs(off) * (0.01 if abs(off) < 0.01 else 1)
    assert expected.dual - slack - 1e-10 <= found.dual <= expected.dual + 1e-10
    if not off:
        assert found.complementary_slackness == pytest.approx(expected.complementary_slackness)


def test_class_weights_are_divided_out_and_a_class_without_weight_is_left_out():
    y, weights = np.digitize(VALUES, [-1, 1]), {0: 5, 1: 0}
    there, here = (mg.Logistic(rows, y, class_weight=weights).solve() for rows in (cut(X), X))
    same_optimum(there, here)
    assert isinstance(there.alpha, da.Array)
    assert_array_equal(there.model.classes, [0, 2])
    assert_allclose(there.model.predict_proba(X), here.model.predict_proba(X), atol=1e-3)
    with pytest.raises(mg.MarginsError, match="only one class"):
        mg.Logistic(cut(X), y, class_weight={0: 0, 1: 0}).solve()


def test_a_near_start_saves_passes_and_a_far_one_costs_one():
    problem = mg.Logistic(cut(X), cut(LABELS))
    first, changed = problem.solve(), pickle.loads(pickle.dumps(problem.replace(C=2)))
    cold, near = changed.solve(), changed.solve(warm_start=first.model)
    far = changed.solve(warm_start=mg.Logistic(X[:200], VALUES[:200] < 0, C=1e6).solve())
    for solution in (near, far):
        same_optimum(solution, cold)
    assert len(passes(near)) <= 2 < len(passes(cold)) == len(passes(far)) - 1


@pytest.mark.parametrize("slow_pass", [1, 2, 3, 4])
def test_a_fit_that_runs_out_of_time_has_true_bounds(slow_pass, monkeypatch):
    made, late, clock = [], [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + late[0])

    def block():
        made.append(None)
        late[0] += 1000 * (len(made) == 1 + slow_pass)
        return X

    with pytest.warns(mg.MarginsWarning, match="time limit"):
        solution = mg.Logistic(lazily([block]), lazily([LABELS])).solve(time_limit=500)
    assert len(made) == 1 + slow_pass + (slow_pass < 3)
    assert_true_bounds(solution, np.ones(N))
    assert slow_pass < 3 or solution.objective < 1.01 * mg.Logistic(X, LABELS).solve().objective


def test_a_tolerance_below_rounding_ends_the_passes():
    with pytest.warns(mg.MarginsWarning, match="inaccurate"):
        solution = mg.Logistic(cut(X), cut(LABELS)).solve(tol=1e-17)
    assert abs(solution.certificate.gap) < 1e-13
    assert len(passes(solution)) < 15


def test_some_partitions_hessians_stand_for_all_where_memory_is_short():
    random = np.random.default_rng(1)
    rows = random.standard_normal((8000, 100)) @ random.random((100, 100))
    y = rows[:, 0] - rows[:, 1] + 3 * random.logistic(size=8000) > 0
    there = mg.Logistic(cut(rows, 500), y).solve(memory=2**20)
    same_optimum(there, mg.Logistic(rows, y).solve())
    assert len(passes(there)) <= 20
    size, unit, _ = passes(there)[-1].note.split(", ")[1].split()
    assert float(size) * {"kB": 1e3, "MB": 1e6}[unit] < 2**20


def test_wide_sparse_rows_need_no_hessian():
    rows = sparse.random_array((3000, 33_000), density=1e-3, format="csr", rng=0)
    blocks = lazily([rows[:1000], rows[1000:]], meta=rows[:0])
    problem = mg.Logistic(blocks, cut(LABELS[:3000], (1000, 2000)))
    here, whole = mg.Logistic(rows, LABELS[:3000]).solve(), problem.solve()
    sampled = problem.solve(memory=25_000_000)
    for there in (whole, sampled):
        same_optimum(there, here)
    assert len(passes(whole)) == 3 < len(passes(sampled)) <= 30
    with pytest.raises(mg.MarginsError, match=r"2 partitions with 33,000 features take 24.3 MB"):
        problem.solve(memory=2**24)


@dataclass(frozen=True, eq=False, repr=False)
class Boosting(mg.Logistic):
    def _terms(self, y, weights):
        terms = super()._terms(y, weights)
        lo, hi = one_sided(y, np.where(weights > 0, np.inf, 0.0))
        cost = replace(terms.smooth[0], loss=losses.Exponential())
        return replace(terms, lo=lo, hi=hi, smooth=(cost,))


@dataclass(frozen=True, eq=False, repr=False)
class Cubic(mg.Quantile):
    def _terms(self, y, weights):
        every, ends = np.arange(len(y)), np.full(len(y), np.inf)
        cost = SmoothCost(losses.Power(3, symmetric=True), every, weights, 1 / weights, 0.0 * every)
        return RowTerms(-y, -ends, ends, 0 * every, (0.0,), smooth=(cost,))


@pytest.mark.parametrize(
    ("learner", "y", "loss"),
    [
        (Boosting, SIGNS, lambda f: np.exp(-SIGNS * f)),
        (Cubic, VALUES, lambda f: abs(VALUES - f) ** 3),
    ],
)
def test_any_smooth_loss_is_fitted_in_passes_even_from_a_start_that_overflows(learner, y, loss):
    best = minimize(lambda x: (x[:3] @ x[:3] / 2 + loss(CENTRED @ x[:3] + x[3]).sum()) / N, [0] * 4)
    wild = mg.Regression(CENTRED[:50], 1e4 * VALUES[:50], C=1e6).solve()
    for start in (None, wild):
        solution = learner(cut(X), cut(y)).solve(warm_start=start)
        assert solution.status == "optimal"
        assert solution.objective == pytest.approx(N * best.fun, rel=1e-6)
        assert len(passes(solution)) <= 8


def test_more_classes_and_other_uses_gather_the_rows():
    rows, y = cut(X[:60, :2], (20, 40)), np.digitize(VALUES[:60], [-1, 1])
    for labels in (y > 0, y):
        problem, here = mg.Logistic(rows, labels), mg.Logistic(X[:60, :2], labels).solve()
        for there in (problem.solve(route="osqp"), problem.primal().solve(), problem.solve()):
            assert there.objective == pytest.approx(here.objective, rel=1e-6)
        assert_allclose(there.model.predict_proba(rows), here.model.predict_proba(rows), atol=1e-5)
        assert mg.compare(there, here).agree
        assert str(mg.explain(problem, there))
    assert [step.solver for step in there.steps[:2]] == ["pass", "gathering"]


def test_a_client_gives_the_same_answer(client):
    problem = mg.Logistic(cut(X), cut(LABELS))
    assert problem.solve(client=client).certificate == problem.solve().certificate
