"""margins as a guest in a program that has its own plans for the cores."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from margins._base import threads
from margins._base.lazy import cached_property
from margins._base.threads import limit_threads, parallel_map, thread_count


def blas_threads():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    # SCS brings a BLAS that was built with no threads.
    return {pool["num_threads"] for pool in pools if pool.get("threading_layer") != "disabled"}


def threads_used():
    return len(set(parallel_map(lambda _: threading.get_ident(), range(50))))


@pytest.fixture
def _two_blas_threads():
    thread_count()  # loads SciPy's BLAS
    controller = ThreadpoolController()
    with controller.select(user_api=[]).limit():  # leaves other threads free to set limits
        limit = controller.limit(limits=2)
    yield
    with controller.select(user_api=[]).limit():
        limit.restore_original_limits()


def overlap(observe):
    """What `observe` sees in two threads: inside, once the first has left, and after both."""
    blocks = limit_threads(None), limit_threads(None)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(blocks[0].__enter__).result()
        second.submit(blocks[1].__enter__).result()
        seen = [first.submit(observe).result()]
        first.submit(blocks[0].__exit__, None, None, None).result()
        seen.append(second.submit(observe).result())
        second.submit(blocks[1].__exit__, None, None, None).result()
        return [*seen, first.submit(observe).result(), second.submit(observe).result()]


@pytest.mark.usefixtures("_two_blas_threads")
def test_blas_gets_its_threads_back_when_the_last_of_two_fits_ends():
    assert overlap(blas_threads) == [{1}, {1}, {2}, {2}]
    with threadpool_limits(1):  # and the program can still set its own limits
        assert blas_threads() == {1}


def test_a_blas_that_counts_by_thread_gets_its_threads_back_too(monkeypatch):
    class Pool(threading.local):
        user_api, num_threads = "blas", 4

        def set_num_threads(self, count):
            self.num_threads = count

    pool, pools = Pool(), threads._Pools()
    pools._controller = SimpleNamespace(lib_controllers=[pool], select=pools._controller.select)
    monkeypatch.setattr(threads, "_pools", pools)
    assert overlap(lambda: pool.num_threads) == [1, 1, 4, 4]


def test_the_programs_limits_hold_unless_the_caller_gives_a_count(monkeypatch):
    with threadpool_limits(1):
        assert threads_used() == 1
        with limit_threads(3):
            assert thread_count() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "1,1")
    assert threads_used() == 1


@pytest.mark.usefixtures("_two_blas_threads")
@pytest.mark.skipif(os.cpu_count() < 2 or "OMP_NUM_THREADS" in os.environ, reason="one thread")
def test_one_fit_does_not_take_anothers_serial_blas_for_a_limit():
    before = thread_count()
    assert overlap(thread_count) == [before] * 4


def test_a_blas_that_was_built_with_no_threads_is_no_limit():
    pools, layers = threads._Pools(), {"disabled": 1, "pthreads": 4}
    found = [Mock(threading_layer=layer, num_threads=count) for layer, count in layers.items()]
    pools._controller = SimpleNamespace(lib_controllers=found)
    assert pools.sizes() == [4]


def test_two_threads_may_be_inside_one_cached_property_of_two_objects():
    both = threading.Barrier(2)

    class Lazy:
        @cached_property
        def met(self):
            return both.wait(timeout=10)

    with limit_threads(2):
        assert sorted(parallel_map(lambda each: each.met, [Lazy(), Lazy()])) == [0, 1]


def test_a_map_raises_the_first_items_error_though_a_later_one_fails_sooner():
    failed = threading.Event()

    def work(item):
        if item == 0:
            assert failed.wait(10)
            threads.stop_if_abandoned()
        failed.set()
        raise ValueError(item)

    with threads.limit_threads(2), pytest.raises(ValueError, match=r"^0$"):
        threads.parallel_map(work, range(4))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_stops_the_work_on_later_items(error):
    begun, started = threading.Event(), []

    def work(item):
        started.append(item)
        if item == 0:
            assert begun.wait(10)
            raise error("first")
        begun.set()
        while True:
            threads.stop_if_abandoned()

    with threads.limit_threads(2), pytest.raises(error, match="first"):
        threads.parallel_map(work, range(9))
    assert sorted(started) == [0, 1]
