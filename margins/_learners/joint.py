"""Learners that fit all of several classes in one problem."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._formulation import Formulation, minimize
from margins._learners.dataset import Dataset
from margins._learners.learner import Costed
from margins._learners.multiclass.subproblems import present_classes
from margins._tables.sources import declared_order, with_order


@dataclass(frozen=True, eq=False, repr=False)
class Joint(Costed):
    """Labels of two or more classes."""

    _free_intercept = False

    _learned: ClassVar[Labels]
    """The classes that have any weight, in the model's order."""
    _places: ClassVar[Indices]
    """Each row's position among them; 0 for a row of any other class, which costs nothing."""

    def _check_targets(self) -> None:
        self._hold(self._data.with_labels(self.y), "y")

    def _check_against_rows(self) -> None:
        super()._check_against_rows()
        labels, codes = self._data.classes, self._data.codes
        kept = self._in_order(np.flatnonzero(np.bincount(codes, self._costs)))
        if len(kept) < 2:
            raise InputError(
                f"y has only one class{' with any weight' * (len(labels) > 1)}, "
                f"{labels[kept].tolist()[0]!r}, so there is nothing to separate. Give rows of two "
                "or more."
            )
        places = np.zeros(len(labels), np.intp)
        places[kept] = np.arange(len(kept))
        self._set(_learned=labels[kept], _places=places[codes])

    def _in_order(self, positions: Indices) -> Indices:
        """These positions among the sorted labels, in the model's order."""
        return positions


@dataclass(frozen=True, eq=False, repr=False)
class JointClassifier(Joint):
    """One function for two classes, and one for each class of more. Classes may have weights."""

    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: Any = None

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self._set(fit_intercept=inputs.flag(self.fit_intercept, "fit_intercept"))

    def _check_weights(self, class_weight: Any = None) -> None:
        super()._check_weights(self.class_weight)
        self._set(class_weight=inputs.kept_class_weight(self.class_weight))
        present_classes(self._data.classes, np.bincount(self._data.codes, self._weights))

    @property
    def _free_intercept(self) -> bool:  # type: ignore[override]
        return self.fit_intercept

    @property
    def _one_function(self) -> bool:
        return len(self._learned) == 2

    @property
    def _targets(self) -> Floats:
        """Whether each row is of the second class, or with more of each class, as −1 or +1."""
        classes = 1 if self._one_function else np.arange(len(self._learned))
        return np.asarray(2.0 * np.equal.outer(self._places, classes) - 1)

    @property
    def _declaration(self) -> dict[str, Any]:
        """The arguments of its `Function`."""
        outputs = None if self._one_function else len(self._learned)
        return {"intercept": self.fit_intercept, "outputs": outputs, "classes": self._learned}


@dataclass(frozen=True, eq=False, repr=False)
class CrammerSinger(Joint):
    """The multiclass SVM of Crammer and Singer, which fits all the classes in one problem.

    Each class k has a function fₖ(x) = wₖ·φ(x), and that of a row's own class should lead the
    others by 1:

        minimise    ½ Σₖ ‖wₖ‖² + Σᵢ Cᵢ maxₖ ([k ≠ yᵢ] + fₖ(xᵢ) − f_yᵢ(xᵢ))

    Cᵢ is C times the row's sample weight. There is no intercept. The model predicts the class whose
    function is largest.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        The label of each row, from two or more classes.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.CrammerSinger([[1, 0], [0, 1], [-1, -1]], ["a", "b", "c"]).solve()
    >>> print(solution.predict([[0, 2], [-3, -2]]))
    ['b' 'c']
    """

    def _stated(self) -> Formulation:
        classes = self._learned
        f = self._function(intercept=False, outputs=len(classes), classes=classes)
        scores, own = f(self.X), np.eye(len(classes))[self._places]
        loss = cp.max(scores + (1 - own), axis=1) - cp.sum(cp.multiply(own, scores), axis=1)
        return minimize(f.norm_squared / 2 + self._costs @ loss)


@dataclass(frozen=True, eq=False, repr=False)
class Ordinal(Joint):
    """Ordinal regression, for labels that have an order, such as grades.

    It learns one score f(x) = w·φ(x), and thresholds θ that cut the score into the levels:

        minimise    ½‖w‖² + Σᵢ Cᵢ (max(0, 1 + f(xᵢ) − θ[yᵢ]) + max(0, 1 − f(xᵢ) + θ[yᵢ − 1]))
        subject to  θ₁ ≤ θ₂ ≤ …

    Cᵢ is C times the row's sample weight. The solution has θ as `values["thresholds"]`.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        The level of each row: numbers, or ordered categories such as a pandas `Categorical`, a
        polars `Enum` or an Arrow dictionary. Plain text has no order, so more than two levels of it
        are refused.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.Ordinal([[1], [2], [4], [5], [7], [8]], [1, 1, 2, 2, 3, 3], C=10).solve()
    >>> print(solution.values["thresholds"].round(3), solution.predict([[0], [4.5], [12]]))
    [3. 6.] [1 2 3]
    """

    def _check_targets(self) -> None:
        levels = declared_order(self.y)
        super()._check_targets()
        self._set(y=with_order(self.y, levels))  # so that a copy of the problem keeps the order

    def _on(self, data: Dataset) -> Self:
        y = with_order(data.y, declared_order(self.y))
        return self.replace(X=data, y=y, sample_weight=data.sample_weight)

    def _in_order(self, positions: Indices) -> Indices:
        labels = self._data.classes[positions].tolist()
        if levels := declared_order(self.y):
            return positions[np.argsort([levels.index(label) for label in labels])]
        if len(labels) > 2 and isinstance(labels[0], str | bytes):
            raise InputError(
                f"the levels {labels[:10]} are text, which does not show their order. Give y as "
                "numbers, or as pandas.Categorical(y, levels, ordered=True) with the lowest first."
            )
        return positions

    def _stated(self) -> Formulation:
        classes, level = self._learned, self._places
        theta = cp.Variable(len(classes) - 1, name="thresholds")
        f = self._function(intercept=False, classes=classes, thresholds=theta)
        scores, low, high = f(self.X), level < len(classes) - 1, level > 0
        below = self._costs[low] @ cp.pos(1 + scores[low] - theta[level[low]])
        above = self._costs[high] @ cp.pos(1 - scores[high] + theta[level[high] - 1])
        order = theta[:-1] <= theta[1:] if len(classes) > 2 else None
        return minimize(f.norm_squared / 2 + below + above, order=order)
