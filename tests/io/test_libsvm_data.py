import gzip
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file

import margins as mg
from margins._base.files import replacing
from margins._io.libsvm_data import has_pairs
from tests.support import CASES, FIXTURES, ROOT, data_path


def read_text(tmp_path, text):
    (tmp_path / "rows").write_bytes(text.encode())
    return mg.read_libsvm(tmp_path / "rows")


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["task"] == "read_file"], ids=lambda case: case["id"]
)
def test_case_holds(case):
    paths, expected = [FIXTURES / name for name in case["input"].values()], case["expected"]
    if "error" in expected:
        with pytest.raises(mg.MarginsError, match=expected["error"]):
            mg.read_libsvm_files(paths)
        return
    for (X, y), suffix in zip(mg.read_libsvm_files(paths), ["", "_test"], strict=False):
        assert isinstance(X, sparse.csr_array)
        assert X.has_canonical_format
        assert X.toarray().tolist() == expected["X" + suffix]
        assert y.tolist() == expected["y" + suffix]


@pytest.mark.parametrize(
    "text",
    [
        "1\t1:0.5\t3:-2\r-1\t2:7",
        "1  1:  0.5  3:\t-2\n-1  2: 7\n",
        "\n\n  +1   1:.5 03:-2e0  \n \n-1.0 2:+7.\n\n",
        "1\u00a01:0.5 3:−2\n\ufeff−1 2:7 3:0 # café\n",
    ],
)
def test_spacing_and_spelling_change_nothing(tmp_path, text):
    X, y = read_text(tmp_path, text)
    assert X.toarray().tolist() == [[0.5, 0, -2], [0, 7, 0]]
    assert y.tolist() == [1, -1]
    assert X.nnz == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:", "'2:' is not index:value"),
        ("1 2: 3:4", "'2:' is not index:value"),
        ("1,2 3:4", "'1,2' is not a number.* one label"),
        ("1 :3", "':3' is not index:value"),
        ("1 2 : 3", "':' is not index:value"),
        ("1 2::3", "'2::3' is not index:value"),
        ("1 2:3:4", "'2:3:4' is not index:value"),
        ("1 2:3 4", "'4' is not index:value"),
        ("1:2 2:3", "'1:2' stands where a label"),
        ("yes 2:3", "'yes' is not a number"),
        ("1 2:3,5", "'2:3,5' is not a number. Write decimals with a point"),
        ("1 2:1_0", "'2:1_0' is not a number"),
        ("1 2:1e999", "'2:1e999' is not a finite number"),
        ("nan 2:1", "'nan' is not a finite number"),
        ("1 -2:3", "'-2:3' needs a whole number"),
        ("1 2.5:3", "'2.5:3' needs a whole number"),
        ("1 100000001:3", "'100000001:3' needs a whole number from 0 to 100,000,000"),
        ("1 99999999999999999999:3", "'99999999999999999999:3' needs a whole number"),
        ("1 5:1 2:3 5:2", "'5:2' repeats an index"),
    ],
)
@pytest.mark.parametrize("before", [0, 30_000])
def test_a_malformed_line_is_named(tmp_path, line, message, before):
    with pytest.raises(mg.MarginsError, match=f"rows, line {before + 3}: {message}"):
        read_text(tmp_path, "# title\n\n" + "1 1:0.25 2:3\n" * before + line + "\n1 1:1\n")


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("1 1:10 2:30\n-1 1:12\n", True),
        ("1\n-1 # no features\n", True),
        ("A title\n1 1:0.5 2:1\n", True),
        ("1,2 1:7 2:1\n0,3 1:2\n", True),
        ("yes 1:7 2:1\n", True),
        ("day time load\nmon 8:30 1\ntue 9:30:15 2\n", False),
        ("load time\n1 8:30\n2 9:30\n", False),
        ("2024-03-01 8:30,5,a\n2024-03-02 9:30,6,b\n", False),
        ("Rated 9:1 by all\t1\nNot for me\t0\nFine by me\t1\n", False),
    ],
)
def test_a_table_with_colons_is_told_from_a_file_of_pairs(text, pairs, tmp_path):
    (tmp_path / "rows").write_text(text)
    assert has_pairs(tmp_path / "rows") == pairs


def test_a_line_without_end_is_refused(tmp_path):
    (tmp_path / "rows.gz").write_bytes(gzip.compress(b"1" * 2**20, 1) * 1000)
    with pytest.raises(mg.MarginsError, match="line 1 has more than"):
        mg.read_libsvm(tmp_path / "rows.gz")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows", b"", "no rows"),
        ("rows", "1 1:2".encode("utf-16"), "Save it again as UTF-8"),
        ("rows.gz", gzip.compress(b"1 1:2\n" * 99)[:-12], "cannot read"),
        ("rows.bz2", b"1 1:2\n", "cannot read"),
        ("rows.xz", b"1 1:2\n" * 9, "cannot read"),
    ],
    ids=range(5),
)
def test_an_unreadable_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(mg.MarginsError, match=message):
        mg.read_libsvm(tmp_path / name)


def test_a_missing_file_is_both_kinds_of_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent") as caught:
        mg.read_libsvm(tmp_path / "absent")
    assert isinstance(caught.value, mg.MarginsError)


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz"])
def test_writing_round_trips_exactly(tmp_path, suffix):
    random = np.random.default_rng(0)
    X = random.standard_normal((40, 9)) * 10.0 ** random.integers(-30, 30, (40, 9))
    X[:, 2] = random.integers(0, 10 ** random.integers(1, 18, 40))
    X[random.random(X.shape) < 0.4] = X[-1] = X[:, -1] = X[:, 0] = 0
    y, path = random.standard_normal(40), tmp_path / f"rows{suffix}"
    mg.write_libsvm(X, y, path)
    back, labels = mg.read_libsvm(path)
    assert np.array_equal(back.toarray(), X)
    assert np.array_equal(labels, y)
    if suffix != ".xz":
        assert np.array_equal(load_svmlight_file(path, zero_based=False)[0].toarray(), X)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    mg.write_libsvm([[1, 0, 2.5]], [-1], tmp_path / "rows")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(mg.MarginsError, match=r"cannot write .*No space left"):
        mg.write_libsvm([[3]], [1], tmp_path / "rows")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["-1 1:1 3:2.5\n"]


def test_the_next_write_removes_a_killed_writers_draft_and_no_living_ones(tmp_path):
    script = (
        "import os, sys, margins; os.fsync = lambda _: os._exit(9);"
        "margins.write_libsvm([[1]], [1], sys.argv[1])"
    )
    with replacing(tmp_path / "slow") as slow:
        subprocess.run([sys.executable, "-c", script, tmp_path / "killed"], check=False, cwd=ROOT)
        assert len(list(tmp_path.glob("*.draft"))) == 2
        mg.write_libsvm([[3]], [1], tmp_path / "rows")
        slow.write(b"whole")
    assert sorted(os.listdir(tmp_path)) == ["rows", "slow"]
    assert (tmp_path / "slow").read_bytes() == b"whole"


def test_long_labels_are_never_merged_in_silence(tmp_path):
    for labels in ([2**55, 2**55 + 1], ["1", "01"]):
        with pytest.raises(mg.MarginsError, match="would make them one number"):
            mg.write_libsvm([[1], [2]], labels, tmp_path / "rows")
    mg.write_libsvm([[1], [2]], [7, 2**55 + 1], tmp_path / "rows")
    assert (tmp_path / "rows").read_text() == "7 1:1\n36028797018963969 1:2\n"
    with pytest.raises(mg.MarginsError, match="'36028797018963969' have too many digits"):
        mg.read_libsvm(tmp_path / "rows")


def test_writing_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "rows").touch(mode=0o600)
    (tmp_path / "link").symlink_to("rows")
    mg.write_libsvm([[3]], [1], tmp_path / "link")
    assert (tmp_path / "rows").read_text() == "1 1:3\n"
    assert (tmp_path / "rows").stat().st_mode & 0o777 == 0o600


def test_a_new_file_gets_the_permissions_of_any_other(tmp_path):
    (tmp_path / "other").touch()
    mg.write_libsvm([[3]], [1], tmp_path / "rows")
    assert (tmp_path / "rows").stat().st_mode == (tmp_path / "other").stat().st_mode


@pytest.mark.parametrize("name", ["binary/a9a.t", "guide/svmguide1", "regression/housing_scale"])
def test_public_files_read_as_in_scikit_learn(name):
    X, y = mg.read_libsvm(data_path(name))
    expected, labels = load_svmlight_file(data_path(name))
    assert (sparse.csr_array(expected) != X).nnz == 0
    assert np.array_equal(y, labels)
