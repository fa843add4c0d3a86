"""Writes what users store with a release, and what they saw of it, into fixtures/releases.

With that release installed, run `python tests/stored/freeze.py FORMAT`. It uses public names only.
The files are a promise to users, so it adds what a folder lacks and changes nothing that is there.
Only the folder of a format that is not yet released may be deleted and written again.
"""

import contextlib
import datetime as dt
import json
import lzma
import pickle
import subprocess
import sys
import tempfile
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel

import margins as mg
from margins import estimators

RELEASES = Path(__file__).parent.parent / "fixtures" / "releases"

X = np.array([[i % 5 - 2, (7 * i) % 11 / 4, i / 10] for i in range(30)])
Y = np.where(X[:, 0] + X[:, 1] > 1, "ja", "nej")
THREE = np.digitize(X[:, 0] + X[:, 2], [0.5, 2.5])
GRAM = np.exp(-np.abs(X[:, None] - X).sum(axis=2))
TABLE = pd.DataFrame(
    {
        "größe": np.where(np.arange(30) == 4, np.nan, X[:, 0]),
        "pain": ["none", "mild", None, "NA", "Severe"] * 6,
        "release": ["3.1", "3.10", "beta"] * 10,
        "shop": pd.Categorical([10, 20, 30, 10, 10] * 6),
        "member": [True, False] * 15,
    }
)
DAY_FIRST = "%d/%m/%Y"
RICH = TABLE.assign(
    note=[f"यह खाना मीठा है, 今天的米饭 and row {k} of {Y[k]}" for k in range(30)],
    when=pd.date_range("2024-01-01", periods=30, freq="30h"),
    stay=[dt.timedelta(hours=7 * k % 50) for k in range(30)],
    day=pd.date_range("2024-01-10", periods=3).strftime(DAY_FIRST).tolist() * 10,
    mail=[f"p{k}@example.org" for k in range(30)],
)
ROWS = {"numbers": X, "sparse": sparse.csr_array(X), "gram": GRAM, "table": TABLE, "rich": RICH}
ROWS["frame"] = pd.DataFrame(X, columns=["a", "b", "c"])
FILES = {
    "table.csv": TABLE.assign(y=Y).to_csv(index=False),
    "rich.csv": RICH.drop(columns="stay").assign(y=THREE).to_csv(index=False),
    "bare.csv": TABLE.assign(y=X[:, 1]).to_csv(index=False, header=False),
    "rows.libsvm": "".join(
        f"{k} 0:{a} 1:{b} 2:{c}\n" for k, (a, b, c) in zip(THREE, X, strict=True)
    ),
}

_MEMBERS = (
    "status", "objective", "w", "b", "alpha", "dual_coef", "support", "free_support",
    "bounded_support", "support_vectors", "slack", "margin", "route", "classes", "columns",
    "feature_names", "coef_", "intercept_", "dual_coef_", "support_", "classes_", "n_features_in_",
    "probA_", "best", "baseline", "table", "labels",
)  # fmt: skip
_METHODS = "predict", "decision_function", "predict_proba"


def _plain(value):
    value = np.asarray(value.toarray() if sparse.issparse(value) else value).ravel()
    numeric = value.dtype.kind in "biuf"
    return np.nan_to_num(value.astype(float)).tolist() if numeric else list(map(str, value))


def seen(stored, rows):
    """All that a user can see of a model, a solution or an estimator, as flat lists by name."""
    found = {}
    for name in (*_MEMBERS, *_METHODS):
        with contextlib.suppress(AttributeError, mg.MarginsError):
            value = getattr(stored, name)
            found[name] = _plain(value(rows) if name in _METHODS else value)
    if hasattr(stored, "certificate"):
        found["bounds"] = [stored.certificate.primal, stored.certificate.dual]
    inner = {"solution_": stored.solution_} if hasattr(stored, "solution_") else {}
    for key, part in (inner | dict(getattr(stored, "solutions", {}))).items():
        found |= {f"{key}.{name}": value for name, value in seen(part, rows).items()}
    return found


def _hinge(y):
    import cvxpy as cp

    f = mg.Function(kernel=mg.RBF(gamma=0.5), classes=["ja", "nej"])
    return mg.minimize(f.norm_squared / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))


def _imported(model):
    with tempfile.TemporaryDirectory() as folder:
        mg.write_libsvm_model(model, path := Path(folder) / "model")
        return mg.read_libsvm_model(path)


def objects(version):
    """For each name, the object and the name of its rows."""
    rbf, rows = mg.RBF(gamma=0.5), ROWS["sparse"]
    problems = {
        "linear": mg.SoftMargin(X, Y),
        "hard": mg.HardMargin(X, Y, kernel=2 * rbf + mg.Polynomial(2, 0.1, 1)),
        "dual": mg.SoftMargin(rows, Y, kernel=rbf).dual(),
        "nu": mg.NuMargin(X, Y, kernel=rbf),
        "regression": mg.Regression(X, X[:, 0], kernel=rbf),
        "nu_regression": mg.NuRegression(X, np.sin(X[:, 0])),
        "one_class": mg.OneClass(X, kernel=rbf),
        "ball": mg.EnclosingBall(X, nu=0.2),
        "one_against_one": mg.Multiclass(X, THREE, kernel=rbf),
        "one_against_rest": mg.Multiclass(X, THREE, strategy="ovr"),
        "fraction": mg.SoftMargin(X, Y, kernel=mg.Polynomial(2, Fraction(1, 3), 1) * rbf),
        "custom": mg.SoftMargin(X, Y, kernel=mg.Custom(laplacian_kernel)),
        "sigmoid": mg.SoftMargin(X, Y, kernel=mg.Sigmoid(1e-6) + rbf),
        # So many rows that the pairs are solved as one batch, even with nothing compiled yet.
        "batch": mg.Multiclass(np.tile(X, (35, 1)), np.tile(THREE, 35), kernel=rbf, C=0.1),
    }
    fitted = {
        "SVC": estimators.SVC(probability=True, class_weight="balanced").fit(X, THREE),
        "NuSVC": estimators.NuSVC().fit(rows, Y),
        "SVR": estimators.SVR().fit(X, X[:, 0]),
        "NuSVR": estimators.NuSVR().fit(X, X[:, 0]),
        "OneClassSVM": estimators.OneClassSVM().fit(X),
        "LinearSVC": estimators.LinearSVC().fit(X, Y),
        "LinearSVC_of_three": estimators.LinearSVC().fit(X, THREE),
        "LinearSVR": estimators.LinearSVR().fit(X, np.sin(X[:, 0])),
    }
    few = {"C": [1], "gamma": [0.5], "folds": 3, "refine": False}
    rich = {"class_weight": "balanced", "probability": True, **few}
    rich |= {"date_format": DAY_FIRST} if version > 2 else {}  # before, such dates were categories
    others = {
        "precomputed": (mg.SoftMargin(GRAM, Y, kernel=mg.Precomputed()).solve(), "gram"),
        "table": (mg.tune(TABLE, THREE, probability=True, **few).model, "table"),
        "rich": (mg.tune(RICH, Y, **rich).model, "rich"),
        "tuned": (mg.tune(X, Y, **few), "numbers"),
        "clusters": (mg.cluster(X, kernel=rbf), "numbers"),
        "line": (mg.LinearClassifier([1, 2, -1], 0.5), "numbers"),
        "imported": (_imported(fitted["SVC"].solution_.model), "numbers"),
    }
    if version > 1:
        levels = pd.Categorical.from_codes(THREE, ["low", "medium", "high"], ordered=True)
        problems |= {
            "quantile": mg.Quantile(X, X[:, 0] ** 2, tau=0.8),
            "ordinal": mg.Ordinal(X, levels),
            "crammer_singer": mg.CrammerSinger(X, THREE, kernel=rbf),
            "ranking": mg.Ranking(X, [[1, 0], [5, 2], [9, 3]]),
            "written": _hinge(np.where(Y == "nej", 1, -1)),
            "columns": mg.SoftMargin(X, Y, kernel=(rbf.on([0, 2]) + 1) ** 2 + rbf.on(slice(1, 3))),
            "mapped": mg.SoftMargin(X, Y, kernel=mg.Mapped(np.tanh)),
        }
        fitted |= {
            "classifier": estimators.classifier(mg.Ordinal).fit(X, THREE),
            "regressor": estimators.regressor(mg.Quantile, tau=0.8).fit(X, X[:, 0] ** 2),
            "joint": estimators.LinearSVC(multi_class="crammer_singer").fit(X, THREE),
            "capped": estimators.NuSVC(nu=0.9).fit(X, THREE),
            "learner": estimators.classifier(mg.Multiclass, learner=mg.NuMargin).fit(X, THREE),
            "from_regression": estimators.from_model(fitted["SVR"].model_),
            "from_region": estimators.from_model(fitted["OneClassSVM"].model_),
        }
        others["from_model"] = estimators.from_model(others["table"][0]), "table"
        others["frames"] = estimators.SVC(kernel=laplacian_kernel).fit(ROWS["frame"], Y), "frame"
        learners = mg.HardMargin, mg.Regression, mg.NuRegression, mg.Ranking, mg.CrammerSinger
        others["unfitted"] = list(map(estimators.regressor, learners)), "numbers"
    if version > 2:
        problems["labels"] = mg.Multiclass(X, np.column_stack([Y == "ja", THREE > 1]), kernel=rbf)
        others["novelty"] = mg.tune(TABLE, task="novelty", gamma=0.5), "table"
        dated = {"calendar": True, "date_format": DAY_FIRST, **few}
        others["intervals"] = mg.tune(RICH, X[:, 1], **dated).model, "rich"
        problems["logistic"] = mg.Logistic(X, Y, class_weight="balanced")
        problems["kernels"] = mg.MultipleKernel(X, Y, [rbf, rbf.on([0]), mg.Linear()], p=2)
        others["unfitted_kernels"] = estimators.classifier(mg.MultipleKernel), "numbers"
        fitted["multinomial"] = estimators.classifier(mg.Logistic, kernel=rbf).fit(X, THREE)
    solutions = {name: problem.solve() for name, problem in problems.items()}
    return {name: (each, "numbers") for name, each in (solutions | fitted).items()} | others


def on_partitions():
    """Solutions whose arrays are Dask's. Their pickles hold the code that computes those."""
    import dask.array as da

    rows = da.from_array(X, chunks=(16, 3))
    problems = {
        "dask": mg.SoftMargin(rows, Y),
        "dask_regression": mg.Regression(rows, X[:, 0] ** 2),
        "dask_classes": mg.Multiclass(rows, THREE),
    }
    return {name: (problem.solve(), "numbers") for name, problem in problems.items()}


def _command(folder, *words):
    line = [sys.executable, "-m", "margins", *words]
    return subprocess.run(line, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def pickles_of(version):
    """The bytes of each pickle, by name."""
    return pickle.loads(lzma.decompress((RELEASES / str(version) / "pickles.xz").read_bytes()))


def record_of(version):
    """What users saw of the pickles, of the saved models and of the commands."""
    return json.loads(lzma.decompress((RELEASES / str(version) / "seen.json.xz").read_bytes()))


def freeze(version):
    record, pickles = {"pickles": {}, "models": {}, "commands": {}}, {}
    if (folder := RELEASES / str(version)).exists():
        record, pickles = record_of(version), pickles_of(version)
    folder.mkdir(exist_ok=True)
    for name, (stored, rows) in (
        objects(version) | (on_partitions() if version > 1 else {})
    ).items():
        if name in pickles:
            continue
        pickles[name] = pickle.dumps(stored)
        record["pickles"][name] = rows, seen(pickle.loads(pickles[name]), ROWS[rows])
        model = getattr(stored, "model", stored)
        if isinstance(model, mg.Model) and name not in ("custom", "mapped"):  # those hold code
            model.save(path := folder / f"{name}.margins")
            record["models"][name] = rows, seen(mg.load(path), ROWS[rows])
    for name in sorted(FILES.keys() - record["commands"].keys()):
        (folder / name).write_text(FILES[name], "utf-8")
        dates = ["--date-format", DAY_FIRST] if version > 2 and name == "rich.csv" else []
        _command(folder, "train", name, *dates, "-o", f"{name}.margins")
        record["commands"][name] = _command(folder, "predict", f"{name}.margins", name).split()
        (folder / name).unlink()
    (folder / "pickles.xz").write_bytes(lzma.compress(pickle.dumps(pickles)))
    (folder / "seen.json.xz").write_bytes(lzma.compress(json.dumps(record).encode()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MarginsWarning)
    freeze(int(sys.argv[1]))
