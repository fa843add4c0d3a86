"""Classes against the rest with the linear kernel, as one batch, against the referee."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import margins as mg
from margins._methods.linear import choice
from tests import referee

BATCH = "in a batch of classes"


def text(offset=0.0):
    """Rows like documents of three topics, with a last column that lies about this far from 0."""
    random = np.random.default_rng(0)
    y = random.integers(3, size=3400)
    words = (3000 ** random.random((len(y), 12))).astype(int) + 7 * y[:, None] * (np.arange(12) < 3)
    places = np.repeat(np.arange(len(y)), 12), words.ravel()
    X = sparse.csr_array((np.full(words.size, 0.3), places))
    return sparse.hstack([X, offset + 0.1 * random.random((len(y), 1))], format="csr"), y


def solved(X, y, threads=None, **arguments):
    return mg.Multiclass(X, y, strategy="ovr", **arguments).solve(threads=threads)


@pytest.mark.parametrize(
    ("offset", "arguments"),
    [
        (0, {}),
        (50, {"loss": "squared_hinge"}),
        (0, {"fit_intercept": False}),
        (50, {"sample_weight": np.arange(3400) % 3}),
    ],
)
def test_each_class_has_the_gap_that_the_referee_finds(offset, arguments):
    X, y = text(offset)
    solution = pickle.loads(pickle.dumps(solved(X, y, **arguments)))
    for label, part in solution.solutions.items():
        alone = mg.SoftMargin(X, np.where(y == label, 1, -1), **arguments)
        assert (part.status, part.steps[0].note) == ("optimal", BATCH)
        assert part.certificate.gap == pytest.approx(referee.gap(alone, part), abs=1e-9)
        assert_allclose(solution.decision_function(X)[:, label], part.decision_function(X))


@pytest.mark.parametrize(("scale", "batched"), [(1, True), (1e6, False)])
def test_newton_serves_the_batch_unless_the_features_differ_too_much_in_size(scale, batched):
    random = np.random.default_rng(0)
    y = random.integers(3, size=3400)
    X = (random.standard_normal((len(y), 4)) + np.eye(4)[y] + [9, 0, 0, 0]) * [1, 1, 1, scale]
    for label, part in solved(X, y, loss="squared_hinge").solutions.items():
        alone = mg.SoftMargin(X, np.where(y == label, 1, -1), loss="squared_hinge")
        assert (part.steps[0].solver, part.steps[0].note == BATCH) == ("proximal Newton", batched)
        assert abs(referee.gap(alone, part)) <= 1e-6


def test_the_threads_do_not_change_the_answer():
    assert_array_equal(*(solved(*text(), threads=count).model.w for count in (1, 2)))


def test_a_class_that_the_batch_does_not_prove_is_solved_apart(monkeypatch):
    (X, y), descent, calls = text(50), choice.coordinate_descent, itertools.count()
    expected = solved(X, y)

    def careless(form, start, target, budget, **more):
        loose = np.array_equal(form.p < 0, y == 1) and not next(calls)
        return replace(descent(form, start, 0.01 if loose else target, budget, **more), gap=0.0)

    monkeypatch.setattr(choice, "coordinate_descent", careless)
    solution = solved(X, y)
    batched = [part.steps[0].note == BATCH for part in solution.solutions.values()]
    assert (solution.status, batched) == ("optimal", [True, False, True])
    assert_allclose(solution.decision_function(X), expected.decision_function(X), atol=1e-2)
