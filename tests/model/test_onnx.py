"""Exported models, run by onnxruntime, against the models themselves."""

import warnings
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

import margins as mg
from margins._model.calibration import Calibration
from margins._model.functions import Expansion, Hyperplane
from margins._model.raw_rows import has_probabilities
from margins._model.rules import Largest, RankedVote, Vote, rule_for
from tests.model.kinds import KINDS, RBF, SINCE_VERSION_3, X, Y
from tests.model.test_inspection import released


def assert_same(model, rows):
    exported = model.to_onnx()
    onnx.checker.check_model(exported, full_check=True)
    session, feed = InferenceSession(exported.SerializeToString()), {}
    for given in session.get_inputs():
        if not isinstance(rows, pd.DataFrame):
            feed[given.name] = rows = rows.astype(
                np.float64 if "double" in given.type else np.float32
            )
        elif given.type == "tensor(string)":
            feed[given.name] = rows[[given.name]].fillna("").to_numpy(object)
        else:
            feed[given.name] = rows[[given.name]].to_numpy("f8" if "double" in given.type else "f4")
    prediction, *probabilities, decision = session.run(None, feed)
    with warnings.catch_warnings(action="ignore", category=mg.MarginsWarning):
        assert_allclose(decision, model.decision_function(rows), rtol=1e-5, atol=1e-5)
        if model.classes is None and prediction.dtype.kind == "f":
            assert np.array_equal(prediction, decision)
        else:
            assert prediction.tolist() == model.predict(rows).tolist()
        assert len(probabilities) == has_probabilities(model)
        for p in probabilities:
            assert_allclose(p, model.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"combined_kernel"}))
def test_every_kind_of_model_gives_the_same_answers(kind):
    rows = KINDS[kind][1]
    assert_same(released(kind), rows if kind == "table" else rows + 0.01)


@pytest.mark.parametrize("kind", ["labels", "likely_labels", "novelty", "intervals"])
def test_the_models_for_decisions_give_the_same_answers(kind):
    train, rows = SINCE_VERSION_3[kind]
    rows = (
        rows.assign(größe=X[:, 1] - 1).replace("red", "pink")
        if isinstance(rows, pd.DataFrame)
        else rows + 0.01
    )
    assert_same(model := train(), rows)
    if kind == "novelty":  # that of 30 rows needs each of its vectors
        model = mg.tune(rows := WIDE[:, :1], task="novelty", gamma=0.1).model
    assert_same(model.compress(5), rows)


COMBINED = (2 * RBF.on([0, 2]) + mg.Linear() * mg.Polynomial(3, 0.1, -1).on(slice(1, 3)) + 1) ** 2
RANDOM = np.random.default_rng(0)
CLASSES, WIDE = np.array(list("abcde")), RANDOM.normal(size=(300, 3))


def functions(*shape, kernel=RBF):
    return Expansion(kernel, X, RANDOM.normal(size=(30, *shape)), RANDOM.normal(size=shape))


@pytest.mark.parametrize(
    ("function", "rule"),
    [
        (functions(10), Vote(CLASSES)),  # random functions, so that many votes tie
        (functions(10), RankedVote(np.arange(5), np.array([3, 1, 4, 0, 2]))),
        (functions(5), Largest(CLASSES)),
        (functions(), rule_for(np.array([False, True]), None, None)),
    ],
)
def test_ties_and_probabilities_are_the_models_own(function, rule):
    model, shape = mg.Model(function, rule), function.b.shape
    assert_same(model, WIDE)
    calibration = Calibration(RANDOM.uniform(0.1, 9, shape), RANDOM.normal(size=shape))
    assert_same(model := replace(model, _calibration=calibration), WIDE)
    if not shape:
        assert_same(model.with_threshold(0.1), WIDE)
    else:
        assert_same(replace(model, _calibration=calibration.weighted(np.arange(1.0, 6))), WIDE)


@pytest.mark.parametrize(
    ("function", "rule"),
    [
        (functions(kernel=COMBINED), rule_for(None, None, None)),
        (functions(2), rule_for(None, 2, None)),
        (functions(), rule_for(CLASSES[::-1], None, np.array([-1, 0, 0.5, 1]))),
        (Expansion(RBF, X[:0], np.empty(0), np.array(2.0)), rule_for(None, None, None)),
    ],
)
def test_the_models_of_a_users_own_problems_are_exported(function, rule):
    assert_same(mg.Model(function, rule), WIDE)


def test_a_ball_with_a_combined_kernel_is_exported():
    kernel = (RBF.on([0]) + 0.1 * mg.Linear() + 1) ** 2
    assert_same(mg.EnclosingBall(X, kernel=kernel).solve().model, WIDE)


def test_an_rbf_kernel_keeps_its_digits_far_from_the_origin():
    function = replace(functions(), vectors=X + 1e7)
    assert_same(mg.Model(function, rule_for(None, None, None)), WIDE + 1e7)


def test_a_table_has_an_input_for_each_column_with_gaps_and_unseen_categories():
    table = pd.DataFrame(
        {
            "port": ["S", "Č", None, "3.10", "3.1"] * 6,
            "prediction": X[:, 0],
            "class": pd.Categorical([1, 2.5, None] * 10),
        }
    )
    model = mg.tune(table, X[:, 1], C=[1], gamma=[0.5], refine=False, folds=2).model
    types = [given.type.tensor_type.elem_type for given in model.to_onnx().graph.input]
    assert types == [onnx.TensorProto.STRING, onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT]
    assert_same(model, table)
    ports = ["s", "C\u030c", "NaN", "new", "?"]
    assert_same(model, pd.DataFrame({"port": ports, "prediction": np.nan, "class": 7}))


def test_a_frame_with_no_preprocessing_has_an_input_for_each_column():
    plane = Hyperplane(np.array([1.0, 2, 3]), np.array(1.0))
    model = mg.Model(plane, rule_for(None, None, None), ("c", "a", "b"))
    assert_same(model, pd.DataFrame(WIDE, columns=["a", "b", "c"]))


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([f"this is sentence number {k}" for k in range(30)], "free text in column 'it'"),
        (pd.date_range("2024-01-01", periods=30), "times in column 'it'"),
    ],
)
def test_a_column_with_no_onnx_form_is_refused_by_name(column, cause):
    tuned = mg.tune(pd.DataFrame({"it": column}), Y, kernel="linear", C=[1], refine=False, folds=2)
    with pytest.raises(mg.MarginsError, match=cause):
        tuned.model.to_onnx()


def test_code_and_dates_as_labels_are_refused_by_name():
    mapped = mg.Model(functions(kernel=RBF + mg.Mapped(np.square)), rule_for(None, None, None))
    for model, cause in ((mapped, "Mapped kernel"), (released("combined_kernel"), "labels such")):
        with pytest.raises(mg.MarginsError, match=cause):
            model.to_onnx()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    "kind", ["linear", "sparse_rbf", "one_against_one", "one_class", "regression"]
)
def test_a_row_that_python_refuses_gets_no_answer(kind, value):
    session = InferenceSession(released(kind).to_onnx().SerializeToString())
    rows = {"X": np.float32([[1, 2, 3], [0, value, 0]])}
    if kind == "regression":
        assert np.isnan(session.run(None, rows)[0]).tolist() == [False, True]
        return
    with pytest.raises(Exception, match="a_row_has_NaN_or_infinity"):
        session.run(None, rows)


@pytest.mark.parametrize("scale", [(-1, 1), None])
@pytest.mark.parametrize("kernel", ["linear", mg.RBF(gamma=0.1)])
def test_only_a_column_that_float32_cannot_hold_is_float64(kernel, scale):
    table = pd.DataFrame({"second": 1.7e9 + np.arange(40.0), "year": 2007.0 + np.arange(40) % 3})
    model = mg.tune(table, np.arange(40) // 20, kernel=kernel, C=[1], scale=scale).model
    types = [given.type.tensor_type.elem_type for given in model.to_onnx().graph.input]
    assert types == [onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT]
    assert_same(model, table)


def test_a_matrix_of_epoch_seconds_is_float64():
    rows = 1.7e9 + np.arange(40.0)[:, None]
    assert_same(mg.SoftMargin(rows, np.arange(40) // 20).solve().model, rows)
