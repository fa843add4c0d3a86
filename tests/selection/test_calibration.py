from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import margins as mg
from margins._model.calibration import Calibration, fit_calibration
from margins._model.rules import Largest, Sign, Vote

TWO = Sign(np.array([0, 1]))


def test_the_sigmoid_is_the_logistic_regression_on_platts_targets():
    random = np.random.default_rng(0)
    f, weights = random.normal(1, 2, 300), random.uniform(0.5, 2, 300)
    y = (random.random(300) < expit(1.5 * f - 1)).astype(int)
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / (300 - y.sum() + 2))
    peer = LogisticRegression(C=1e12, tol=1e-12).fit(
        np.r_[f, f][:, None],
        np.repeat([1, 0], 300),
        sample_weight=np.r_[weights * targets, weights * (1 - targets)],
    )
    found = fit_calibration(f, y, TWO, weights)(f, TWO)
    np.testing.assert_allclose(found, peer.predict_proba(f[:, None]), atol=1e-6)


def test_misleading_scores_never_reverse_the_classes():
    calibration = fit_calibration(
        np.array([1.0, 1, -1, -1]), np.array([0, 0, 1, 1]), TWO, np.ones(4)
    )
    p = calibration(np.array([-1.0, 1.0]), TWO)[:, 1]
    assert 0.49 < p[0] < 0.5 < p[1] < 0.51


def test_constant_scores_give_the_share_of_each_class():
    y = (np.arange(1000) < 100).astype(int)
    calibration = fit_calibration(np.full(1000, -1.0), y, TWO, np.ones(1000))
    assert calibration(np.array([-1.0]), TWO)[0] == pytest.approx([0.9, 0.1], abs=2e-3)


def test_coupling_recovers_the_probabilities_behind_consistent_pairs():
    p = np.random.default_rng(0).dirichlet(np.ones(4), 20)
    logits = np.column_stack([np.log(p[:, j] / p[:, i]) for i, j in combinations(range(4), 2)])
    found = Calibration(np.ones(6), np.zeros(6))(logits, Vote(np.arange(4)))
    np.testing.assert_allclose(found, p, atol=1e-10)


@pytest.mark.parametrize("rule", [Vote(np.arange(3)), Largest(np.arange(3))])
def test_extreme_scores_still_give_probabilities(rule):
    decision = np.array([[1e9, -1e9, 1e9], [-1e9, -1e9, -1e9], [0, 0, 0]])
    p = Calibration(np.ones(3), np.zeros(3))(decision, rule)
    assert p.min() >= 0
    np.testing.assert_allclose(p.sum(axis=1), 1)


def test_a_model_without_calibration_says_how_to_get_probabilities():
    model = mg.SoftMargin([[0], [1]], [0, 1]).solve(route="sparse").model
    with pytest.raises(mg.MarginsError, match="probability=True"):
        model.predict_proba([[0]])
