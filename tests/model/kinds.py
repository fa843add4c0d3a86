"""A model of each kind that the format holds, with rows to try it on."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

import margins as mg
from margins import estimators
from margins._model.functions import Hyperplane
from margins._model.libsvm_rows import NumberedRows
from margins._model.raw_rows import has_probabilities
from margins._model.rules import rule_for

X = np.array([[i % 5 - 2, (7 * i) % 11 / 4, i / 10] for i in range(30)])
Y = np.where(X[:, 0] + X[:, 1] > 1, "ja", "nej")
THREE = np.digitize(X[:, 0] + X[:, 2], [0.5, 2.5])
TABLE = pd.DataFrame({"größe": X[:, 0], "colour": np.array(["red", "=1+1", "blue"])[THREE]})
RBF = mg.RBF(gamma=0.5)
GRAM = np.exp(-np.abs(X[:, None] - X).sum(axis=2))
DATES = np.where(Y == "ja", np.datetime64("2020-01-01"), np.datetime64("2021-06-30"))


def _of(problem):
    return lambda: problem.solve().model


def _tuned(rows, y, **options):
    return mg.tune(rows, y, C=[1], gamma=[0.5], folds=3, **options).model


KINDS = {
    "linear": (_of(mg.SoftMargin(X, Y)), X),
    "sparse_rbf": (_of(mg.SoftMargin(sparse.csr_array(X), Y == "ja", kernel=RBF)), X),
    "combined_kernel": (
        _of(mg.SoftMargin(X, DATES, kernel=2 * RBF + mg.Linear() * mg.Polynomial(2, 0.1, 1))),
        X,
    ),
    "sigmoid": (_of(mg.SoftMargin(np.eye(3), [0.5, 1.5, 1.5], kernel=mg.Sigmoid(0.5))), X),
    "precomputed": (_of(mg.SoftMargin(GRAM, Y, kernel=mg.Precomputed())), GRAM),
    "regression": (_of(mg.Regression(X, np.sin(X[:, 0]), kernel=RBF)), X),
    "one_class": (_of(mg.OneClass(X, kernel=RBF)), X),
    "ball": (_of(mg.EnclosingBall(X, nu=0.2)), X),
    "one_against_one": (_of(mg.Multiclass(X, THREE, kernel=RBF)), X),
    "one_against_rest": (_of(mg.Multiclass(X, THREE, strategy="ovr")), X),
    "estimator": (lambda: estimators.SVC().fit(X, THREE).model_, X),
    "table": (lambda: replace(_tuned(TABLE, THREE, probability=True), _target="kind"), TABLE),
    "libsvm_rows": (lambda: replace(_tuned(sparse.csr_array(X), Y), _first_index=1), X),
}
"""For each name, a function that trains the model, and its rows."""

NOTES = TABLE.assign(
    note=[f"{colour} is the colour of row {k}" for k, colour in enumerate(TABLE.colour)],
    when=pd.date_range("2024-01-01", periods=30),
    release=["3.1", "3.10", "beta"] * 10,
)
LEVELS = np.array(["low", "medium", "high"])
PLANES = Hyperplane(np.array([[1.0, 0, -1], [0, 1, 0], [1, 1, 1]]), np.zeros(3))
ARITHMETIC = (RBF.on([0, -1]) + mg.Linear().on(slice(1, None)) + 1) ** 2

SINCE_VERSION_2 = {
    "arithmetic": (_of(mg.SoftMargin(X, Y, kernel=ARITHMETIC)), X),
    "text_and_times": (lambda: _tuned(NOTES, Y), NOTES),
    "threshold": (lambda: _tuned(X, Y, probability=True).with_threshold(0.9), X),
    "levels": (
        lambda: mg.Model(Hyperplane(np.ones(3), np.array(0.0)), rule_for(LEVELS, None, [1, 3])),
        X,
    ),
    "outputs": (lambda: mg.Model(PLANES, rule_for(None, 3, None)), X),
}

LOG = NOTES.assign(
    mail=[f"p{k}@example.org" for k in range(30)],
    day=pd.date_range("2024-01-01", periods=30).strftime("%d.%m.%Y"),
    stay=pd.to_timedelta(np.arange(30) % 7, "h"),
)
NUMBERED = NumberedRows(X)
NUMBERED.first_index = 0
TAGS = [
    {"ja"} & {answer} | ({"far"} if k > 1 else set()) for answer, k in zip(Y, THREE, strict=True)
]

SINCE_VERSION_3 = {
    "schema": (lambda: _tuned(LOG, Y), LOG),
    "class_weights": (lambda: _tuned(X, THREE, probability=True, class_weight={0: 9}), X),
    "multinomial": (_of(mg.Logistic(X, THREE, kernel=RBF, class_weight={0: 9})), X),
    "compressed": (lambda: mg.Multiclass(X, THREE, kernel=RBF).solve().model.compress(8), X),
    "index_zero": (_of(mg.SoftMargin(NUMBERED, Y)), X),
    "labels": (_of(mg.Multiclass(X, TAGS, kernel=RBF)), X),
    "likely_labels": (lambda: _tuned(TABLE, TAGS, probability=True, class_weight={"ja": 3}), TABLE),
    "novelty": (lambda: mg.tune(TABLE, task="novelty", nu=0.2, gamma=0.5).model, TABLE),
    "intervals": (lambda: _tuned(X, np.sin(X[:, 0])), X),
    "calendar": (lambda: _tuned(NOTES, Y, calendar=True), NOTES),
}
EVERY_KIND = KINDS | SINCE_VERSION_2 | SINCE_VERSION_3
SAVED = [
    *((1, kind) for kind in KINDS),
    *((2, kind) for kind in KINDS | SINCE_VERSION_2),
    *((3, kind) for kind in SINCE_VERSION_3),
]
"""The version and the name of each file in fixtures/models."""


def behaviour(model, rows):
    """All that a user can see of a model, as plain data."""
    seen = {
        "classes": None if model.classes is None else list(map(str, model.classes)),
        "label_type": None if model.classes is None else model.classes.dtype.kind,
        "columns": model.columns and list(model.columns),
        "decision": model.decision_function(rows).ravel().tolist(),
    }
    predicted = model.predict(rows).ravel()
    seen["predicted"] = (
        predicted.tolist() if predicted.dtype.kind in "if" else list(map(str, predicted))
    )
    if model._held_out is not None and predicted.dtype.kind == "f":
        seen["interval"] = np.ravel(model.predict_interval(rows)).tolist()
    if has_probabilities(model):
        seen["probabilities"] = model.predict_proba(rows).ravel().tolist()
    return seen
