"""The commands, as a user runs them."""

import os
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.preprocessing import MinMaxScaler

import margins as mg
from tests.support import blobs, data_path

X, Y = blobs(90, 2)
NEW, NEW_Y = blobs(40, 2, seed=1)
TABLE = pd.DataFrame(
    {
        "kind": np.where(Y > 0, "Gentoo", "Adélie"),
        "size": X[:, 0],
        "home": np.where(Y > 0, "north", "south"),
    }
)


@pytest.fixture
def margins(command):
    """Runs a command line in a folder with some files."""
    mg.write_libsvm(X, Y, "train")
    mg.write_libsvm(NEW, NEW_Y, "test")
    TABLE.to_csv("birds.csv", index=False)
    return command


def test_compare_with_no_file_runs_two_examples(margins):
    out = margins("compare").out
    assert "breast cancer" in out
    assert len(re.findall(r"status\s+optimal\s+optimal", out)) == 2


def test_compare_scores_a_test_file(margins):
    scaler = MinMaxScaler((-1, 1)).fit(X)
    peer = svm.SVC(C=3, kernel="poly", degree=2, gamma=0.7, coef0=1, tol=1e-8).fit(
        scaler.transform(X), Y
    )
    right = (peer.predict(scaler.transform(NEW)) == NEW_Y).sum()
    options = "-C 3 --kernel poly --degree 2 --gamma 0.7 --coef0 1 --scale --test test"
    assert margins(f"compare train {options}").out.count(f"({right} of 40)") == 2


def test_compare_says_when_a_file_is_too_large_for_cvxpy(margins):
    mg.write_libsvm(*blobs(1600, 2), "large.gz")
    out = margins("compare large.gz --kernel rbf").out
    assert re.search(r"too large for CVXPY.*primal value.*dual value", out, re.DOTALL)


def test_explain_writes_text_latex_and_a_picture(margins, tmp_path):
    (tmp_path / "three.csv").write_text("a,b,y\n3,3,1\n4,3,1\n1,1,-1\n")
    assert "(1/2, 1/2)" in margins("explain three.csv --hard --plot margin.png").out
    assert (tmp_path / "margin.png").read_bytes().startswith(b"\x89PNG")
    assert margins("explain three.csv --hard --latex").out.startswith("\\documentclass")


@pytest.mark.parametrize(("file", "margin"), [("three.csv", "1.414"), ("", "1.565")])
def test_explore_opens_the_figure(margins, tmp_path, file, margin):
    """The band reaches from (1, 1) to (3, 3); for the eight points, 2x₁ + x₂ from 7 to 14."""
    plt.switch_backend("Agg")
    (tmp_path / "three.csv").write_text("a,b,y\n3,3,1\n4,3,1\n1,1,-1\n")
    assert "no window" in margins(f"explore {file} --hard").err
    assert f"margin {margin}" in plt.gcf().axes[0].get_title()
    plt.close("all")


def test_predictions_are_scikit_learns_one_to_a_line(margins):
    assert margins("train train --kernel rbf --gamma 2 -o model").out == ""
    out, err = margins("predict model test")
    assert out.split() == list(map(str, svm.SVC(gamma=2, tol=1e-8).fit(X, Y).predict(NEW)))
    assert "accuracy" in err
    mg.write_libsvm_model(mg.load("model"), "theirs")
    assert margins("predict theirs test").out == out


def test_a_table_matches_by_name_and_no_row_is_dropped(margins, tmp_path):
    margins("train birds.csv --target KIND --tune -C 4 --probability --class-weight Gentoo=2 -o m")
    (tmp_path / "new.csv").write_text("Home;extra;SIZE\nnorth;1;2\nsouth;1;\neast;1;-4\n")
    out, err = margins("predict m new.csv --probability")
    rows = [line.split("\t") for line in out.splitlines()]
    assert [row[0] for row in rows[:2]] == ["Gentoo", "Adélie"]
    assert [float(a) + float(b) for _, a, b in rows] == pytest.approx([1, 1, 1], abs=1e-5)
    assert "east" in err
    assert "missing" in err


def test_a_quantity_is_fitted_by_regression(margins):
    pd.DataFrame({"x": X[:, 0], "price": 3 * X[:, 0] + 10}).to_csv("line.csv", index=False)
    margins("train line.csv -C 100 --epsilon 0.1 -o model")
    predicted = np.array(margins("predict model line.csv").out.split(), float)
    np.testing.assert_allclose(predicted, 3 * X[:, 0] + 10, atol=0.1 + 1e-6)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("compare absent", 1, "cannot read absent"),
        ("compare train --hard", 1, "not separable"),
        ("compare train -C 0", 1, "greater than 0"),
        ("compare train --gamma 1", 1, "no --gamma"),
        ("compare train --hard -C 1", 2, "not allowed"),
        ("train birds.csv --target colour -o m", 1, "'kind', 'size', 'home'"),
        ("train train -o train", 1, "would overwrite"),
        ("train train -o nowhere/m", 1, "cannot write"),
        ("train train --scoring f1 -o m", 1, "Add --tune"),
        ("predict birds.csv test", 1, "LIBSVM model"),
        ("explain train --plot picture", 1, "End it in"),
    ],
)
def test_a_fault_is_one_line(margins, line, status, cause):
    out, err = margins(line, status)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


@pytest.mark.skipif(
    not os.path.exists("/dev/full"), reason="there is no device that is always full"
)
def test_a_full_disk_and_a_closed_pipe_give_no_traceback(margins):
    assert "No space left" in margins("train train -o /dev/full", 1).err
    margins("train train -o model")
    command = [sys.executable, "-m", "margins", "predict", "model", "test"]
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full", "w") as full, open(writing, "w") as closed:
        for stream, status in ((full, 1), (closed, 141)):
            done = subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, text=True)
            assert done.returncode == status
            assert not re.search("Traceback|Exception", done.stderr)


def test_the_version(margins):
    assert margins("--version").out == f"margins {mg.__version__}\n"


def test_tuning_raw_svmguide1_nears_the_guides_accuracy(margins):
    margins(f"train {data_path('guide/svmguide1')} --tune -o model")
    test = data_path("guide/svmguide1.t")
    predicted = np.array(margins(f"predict model {test}").out.split(), float)
    assert np.mean(predicted == mg.read_libsvm(test)[1]) >= 0.965


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [
        ("penguins", "species", 344),
        ("bank-additional", "y", 4119),
        ("winequality-red", "quality", 1599),
    ],
)
def test_public_tables_need_no_option_but_the_target(margins, name, target, rows):
    path = data_path(f"csv/{name}.csv")
    margins(f"train {path} --target {target} -o model")
    assert len(margins(f"predict model {path}").out.splitlines()) == rows


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="it needs a named pipe")
@pytest.mark.parametrize("line", ["train pipe -o m", "predict pipe test", "compare -"])
def test_a_pipe_is_refused_before_any_of_it_is_lost(line, margins):
    os.mkfifo("pipe")
    assert "Save it as a file" in margins(line, status=1).err


def test_a_column_can_be_dropped(margins):
    TABLE.assign(id=[f"bird {k}" for k in range(90)]).to_csv("ids.csv", index=False)
    assert "Left out column 'id'" in margins("train ids.csv --target kind -o m").err
    margins("train ids.csv --target kind --drop ID --drop home -C 1/2 -o m")
    assert mg.load("m").columns == ("size",)
    assert "names 'age'" in margins("train ids.csv --drop age -o m", status=1).err


@pytest.mark.parametrize(
    ("header", "target", "features"),
    [("400,410,class\n", "class", "400,410\n"), ("2019,2020,2021\n", "2021", "2019,2020\n"),
     ("", "3", "")],
)  # fmt: skip
def test_columns_may_be_named_by_numbers(header, target, features, margins, tmp_path):
    (tmp_path / "old.csv").write_text(header + "5,0,7\n6,0,7\n0,5,9\n0,6,9\n")
    (tmp_path / "new.csv").write_text(features + "0,7\n8,0\n")
    margins(f"train old.csv --target {target} -o m")
    assert margins("predict m new.csv").out.split() == ["9", "7"]


def test_features_alone_match_a_model_whose_target_came_first(margins, tmp_path):
    (tmp_path / "old.csv").write_text("7,5,0\n7,6,0\n9,0,5\n9,0,6\n")
    (tmp_path / "new.csv").write_text("2,3\n8,0\n")
    margins("train old.csv --target 1 -o m")
    assert margins("predict m new.csv").out.split() == ["9", "7"]


def test_inseparable_classes_get_the_picture_of_their_hulls(margins, tmp_path):
    (tmp_path / "xor.csv").write_text("0,1,1\n1,0,1\n0,0,0\n1,1,0\n")
    assert "(0.5, 0.5)" in margins("explain xor.csv --hard --plot xor.png", status=1).err
    assert (tmp_path / "xor.png").read_bytes().startswith(b"\x89PNG")


def test_a_row_of_totals_and_an_empty_target_are_named(margins, tmp_path):
    (tmp_path / "sums.csv").write_text("kind,x,y\na,1,\nb,2,\na,0,\nb,3,\nTotal,6,\n")
    assert "Left out line 6 of sums.csv" in margins("train sums.csv --target kind -o m").err
    assert "both a 'y' and a feature" in margins("train sums.csv --target y -o m", status=1).err


def test_predict_passes_over_a_column_that_training_dropped(margins):
    TABLE.assign(ticket=[f"{k}" if k else "0x" for k in range(90)]).to_csv("more.csv", index=False)
    margins("train more.csv --target kind --drop ticket -o model")
    assert "ticket" not in margins("predict model more.csv")[1]


def test_explore_takes_a_regression(margins):
    plt.switch_backend("Agg")
    pd.DataFrame({"x": X[:12, 0], "y": X[:12, 1]}).to_csv("line.csv", index=False)
    margins("explore line.csv --kernel rbf")
    assert "gap" in plt.gcf().axes[0].get_title()
    plt.close("all")
    assert "need a FILE" in margins("explore --text x", status=1).err


def test_a_regression_gets_a_cost_that_suits_its_target(margins):
    area = np.arange(50, 200, 5)
    pd.DataFrame({"area": area, "price": 3000 * area}).to_csv("homes.csv", index=False)
    err = margins("train homes.csv -o m").err  # the prices have a deviation of 129,832
    assert "C = 130000 and epsilon = 13000" in err
    assert "warning" not in err
    predicted = np.array(margins("predict m homes.csv").out.split(), float)
    np.testing.assert_allclose(predicted, 3000 * area, atol=13_001)
    err = margins("train homes.csv -C 1 -o m").err
    assert "Chose epsilon = 13000" in err
    assert "no better than the baseline" in err


def test_a_search_warns_when_it_finds_nothing(margins):
    pd.DataFrame({"x": np.arange(40) % 2, "y": np.arange(40) % 5 == 0}).to_csv("n.csv", index=False)
    assert "no better than the baseline" in margins("train n.csv --tune -C 1 --gamma 1 -o m").err


def test_a_separator_and_a_text_column_can_be_named(margins, tmp_path):
    lines = ["good, very good|yes", "bad, very bad|no", "good, not dull|yes", "dull, bad|no"]
    (tmp_path / "said.txt").write_text("\n".join(["review|liked", *lines * 3]))
    margins("train said.txt --separator | --text REVIEW --tune --time-limit 1000 -o m")
    assert mg.load("m").predict(["so good", "so bad"]).tolist() == ["yes", "no"]
    assert "review:good" in margins("inspect m").out
    assert "'review'" in margins("train said.txt --separator | --text x -o m", status=1).err


def test_raw_sentences_are_learned(margins):
    margins(f"train {data_path('csv/imdb_labelled.txt')} --tune -o m")
    record = mg.load("m").training
    assert record.rows == 1000
    assert record.score >= 0.76


def test_export_chooses_the_format_by_the_suffix(margins):
    margins("train train --kernel rbf -o m")
    margins("export m m.libsvm")
    assert margins("predict m.libsvm test").out == margins("predict m test").out
    assert "End it in .onnx" in margins("export m m.png", status=1).err


@pytest.mark.parametrize("search", ["", "--tune --kernel linear"])
def test_a_quantile_has_its_share_of_the_targets_below_it(search, margins):
    y = np.round(10 * X[:, 0] + 5 * X[:, 1])
    pd.DataFrame({"x": X[:, 0], "y": y}).to_csv("noisy.csv", index=False)
    margins(f"train noisy.csv --quantile 0.9 {search} -o m")
    out, err = margins("predict m noisy.csv")
    residuals = y - np.array(out.split(), float)
    assert np.mean(residuals < -1e-4) <= 0.9 <= np.mean(residuals < 1e-4)
    assert "pinball loss" in err
    assert "such as 0.9" in margins("train noisy.csv --quantile 90 -o m", status=1).err


def test_max_vectors_saves_a_compressed_model_and_counts_what_changed(margins):
    margins("train train --kernel rbf --logistic -o full")
    said = margins("train train --kernel rbf --logistic --max-vectors 2 -o small").err
    full, small = mg.load("full"), mg.load("small")
    changed = (full.predict(X) != small.predict(X)).sum()
    assert f"Kept 2 of 90 support vectors; {changed} of 90 training predictions changed" in said
    assert re.search(r"support vectors\s+2\ncompression error\s+\d", margins("inspect small").out)
    assert "stays as it is" in margins("train train --max-vectors 2 -o linear").err


def test_max_vectors_says_how_far_a_regression_moved(margins):
    mg.write_libsvm(X, np.sin(X[:, 0]), "curve")
    margins("train curve --kernel rbf -o full")
    said = margins("train curve --kernel rbf --max-vectors 4 -o small").err
    moved = np.abs(mg.load("full").predict(X) - mg.load("small").predict(X))
    assert f"moved by {moved.mean():.3g} on average, {moved.max():.3g} at most" in said
