"""One random table gives the same features and predictions from every source.

MARGINS_TABLES=200 runs the long version.
"""

import datetime as dt
import os
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import SVC

import margins as mg
from tests.support import write

pytestmark = pytest.mark.filterwarnings("ignore:missing numbers:margins.MarginsWarning")

N = 48
WORDS = ["quick", "slow", "broken", "fine", "late", "early", "cheap", "dear", "kind", "rude"]


def drawn(seed):
    """Python's own values for each column, with None for a gap. Odd seeds have no free text."""
    random = np.random.default_rng(seed)

    def with_gaps(values):
        gaps = random.choice(N, random.integers(1, 6), replace=False)
        return [None if row in gaps else value for row, value in enumerate(values)]

    def some(values):
        return random.permutation(np.resize(np.array(values, object), N)).tolist()

    start = dt.datetime(int(random.integers(1950, 2100)), 1, 1)
    columns = {
        "size": (random.normal(size=N) * 10.0 ** random.integers(0, 6)).round(4).tolist(),
        "count": random.integers(-5, 50, N).tolist(),
        "day": [(start + dt.timedelta(k)).date() for k in random.integers(0, 900, N).tolist()],
        "when": [start + dt.timedelta(seconds=k) for k in random.integers(0, 10**7, N).tolist()],
        "stay": [dt.timedelta(minutes=k) for k in random.integers(0, 9000, N).tolist()],
        "code": some(["007", "07", "7", "10"] if seed % 3 else ["10", "20", "3.10", "3.1"]),
        "region": some(["NA", "Europe", "none", "Köln, Süd"]),
        "note": [" ".join(random.choice(WORDS, 4)) for _ in range(N)],
    }
    names = random.permutation([name for name in columns if name != "note" or seed % 2 == 0])
    table = {str(name): with_gaps(columns[name]) for name in names}
    labels = [["NA", "EU"], ["01", "1"], ["yes", "no"]][seed % 3]
    return table | {
        "y": [labels[(count > 20) ^ (random.random() < 0.1)] for count in columns["count"]]
    }


def expected_features(table):
    """The names and the values, worked out with pandas and scikit-learn."""
    frame, parts = pd.DataFrame(table), []
    for name in (name for name in table if name in ("size", "count", "day", "when", "stay")):
        values = pd.to_datetime(frame[name]) if name in ("day", "when") else frame[name]
        scaled = (2 * ((values - values.min()) / (values.max() - values.min())) - 1).astype(float)
        parts.append(scaled.fillna(scaled.mean()))
    for name in (name for name in table if name in ("code", "region")):
        parts.append(pd.get_dummies(frame[name].fillna(""), prefix=name, prefix_sep="="))
    if "note" in table:
        counts = (words := TfidfVectorizer()).fit_transform(frame.note.fillna("")).toarray()
        parts.append(pd.DataFrame(counts, columns="note:" + words.get_feature_names_out()))
    return pd.concat(parts, axis=1).astype(float)


def in_python(table):
    arrow, frame = pa.table(table), pd.DataFrame(table)
    return {
        "pandas": frame,
        "pandas with categories": frame.astype({"code": "category", "count": "Int64"}),
        "pandas on Arrow": arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.DataFrame(table),
        "Arrow": arrow,
        "Arrow from polars": pa.table(pl.DataFrame(table).cast({"region": pl.Categorical})),
        "dicts": arrow.to_pylist(),
        "a dict": table,
        "Dask": dd.from_pandas(frame.astype({"day": "M8[us]"}), 3),
    }


def in_files(table, seed):
    """The names of the files, once written."""
    arrow, rows = pa.table(table), list(zip(*table.values(), strict=True))
    pq.write_table(arrow, "t.parquet")
    for k in range(3):
        Path("rows").mkdir(exist_ok=True)
        pq.write_table(arrow[k * N // 3 : (k + 1) * N // 3], f"rows/part-{k}.parquet")
    book = openpyxl.Workbook()
    for row in (list(table), *rows):
        book.active.append(row)
    book.save("t.xlsx")
    types = {"size": "real", "count": "integer", "stay": "string", "note": "string"}
    types |= {"day": "date yyyy-MM-dd", "when": "date 'yyyy-MM-dd HH:mm:ss'"}
    for name in ("code", "region", "y"):
        types[name] = "{" + ",".join(map(repr, sorted(set(table[name]) - {None}))) + "}"
    lines = (",".join("?" if cell is None else f"'{cell}'" for cell in row) for row in rows)
    write("t.arff", "@relation t", *(f"@attribute {n} {types[n]}" for n in table), "@data", *lines)
    pd.DataFrame(table).to_csv("t.csv", index=False, sep=",;\t"[seed % 3])
    codes = " --categorical code" * (seed % 3 == 0)  # CSV cannot show that 3.10 is a code
    return {"t.parquet": "", "rows": "", "t.xlsx": "", "t.arff": "", "t.csv": codes}


def test_a_long_pandas_frame_is_read_as_a_short_one_is():
    table = drawn(0)
    y, frame = table.pop("y"), pd.DataFrame(table).assign(flag=np.arange(N) % 2 == 0)
    model = mg.tune(frame, y, kernel="linear", C=[1], refine=False, folds=2).model
    long = model.contributions(pd.concat([frame] * 3))
    assert_allclose(long, np.tile(model.contributions(frame), (3, 1)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("MARGINS_TABLES", "6"))))
def test_a_model_of_any_source_predicts_alike_on_every_other(seed, command):
    table = drawn(seed)
    features, y = expected_features(table), table["y"]
    peer = SVC(kernel="linear", tol=1e-10).fit(features, y)
    sources = in_python({name: values for name, values in table.items() if name != "y"})
    files = in_files(table, seed)
    for name, X in sources.items():
        mg.tune(X, y, kernel="linear", C=[1], refine=False, folds=2).model.save(f"{name}.model")
    for name, options in files.items():
        command(f"train {name} -o {name}.model{options}")
    for trained in (*sources, *files):
        model = mg.load(f"{trained}.model")
        assert model.feature_names == tuple(features.columns), trained
        assert_allclose(model.w, peer.coef_[0], atol=2e-3, err_msg=trained)
        decision = features.to_numpy() @ model.w + model.b
        predicted = np.array(sorted(set(y)))[1 * (decision > 0)].tolist()
        for name, X in sources.items():
            found = np.asarray(model.decision_function(X))
            assert_allclose(found, decision, atol=1e-9, err_msg=f"{trained} on {name}")
        right = sum(a == b for a, b in zip(predicted, y, strict=True))
        for name in files:
            out, err = command(f"predict '{trained}.model' {name}")
            assert out.splitlines() == predicted, f"{trained} on {name}"
            assert "unseen" not in err
            assert trained in sources or f"({right} of {N})" in err


def test_a_column_of_a_partitioned_folder_keeps_its_type(command):
    table = drawn(3)
    pd.DataFrame(table).dropna(subset="code").to_parquet("rows", partition_cols=["code"])
    pd.DataFrame(table).dropna(subset="code").sort_values("code").to_parquet("t.parquet")
    command("train rows -o folder")
    command("train t.parquet -o file")
    assert mg.load("folder").feature_names == mg.load("file").feature_names
    assert_allclose(mg.load("folder").w, mg.load("file").w, atol=1e-3)
    assert (
        command("predict file rows").err.splitlines()[-1] in command("predict file t.parquet").err
    )


def test_an_arrow_stream_is_read_once():
    arrow, y = pa.table({"x": np.arange(20.0), "port": ["a", "b"] * 10}), np.arange(20) > 9
    model = mg.tune(arrow.to_reader(), y, kernel="linear", C=[9], refine=False).model
    assert model.predict(arrow.to_reader()).tolist() == y.tolist()
    assert mg.evaluate(model, arrow.to_reader(), y).accuracy == 1
