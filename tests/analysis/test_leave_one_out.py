import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC

import margins as mg
from tests.support import blobs


@pytest.mark.parametrize(
    ("kernel", "peer"), [(mg.Linear(), {"kernel": "linear"}), (mg.RBF(gamma=2), {"gamma": 2})]
)
def test_the_errors_are_those_of_refitting_without_every_row(kernel, peer):
    X, y = blobs(60, 2)
    predicted = cross_val_predict(SVC(C=3, tol=1e-9, **peer), X, y, cv=LeaveOneOut())
    result = mg.leave_one_out(mg.SoftMargin(X, y, C=3, kernel=kernel))
    assert result.rows.tolist() == np.flatnonzero(predicted != y).tolist()
    assert result.error == np.mean(predicted != y)
    assert result.bound == len(SVC(C=3, tol=1e-9, **peer).fit(X, y).support_) / 60


def test_a_hard_margin_on_a_line():
    """Without x = 4 the boundary moves to 2.5, and without x = 5 to 7. Both then cross it."""
    result = mg.leave_one_out(mg.HardMargin([[0], [4], [5], [10]], [0, 0, 1, 1]))
    assert (result.rows.tolist(), result.bound) == ([1, 2], 0.5)
    assert mg.leave_one_out(mg.HardMargin([[0], [4], [5]], [0, 1, 1])).rows.tolist() == [0]


def test_another_learner_is_sent_to_cross_validation():
    with pytest.raises(mg.MarginsError, match="cross_validate"):
        mg.leave_one_out(mg.NuMargin(*blobs(20, 2)))
