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
    """A linear classifier f(x) = w·x + b whose numbers you give yourself.

    Use it to try a line of your own: `evaluate`, `verify` and `plot.boundary` all take one.

    Parameters
    ----------
    w : array of shape (d,)
        The weight of each feature.
    b : float, default 0.0
        The intercept.
    classes : pair of labels, default (-1, 1)
        The smaller label, then the larger. The larger is predicted where f(x) > 0.

    Attributes
    ----------
    model : Model
        The same classifier as a model, which can be saved.

    Examples
    --------
    >>> import margins as mg
    >>> line = mg.LinearClassifier(w=[1, 1], b=-4, classes=("no", "yes"))
    >>> print(line.predict([[1, 1], [3, 3]]))
    ['no' 'yes']
    """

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
        """The label of each row.

        Parameters
        ----------
        X : array of shape (m, d)
            The rows.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.LinearClassifier([3, 4], -5).predict([[0, 0], [1, 3]]))
        [-1  1]
        """
        return self.model.predict(X)

    def decision_function(self, X: Any) -> Floats:
        """The value f(x) = w·x + b of each row.

        Parameters
        ----------
        X : array of shape (m, d)
            The rows.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.LinearClassifier([3, 4], -5).decision_function([[0, 0], [1, 3]]))
        [-5. 10.]
        """
        return self.model.decision_function(X)

    def distance(self, X: Any) -> Floats:
        """The signed distance f(x)/‖w‖ of each row from the boundary.

        Parameters
        ----------
        X : array of shape (m, d)
            The rows.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.LinearClassifier([3, 4], -5).distance([[0, 0], [1, 3]]))
        [-1.  2.]
        """
        if not self.w.any():
            raise InputError("w is 0, so there is no boundary to measure from. Give another w.")
        return np.asarray(self.decision_function(X) / np.hypot.reduce(self.w, initial=0.0))


def random_linear_classifier(X: Any, y: Any, *, k: int = 100, seed: int = 0) -> LinearClassifier:
    """Try k random hyperplanes, and keep the first one with the fewest training errors.

    It is a baseline that shows what optimization gains. Each hyperplane has a standard normal w,
    and a b that is uniform among those that put the boundary through the data.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        Two distinct labels of any type. The larger one is the positive class.
    k : int, default 100
        How many hyperplanes to try.
    seed : int, default 0
        One seed gives one sequence of hyperplanes, so a larger k never has more training errors.

    Returns
    -------
    LinearClassifier

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[1, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1]
    >>> print(mg.random_linear_classifier(X, y).predict(X))
    [-1  1 -1  1]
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
