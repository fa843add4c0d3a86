"""What the two-class learners share: labels, and weights for rows and classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, frozen
from margins._base.errors import InputError
from margins._base.lazy import cached_property, cp
from margins._form.terms import RowTerms, one_sided
from margins._learners.partitioned.survey import Survey
from margins._learners.partitioned.task import Task
from margins._learners.reading import Reading
from margins._learners.textbook_learner import TextbookLearner
from margins._model.rules import Rule, Sign
from margins._modelling.program import Line


@dataclass(frozen=True, eq=False, repr=False)
class Classification(TextbookLearner):
    """A problem with two labels. The larger one is the positive class."""

    y: Any

    _task = "classifier"
    _classes: ClassVar[Labels]
    _sides: ClassVar[Indices]

    @cached_property
    def _signs(self) -> Floats:
        """y as −1 and +1."""
        return frozen(np.asarray((2.0 * self._sides - 1)[self._data.codes]))

    @property
    def _targets(self) -> Floats:
        return self._signs

    def _check_targets(self) -> None:
        self._hold(self._data.with_labels(self.y), "y")
        classes, sides = self._two_classes(self._data.classes)
        self._set(_classes=classes, _sides=sides)
        vars(self).pop("_signs", None)

    def _two_classes(self, labels: Labels) -> tuple[Labels, Indices]:
        """The model's two classes, and which of them each of the rows' distinct labels is."""
        if len(labels) == 1 and not self._free_intercept:
            return _with_opposite(labels)
        if len(labels) == 1:
            raise InputError(
                f"y has only one class, {labels.tolist()[0]!r}, so there is nothing to separate. "
                "Give rows of two classes, or use OneClass, or fit_intercept=False."
            )
        if len(labels) > 2:
            raise InputError(
                f"y has {len(labels)} classes, but {type(self).__name__} separates two. Use "
                "Multiclass, or Regression if y is a quantity."
            )
        return labels, np.arange(2)

    def _check_against_rows(self) -> None:
        given = self.__dict__["class_weight"]
        self._check_weights(given)
        self._set(class_weight=inputs.kept_class_weight(given))
        if not self._weights.all():
            _require_weight(self._data.classes, np.bincount(self._data.codes, self._weights))

    def _partition_tasks(self, survey: Survey) -> list[Task]:
        classes, sides = self._two_classes(labels := np.asarray(survey.classes))
        factors = survey.class_factors(self.__dict__["class_weight"])
        _require_weight(labels, factors * survey.totals.sum(axis=0))
        return [Task(type(self), self._own_arguments, sides, factors, classes)]

    def _balance(self, alpha: Any) -> Line | None:
        """The constraint that an intercept puts on the dual."""
        return Line(self._signs @ alpha == 0, "Σᵢ αᵢ yᵢ = 0") if self._free_intercept else None

    def _signed(self, values: Any) -> Any:
        """y∘values, for a CVXPY expression."""
        return cp.multiply(self._signs, values)

    def _unit_margin(self, y: Floats, cap: Floats) -> RowTerms:
        """The terms of the constraints yᵢf(xᵢ) ≥ 1 − ξᵢ, with β = y∘α."""
        group, sums = (0, (0.0,)) if self._free_intercept else (-1, ())
        return RowTerms(-y, *one_sided(y, cap), np.full(len(y), group), sums)

    def _rule(self, reading: Reading) -> Rule:
        return Sign(self._classes)


def _require_weight(labels: Labels, totals: Any) -> None:
    if not totals.all():
        raise InputError(
            f"every row of class {labels.tolist()[totals.argmin()]!r} has weight zero, which "
            "leaves only one class. Give each class some positive weight."
        )


def _with_opposite(labels: Labels) -> tuple[Labels, Indices]:
    """Two classes for rows of one, which a boundary through the origin parts from its mirror."""
    (label,) = labels.tolist()
    if isinstance(label, str) or not isinstance(label, int | float):
        return frozen(np.array([f"not {label}", label], dtype=object)), np.array([1])
    both: list[Any] = [False, True] if isinstance(label, bool) else sorted([label, -label or 1])
    return frozen(np.array(both)), np.array([both.index(label)])
