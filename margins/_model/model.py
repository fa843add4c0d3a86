"""The model: decision functions, and a rule that reads them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Labels, Matrix, dense, frozen
from margins._base.errors import AbsentError, InputError, Report, warn
from margins._base.files import FilePath
from margins._distributed.blocks import is_collection, row_by_row
from margins._kernels.kernels import Kernel, finite
from margins._model import export, storage
from margins._model.calibration import EVEN, Calibration, Classifier
from margins._model.compression import compressed
from margins._model.functions import (
    Expansion,
    Function,
    Hyperplane,
    Lookup,
    affine_part,
    contributions,
)
from margins._model.libsvm_rows import first_index_of, matched, renumbered, resized
from margins._model.preprocessing import Preprocessing, require_width
from margins._model.record import TrainingRecord
from margins._model.rules import Rule
from margins._tables.names import by_name


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What prediction needs, and no more. Get one from a solution, `tune` or `load`."""

    _function: Function
    _rule: Rule
    columns: tuple[str, ...] | None = None
    """The names of the training columns. A data frame's columns are matched to them."""
    _preprocessing: Preprocessing | None = None
    _calibration: Calibration | None = None
    _target: str | None = None
    """The name of the column that `margins train` learned to predict."""
    _first_index: int | None = None
    """For a model made from LIBSVM's files, the index that they give to the first column. An
    absent feature is 0 there, so such a model takes rows of any width."""
    training: TrainingRecord | None = None
    """What made the model. None for one that was imported, or read from a file of format 1."""
    _fixed_width: bool | None = None
    """Whether rows that do not know their indices must have the training width all the same."""
    compression_error: float = 0.0
    """After `compress`, a bound on ‖w − w̃‖: no score has moved by more than that times √k(x, x)."""

    @property
    def classes(self) -> Labels | None:
        """A classifier's labels, increasing unless declared in another order; else None."""
        return getattr(self._rule, "classes", None)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A name for each feature after preprocessing, such as `age`, `port=S` or `message:free`.

        Columns that have no names are called x0, x1 and so on.
        """
        if steps := self._preprocessing:
            return steps.feature_names(self.columns or steps.positional_names)
        return self.columns or tuple(f"x{j}" for j in range(self._width))

    @property
    def kernel(self) -> Kernel:
        """The kernel, which acts on the features after preprocessing."""
        return affine_part(self._function).kernel

    @property
    def w(self) -> Floats:
        """A weight for each feature, for the linear kernel; a column for each function."""
        f = affine_part(self._function)
        if isinstance(f, Expansion) and f.kernel == Hyperplane.kernel:  # where w is the larger
            return frozen(dense(f.vectors.T @ f.coefficients))
        if not isinstance(f, Hyperplane):
            raise AbsentError(
                f"there is no weight for each feature with {f.kernel!r}. Use dual_coef and "
                "support_vectors, or contributions."
            )
        return frozen(f.w.view())

    @property
    def b(self) -> Any:
        """The intercept: a number, or an array with one for each function of several."""
        b = affine_part(self._function).b
        return frozen(b.view()) if b.ndim else float(b)

    @property
    def support_vectors(self) -> Matrix:
        """A kernel model's points, after preprocessing; for `Precomputed`, their row numbers."""
        f = self._expansion()
        return frozen(f.support if isinstance(f, Lookup) else f.vectors)

    @property
    def dual_coef(self) -> Floats:
        """The coefficients in f = kernel(features, support_vectors) @ dual_coef + b."""
        return frozen(dense(self._expansion().coefficients).view())

    def _expansion(self) -> Expansion | Lookup:
        if isinstance(f := affine_part(self._function), Hyperplane):
            raise AbsentError("a linear model has folded its support vectors into w. Use that.")
        return f

    def contributions(self, X: Any) -> Floats:
        """Why each row got its score: `contributions(X).sum(axis=1) + b` is f(x).

        There is a column for each feature of a linear model, or for each support vector of a kernel
        model, and a third axis where there are several functions. A ball also subtracts k(x, x):
        from each feature its square, or with a kernel as a last column.
        """
        function, rows = self._function_and_features(X)
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(contributions(function, rows), "f(x)")

    def decision_function(self, X: Any) -> Floats:
        """f(x) for each row; with several classes, a column for each subproblem."""
        if is_collection(X):
            return self._lazily(self.decision_function, X)
        return self._decision(X)

    def _decision(self, X: Any, report: Report = warn) -> Floats:
        """f(x) for rows in memory. `report` hears of values that are missing or unknown."""
        function, rows = self._function_and_features(X, report)
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(function(rows), "f(x)")

    def _function_and_features(self, X: Any, report: Report = warn) -> tuple[Function, Matrix]:
        function, preprocessing = self._function, self._preprocessing
        any_width = first_index_of(X) is not None or not self._fixed_width
        if self._first_index is not None and any_width:
            X = renumbered(X, self._first_index, function, self._width)
            if preprocessing is None or preprocessing.plain:
                return matched(function, X)
            X = resized(X, preprocessing.width)  # scaling maps a column that was constant to 0
        if preprocessing is None:
            return function, checked_rows(X, function.width, self.columns)
        return function, preprocessing(by_name(X, self.columns), self.columns, report)

    def predict(self, X: Any) -> Labels:
        """The label, the regression value, or +1 (inside) and −1 (outside), for each row.

        A model that has probabilities predicts the most probable class, unless class weights or
        `with_threshold` have moved the threshold.
        """
        if is_collection(X):
            return self._lazily(self.predict, X, self._predictions)
        return self._predictions(self.decision_function(X))

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes`, a row per row."""
        if is_collection(X):
            return self._lazily(self.predict_proba, X, self._probabilities)
        return self._probabilities(self.decision_function(X))

    def _lazily(self, method: Any, X: Any, from_decision: Any = np.asarray) -> Floats:
        """The method for each partition of a Dask collection, as a Dask array."""
        # Wrong columns are refused now, and not when the array is computed.
        if X.ndim == 2 and (self._first_index is None or self._fixed_width):
            named = by_name(X, self.columns)
            if not (self._preprocessing and self._preprocessing.left_out):
                require_width(named, self._width)
        no_rows = from_decision(np.zeros((1, *np.shape(self.b))))[:0]
        lazy: Floats = row_by_row(method, X, no_rows)
        return lazy

    def with_threshold(self, probability: float) -> "Model":
        """A new two-class model that predicts the second of `classes` above this probability."""
        threshold = inputs.number(probability, "probability", above=0)
        if threshold >= 1:
            raise InputError(f"probability is {probability}, but must be less than 1.")
        if self.classes is None or len(self.classes) != 2:
            raise InputError("only a model of two classes has one threshold. Use predict_proba.")
        return replace(self, _calibration=replace(self._calibrated()[0], threshold=threshold))

    def compress(self, n: int) -> "Model":
        """A model with at most n of the support vectors, and the w̃ in their span nearest to w.

        Its `compression_error` bounds ‖w − w̃‖. A model that is small enough comes back as it is.
        """
        function, error = compressed(self._function, inputs.whole(n, "n"))
        if function is self._function:
            return self
        return replace(self, _function=function, compression_error=self.compression_error + error)

    def save(self, path: FilePath) -> None:
        """Write a file that `load` reads, in this and every later release. It holds no code."""
        storage.write(path, {field.name: getattr(self, field.name) for field in fields(self)})

    def to_onnx(self) -> Any:
        """The model as an `onnx.ModelProto`, with its preprocessing.

        It takes a float32 matrix `X`, or for a model of a table an input of shape (rows, 1) for
        each column; float64 where float32 would lose the values. Its outputs are `prediction`, any
        `probabilities`, and `decision`.
        """
        parts = self._function, self._rule, self._calibration, self._preprocessing, self.columns
        return export.to_onnx(*parts)

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f", classes {self.classes.tolist()}"
        threshold = self._calibration.threshold if self._calibration else EVEN
        moved = "" if threshold == EVEN else f", threshold {threshold:g}"
        return f"<Model of {self._width} features{classes}{moved}>"

    @property
    def _width(self) -> int:
        """The number of columns that X must have."""
        return (self._preprocessing or self._function).width

    def _predictions(self, decision: Floats) -> Labels:
        if self._calibration is None or self.classes is None:
            return self._rule(decision)
        return np.asarray(self.classes[self._calibration.chosen(self._probabilities(decision))])

    def _probabilities(self, decision: Floats) -> Floats:
        calibration, rule = self._calibrated()
        return calibration(decision, rule)

    def _calibrated(self) -> tuple[Calibration, Classifier]:
        if self._calibration is None or not isinstance(self._rule, Classifier):
            raise InputError(
                "this model has no probabilities. Train a classifier with probability=True, as in "
                "tune(X, y, probability=True), or use Logistic, or decision_function."
            )
        return self._calibration, self._rule


@dataclass(frozen=True)
class Heading:
    """The names of the training columns, or the index of the first in a LIBSVM file."""

    columns: tuple[str, ...] | None = None
    first_index: int | None = None

    @staticmethod
    def of(X: Any) -> "Heading":
        return Heading(inputs.column_names(X), first_index_of(X))

    def model(self, function: Function, rule: Rule, **parts: Any) -> Model:
        """A model that knows its columns by this heading."""
        return Model(function, rule, **self._fields, **parts)

    def given_to(self, model: Model) -> Model:
        """A copy of the model that knows its columns by this heading."""
        return replace(model, **self._fields)

    @property
    def _fields(self) -> dict[str, Any]:
        fixed = None if self.first_index is None else True
        return {"columns": self.columns, "_first_index": self.first_index, "_fixed_width": fixed}


def load(path: FilePath) -> Model:
    """The model that `Model.save` wrote."""
    return Model(**storage.read(path))


def checked_rows(X: Any, width: int, columns: tuple[str, ...] | None) -> Matrix:
    """New rows, in the training data's order of columns."""
    rows = inputs.matrix(by_name(X, columns), copy=False)
    require_width(rows, width)
    return rows
