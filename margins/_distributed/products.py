"""Kernel products that the workers of a cluster share with this process.

The rows go to each worker once. A product then sends which rows are wanted and the change in z, and
gets back each worker's scores. This process takes a share too, as it would otherwise only wait, and
it takes over the share of a worker that is lost.
"""

import asyncio
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.threads import limit_threads, stop_if_abandoned
from margins._distributed.passes import sending
from margins._kernels.column_cache import ColumnCache
from margins._kernels.fused import Fused
from margins._kernels.gram import Gram
from margins._kernels.storage import Storage

_SHARE = 4e7
"""The least work worth a message, in the units of `Storage.cost`: about two milliseconds."""
_RUN = 64  # neighbouring rows that stay together
_POLL_SECONDS = 0.05
_START_SECONDS = 2.0  # after which the work starts without those that do not have the rows yet
_HERE = "here"

Turns = dict[str, tuple[int, int]]
"""Runs or bands of rows are dealt out in rounds. Each worker gets this range of every round."""


class _WorkerCache(ColumnCache):
    """A process keeps columns at its own rows only, even where the whole matrix would fit."""

    def computes_once(self, storage: Storage, n: int) -> bool:
        return False


class SharingCache(_WorkerCache):
    """The cache of a solve whose large kernel products are shared with a cluster."""

    def __init__(self, client: Any, memory: int) -> None:
        super().__init__(memory)
        self._client, self._each = client, memory
        self.teams: dict[Gram, _Team] = {}

    def over(self, storage: Storage, owner: Any, n: int) -> Storage:
        own = super().over(storage, owner, n)
        if not storage.cost:
            return own
        if owner not in self.teams:
            self.teams[owner] = _Team(self._client, owner, self._each)
        return _Shared(own, storage, self.teams[owner])

    def close(self) -> None:
        """The workers also drop what they hold."""
        super().close()
        for team in self.teams.values():
            team.dismiss()


class _Shared(Storage):
    """A storage whose large products are shared."""

    def __init__(self, own: Storage, source: Storage, team: "_Team") -> None:
        self._own, self._source, self._team = own, source, team
        self.dtype, self.cost = source.dtype, source.cost

    def block(self, rows: Indices, columns: Indices) -> Any:
        return self._own.block(rows, columns)

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        if isinstance(self._source, Fused):
            return self._source.by_symmetry(rows, columns, weights, self._square, self._by_rows)
        return self._by_rows(rows, columns, weights)

    def _turns(self, values: int) -> Turns:
        """A share of so many values for each thread, with ours first. Empty if they are few."""
        shares = int(values * self.cost / (1 + (self.dtype == np.float32)) / _SHARE)
        if shares < 2 or not (workers := self._team.workers()[: shares - 1]):
            return {}
        ends = accumulate((self._team.threads[w] for w in (*workers, _HERE)), initial=0)
        turns = dict(zip((*workers, _HERE), pairwise(ends), strict=True))
        return {_HERE: turns[_HERE]} | turns

    def _by_rows(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        """Rows keep their owner, who may have kept columns at them."""
        if not (turns := self._turns(len(rows) * len(columns))):
            return self._own.times(rows, columns, weights)
        wanted, scores = np.zeros(self._team.n, bool), np.empty((self._team.n, *weights.shape[1:]))
        wanted[rows] = True
        reply = self._team.ask(turns, np.packbits(wanted), columns, weights, self.dtype)
        distinct = np.flatnonzero(wanted)
        for worker in turns:
            own, found = distinct[_owns(turns, worker, distinct // _RUN)], reply(worker)
            scores[own] = self._own.times(own, columns, weights) if found is None else found
        return scores[rows]

    def _square(self, points: Indices, weights: Floats) -> Floats:
        """Each takes some bands of the triangle, and adds to the scores of all the points."""
        source: Any = self._source
        if not (turns := self._turns(len(points) ** 2 // 2)):
            return np.asarray(source.square_times(points, weights))
        reply, total = (
            self._team.ask(turns, None, points, weights, self.dtype),
            np.zeros(len(points)),
        )
        for worker in turns:
            own, found = partial(_owns, turns, worker), reply(worker)
            total += source.square_times(points, weights, own) if found is None else found
        return total


def _owns(turns: Turns, worker: str, numbers: Any) -> Any:
    (first, last), turn = turns[worker], numbers % turns[_HERE][1]
    return (first <= turn) & (turn < last)


class _Team:
    """The workers that hold one Gram matrix's rows. They get them at the first large product."""

    def __init__(self, client: Any, gram: Gram, memory: int) -> None:
        self._client, self._gram, self._memory, self.n = client, gram, memory, gram.n
        self.threads: dict[str, int] = {}
        self._held: dict[str, Any] = {}
        self._callers, self._lock = ThreadPoolExecutor(), threading.Lock()

    def workers(self) -> list[str]:
        """Those that have the rows by now. One that is busy joins later."""
        with self._lock:
            if not self.threads:
                self._send()
        for future in self._held.values():
            if future.status == "error":
                future.result()
        return [worker for worker, future in self._held.items() if future.status == "finished"]

    def _send(self) -> None:
        import cloudpickle

        client, gram, threads = self._client, self._gram, self._client.nthreads()
        self.threads = threads | {_HERE: 1}
        with sending():
            packed = cloudpickle.dumps((gram.kernel, gram.X, gram.free_intercept))
            rows = client.submit(bytes, packed, pure=False)
        for worker in threads:
            self._held[worker] = client.submit(
                _Helper, rows, self._memory, workers=[worker], pure=False
            )
        rows.release()
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and not all(f.done() for f in self._held.values()):
            time.sleep(0.002)

    def ask(self, turns: Turns, *product: Any) -> Callable[[str], Floats | None]:
        """Start a product. What is returned waits for a worker's scores: None if it is lost."""
        keys = {worker: self._held[worker].key for worker in turns if worker != _HERE}
        options = {"workers": list(keys), "on_error": "ignore"}
        call = self._callers.submit(self._client.run, _serve, keys, turns, *product, **options)

        def reply(worker: str) -> Floats | None:
            while worker in keys and not wait([call], _POLL_SECONDS).done:
                stop_if_abandoned()
                if not keys.keys() <= set(self.workers()):
                    return None
            return call.result().get(worker) if worker in keys else None

        return reply

    def dismiss(self) -> None:
        self._callers.shutdown(wait=False)
        for future in self._held.values():
            future.release()


class _Helper:
    """What a worker holds: the rows, and the columns that it keeps of them."""

    def __init__(self, rows: bytes, memory: int) -> None:
        kernel, X, free_intercept = pickle.loads(rows)
        self.gram = Gram(kernel, X, free_intercept=free_intercept)
        # Once another worker is lost, a product may be asked for while the last is still running.
        self._cache, self._lock = _WorkerCache(memory), threading.Lock()

    def times(
        self, turns: Turns, name: str, wanted: Any, columns: Indices, weights: Floats, dtype: Any
    ) -> Floats:
        """This worker's share of the `wanted` rows, or else of the columns' own square."""
        source: Any = self.gram.source(dtype == np.float32)
        with self._lock, limit_threads(turns[name][1] - turns[name][0]):
            if wanted is None:
                own = partial(_owns, turns, name)
                return np.asarray(source.square_times(columns, weights, own))
            rows = np.flatnonzero(np.unpackbits(wanted))
            cached = self._cache.over(source, self.gram, self.gram.n)
            return cached.times(rows[_owns(turns, name, rows // _RUN)], columns, weights)


async def _serve(keys: dict[str, str], turns: Turns, *product: Any, dask_worker: Any = None) -> Any:
    """A call and not a task, as the scheduler takes five times as long over a task."""
    helper = dask_worker.data[keys[dask_worker.address]]
    return await asyncio.to_thread(helper.times, turns, dask_worker.address, *product)
