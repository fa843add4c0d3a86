"""What each release saved or pickled opens whole, and answers as it did. freeze.py wrote it."""

import pickle

import pytest

import margins as mg
from margins._cli.main import main
from tests.stored.freeze import FILES, RELEASES, ROWS, pickles_of, record_of, seen

pytestmark = pytest.mark.filterwarnings(
    "ignore::margins.MarginsWarning", "ignore::sklearn.exceptions.InconsistentVersionWarning"
)

RECORDS = {folder.name: record_of(folder.name) for folder in sorted(RELEASES.iterdir())}
PICKLES = {version: pickles_of(version) for version in RECORDS}
BY_ROW = (
    "alpha", "dual_coef", "slack", "support", "free_support", "bounded_support", "support_vectors",
)  # fmt: skip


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
def test_a_pickle_opens_whole_and_can_be_pickled_again(version, name):
    rows, expected = RECORDS[version]["pickles"][name]
    assert_as_recorded(opened := pickle.loads(PICKLES[version][name]), rows, expected)
    again = pickle.dumps(opened)
    assert b"margins._" not in again or name.startswith("dask")
    if hasattr(opened, "solution_") and opened.model_.kernel == mg.Linear():  # it drops its rows
        expected = {k: v for k, v in expected.items() if k.rpartition(".")[2] not in BY_ROW}
    assert_as_recorded(pickle.loads(again), rows, expected)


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
