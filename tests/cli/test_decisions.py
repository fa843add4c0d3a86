"""From a model to a decision, by command."""

import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics, model_selection, svm

import margins as mg

random = np.random.default_rng(0)
A, B, NOISE = random.normal(size=(3, 120))
TABLE = pd.DataFrame({"id": [f"{k:04}" for k in range(120)], "a": A, "b": B})
HAS = np.column_stack([A > 0.5, B > 0])
TAGS = [np.array(["high", "wide"])[row].tolist() for row in HAS]


def columns(printed):
    return list(zip(*(line.split("\t") for line in printed.out.splitlines()), strict=True))


def test_the_held_out_score_is_that_of_cross_validation(command):
    mg.write_libsvm(X := np.column_stack([A, B]), y := 1 * (NOISE > 0.3), "rows")
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
    expected = model_selection.cross_val_score(svm.SVC(gamma=50), X, y, cv=folds).mean()
    said = command("train rows --kernel rbf --gamma 50 -o m").err
    assert f"held-out accuracy {expected:.2%} (5-fold" in said
    assert "on held-out rows, the model does no better" in said


def test_too_few_rows_or_too_little_time_lose_only_the_held_out_score(command):
    mg.write_libsvm([[0], [1]], [0, 1], "two")
    assert "no held-out score: it takes 10" in command("train two -o m").err
    TABLE.assign(y=A > 0).to_csv("t.csv", index=False)
    assert "time ran out" in command("train t.csv --time-limit 0.0001 -o m").err


@pytest.mark.parametrize("search", ["", "--tune -C 1"])
def test_groups_stop_a_model_from_being_tested_on_what_it_has_seen(search, command):
    person = np.arange(120) // 6
    rows = pd.DataFrame({"who": person, "a": A[person], "b": B[person], "y": NOISE[person] > 0})
    rows.to_csv("t.csv", index=False)
    line = f"train t.csv --kernel rbf --gamma 100 {search} --drop who -o m"
    command(line)
    assert mg.load("m").training.score == 1
    command(f"{line.replace('--drop', '--groups')} --probability")
    assert (mg.load("m").training.score < 0.8, mg.load("m").columns) == (True, ("a", "b"))


@pytest.mark.parametrize(("drop", "used"), [("", ("day", "a")), ("--drop day", ("a",))])
def test_an_order_tests_on_the_future(drop, used, command):
    days = pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y")
    rows = pd.DataFrame({"day": days, "a": np.arange(120.0), "y": NOISE.cumsum()})
    rows.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    options = f"--kernel rbf --gamma 50 --order day --date-format %d/%m/%Y {drop}"
    assert "in time order" in command(f"train t.csv {options} -o m").err
    assert (mg.load("m").training.score < 0, mg.load("m").columns) == (True, used)


@pytest.mark.parametrize("file", ["t.csv", "t.parquet", "folder"])
def test_predict_copies_an_id_and_adds_the_score_and_the_interval(file, command):
    rows = TABLE.assign(day=pd.date_range("2024-01-01", periods=120), y=3 * A + NOISE)
    Path("folder").mkdir()
    (
        rows.to_csv("t.csv", index=False),
        rows.to_parquet("t.parquet"),
        rows.to_parquet("folder/0.parquet"),
    )
    command(f"train {file} --drop id --calendar -o m")
    printed = command(f"predict m {file} --keep ID --keep day --score --interval 0.8")
    ids, days, *numbers = columns(printed)
    assert (list(ids), days[0], "day.weekday=Mon" in mg.load("m").feature_names) == (
        list(rows.id),
        "2024-01-01",
        True,
    )
    f = mg.load("m").predict(rows)
    assert_allclose(np.array(numbers, float), [f, f, *mg.load("m").predict_interval(rows, 0.8)])
    assert "ID\tday\tprediction\tscore\tlow\thigh" in printed.err


def test_awkward_ids_and_names_come_back_whole(command):
    name, ids = 'the"id,', ["007", "=1+1", 'say "hi"', "a,b", "a\tb", "two\nlines", "NA", "1.10"]
    TABLE[:8].assign(**{name: ids}).to_csv("t.csv", index=False)
    mg.SoftMargin(TABLE[["a", "b"]], A > 0).solve().model.save("m")
    printed = command(f"predict m t.csv --keep '{name}'")
    text = io.StringIO(printed.err + printed.out)
    assert pd.read_csv(text, sep="\t", dtype=str, keep_default_na=False)[name].tolist() == ids


def test_an_id_can_be_kept_for_a_model_that_knows_no_names(command):
    mg.SoftMargin(np.column_stack([A, B]), A > 0).solve().model.save("m")
    TABLE.to_csv("t.csv", index=False)
    assert columns(command("predict m t.csv --keep id"))[0] == tuple(TABLE.id)


@pytest.mark.parametrize(
    ("file", "targets"),
    [
        ("text.csv", ""),
        ("lists.parquet", ""),
        ("folder", ""),
        ("marks.csv", "--target high --target wide"),
    ],
)
def test_tags_are_learned_from_every_kind_of_file(file, targets, command):
    Path("folder").mkdir()
    TABLE.assign(tags=list(map("|".join, TAGS))).to_csv("text.csv", index=False)
    TABLE.assign(high=HAS[:, 0] * 1, wide=np.where(HAS[:, 1], "yes", "no")).to_csv(
        "marks.csv", index=False
    )
    for name in ("lists.parquet", "folder/0.parquet"):
        TABLE.assign(tags=TAGS).to_parquet(name)
    search = "--tune -C 100 --kernel linear --scoring f1_macro"
    said = command(f"train {file} --drop id {targets} {search} --test {file} -o m").err
    predicted = np.array(columns(printed := command(f"predict m {file}")), int).T
    assert np.mean(predicted == HAS) > 0.97
    assert f"f1_micro {metrics.f1_score(HAS, predicted, average='micro'):.4f}" in printed.err
    assert f"test f1_macro {metrics.f1_score(HAS, predicted, average='macro'):.4f}" in said
    assert (mg.load("m").training.rows, mg.load("m").columns) == (120, ("a", "b"))
    command(f"report m {file} -o page.html")


def test_an_empty_line_does_not_count_as_a_row_without_tags(command):
    TABLE.assign(tags=list(map("|".join, TAGS))).to_csv("t.csv", index=False)
    Path("gaps.csv").write_text(Path("t.csv").read_text() + ",,,\n" * 20)
    command("train t.csv --drop id --class-weight wide=50 -o m")
    whole, gaps = (command(f"predict m {file}") for file in ("t.csv", "gaps.csv"))
    assert gaps.out.endswith("1\n")
    assert gaps.err.splitlines()[-1] == whole.err.splitlines()[-1]


def test_numbers_with_decimal_commas_are_no_tags(command):
    TABLE.assign(y=np.round(A) + 5.5).to_csv("t.csv", index=False, sep=";", decimal=",")
    assert "The task is regression" in command("train t.csv --drop id -o m").err


def test_anomalies_are_found_with_no_target(command):
    TABLE.to_csv("t.csv", index=False)
    Path("new.csv").write_text("id,a,b\nx,0,0\ny,9,0\n")
    command("train t.csv --task novelty --nu 0.1 --drop id -o m")
    printed = command("predict m new.csv --keep id --probability")
    assert columns(printed)[1:3] == [("1", "-1"), (columns(printed)[2][0], "0")]
    assert "(1 of 2)" in printed.err
    assert "novelty detection" in command("inspect m").out
    command("report m new.csv -o page.html")
    assert "flags 1 of these 2" in Path("page.html").read_text("utf-8")


def test_costs_move_the_threshold_and_predict_can_move_it_back(command):
    TABLE.assign(y=A + NOISE > 1).to_csv("t.csv", index=False)
    said = command("train t.csv --drop id --threshold miss=20,false-alarm=1 -o m").err
    assert "warning" not in said
    own, even = (command(f"predict m t.csv {more}").out for more in ("", "--threshold 0.5"))
    assert own.count("True") > 2 * even.count("True") > 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train t.csv --task novelty --target y -o m", "Use --drop"),
        ("train t.csv --nu 0.1 -o m", "Add --task novelty"),
        ("train t.csv --threshold best -o m", "Give a probability"),
        ("train t.csv --groups nobody -o m", "--groups names 'nobody'"),
        ("train t.csv --calendar -o m", "--calendar needs a column of dates"),
        ("train rows --order 1 -o m", "is a LIBSVM file"),
        ("compare t.csv --target a --target b", "takes one --target"),
        ("predict m t.csv --interval 0.9", "only a regression"),
        ("predict m t.csv --keep nobody", "--keep names 'nobody'"),
        ("report m t.csv -o page.html", "--target"),
        ("report m t.csv --target y -o t.csv", "would overwrite"),
        ("report m t.csv --target y -o rows", "not a report"),
    ],
)
def test_a_fault_gives_its_cause(line, cause, command):
    TABLE.drop(columns="id").assign(y=A > 0).to_csv("t.csv", index=False)
    mg.write_libsvm([[0], [1]], [0, 1], "rows")
    mg.SoftMargin(TABLE[["a", "b"]], A > 0).solve().model.save("m")
    assert cause in command(line, status=1).err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])


def test_a_report_stands_alone_and_the_users_text_stays_text(command):
    column, label = "<script>a</script>", "z<iframe src=x>"
    y = np.where(A + NOISE / 2 > 0, label, "no")
    (rows := pd.DataFrame({"b": B, column: A, "y": y})).to_csv("<u>.csv", index=False)
    command("train <u>.csv --probability -o m")
    Path("page.html").write_text('<meta name="generator" content="margins report">')
    command("report m <u>.csv -o page.html")
    page, model = Page("page.html"), mg.load("m")
    assert not page.tags & {"script", "iframe", "u", "link"}
    assert [link[:19] for link in page.links] == ["data:image/svg+xml;"] * 3
    auc = metrics.roc_auc_score(y, model.decision_function(rows))
    assert {label, f"{auc:.4f}", f"{np.mean(model.predict(rows) == y):.2%}"} <= set(page.texts)
    assert page.texts.index(column) < page.texts.index("b")
    assert re.search("flatter.*proved optimal.*minimise", " ".join(page.texts), re.DOTALL)


def test_a_report_on_a_regression_of_many_sparse_columns(command):
    X = random.normal(size=(120, 70)) * (random.random((120, 70)) < 0.3)
    mg.write_libsvm(X, y := 5 * X[:, 60] + NOISE / 9, "rows")
    command("train rows -o m")
    command("report m rows -o page.html")
    texts, (low, high) = Page("page.html").texts, mg.load("m").predict_interval(X)
    assert f"It holds {np.mean((low <= y) & (y <= high)):.1%}" in " ".join(texts)
    assert next(text for text in texts if re.fullmatch(r"x\d+", text)) == "x60"
    assert "20 columns that vary less" in " ".join(texts)
