"""What each release saved or pickled opens whole, and answers as it did. freeze.py wrote it."""

import json
import lzma
import pickle

import pytest

import margins as mg
from margins._cli.main import main
from tests.stored.freeze import FILES, RELEASES, ROWS, seen

pytestmark = pytest.mark.filterwarnings(
    "ignore::margins.MarginsWarning", "ignore::sklearn.exceptions.InconsistentVersionWarning"
)

RECORDS = {
    folder.name: json.loads(lzma.decompress((folder / "seen.json.xz").read_bytes()))
    for folder in sorted(RELEASES.iterdir())
}


def each(part):
    return pytest.mark.parametrize(
        ("version", "name"),
        [(version, name) for version in RECORDS for name in RECORDS[version][part]],
    )


def assert_as_recorded(stored, rows, expected):
    found = seen(stored, ROWS[rows])
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, abs=1e-9), name


@each("pickles")
def test_a_pickle_opens_whole(version, name):
    pickles = pickle.loads(lzma.decompress((RELEASES / version / "pickles.xz").read_bytes()))
    assert_as_recorded(pickle.loads(pickles[name]), *RECORDS[version]["pickles"][name])


@each("models")
def test_a_saved_model_opens_whole_and_can_be_saved_again(version, name, tmp_path):
    (model := mg.load(RELEASES / version / f"{name}.margins")).save(tmp_path / "again")
    for found in (model, mg.load(tmp_path / "again")):
        assert_as_recorded(found, *RECORDS[version]["models"][name])


@each("commands")
def test_the_command_predicts_as_it_did(version, name, tmp_path, capsys):
    (tmp_path / name).write_text(FILES[name], "utf-8")
    assert main(["predict", str(RELEASES / version / f"{name}.margins"), str(tmp_path / name)]) == 0
    found, expected = capsys.readouterr().out.split(), RECORDS[version]["commands"][name]
    if not expected[0].isalpha():
        found, expected = list(map(float, found)), pytest.approx(list(map(float, expected)))
    assert found == expected
