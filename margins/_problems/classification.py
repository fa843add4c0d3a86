"""What the two-class learners share: labels, and weights for rows and classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, frozen
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._form.form import Form, one_sided
from margins._formulation.program import Line
from margins._model.model import Model
from margins._model.rules import Sign
from margins._problems.answers import Reading
from margins._problems.classic import Classic


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Classic):
    """A problem with two labels. The larger one is the positive class."""

    y: Any

    _task = "classifier"
    _classes: ClassVar[Labels]
    _signs: ClassVar[Floats]
    """y as −1 and +1."""

    def _check_targets(self) -> None:
        self._hold(self._data.with_labels(self.y), "y")
        classes, codes = self._data.classes, self._data.codes
        if len(classes) == 1 and not self._balanced:
            classes, codes = _with_opposite(classes, codes)
        if len(classes) == 1:
            raise InputError(
                f"y has only one class, {classes.tolist()[0]!r}, so there is nothing to separate. "
                "Give rows of two classes, or use OneClass, or fit_intercept=False."
            )
        if len(classes) > 2:
            raise InputError(
                f"y has {len(classes)} classes, but {type(self).__name__} separates two. Use "
                "Multiclass, or Regression if y is a quantity."
            )
        self._set(_classes=classes, _signs=frozen(2.0 * codes - 1))

    def _check_class_weights(self) -> Floats:
        """The weight of each row, from `sample_weight` and `class_weight`."""
        given, codes = self.__dict__["class_weight"], self._data.codes
        weights = self._check_weights(given)
        self._set(class_weight=inputs.kept_class_weight(given))
        labels = self._data.classes.tolist()
        for code, label in enumerate(() if weights.all() else labels):
            if not weights[codes == code].any():
                raise InputError(
                    f"every row of class {label!r} has weight zero, which leaves only one class. "
                    "Give each class some positive weight."
                )
        return weights

    def _balance(self, alpha: Any) -> Line | None:
        """The constraint that an intercept puts on the dual."""
        return Line(self._signs @ alpha == 0, "Σᵢ αᵢ yᵢ = 0") if self._balanced else None

    def _signed(self, values: Any) -> Any:
        """y∘values, for a CVXPY expression."""
        return cp.multiply(self._signs, values)

    def _unit_margin_dual(self, cap: Floats, kind: type[Form] = Form, **rest: Any) -> Form:
        """The standard dual of the constraints yᵢf(xᵢ) ≥ 1 − ξᵢ, with β = y∘α."""
        return kind(
            self._gram,
            np.arange(self._n),
            -self._signs,
            *one_sided(self._signs, cap),
            group=np.full(self._n, 0 if self._balanced else -1),
            sums=(0.0,) if self._balanced else (),
            **rest,
        )

    def _model(self, reading: Reading) -> Model:
        return self._data.heading.model(reading.function, Sign(self._classes))


def _with_opposite(classes: Labels, codes: Indices) -> tuple[Labels, Indices]:
    """Two classes for rows of one, which a boundary through the origin parts from its mirror."""
    (label,) = classes.tolist()
    if isinstance(label, str) or not isinstance(label, int | float):
        return frozen(np.array([f"not {label}", label], dtype=object)), codes + 1
    both: list[Any] = [False, True] if isinstance(label, bool) else sorted([label, -label or 1])
    return frozen(np.array(both)), codes + both.index(label)
