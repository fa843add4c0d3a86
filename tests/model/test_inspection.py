"""What a model shows of itself, new or loaded."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import margins as mg
from tests.model.kinds import KINDS, RBF, TABLE, THREE, X, Y
from tests.support import FIXTURES, blobs


def released(kind):
    return mg.load(FIXTURES / "models" / "1" / f"{kind}.margins")


@pytest.mark.parametrize("kind", KINDS)
def test_contributions_and_b_sum_to_the_decision(kind):
    model, rows = released(kind), KINDS[kind][1]
    total = model.contributions(rows).sum(axis=1) + model.b
    assert_allclose(total, model.decision_function(rows), atol=1e-12)


def test_a_kernel_balls_last_contribution_is_its_own_kernel_value():
    model = mg.EnclosingBall(X, kernel=mg.Polynomial(2)).solve().model
    terms = model.contributions(X)
    assert_allclose(terms[:, -1], -(np.square(X).sum(axis=1) ** 2))
    assert_allclose(terms.sum(axis=1) + model.b, model.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("kind", ["sparse_rbf", "combined_kernel", "one_against_one", "one_class"])
def test_support_vectors_rebuild_the_decision(kind):
    model = released(kind)
    rebuilt = model.kernel(X, model.support_vectors) @ model.dual_coef + model.b
    assert_allclose(rebuilt, model.decision_function(X), atol=1e-12)
    assert not hasattr(model, "w")


def test_a_linear_models_weights_are_scikit_learns():
    model, peer = released("linear"), SVC(kernel="linear", tol=1e-9).fit(X, Y)
    assert_allclose([*model.w, model.b], [*peer.coef_[0], *peer.intercept_], atol=1e-5)
    assert (model.kernel, model.feature_names) == (mg.Linear(), ("x0", "x1", "x2"))
    with pytest.raises(mg.MarginsError, match="no support vectors"):
        _ = model.support_vectors
    many = released("one_against_rest")
    assert_allclose(X @ many.w + many.b, many.decision_function(X))


def test_a_tables_features_are_named_and_its_rows_may_be_dicts():
    model = released("table")
    assert model.feature_names == ("größe", "colour==1+1", "colour=blue", "colour=red")
    assert model.predict(TABLE.assign(other=1).to_dict("records")).tolist() == THREE.tolist()
    with pytest.warns(mg.MarginsWarning, match="1 in column 'größe'"):
        model.predict([{"colour": "red"}, {"colour": "red", "größe": 1}])


def test_a_threshold_moves_the_predictions_and_is_saved(tmp_path):
    rows, y = blobs(60, 2)
    model = mg.tune(rows, y, kernel="linear", C=[0.01], refine=False, probability=True).model
    p = model.predict_proba(rows)[:, 1]
    model.with_threshold(np.sort(p)[-11:-9].mean()).save(tmp_path / "model")
    strict = mg.load(tmp_path / "model")
    assert set(np.flatnonzero(strict.predict(rows) == model.classes[1])) == set(p.argsort()[-10:])
    assert (model.predict(rows) == model.classes[1]).tolist() == (p > 0.5).tolist()
    with pytest.raises(mg.MarginsError, match="threshold"):
        mg.write_libsvm_model(strict, tmp_path / "libsvm")


@pytest.mark.parametrize(
    ("kind", "probability", "cause"),
    [
        ("linear", 0.3, "no probabilities"),
        ("table", 0.3, "two classes"),
        ("regression", 0.3, "two classes"),
        ("linear", 30, "less than 1"),
    ],
)
def test_a_threshold_needs_two_classes_with_probabilities(kind, probability, cause):
    with pytest.raises(mg.MarginsError, match=cause):
        released(kind).with_threshold(probability)


def test_a_model_of_many_classes_holds_each_support_vector_once(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 400))
    model = mg.Multiclass(rows, np.arange(60) % 6, kernel=RBF).solve().model
    model.predict(rows)
    model.save(tmp_path / "model")
    assert model.support_vectors.shape == rows.shape
    sizes = len(pickle.dumps(model)), (tmp_path / "model").stat().st_size
    assert max(sizes) < 1.1 * rows.nbytes
