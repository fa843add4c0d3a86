"""With no option, the commands lose nothing, leak nothing, and keep answers beside their rows."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

import margins as mg
from margins import estimators
from tests.support import ONE_FIT, blobs, write

ROWS = [f"{k},{k % 3},{'pq'[k > 4]}" for k in range(10)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["a,b", ",", "0,0", "9,0"], "?pq"),
        (["a,b", "0,0", "", "9,0", "", ""], "p-q"),
        (["a,b", "0,0", "# a remark", "a,b", "9,0", ","], "p--q?"),
        ([",", "0,0", "9,0"], "?pq"),
        (["a,b,note", '0,0,"two', 'lines"', "", "9,0,x"], "p-q"),
    ],
)
def test_each_row_gets_one_line_and_a_line_that_is_no_row_an_empty_one(lines, expected, command):
    write("t.csv", "a,b,y", *ROWS)
    write("new.csv", *lines)
    command("train t.csv -o m")
    with pytest.warns(mg.MarginsWarning, match="missing"):
        (for_gaps,) = mg.load("m").predict([[None, None]])
    wanted = [{"?": for_gaps, "-": ""}.get(letter, letter) for letter in expected]
    assert command("predict m new.csv").out.splitlines() == wanted


def test_an_empty_line_in_a_single_column_is_a_row(command):
    write("t.csv", "a,y", *(f"{k},{'pq'[k > 2]}" for k in range(10)))
    write("new.csv", "a", "", "0", "", "9")
    command("train t.csv -C 100 -o m")
    assert command("predict m new.csv").out.splitlines() == list("qpqq")


def test_a_first_row_of_known_categories_is_no_header(command):
    write("t.csv", *["red,round,apple", "yellow,long,banana"] * 5)
    write("new.csv", "red,round", "yellow,long")
    assert "--no-header" in command("train t.csv -o m", status=1).err
    command("train t.csv --no-header -o m")
    assert command("predict m new.csv").out.split() == ["apple", "banana"]


def test_the_command_and_python_agree_on_the_category_none(command):
    table = pd.DataFrame({"pain": ["none", None, "mild"] * 10, "z": 1.0})
    mg.tune(table, ["a", "b", "b"] * 10, **ONE_FIT).model.save("m")
    table[:3].to_csv("new.csv", index=False)
    assert command("predict m new.csv").out.split() == ["a", "b", "b"]


def test_answers_match_the_classes_as_categories_do(command):
    write("t.csv", "x,y", "0,<=50K", "1,<=50K", "8,>50K", "9,>50K")
    write("new.csv", "x,y", "0,<=50k.", "9,>50K.", "9,", "9,other")
    command("train t.csv -C 100 -o m")
    assert "(2 of 3)" in command("predict m new.csv").err


def test_dates_that_read_two_ways_need_their_format(command):
    write("t.csv", "day,y", *(f"01/{month:02}/2024,{'ab'[month > 6]}" for month in range(1, 13)))
    write("new.csv", "day", "11/02/2024", "02/11/2024")
    assert "--date-format" in command("train t.csv -o m", status=1).err
    command("train t.csv --date-format %d/%m/%Y -C 100 -o m")
    assert command("predict m new.csv").out.split() == ["a", "b"]
    assert command("predict m new.csv --date-format %m/%d/%Y").out.split() == ["b", "a"]


@pytest.mark.parametrize("header", [["size\tratio\ty"], []])
def test_ratios_in_a_table_are_no_libsvm_pairs(header, command):
    rows = [f"{k}\t{['16:9', '4:3'][k % 2]}\t{['wide', 'old'][k % 2]}" for k in range(10)]
    write("t.dat", *header, *rows)
    write("new.dat", "3\t16:9", "5\t4:3")
    command("train t.dat -o m")
    assert command("predict m new.dat").out.split() == ["wide", "old"]


def test_a_ranking_file_is_not_taken_for_classes_unasked(command):
    write("t", "2 qid:1 1:1", "0 qid:1 1:-1", "2 qid:2 1:2", "0 qid:2 1:0")
    assert "use Ranking" in command("train t -o m", status=1).err
    command("train t --task classification -o m")


def test_two_targets_that_are_no_labels_are_refused(command):
    write("t.csv", "a,b,y", *ROWS)
    assert "for each target" in command("train t.csv --target b --target y -o m", status=1).err


def test_the_test_file_is_scored_by_the_chosen_scoring(command):
    X, y = blobs(80, 2, gap=0.5)
    table = pd.DataFrame(X).add_prefix("x").assign(y=np.where(y > 0, "yes", "no"))
    table.to_csv("t.csv", index=False)
    err = command("train t.csv --tune --kernel linear -C 1 --scoring roc_auc --test t.csv -o m").err
    assert f"test roc_auc {roc_auc_score(y, mg.load('m').decision_function(table)):.4f}" in err


MODELS = {
    "learner": lambda X, y: mg.SoftMargin(X[::-1], y[::-1]).solve().model,
    "dual": lambda X, y: mg.SoftMargin(X, y, kernel=mg.RBF(gamma=0.5)).dual().solve().model,
    "many classes": lambda X, y: mg.Multiclass(X, y).solve().model,
    "a pair": lambda X, y: mg.Multiclass(X, y).solve().solutions[-1, 1].model,
    "regression": lambda X, y: mg.Quantile(X, y).solve().model,
    "levels": lambda X, y: mg.Ordinal(2 * X, y).solve().model,
    "search": lambda X, y: mg.tune(X, y, **ONE_FIT).model,
    "estimator": lambda X, y: estimators.SVC().fit(X, y).model_,
    "linear estimator": lambda X, y: estimators.LinearSVC().fit(X, y).model_,
}


@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_a_model_that_was_fitted_in_python_remembers_index_zero(fit, command):
    X = blobs(60, 3)[0]
    dump_svmlight_file(X, np.where(X[:, 0] > X[:, 1], 1, -1), "train")
    (model := fit(*mg.read_libsvm("train"))).save("m")
    rows = X * [0, 1, 1]  # so index 0 is absent from the new file
    dump_svmlight_file(rows, np.ones(60), "new")
    expected = model.predict(rows)
    assert np.loadtxt(command("predict m new").out.splitlines()) == pytest.approx(expected)
    assert mg.load("m").predict(mg.read_libsvm("new")[0]) == pytest.approx(expected)
    with pytest.raises(mg.MarginsError, match="2 columns, but the model was trained on 3"):
        mg.load("m").predict(rows[:, 1:])


def test_a_model_that_counts_from_one_refuses_a_file_with_index_zero(command):
    write("train", "1 1:1", "-1 1:-1")
    write("new", "1 0:1 1:1")
    command("train train -C 1 -o m")
    assert "use index 0" in command("predict m new", 1).err


def test_rows_are_written_with_the_first_index_that_they_were_read_with(command):
    write("old", "1 0:1 2:3")
    mg.write_libsvm(*mg.read_libsvm("old"), "new")
    assert Path("new").read_text() == "1 0:1 2:3\n"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("train a -o", "b.libsvm"),
        ("train a -o", "b.xlsx"),
        ("export m", "b.libsvm"),
        ("export m", "b.onnx"),
        ("export m", "saved.model"),
    ],
)
def test_an_output_replaces_only_one_of_its_own_kind(line, name, command):
    write("a", "1 1:1", "-1 1:-1")
    for model in ("m", "saved.model"):
        command(f"train a -o {model}")
    for data in ("b.libsvm", "b.onnx"):
        write(data, "1 1:2", "-1 1:-2")
    pd.DataFrame({"x": [1]}).to_excel("b.xlsx")
    before = Path(name).read_bytes()
    assert "would overwrite" in command(f"{line} {name}", status=1).err
    assert Path(name).read_bytes() == before
    Path(name).write_bytes(b"")
    for _ in range(2):
        command(f"{line} {name}")
    assert Path(name).stat().st_size


@pytest.mark.parametrize("code", ["\x1b[31m", "\x9b31m", "\x07", "\u202e"])
def test_labels_and_names_send_no_codes_to_the_terminal(code, command, monkeypatch):
    rows = (f"{k},{code}{k % 2},{'plain' if k < 5 else code + 'red'}" for k in range(10))
    write("t.csv", f"x{code}x,z,y{code}y", *rows)
    lines = ["train t.csv --probability -o m", "inspect m", "explain t.csv", "compare t.csv"]
    shown = [text for line in lines for text in command(line)]
    shown += command("train t.csv --drop w -o m", status=1)
    out, err = command("predict m t.csv --probability")
    assert f"{code}red" in out  # a file gets the label as it is
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    model, table = mg.load("m"), pd.read_csv("t.csv")
    shown += [err, *command("predict m t.csv"), str(mg.evaluate(model, table, table.iloc[:, -1]))]
    assert code not in "".join(shown)
