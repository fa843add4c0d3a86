"""Kept columns change how much is computed, and never the values."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import margins as mg
from margins._kernels.column_cache import ColumnCache
from margins._kernels.fused import Fused
from margins._kernels.gram import Gram
from margins._kernels.storage import Blas, Storage
from tests.support import blobs

N = 1300
K = np.exp(-cdist(*2 * [np.random.default_rng(0).random((N, 3))]))


class Counted(Storage):
    def __init__(self, cost):
        self.cost, self.computed = cost, 0

    def block(self, rows, columns):
        self.computed += len(rows) * len(columns)
        return K[np.ix_(rows, columns)]

    def times(self, rows, columns, weights):
        return self.block(rows, columns) @ weights


@pytest.mark.parametrize("memory", [2**13, 2**19, 2**30])
@pytest.mark.parametrize("cost", [50, 1000])
def test_values_survive_eviction_and_changes_of_the_rows(cost, memory):
    random, cache, source = np.random.default_rng(1), ColumnCache(memory), Counted(cost)
    for size in (N, 600, 550, 40, N):
        rows = random.integers(N, size=size) if size == 550 else random.permutation(N)[:size]
        for step in range(24):
            columns = np.sort(random.permutation(np.unique(rows)[step * 4 :][:60])[:25])
            storage, weights = cache.over(source, "owner", N), random.random(len(columns))
            expected = K[np.ix_(rows, columns)] @ weights
            assert_allclose(storage.times(rows, columns, weights), expected, rtol=1e-13)
            assert_allclose(storage.block(columns, rows[:9]), K[np.ix_(columns, rows[:9])])
            assert cache.free >= 0


@pytest.mark.parametrize(("cost", "times"), [(20, 10), (1000, 1)])
def test_a_costly_column_is_computed_once_and_a_cheap_one_is_not_kept(cost, times):
    cache, source = ColumnCache(2**30), Counted(cost)
    for _ in range(10):
        cache.over(source, "owner", N).times(np.arange(N), np.arange(50), np.ones(50))
    assert source.computed == times * N * 50


def test_columns_that_fell_out_of_use_give_way():
    cache, source = ColumnCache(8 * N * 100), Counted(1000)
    for start in [0] + [100] * 30:
        before, columns = source.computed, np.arange(start, start + 60)
        cache.over(source, "owner", N).times(np.arange(N), columns, np.ones(60))
    assert source.computed == before


@pytest.mark.parametrize("written", [False, True])
def test_a_fit_on_wide_rows_computes_most_values_once(written, monkeypatch):
    """Without its cache it computes them several times over."""
    X, y = blobs(2600, 400, gap=0.02)
    problem, computed = mg.SoftMargin(X, y, kernel=mg.RBF(gamma=1 / 400)), []
    monkeypatch.setattr(Gram, "dear", False)  # or else the whole matrix would be stored
    for kind in (Fused, Blas):
        for name in ("write", "times"):

            def counted(self, rows, columns, *rest, method=getattr(kind, name)):  # noqa: B008
                computed.append(len(rows) * len(columns))
                return method(self, rows, columns, *rest)

            monkeypatch.setattr(kind, name, counted)
    assert (problem.primal() if written else problem).solve().status == "optimal"
    assert sum(computed) < 1.5 * 2600**2


def test_a_fit_keeps_columns_within_its_memory_and_frees_them():
    X, y = blobs(1500, 150, gap=0.1)
    problem = mg.SoftMargin(X, y, C=10, kernel=mg.RBF(gamma=1 / 150))
    roomy = problem.solve()
    problem.solve(memory=2**23)  # so that its loops are loaded
    tracemalloc.start()
    tight = problem.solve(memory=2**23, threads=1)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert tight.status == roomy.status == "optimal"
    assert tight.objective == pytest.approx(roomy.objective, rel=1e-6)
    assert held < 1.5 * X.nbytes
    assert peak < 2**23 + 2 * X.nbytes < 8 * 1500**2
