import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import margins as mg
from tests.support import blobs

POINTS = [[3, 2], [4, -1], [3, 0]]


def test_scores_distances_and_labels_are_those_worked_by_hand():
    classifier = mg.LinearClassifier((-1, 1.5), 3)
    assert classifier.decision_function(POINTS).tolist() == [3, -2.5, 0]
    assert classifier.distance(POINTS) == pytest.approx(np.array([3, -2.5, 0]) / np.sqrt(3.25))
    assert classifier.predict(POINTS).tolist() == [1, -1, -1]
    assert mg.error_rate(classifier, POINTS, [1, -1, 1]) == 1 / 3


def test_a_tiny_negative_w_keeps_the_sign_of_the_distance():
    assert mg.LinearClassifier([-1e-200]).distance([[2]]) == pytest.approx([-2])


def test_a_classifier_keeps_its_own_w_and_pickles():
    w = np.array([-1, 1.5])
    classifier = mg.LinearClassifier(w, 3, classes=["no", "yes"])
    w[0] = 100
    assert pickle.loads(pickle.dumps(classifier)).predict(POINTS).tolist() == ["yes", "no", "no"]


def test_more_random_hypotheses_never_do_worse_and_end_near_the_best_possible():
    X, y = blobs(300, 2, gap=2)
    X, y = 50 * X + 1e4, np.where(y > 0, "spam", "ham")
    errors = [
        mg.error_rate(mg.random_linear_classifier(X, y, k=k), X, y) for k in (1, 3, 10, 100, 1000)
    ]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.04 < errors[0]  # Φ(−2) = 0.023 is the least error of any classifier


def test_the_seed_alone_decides_the_random_classifier():
    X, y = blobs(40, 3)
    first = mg.random_linear_classifier(X, y, seed=1)
    assert np.array_equal(first.w, mg.random_linear_classifier(sparse.csr_array(X), y, seed=1).w)
    assert not np.array_equal(first.w, mg.random_linear_classifier(X, y, seed=2).w)


def test_a_random_classifier_matches_columns_by_name():
    X, y = blobs(40, 2)
    table = pd.DataFrame(X, columns=["a", "b"])
    classifier = mg.random_linear_classifier(table, y)
    assert classifier.distance(table[["b", "a"]]) == pytest.approx(classifier.distance(X))


def test_error_rate_takes_a_solution_and_labels_of_another_number_type():
    solution = mg.HardMargin([[0], [2]], [0, 1]).solve()
    assert mg.error_rate(solution, [[-1], [0.5], [1.5], [3]], [0.0, 1.0, 1.0, 1.0]) == 0.25


LINE = mg.LinearClassifier((1, 1))
MISTAKES = {
    "w has NaN": lambda: mg.LinearClassifier([np.nan, 1]),
    "one weight per feature": lambda: mg.LinearClassifier([[1, 2]]),
    "b must be a number": lambda: mg.LinearClassifier([1], None),
    "smaller one first": lambda: mg.LinearClassifier([1], classes=["yes", "no"]),
    "Give two labels": lambda: mg.LinearClassifier([1], classes=[1, 2, 3]),
    "no boundary": lambda: mg.LinearClassifier([0, 0], 1).distance(POINTS),
    "3 (columns|features)": lambda: LINE.predict([[1, 2, 3]]),
    "only one class": lambda: mg.random_linear_classifier(POINTS, [1, 1, 1]),
    "3 classes": lambda: mg.random_linear_classifier(POINTS, [1, 2, 3]),
    "k is 0": lambda: mg.random_linear_classifier(POINTS, [1, 2, 2], k=0),
    "y has length 2": lambda: mg.error_rate(LINE, POINTS, [1, 1]),
    "labels such as '1'": lambda: mg.error_rate(LINE, POINTS, ["1", "1", "1"]),
    "call solve": lambda: mg.error_rate(mg.HardMargin(POINTS, [1, 2, 2]), POINTS, [1, 2, 2]),
    "Use evaluate": lambda: mg.error_rate(
        mg.Regression(POINTS, [1, 2, 3]).solve(), POINTS, [1, 2, 3]
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(mg.MarginsError, match=message):
        MISTAKES[message]()
