"""Linear classifiers that no optimization chose: given by hand, or the best of some random ones."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Labels, frozen
from margins._base.errors import InputError
from margins._distributed.gathering import gathered
from margins._model.functions import Hyperplane
from margins._model.model import Heading, Model
from margins._model.rules import Sign


@dataclass(frozen=True, eq=False)
class LinearClassifier:
    """f(x) = w·x + b. It predicts the larger of `classes` where f(x) > 0, and else the smaller."""

    w: Any
    b: float = 0.0
    _: KW_ONLY
    classes: Any = (-1, 1)
    model: Model = field(init=False, repr=False)

    def __post_init__(self) -> None:
        w, b = frozen(inputs.floats(self.w, "w")), inputs.number(self.b, "b")
        if w.ndim != 1 or not w.size:
            raise InputError(f"w has shape {w.shape}. Give a flat list, one weight per feature.")
        pair = inputs.as_array(self.classes, "classes").shape == (2,)
        if not pair or inputs.labels(self.classes, 2)[1].tolist() != [0, 1]:
            raise InputError(
                f"classes is {self.classes!r}. Give two labels, the smaller one first: the larger "
                "is the positive class."
            )
        classes = inputs.labels(self.classes, 2)[0]
        model = Model(Hyperplane(w, np.array(b)), Sign(classes))
        self.__dict__.update(w=w, b=b, classes=classes, model=model)

    def predict(self, X: Any) -> Labels:
        """The label of each row."""
        return self.model.predict(X)

    def decision_function(self, X: Any) -> Floats:
        """f(x) for each row."""
        return self.model.decision_function(X)

    def distance(self, X: Any) -> Floats:
        """f(x)/‖w‖: the signed distance of each row from the boundary."""
        if not self.w.any():
            raise InputError("w is 0, so there is no boundary to measure from. Give another w.")
        return np.asarray(self.decision_function(X) / np.hypot.reduce(self.w, initial=0.0))


def random_linear_classifier(X: Any, y: Any, *, k: int = 100, seed: int = 0) -> LinearClassifier:
    """The first of k random hyperplanes with the fewest training errors.

    Each has a standard normal w, and a b that is uniform among those that put the boundary through
    the data. One seed gives one sequence, so a larger k never has more training errors.
    """
    X, y = gathered(X, y)
    rows = inputs.matrix(X, copy=False)
    classes, codes = inputs.labels(y, rows.shape[0])
    if len(classes) != 2:
        found = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(f"y has {found}, but a hyperplane separates two. Give two classes.")
    random = np.random.default_rng(inputs.whole(seed, "seed", least=0))
    fewest = len(codes) + 1
    for _ in range(inputs.whole(k, "k")):
        w = random.standard_normal(rows.shape[1])
        scores = rows @ w
        b = -random.uniform(scores.min(), scores.max())
        if (errors := int(np.count_nonzero((scores + b > 0) != codes))) < fewest:
            fewest, best = errors, LinearClassifier(w, b, classes=classes)
    best.__dict__["model"] = Heading.of(X).given_to(best.model)
    return best
