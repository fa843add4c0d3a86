"""Saved models: the round trip, the files of earlier versions, and damage."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

import margins as mg
from margins._model import storage
from tests.model.kinds import KINDS, X, Y, behaviour
from tests.support import FIXTURES

VERSIONS = FIXTURES / "models"


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        description = json.loads(old.read("model.json"))
        change(description)
        for name in old.namelist():
            new.writestr(name, json.dumps(description) if name == "model.json" else old.read(name))
    return target


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_behaves_identically(kind, tmp_path):
    train, rows = KINDS[kind]
    (model := train()).save(tmp_path / "model")
    assert behaviour(mg.load(tmp_path / "model"), rows) == behaviour(model, rows)


@pytest.mark.parametrize("version", range(1, storage.VERSION + 1))
@pytest.mark.parametrize("kind", KINDS)
def test_the_files_of_every_version_still_open(kind, version):
    """These files and their recorded behaviour are a promise to users. Never write them again."""
    folder = VERSIONS / str(version)
    expected = json.loads((folder / "behaviour.json").read_text("utf-8"))[kind]
    found = behaviour(mg.load(folder / f"{kind}.margins"), KINDS[kind][1])
    assert found == {key: pytest.approx(value, abs=1e-10) for key, value in expected.items()}


def test_prediction_needs_no_solver():
    code = (
        "import sys, margins; margins.load(sys.argv[1]).predict([[1, 2, 3]]); "
        "print({'cvxpy', 'numba', 'sklearn', 'osqp'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", code, VERSIONS / "1" / "one_against_one.margins"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.update(version=2), "newer.*Upgrade"),
        (lambda d: d.pop("rule"), "damaged"),
        (lambda d: d["function"]["w"].update(shape=[2]), "damaged"),
        (lambda d: d.update(columns=["only one"]), "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_named(change, cause, tmp_path):
    with pytest.raises(mg.MarginsError, match=cause):
        mg.load(rewritten(VERSIONS / "1" / "linear.margins", tmp_path / "model", change))


def test_a_file_that_unpacks_too_large_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES", 100)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(mg.MarginsError, match="the limit is 100"):
        mg.load(VERSIONS / "1" / "linear.margins")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("the old model")
    custom = mg.SoftMargin(X, Y, kernel=mg.Custom(lambda A, B: A @ B.T)).solve().model
    with pytest.raises(mg.MarginsError, match="Custom kernel cannot be saved"):
        custom.save(path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(mg.MarginsError, match="No space left"):
        KINDS["linear"][0]().save(path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("model", "the old model")]
