"""Rows of totals are no data, and rows that only resemble them are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import margins as mg
from tests.support import ONE_FIT, write

AREAS = [*range(80, 100), *range(101, 121)]  # they sum to 4000
ROWS = [f"{['north', 'south'][area % 2]},{area},{20 * area}" for area in AREAS]
HEADER = "district,area,rent"


@pytest.mark.parametrize(
    "lines",
    [
        [*ROWS, "Total,4000,80000"],
        [*ROWS, ",4000,80000"],
        [*ROWS, ",,80000"],
        [*ROWS, "Gesamt,4000,80000"],
        [*ROWS, ",,", "GRAND TOTAL:,100,80000", "Average,100,2000", "Source: our own count"],
        ["All,4000,80000", *ROWS],
        [*ROWS[:20], "Subtotal,1790,35800", *ROWS[20:], "Subtotal,2210,44200", "Total,4000,80000"],
        [*ROWS, ",Total,80000"],
        [*ROWS, "Gesamt,4001,80020"],
        [*ROWS[:20], "Total,1790,35800", *ROWS[20:], "Total,2210,44200", "Total,4000,80000"],
        ["Small Total,1790,35800", *ROWS[:20], "Large Total,2210,44200", *ROWS[20:]],
        [*ROWS, "Total,4000,80000", "Average,100,2000", "Min,80,1600", "Max,120,2400"],
    ],
)
def test_totals_change_neither_the_model_nor_its_score(lines, command):
    write("clean.csv", HEADER, *ROWS)
    write("t.csv", HEADER, *lines)
    command("train clean.csv -o clean")
    assert "holding totals" in command("train t.csv -o m").err
    assert_allclose(mg.load("m").w, mg.load("clean").w)
    out, err = command("predict m t.csv")
    assert len(out.splitlines()) == len(lines)
    assert err.splitlines()[-1] == command("predict m clean.csv").err.strip()


@pytest.mark.parametrize(
    "lines",
    [
        [*ROWS, "north,4000,80000"],
        [*ROWS[:5], "Total,90,1800", *ROWS[5:], "Total,95,1900"],
        [*ROWS[:5], "average,100,2000", *ROWS[5:]],
        [*ROWS, ",100,2000"],
        ["north,1,0", "south,1,1", "All,2,1", *ROWS],
        ["north,1,0", "south,1,1", "Total,2,1", *ROWS, "north,0,0"],
    ],
)
def test_a_row_of_data_is_kept(lines, command):
    write("t.csv", HEADER, *lines)
    command("train t.csv -o m")
    assert mg.load("m").training.rows == len(lines)


def test_a_total_that_does_not_add_up_is_refused_unless_its_column_is_named(command):
    write("t.csv", HEADER, *ROWS, "Total,3000,60000")
    assert "'Total' in line 42" in command("train t.csv -o m", status=1).err
    command("train t.csv --categorical district -o m")
    assert "district=Total" in mg.load("m").feature_names


@pytest.mark.parametrize("columns", [["district", "area"], ["area"]])
def test_python_leaves_out_a_row_of_totals_too(columns):
    table = pd.DataFrame({"district": ["north", "south"] * 20, "area": AREAS})
    table["rent"] = 20 * table.area + np.arange(40) % 3
    summed = pd.concat(
        [table, pd.DataFrame([{"district": "Total", **table[["area", "rent"]].sum()}])]
    )
    tuned, clean = (mg.tune(each[columns], each.rent, **ONE_FIT) for each in (summed, table))
    assert "Left out row 40" in str(tuned)
    assert mg.tune(summed[columns], summed[["rent"]], **ONE_FIT).score == tuned.score
    assert tuned.model.feature_names == clean.model.feature_names
    assert tuned.score == pytest.approx(clean.score)
    assert_allclose(tuned.model.predict(table), clean.model.predict(table), rtol=1e-5)


def test_a_small_folder_leaves_out_its_totals_and_a_large_one_refuses_them(
    command, tmp_path, monkeypatch
):
    write("t.csv", HEADER, *ROWS, "Total,4000,80000")
    (tmp_path / "rows").mkdir()
    pd.read_csv("t.csv").to_parquet("rows/0.parquet")
    command("train rows -o m")
    assert mg.load("m").training.rows == 40
    monkeypatch.setattr("margins._cli.partitioned._SAMPLED_ROWS", 20)
    assert "holds the totals of the others" in command("train rows -o m", status=1).err


def test_a_large_folder_is_refused_for_negative_totals_in_any_file_and_not_for_an_outlier(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr("margins._cli.partitioned._SAMPLED_ROWS", 20)
    (tmp_path / "rows").mkdir()
    debts = pd.DataFrame({"owed": -np.arange(1.0, 61), "fee": np.arange(60) % 7 - 9.5})
    for k in range(3):
        debts[k::3].to_parquet(f"rows/{2 * k}.parquet")
    pd.DataFrame([debts.sum()]).to_parquet("rows/1.parquet")
    assert "holds the totals of the others" in command("train rows -o m", status=1).err
    pd.DataFrame([debts.sum() * 1.1]).to_parquet("rows/1.parquet")
    command("train rows -o m")
