"""ARFF, Parquet and Excel declare their types, and the commands believe them."""

import datetime as dt
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import margins as mg
from margins._tables import files
from margins._tables.files import excel
from margins._tables.files.options import Options
from tests.support import write


def arff(name, attributes, rows):
    write(
        name,
        "% a remark",
        "@RELATION 'a b'",
        *(f"@attribute {a}" for a in attributes),
        "@data",
        *rows,
    )


def cells(name, **options):
    table = files.read_table(name, Options(**options))
    return {
        name: np.where(column.missing, None, column.cells).tolist()
        for name, column in zip(table.names, table.content, strict=True)
    }


LAKE = ["'air heat' REAL", "flag {1, 2}  % codes", "sky string", "kind {no,yes}"]


@pytest.mark.parametrize(
    "rows",
    [
        ["2.5, 2, 'grey, wet', yes", "% a remark", "0,1,?,no"],
        ['{0 2.5, 1 2, 2 "grey, wet", 3 yes}', "{}"],
    ],
)
def test_arff_rows_may_be_dense_or_sparse(rows, command):
    arff("t.arff", LAKE, rows)
    expected = [[2.5, 0], [2, 1], ["grey, wet", None], ["yes", "no"]]
    assert cells("t.arff") == dict(zip(["air heat", "flag", "sky", "kind"], expected, strict=True))


@pytest.mark.parametrize("row", ["1,2,a", "1,2,a,no,{5}", "{4 1}", "{0}", "1,3,a,no", "x,1,a,no"])
def test_a_faulty_arff_row_is_named(row, command):
    arff("t.arff", LAKE, [row])
    with pytest.raises(mg.MarginsError, match=r"line 8 .* ARFF"):
        cells("t.arff")


def test_a_declared_arff_value_is_never_missing(command):
    y = ["NA"] * 5 + ["Europe"] * 5 + ["null"] * 5
    rows = [f"{k},{['none', 'mild'][k % 2]},{label}" for k, label in enumerate(y)]
    arff("t.arff", ["east numeric", "pain {none,mild}", "region {NA,Europe,null}"], rows)
    command("train t.arff -C 100 -o m")
    assert mg.load("m").feature_names == ("east", "pain=mild", "pain=none")
    out, err = command("predict m t.arff")
    assert (out.split(), err) == (y, "accuracy 100.00% (15 of 15)\n")


def test_declared_arff_classes_are_classes_whatever_they_look_like(command):
    arff("t.arff", ["x numeric", "grade {1,2,3}"], ["1,1", "2,2", "3,3"])
    command("train t.arff -C 100 -o m")
    assert mg.load("m").classes.tolist() == [1, 2, 3]


def test_arff_names_may_differ_only_in_case(command):
    rows = [f"{k % 2},{k // 2 % 2},{'np'[k % 2]}" for k in range(20)]
    arff("t.arff", ["US numeric", "us numeric", "class {p,n}"], rows)
    command("train t.arff -o m")
    assert command("predict m t.arff").out.split() == [row[-1] for row in rows]
    write("new.csv", "US", "1")
    assert "lacks the columns 'us'" in command("predict m new.csv", status=1).err


@pytest.mark.parametrize(
    ("declared", "cell"),
    [
        ('"dd/MM/yyyy HH:mm"', "'03/11/2020 08:30'"),
        ("", "2020-11-03T08:30:00"),
        ("\"yyyy-MM-dd'T'HH:mm\"", "2020-11-03T08:30"),
        ("'MMM d, yy h:mm a'", "'Nov 3, 20 8:30 AM'"),
    ],
)
def test_an_arff_date_is_read_in_its_declared_format(declared, cell, command):
    arff("t.arff", [f"day date {declared}"], [cell])
    assert cells("t.arff") == {"day": [dt.datetime(2020, 11, 3, 8, 30)]}


def test_parquet_text_stays_text(command):
    table = pd.DataFrame({"code": ["007", "07", "7"] * 4, "y": ["01", "1", "01"] * 4})
    table.to_parquet("t.parquet")
    command("train t.parquet -o m")
    assert mg.load("m").feature_names == ("code=007", "code=07", "code=7")
    assert command("predict m t.parquet").out.split() == table.y.tolist()


def test_categories_of_numbers_that_pandas_wrote_stay_categories(command):
    pd.DataFrame({"shop": pd.Categorical([1, 2, 3] * 4), "y": [0, 1, 0] * 4}).to_parquet(
        "t.parquet"
    )
    command("train t.parquet -o m")
    assert mg.load("m").feature_names == ("shop=1", "shop=2", "shop=3")


def test_a_spark_timestamp_in_the_year_9999_does_not_wrap_round(command):
    ends = [dt.datetime(2020, 1, 1), dt.datetime(9999, 12, 31)]
    table = pa.table({"end": pa.array(ends, pa.timestamp("us"))})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert cells("t.parquet") == {"end": ends}


def test_labels_in_folder_names_keep_their_leading_zeros(command):
    y = ["01"] * 6 + ["02"] * 6
    pq.write_to_dataset(pa.table({"x": np.arange(12.0), "code": y}), "rows", ["code"])
    command("train rows --target code -C 100 -o m")
    out, err = command("predict m rows")
    assert (out.split(), err) == (y, "accuracy 100.00% (12 of 12)\n")


def test_a_column_may_be_both_in_the_files_and_in_the_folder_names(command):
    y = ["low"] * 4 + ["high"] * 4
    for level in (1, 2):
        Path(f"rows/level={level}").mkdir(parents=True)
        table = pa.table({"level": np.full(8, level, np.uint8), "x": np.arange(8.0), "y": y})
        pq.write_table(table, f"rows/level={level}/part.parquet")
    command("train rows --target y -C 100 -o m")
    assert command("predict m rows").out.split() == y + y


@pytest.mark.filterwarnings("error::DeprecationWarning:margins")
def test_a_folder_has_the_categories_and_times_of_all_its_files(command):
    Path("rows").mkdir()
    times = pd.date_range("2024-01-01", periods=2201, freq="h", tz="Europe/Paris")
    table = pd.DataFrame({"code": ["1", "2"] * 1100 + ["X"], "t": times, "y": times.month > 1})
    table[:1100].to_parquet("rows/0.parquet")
    table[1100:].to_parquet("rows/1.parquet")
    command("train rows -o m")
    assert mg.load("m").feature_names == ("t", "code=1", "code=2", "code=X")
    assert mg.evaluate(mg.load("m"), table, table.y).accuracy > 0.98


def workbook(name, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)


SHEET = [
    ["code", "day", "size", "y"],
    ["007", dt.datetime(2024, 1, 2), 1.5, "NA"],
    ["7", dt.datetime(2024, 2, 1), "#N/A", "EU"],
]
COLUMNS = {
    "code": ["007", "7"],
    "day": [dt.datetime(2024, 1, 2), dt.datetime(2024, 2, 1)],
    "size": [1.5, None],
    "y": ["NA", "EU"],
}


@pytest.mark.parametrize(
    "rows",
    [SHEET, [["Sales of 2024"], [], *SHEET, [], []], [[], *([None, None, *row] for row in SHEET)]],
)
def test_a_sheet_keeps_the_types_of_its_cells_wherever_its_table_starts(rows, command):
    workbook("t.xlsx", empty=[], rows=rows)
    assert cells("t.xlsx") == COLUMNS


def test_a_sheet_may_have_dates_as_names_and_a_footnote(command):
    rows = [[k, 2 * k % 7, "ab"[k > 4]] for k in range(10)]
    workbook(
        "t.xlsx",
        rows=[[dt.date(2024, 1, 1), dt.date(2024, 2, 1), "y"], *rows, ["Source: our count"]],
    )
    command("train t.xlsx --target y -C 100 -o m")
    assert command("predict m t.xlsx").out.splitlines() == [*"aaaaabbbbb", ""]


def test_text_that_a_folders_first_rows_lack_is_still_looked_at(command, monkeypatch):
    Path("rows").mkdir()
    days = [None] * 20 + [f"{k}/01/2024" for k in range(10, 30)]
    pd.DataFrame({"day": days, "y": np.arange(40) > 29}).to_parquet("rows/0.parquet")
    monkeypatch.setattr("margins._cli.partitioned._SAMPLED_ROWS", 30)
    monkeypatch.setattr("margins._cli.partitioned._SAMPLED_PARTITIONS", 2)
    command("train rows -o m")
    assert mg.load("m").feature_names == ("day",)


def test_one_sheet_of_several_must_be_named(command):
    workbook("t.xlsx", Notes=[["read me"]], Rows=SHEET)
    assert "'Notes', 'Rows' with --sheet" in command("train t.xlsx -o m", status=1).err
    assert "no sheet 'Data'" in command("train t.xlsx --sheet Data -o m", status=1).err
    command("train t.xlsx --sheet rows -o m")
    assert command("predict m t.xlsx --sheet Rows").out.split() == ["NA", "EU"]


def test_a_workbook_that_cannot_be_used_is_named(command, monkeypatch):
    with zipfile.ZipFile("broken.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    Path("old.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    for name in ("broken.xlsx", "old.xls"):
        assert "Save it again as .xlsx" in command(f"train {name} -o m", status=1).err
    workbook("formulas.xlsx", rows=[["x", "y"], [1, "=A2*2"], [2, "=A3*2"]])
    assert (
        "row 2 of formulas.xlsx has a formula" in command("train formulas.xlsx -o m", status=1).err
    )
    workbook("t.xlsx", rows=SHEET)
    monkeypatch.setattr(excel, "MOST_CELLS", 11)
    assert "more than 11 cells" in command("train t.xlsx -o m", status=1).err
