"""The compile cache, on a tiny package that is imported afresh for each run."""

import importlib
import sys
import tempfile
from pathlib import Path

import pytest

from margins._native import cache, jit

SOURCES = {
    "constants": "STEP = 1",
    "parts": """
from margins._native.jit import helper
from tiny._native.constants import STEP

@helper
def following(x):
    return x + STEP
""",
    "loops": """
from margins._native.jit import compiled
from tiny._native import parts

@compiled
def loop(record):
    return 10 * parts.following(record.a)
""",
    "records": "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(cache.numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (folder := tmp_path / "tiny" / "_native").mkdir(parents=True)
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def imported():
    """The loop and its record, as a new process would get them."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
        del sys.modules[name]
    cache.source_stamp.cache_clear()
    loop = importlib.import_module("tiny._native.loops").loop
    return loop, importlib.import_module("tiny._native.records").Pair


def run():
    """What a new process would get, and whether it had to compile."""
    loop, Pair = imported()
    value = loop(Pair(a=1, b=5))
    return value, "loaded" if loop.stats.cache_hits else "compiled"


def test_a_change_two_imports_away_renews_a_loop(folder):
    assert run() == (20, "compiled")
    assert run() == (20, "loaded")
    (folder / "constants.py").write_text("STEP = 2")
    assert run() == (30, "compiled")
    assert run() == (30, "loaded")


def test_a_loop_counts_as_compiled_for_the_types_that_have_current_code(folder):
    def found(a):
        loop, Pair = imported()
        return jit.is_compiled(loop), jit.is_compiled(loop, Pair(a, 5))

    assert found(1) == (False, False)
    run()
    assert [found(1), found(0.5)] == [(True, True), (True, False)]
    (folder / "constants.py").write_text("STEP = 2")
    assert found(1) == (False, False)


def test_a_record_whose_fields_change_places_renews_a_loop(folder):
    run()
    (folder / "records.py").write_text(SOURCES["records"].replace("a b", "b a"))
    assert run() == (20, "compiled")


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-9], lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]]
)
def test_a_damaged_entry_is_replaced(folder, tmp_path, damage):
    run()
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run()] == [(20, "compiled"), (20, "loaded")]


def test_a_full_disk_is_not_fatal_and_revives_no_old_code(folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    run()
    (folder / "constants.py").write_text("STEP = 2")
    monkeypatch.setattr(Path, "write_bytes", full)
    assert [run(), run()] == [(30, "compiled"), (30, "compiled")]


def test_having_no_writable_folder_is_not_fatal(folder, tmp_path, monkeypatch):
    def refused(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", refused)  # how numba tries each folder
    assert [run(), run()] == [(20, "compiled"), (20, "compiled")]
    assert not list(tmp_path.rglob("*.nbc"))
