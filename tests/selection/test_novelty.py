"""Finding unusual rows in a raw table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import margins as mg
from tests.support import data_path


def machines(n, seed):
    """The heat follows the load, in very different units, and no machine ever reports a fault."""
    random = np.random.default_rng(seed)
    load = random.normal(size=n)
    heat = 5000 + 1000 * load + random.normal(0, 200, n)
    return pd.DataFrame(
        {"load": load, "heat": heat, "site": random.choice([*"ab"], n), "faults": 0}
    )


@pytest.fixture(scope="module")
def model():
    return mg.tune(machines(1000, 0), task="novelty", nu=0.1).model


def test_the_share_nu_of_fresh_rows_is_flagged_and_their_ranks_are_uniform(model):
    fresh = machines(4000, 1)
    assert np.mean(model.predict(fresh) == -1) == pytest.approx(0.1, abs=0.03)
    lower, higher = model.predict_proba(fresh).T
    assert_allclose(np.quantile(lower, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.06)
    assert_allclose(lower + higher, 1)
    assert_array_equal(lower < 0.1, model.predict(fresh) == -1)
    assert_array_equal(model.decision_function(fresh) < 0, model.predict(fresh) == -1)


def test_an_odd_combination_and_a_change_in_a_constant_column_are_flagged(model):
    usual = {"load": 0.5, "heat": 5500, "site": "a", "faults": 0}
    rows = [usual, usual | {"heat": 4000}, usual | {"faults": 1}]
    assert model.predict(rows).tolist() == [1, -1, -1]
    assert mg.evaluate(model, rows, [1, -1, -1]).roc_auc == 1
    for judge in (mg.evaluate, mg.error_rate):
        with pytest.raises(mg.InputError, match="1 for a normal row and -1"):
            judge(model, rows, [0, 1, 1])


@pytest.mark.parametrize("n", [40, 300])
def test_an_outlier_among_the_training_rows_is_flagged(n):
    rows = machines(n, 2)
    rows.loc[7, ["load", "heat"]] = 4, 1000
    assert mg.tune(rows, task="novelty").model.predict(rows)[7] == -1


def test_copies_of_a_few_rows_are_not_flagged():
    rows = pd.DataFrame({"a": [*"xyxy"] * 30, "b": [*"uvuv"] * 30})
    model = mg.tune(rows, task="novelty").model
    assert (model.predict(rows) == 1).all()
    assert model.predict([{"a": "x", "b": "v"}]) == -1


def test_a_text_of_unknown_words_is_flagged():
    words = np.random.default_rng(0).choice(
        ["disk", "full", "job", "done", "user", "login", "failed", "ok"], (99, 4)
    )
    model = mg.tune(list(map(" ".join, words)), task="novelty", text=[0]).model
    assert model.predict(["job done ok user", "zebra crossing", "zebra ate my job"]).tolist() == [
        1,
        -1,
        -1,
    ]


def test_wide_sparse_rows_are_not_flagged_for_their_rare_features():
    X = sparse.random_array((900, 2000), density=0.01, format="csr", rng=0)
    assert np.mean(mg.tune(X[:600], task="novelty").model.predict(X[600:]) == -1) < 0.1


def test_a_compressed_model_keeps_its_share_or_is_refused(model):
    fresh = machines(2000, 3)
    full, small = (np.mean(each.predict(fresh) == -1) for each in (model, model.compress(150)))
    assert small == pytest.approx(full, rel=0.25)
    with pytest.raises(mg.InputError, match=r"10 support vectors are too few.*share nu"):
        model.compress(10)  # which would flag most rows


def test_many_rows_are_all_fitted_unless_time_runs_out():
    X = np.random.default_rng(0).normal(size=(2500, 2))
    assert mg.tune(X, task="novelty", gamma=1).model.training.rows == 2500
    assert "a fit to 2,000 of the 2,500" in str(mg.tune(X, task="novelty", time_limit=1e-9))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"y": [0, 1] * 10}, "takes no y"),
        ({"C": 1}, "takes no C"),
        ({"nu": 5}, "such as 0.05"),
        ({"kernel": "linear"}, "needs the RBF kernel"),
        ({"task": "auto"}, "y is missing"),
        ({"task": "auto", "y": [0, 1] * 10, "nu": 0.1}, "Give that task"),
    ],
)
def test_what_does_not_apply_is_refused(arguments, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.tune(machines(20, 0), **{"task": "novelty"} | arguments)


@pytest.mark.filterwarnings("ignore:.*(missing numbers|unseen)")
def test_a_third_species_of_penguin_is_flagged():
    birds = pd.read_csv(data_path("csv/penguins.csv"))
    third = birds.pop("species") == "Gentoo"
    model = mg.tune(birds[~third], task="novelty", nu=0.05).model
    assert np.mean(model.predict(birds[third]) == -1) >= 0.9
