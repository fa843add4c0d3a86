"""A pass: a job for each partition, run where that is made, with the results brought here.

Jobs keep no state on the workers. So Dask can run a lost one again, and a pass that ends, in
whatever way, leaves nothing behind.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from margins._base.errors import InputError, SolverError, warn
from margins._base.formatting import in_bytes
from margins._base.lazy import require
from margins._base.threads import limit_threads, thread_count
from margins._distributed.blocks import Blocks, located, mapped

_POLL_SECONDS = 0.005

Watch = Callable[[int], object]
"""Is told again and again how many partitions are done, and ends the pass by raising."""


def checked_client(client: Any) -> Any:
    """None, or a client that can be used."""
    if client is None:
        return None
    if not isinstance(client, require("distributed", "dask").Client):
        raise InputError(f"client is {client!r}. Give a dask.distributed.Client, or None.")
    if client.status != "running" or client.asynchronous:
        state = "asynchronous" if client.status == "running" else client.status
        raise InputError(f"the client is {state}. Give an ordinary one that is connected.")
    return client


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of this scheduler, on which passes run by default. None without an address."""
    if address is None:
        yield None
        return
    try:
        client = require("distributed", "dask").Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address} ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://10.0.0.5:8786."
        ) from None
    with client:
        if not client.nthreads():
            warn(f"the scheduler at {address} has no workers yet. The work waits for one.")
        yield client


def sending() -> Any:
    """A block in which Dask does not advise loading on the workers what only this process has."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


class Passes:
    """Runs passes on a client, or else wherever Dask would compute, and counts their traffic."""

    def __init__(self, client: Any = None) -> None:
        base, threaded = require("dask.base", "dask"), require("dask.threaded", "dask")
        self._get = client.get if client else base.get_scheduler() or threaded.get
        self._client: Any = getattr(self._get, "__self__", None)
        self.sent = self.received = 0
        """Bytes of the last pass's jobs, and of their results."""

    @property
    def traffic(self) -> str:
        return f"{in_bytes(self.sent)} out, {in_bytes(self.received)} back"

    @property
    def threads(self) -> int:
        """How many partitions can be worked on at once."""
        return max(sum(self._client.nthreads().values()), 1) if self._client else thread_count()

    def __call__(
        self,
        jobs: Sequence[Callable[..., Any]],
        sources: Sequence[Blocks],
        watch: Watch = bool,
        *,
        numbered: bool = True,
    ) -> list[Any]:
        """Each job's result for its own partition of every source.

        An error names the partition by its number, if they are `numbered`.
        """
        import cloudpickle

        packed = [cloudpickle.dumps(job) for job in jobs]
        self.sent, self.received = sum(map(len, packed)), 0
        work = [partial(_work, k if numbered else None, job) for k, job in enumerate(packed)]
        tasks = mapped(work, sources)
        results: dict[Any, Any] = {}

        def take(key: Any, result: bytes) -> None:
            self.received += len(result)
            results[key] = pickle.loads(result)
            if isinstance(results[key], InputError):
                raise results[key]

        (self._on_cluster if self._client else self._here)(tasks, take, lambda: watch(len(results)))
        return [results[key] for key in tasks.keys]

    def partitions(self, sources: Sequence[Blocks]) -> list[list[Any]]:
        """Every partition of each source, from one run of the graph that they share."""
        graph = {key: task for source in sources for key, task in source.graph.items()}
        return list(self._get(graph, [source.keys for source in sources]))

    def _here(self, tasks: Blocks, take: Any, watch: Callable[[], object]) -> None:
        from dask.callbacks import Callback

        waiting = set(tasks.keys)

        def after(key: Any, result: Any, _: Any, state: Any, *__: Any) -> None:
            if key in waiting:
                take(key, result)
                waiting.remove(key)
                state["cache"][key] = None  # or every result would be held twice
            watch()

        callbacks = [*Callback.active, (None, None, None, after, None)]
        # Dask wraps an executor in a partial, which has its own number of workers.
        workers = {} if isinstance(self._get, partial) else {"num_workers": thread_count()}
        results = self._get(tasks.graph, tasks.keys, callbacks=callbacks, **workers)
        for key, result in zip(tasks.keys, results, strict=True):
            if key in waiting:  # a scheduler need not call back
                take(key, result)

    def _on_cluster(self, tasks: Blocks, take: Any, watch: Callable[[], object]) -> None:
        from distributed import KilledWorker, as_completed

        with sending():
            futures = self._get(tasks.graph, tasks.keys, sync=False)
        finished = as_completed(futures, loop=self._client.loop)
        try:
            while not finished.is_empty():
                watch()
                if not finished.has_ready():
                    time.sleep(_POLL_SECONDS)
                    continue
                future = next(finished)
                take(future.key, future.result())
                future.release()
        except KilledWorker as error:
            raise SolverError(
                f"the task {error.task} ended every worker that it ran on, most likely for want of "
                "memory. Use smaller partitions, or larger workers."
            ) from None
        finally:
            for future in futures:
                future.release()


def measured(blocks: Blocks, run: Callable[..., list[int]]) -> Blocks:
    """The blocks with their lengths, from a pass if need be."""
    if blocks.measured:
        return blocks
    return replace(blocks, lengths=run([_length] * len(blocks.keys), [blocks]))


def _length(block: Any) -> int:
    return int(block.shape[0])


def row_total(X: Any) -> int:
    """How many rows a collection has."""
    return int(sum(measured(Blocks.of(X), Passes()).lengths))


def _work(number: int | None, job: bytes, *blocks: Any) -> bytes:
    """Bad input comes back as a result, so that no worker logs it as a crash."""
    try:
        with limit_threads(1):
            return pickle.dumps(located(number, pickle.loads(job), *blocks), protocol=5)
    except InputError as error:
        return pickle.dumps(error)
