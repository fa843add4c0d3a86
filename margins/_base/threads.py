"""Threads. Work is split by us and BLAS runs on one thread inside each piece.

The pieces do not depend on the thread count, so neither does the answer.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from margins._base.lazy import cached_property

T = TypeVar("T")
R = TypeVar("R")

_count: ContextVar[int | None] = ContextVar("threads", default=None)
_executor: ContextVar[ThreadPoolExecutor | None] = ContextVar("executor", default=None)
_abandoned: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("abandoned", default=())
_watcher: ContextVar[Callable[[int], None] | None] = ContextVar("watcher", default=None)


class _Pools:
    """The thread pools of the BLAS and OpenMP libraries in the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._shared: dict[Any, int] = {}
        """The sizes that the first user found, for the last one to restore."""

    @cached_property
    def _controller(self) -> Any:
        import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, found only once loaded)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    def sizes(self) -> list[int]:
        """How many threads the program allows each library.

        One that was built with no threads, as SCS's BLAS is, says nothing of the program's wishes.
        """
        with self._lock:
            return [
                self._shared.get(pool) or pool.num_threads
                for pool in self._controller.lib_controllers
                if getattr(pool, "threading_layer", None) not in ("disabled", "sequential")
            ]

    @contextmanager
    def serial_blas(self) -> Iterator[None]:
        """One BLAS thread in this block, whether a library counts by process or by thread."""
        with self._lock:
            blas = (pool for pool in self._controller.lib_controllers if pool.user_api == "blas")
            found = {pool: size for pool in blas if (size := pool.num_threads or 1) > 1}
            # A pool that a later user does not find lowered has a size for each thread.
            shared = {pool: size for pool, size in self._shared.items() if pool not in found}
            self._shared = shared if self._users else found
            self._resize(dict.fromkeys(found, 1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                self._resize({p: size for p, size in found.items() if p not in self._shared})
                if not self._users:
                    self._resize(self._shared)
                    self._shared = {}

    def _resize(self, sizes: dict[Any, int]) -> None:
        if sizes:
            # threadpoolctl lets one thread control OpenBLAS, until that one leaves a `with` block.
            with self._controller.select(user_api=[]).limit():
                for pool, size in sizes.items():
                    pool.set_num_threads(size)


_pools = _Pools()


def thread_count() -> int:
    """How many threads the caller may use: its own limit, or else what the program allows.

    That is the least of the cores, OMP_NUM_THREADS and any limit set through threadpoolctl.
    """
    if count := _count.get():
        return count
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = [cores, int(asked) if asked.isdecimal() else None, *_pools.sizes()]
    return min(filter(None, limits), default=1)


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` threads in this block. None keeps the limit in force."""
    token = _count.set(count := count or thread_count())
    # Its threads start on first need, and then serve the whole block: a solve maps in every round.
    shared = _executor.set(executor := ThreadPoolExecutor(count) if count > 1 else None)
    try:
        with _pools.serial_blas(), executor or nullcontext():
            yield
    finally:
        _executor.reset(shared)
        _count.reset(token)


def stop_if_abandoned() -> None:
    """Only the main thread hears Ctrl-C. Long work calls this, so that workers stop as well."""
    if any(abandoned() for abandoned in _abandoned.get()):
        raise KeyboardInterrupt


@contextmanager
def watching(watcher: Callable[[int], None]) -> Iterator[None]:
    """Hear of the work that is done in this block, from whichever thread does it."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def work_done(amount: int) -> None:
    """Report a piece of long work, and stop if nobody waits for the rest."""
    stop_if_abandoned()
    if watcher := _watcher.get():
        watcher(amount)


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order. The caller's threads are shared out among the calls.

    The caller takes items too, so that short work does not wait for another thread to wake. If
    calls fail, the error is that of the first item, and the work on later ones is abandoned.
    """
    threads = thread_count() if len(items) > 1 else 1
    workers = min(threads, len(items))
    if workers <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    numbers, failed, outer = iter(range(len(items))), [len(items)], _abandoned.get()

    def work() -> None:
        with limit_threads(threads // workers):
            for k in numbers:
                _abandoned.set((*outer, lambda k=k: min(failed) < k))  # type: ignore[misc]
                try:
                    stop_if_abandoned()
                    results[k] = function(items[k])
                except BaseException as error:
                    results[k] = error
                    failed.append(k)
                    if not (isinstance(error, Exception) or min(failed) < k):  # Ctrl-C itself
                        raise
                    return

    with nullcontext() if _executor.get() else limit_threads(threads):
        pool = _executor.get()
        futures: list[Future[None]] = []
        assert pool is not None
        try:
            futures += (pool.submit(copy_context().run, work) for _ in range(workers - 1))
            copy_context().run(work)
            _finish(futures)
        except BaseException:
            failed.append(-1)
            _finish(futures)
            raise
    if min(failed) < len(items):
        raise results[min(failed)]
    return results


def side_by_side(calls: Sequence[Callable[[], None]]) -> None:
    """Make a few calls of compiled code, each of a millisecond or so, at once.

    At that length every wait for the interpreter's lock counts, so no other Python runs here.
    """
    pool = _executor.get()
    futures = [pool.submit(call) if pool and k else None for k, call in enumerate(calls)]
    for call, future in zip(calls, futures, strict=True):
        if future is None or future.cancel():
            call()
        else:
            future.result()


def _finish(futures: list[Future[None]]) -> None:
    """Wait for those that have begun."""
    wait([future for future in futures if not future.cancel()])


def interruptibly(work: Callable[[threading.Event], T], enough: Callable[[], bool] = bool) -> T:
    """Run compiled code that ignores Ctrl-C in another thread, so that this one can respond.

    `work` receives an event that is set once nobody waits for it, or once `enough()` is true.
    """
    future: Future[T] = Future()
    stop = threading.Event()

    def run() -> None:
        try:
            future.set_result(work(stop))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while not wait([future], timeout=0.05).done:
            stop_if_abandoned()
            if enough():
                stop.set()
        return future.result()
    finally:
        stop.set()


def spans(n: int, size: int) -> list[slice]:
    """0 … n cut into nearly equal slices of at most `size`."""
    pieces = -(-n // max(size, 1))
    return [slice(n * k // pieces, n * (k + 1) // pieces) for k in range(pieces)]
