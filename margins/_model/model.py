"""The model: decision functions, and a rule that reads them."""

from dataclasses import dataclass
from typing import Any

from margins._base import inputs
from margins._base.arrays import Floats, Labels, Matrix
from margins._base.errors import InputError
from margins._model.functions import Function
from margins._model.rules import Rule


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What prediction needs, and no more. Get one from a solution, `tune` or `load`."""

    _function: Function
    _rule: Rule
    columns: tuple[str, ...] | None = None
    """The names of the training columns. A data frame's columns are matched to them."""

    @property
    def classes(self) -> Labels | None:
        """A classifier's labels in increasing order; None for any other model."""
        return getattr(self._rule, "classes", None)

    def decision_function(self, X: Any) -> Floats:
        """f(x) for each row; with several classes, a column for each subproblem."""
        return self._function(checked_rows(X, self._function.width, self.columns))

    def predict(self, X: Any) -> Labels:
        """The label, the regression value, or +1 (inside) and −1 (outside), for each row."""
        return self._rule(self.decision_function(X))

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f", classes {self.classes.tolist()}"
        return f"<Model of {self._function.width} features{classes}>"


def checked_rows(X: Any, width: int, columns: tuple[str, ...] | None) -> Matrix:
    """New rows, in the training data's order of columns."""
    names = inputs.column_names(X)
    if columns and names:
        missing = [name for name in columns if name not in names]
        if missing:
            raise InputError(
                f"X lacks the training columns {missing[:10]}. Columns match by name: add or "
                "rename them."
            )
        X = X[list(columns)]
    rows = inputs.matrix(X, copy=False)
    if rows.shape[1] != width:
        raise InputError(
            f"X has {rows.shape[1]} columns, but the model was trained on {width}. Give it the "
            "same features (read_libsvm_files reads several files at one width)."
        )
    return rows
