"""What leaves the process: a pickle, and a graph from skl2onnx."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from sklearn.ensemble import VotingClassifier

import margins as mg
from margins import estimators
from tests.support import blobs

X, Y = blobs(90, 4)
THREE = np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1.5])


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (estimators.LinearSVC(warm_start=True), Y),
        (estimators.LinearSVC(warm_start=True), THREE),
        (estimators.LinearSVC(multi_class="crammer_singer"), THREE),
        (estimators.LinearSVR(warm_start=True), X[:, 0] ** 3),
        (estimators.regressor(mg.Quantile), X[:, 0] ** 3),
    ],
)
def test_a_pickled_linear_estimator_holds_weights_and_figures_alone(estimator, y):
    few = len(pickle.dumps(estimator.fit(X[:45], y[:45])))
    stored = pickle.dumps(estimator.fit(X, y))
    assert not any(row.tobytes() in stored for row in X)
    assert len(stored) < few + 45 * 8  # so not even one number for each row
    opened = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert opened.solution_.status == "optimal"
    assert opened.model_.training == estimator.model_.training
    assert getattr(opened, "n_iter_", None) == getattr(estimator, "n_iter_", None)
    assert np.array_equal(opened.model_.predict(X), estimator.predict(X))
    with pytest.raises(mg.MarginsError, match="keeps nothing of its training rows"):
        _ = opened.solution_.support_vectors
    assert_allclose(opened.fit(X, y).model_.w, estimator.model_.w, atol=1e-3)


def run(model, rows, **options):
    graph = skl2onnx.to_onnx(model, rows[:1], options=options or None)
    return InferenceSession(graph.SerializeToString()).run(None, {"X": rows})


@pytest.mark.parametrize("first", ["skl2onnx", "margins.estimators"])
def test_a_calibrated_linear_svc_converts_in_a_fresh_process(first):
    script = f"""if True:
        import {first}, numpy as np, onnxruntime, skl2onnx
        from margins.estimators import LinearSVC
        from sklearn.calibration import CalibratedClassifierCV

        X = np.float32([[-3], [-2], [-4], [-5], [3], [2], [4], [5]])
        model = CalibratedClassifierCV(LinearSVC(), cv=2).fit(X, [0] * 4 + [1] * 4)
        session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, X[:1]).SerializeToString())
        print(*session.run(None, dict(X=X))[0], sep="")
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "00001111\n"


def test_a_soft_vote_converts():
    members = [(f"c{C}", estimators.SVC(C=C, probability=True)) for C in (1, 10)]
    model = VotingClassifier(members, voting="soft", flatten_transform=False).fit(X, THREE)
    labels, probabilities = run(model, X.astype(np.float32), zipmap=False)
    assert labels.tolist() == model.predict(X).tolist()
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


def test_the_class_labels_can_be_an_output():
    model = estimators.SVC(probability=True).fit(X, THREE)
    outputs = run(model, X.astype(np.float32), zipmap=False, output_class_labels=True)
    assert outputs[2].tolist() == [0, 1, 2]


def test_the_scores_of_ordered_classes_follow_classes_():
    y = pd.Series(pd.Categorical.from_codes(THREE, ["low", "mid", "high"], ordered=True))
    model = estimators.classifier(mg.Ordinal).fit(X, y)
    labels, scores = run(model, X)
    assert (
        labels.tolist() == model.classes_[scores.argmax(axis=1)].tolist() == list(model.predict(X))
    )


def test_a_graph_for_float64_answers_in_float64():
    rows = np.arange(10.0)[:, None]
    model = estimators.LinearSVR(C=100).fit(rows, rows[:, 0])
    model.intercept_ += 5e7
    assert_allclose(run(model, rows)[0].ravel(), 5e7 + rows[:, 0], 0, 1e-3)
