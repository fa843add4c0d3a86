"""The commands on Parquet: one file, and folders that go through Dask, against the same CSV."""

import socket

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import margins as mg
from margins._cli import partitioned

RANDOM = np.random.default_rng(0)
SIZE, PORT = RANDOM.normal(50, 10, 300).round(2), RANDOM.choice(["north", "south"], 300)
PRICE = (SIZE + 10 * (PORT == "north") + RANDOM.normal(0, 5, 300)).round(2)
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(300) % 50, SIZE, np.nan),
        "port": np.where(np.arange(300) == 290, "rare", PORT),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 99, 300), "D"),
        "price": PRICE,
        "grade": np.digitize(PRICE, [50, 60]),
        "sold": np.where(PRICE > 55, "yes", "no"),
    }
)
TABLE.loc[7, "sold"] = None


@pytest.fixture
def margins(tmp_path, command):
    """Runs a command line where the table is in three forms, and returns (stdout, stderr)."""
    TABLE.to_csv("rows.csv", index=False)
    TABLE.set_axis(np.arange(300) ** 2).to_parquet("rows.parquet")  # its index is no feature
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "_SUCCESS").touch()
    for k, span in {1: slice(100), 2: slice(100, 101), 3: slice(0), 10: slice(101, 300)}.items():
        TABLE[span].to_parquet(f"rows/part-{k}.parquet")
    return command


@pytest.mark.parametrize(
    "options",
    [
        "--drop price --drop grade --class-weight balanced",
        "--drop price --drop grade --logistic",
        "--target grade --drop price --drop sold",
        "--target price --drop grade --drop sold",
        "--target price --drop grade --drop sold --quantile 0.9",
    ],
)
def test_a_file_and_a_folder_give_the_model_and_the_scores_of_a_csv_file(margins, options):
    margins(f"train rows.csv -o csv {options}")
    expected, printed = mg.load("csv"), margins("predict csv rows.csv")
    for source in ("rows.parquet", "rows"):
        told = margins(f"train {source} -o model {options} --test 'rows/part-*'").err
        assert ("partitions" in told) == (source == "rows")
        assert "training mean: 6 in column 'size'" in told
        model = mg.load("model")
        assert model.feature_names == expected.feature_names
        assert_allclose(model.w, expected.w, atol=1e-4)
        again = margins(f"predict csv {source}")
        assert again.err.splitlines()[-1] == printed.err.splitlines()[-1]
        if model.classes is None:
            assert_allclose(
                np.loadtxt(again.out.splitlines()), np.loadtxt(printed.out.splitlines())
            )
        else:
            assert again.out == printed.out
            assert model.classes.tolist() == expected.classes.tolist()
            assert f"test {printed.err.splitlines()[-1]}" in told


def test_a_folder_for_each_class_gives_a_column(margins):
    TABLE[["price", "grade"]].to_parquet("graded", partition_cols=["grade"])
    assert "training accuracy" in margins("train graded --target grade -o model -C 1000").err
    expected = mg.load("model").predict(TABLE.sort_values("grade", kind="stable"))
    assert margins("predict model graded").out.split() == list(map(str, expected))
    assert np.mean(expected == np.sort(TABLE.grade)) > 0.95


def test_a_kernel_reads_the_folder_at_once_and_says_so(margins):
    told = margins("train rows -o model --kernel rbf --drop price --drop grade").err
    assert "all 300 rows at once, as --kernel rbf" in told
    assert mg.load("model").training.rows == 299


def test_the_scheduler_does_the_work(margins, client):
    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    options, address = "--drop price --drop grade", client.scheduler.address
    margins(f"train rows -o here {options}")
    before = tasks()
    margins(f"train rows -o there {options} --scheduler {address}")
    assert (trained := tasks()) > before
    assert_allclose(mg.load("there").w, mg.load("here").w, rtol=1e-12)
    there = margins(f"predict there rows --scheduler {address}")
    assert there == margins("predict here rows")
    assert "part-10.parquet, missing numbers were filled" in there.err
    assert tasks() > trained


def test_faults_name_their_file(margins):
    def refusal(line):
        return margins(line, status=1).err

    assert "matches no Parquet file" in refusal("train 'nothing/*.parquet' -o model")
    assert "would overwrite" in refusal("train rows -o rows/part-1.parquet")
    assert "--drop names 'colour'" in refusal("train rows -o model --drop colour")
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "50ms"}):
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in refusal(f"train rows -o m --scheduler {address}")
    TABLE.assign(size=[[1.0]] * 300).to_parquet("lists.parquet")
    assert "column 'size' of lists.parquet holds lists" in refusal("train lists.parquet -o m")
    bad = "rows/part-4.parquet"
    TABLE.assign(size=np.where(np.arange(300) == 9, np.inf, SIZE)).to_parquet(bad)
    assert "column 'size' has infinity" in refusal("train rows -o model")
    TABLE.drop(columns="day").to_parquet(bad)
    assert "part-4.parquet differ in the columns 'day'" in refusal("train rows -o model")
    with open(bad, "r+b") as stream:
        stream.truncate(100)
    assert "part-4.parquet cannot be read as Parquet" in refusal("train rows -o model")


def test_a_folder_warns_of_a_model_that_is_no_better_than_a_constant(margins):
    for options in ("--target sold", "--target price", "--target price --quantile 0.8"):
        line = f"{options} --drop grade -C 1e-9 -o model"
        for source in ("rows", "rows.parquet"):
            assert "no better than the baseline" in margins(f"train {source} {line}").err
    assert "no better" not in margins("train rows --target price -o model").err


def test_a_column_may_be_categories_in_one_file_and_text_in_another(margins):
    TABLE[:100].astype({"port": "category"}).to_parquet("rows/part-1.parquet")
    for options in ("", "--kernel rbf"):
        margins(f"train rows -o model {options}")
        assert {"port=north", "port=rare", "port=south"} < set(mg.load("model").feature_names)
    TABLE[:100].assign(port=1.5).to_parquet("rows/part-1.parquet")
    assert "column 'port' holds numbers in" in margins("train rows -o model", status=1).err


def test_a_large_folder_takes_its_schema_from_a_glimpse(margins, monkeypatch):
    margins("train rows -o whole")
    monkeypatch.setattr(partitioned, "_SAMPLED_ROWS", 100)
    margins("train rows -o glimpsed")
    assert mg.load("glimpsed").feature_names == mg.load("whole").feature_names
    assert_allclose(mg.load("glimpsed").w, mg.load("whole").w)


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        ("--target grade", 0, "classification, because y has 3 distinct whole numbers in 300 rows"),
        ("--target grade --epsilon 0.1", 0, "regression, because --epsilon asks for it"),
        ("--target price --class-weight balanced", 1, "class_weight is for classification"),
        ("--target sold --epsilon 0.1", 1, "--epsilon is for regression"),
    ],
)
def test_a_folder_chooses_its_task_as_one_file_does(margins, options, status, said):
    for source in ("rows", "rows.parquet"):
        assert said in margins(f"train {source} -o model {options}", status).err


def test_a_folder_whose_sample_has_no_target_reads_on(margins, monkeypatch):
    monkeypatch.setattr(partitioned, "_SAMPLED_ROWS", 100)
    TABLE.assign(price=TABLE.price.where(TABLE.index >= 50)).to_parquet("late.parquet")
    assert "50 of 300" in margins("train 'late*' --target price --quantile 0.5 -o model").err
    TABLE.assign(price=np.nan).to_parquet("late.parquet")
    assert "no row of late*" in margins("train 'late*' --target price -o model", status=1).err
