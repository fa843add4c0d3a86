"""Fits on a real cluster of local processes, which lose a worker or are stopped."""

import _thread
import os
import time

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import margins as mg
from tests.support import blobs

X, Y = blobs(20_000, 3)


def watched(before):
    """The problem on four partitions. `before(k)` is called whenever one is made."""

    def block(k, rows):
        before(k)
        return rows

    blocks = [dask.delayed(block)(k, rows) for k, rows in enumerate(np.split(X, 4))]
    rows = da.concatenate([da.from_delayed(b, (5000, 3), float) for b in blocks])
    return mg.SoftMargin(rows, da.from_array(Y, chunks=5000))


def counter(path):
    """A function that says how often any process has called it."""

    def count():
        with open(path, "ab") as stream:
            stream.write(b".")
            stream.flush()
            return stream.tell()

    return count


def assert_nothing_is_left(client):
    def left():
        held = client.run(lambda dask_worker: len(dask_worker.data)).values()
        return sum(held) + client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    deadline = time.monotonic() + 20
    while left() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not left()


def test_ctrl_c_leaves_nothing_on_the_cluster(client, tmp_path, monkeypatch):
    count = counter(tmp_path / "made")
    problem, sleep = watched(lambda k: count()), time.sleep

    def impatient(seconds):
        if (tmp_path / "made").exists() and (tmp_path / "made").stat().st_size > 4:
            monkeypatch.undo()
            _thread.interrupt_main()
        sleep(seconds)

    monkeypatch.setattr(time, "sleep", impatient)
    with pytest.raises(KeyboardInterrupt) as kept:  # whose traceback holds every frame
        problem.solve(client=client)
    assert_nothing_is_left(client)
    assert kept.traceback


def test_bad_rows_and_a_time_limit_leave_nothing_either(client):
    with pytest.raises(mg.MarginsError, match="in partition 1, X has NaN at row 0"):
        mg.SoftMargin(da.from_array(np.array([[1], [np.nan]]), chunks=1), [0, 1]).solve(
            client=client
        )
    with pytest.warns(mg.MarginsWarning, match="time limit"):
        assert watched(bool).solve(client=client, time_limit=1e-3).status == "time_limit"
    assert_nothing_is_left(client)
    with pytest.raises(mg.MarginsError, match=r"dask\.distributed\.Client"):
        watched(bool).solve(client="somewhere")


def test_workers_share_the_kernel_products(client, monkeypatch):
    replies, run = [], client.run
    monkeypatch.setattr("margins._distributed.products._SHARE", 1e7)
    monkeypatch.setattr(client, "run", lambda *a, **k: replies.append(run(*a, **k)) or replies[-1])
    problem = mg.Regression(X[:6000], X[:6000, 0] * Y[:6000], kernel=mg.RBF(gamma=0.5))
    here, there = problem.solve(), problem.solve(client=client)
    assert any(len(reply) == 2 and all(map(len, reply.values())) for reply in replies)
    # Each worker has added its bands of the support vectors' own triangle.
    assert any([*map(len, reply.values())] == [len(there.support)] * 2 for reply in replies)
    assert there.status == "optimal"
    assert there.objective == pytest.approx(here.objective, rel=1e-6)
    assert_nothing_is_left(client)


def test_a_worker_that_is_lost_in_a_kernel_fit_changes_nothing(client, tmp_path):
    caller, count = os.getpid(), counter(tmp_path / "tiles")

    def kernel(A, B):
        if os.getpid() != caller and count() == 8:
            os._exit(1)
        return np.exp(A @ B.T / 4)

    problem = mg.SoftMargin(X[:2000], Y[:2000], kernel=mg.Custom(kernel))
    client.wait_for_workers(2)
    client.run(lambda: mg.__version__)
    there = problem.solve(client=client, memory=2**24)  # too little to hold K
    assert count() > 8
    assert there.status == "optimal"
    assert there.objective == pytest.approx(problem.solve().objective, rel=1e-6)
    assert_nothing_is_left(client)


def test_a_worker_that_is_lost_in_a_pass_changes_nothing(client, tmp_path):
    caller, count = os.getpid(), counter(tmp_path / "made")

    def fatal(k):
        assert os.getpid() != caller
        if count() == 11:  # in the pass that brings the band
            os._exit(1)

    there, here = watched(fatal).solve(client=client), watched(bool).solve()
    assert count() > 12
    assert there.certificate == here.certificate
    assert_array_equal(there.w, here.w)
    assert there.objective == pytest.approx(mg.SoftMargin(X, Y).solve().objective, rel=1e-6)
    assert_nothing_is_left(client)
