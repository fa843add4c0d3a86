"""The model: decision functions, and a rule that reads them."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Labels, Matrix, dense, frozen
from margins._base.errors import AbsentError, InputError, Report, warn
from margins._base.files import FilePath
from margins._base.threads import limit_threads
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
from margins._model.quantiles import Quantiles
from margins._model.record import TrainingRecord
from margins._model.rules import EachLabel, Inside, Rule, Value
from margins._tables.names import by_name

_PROBES = 1000  # support vectors at which a compressed model is compared with the whole
_MORE_FLAGGED = 1.25  # times ν, which a compressed novelty model may flag
_LOG_ODDS_DRIFT = 0.5  # by which compressing may typically move a row past a threshold


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model, which predicts new rows and can be saved, compressed and exported.

    It holds how raw columns become features, the function f(x) = w·φ(x) + b that scores a row, and
    the rule that turns the score into an answer. Get one from `solution.model`, `tune(…).model` or
    `load`.

    Examples
    --------
    >>> import margins as mg
    >>> model = mg.HardMargin([[0, 0], [2, 0]], ["no", "yes"]).solve().model
    >>> model.predict([[0.5, 9], [3, 1]]).tolist()
    ['no', 'yes']
    >>> model.w.round(3).tolist(), round(model.b, 3)
    ([1.0, 0.0], -1.0)
    """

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
    _held_out: Quantiles | None = None
    """Of a regression's errors, or of a novelty model's f, on rows that a fit had not seen."""

    @property
    def classes(self) -> Labels | None:
        """A classifier's labels, sorted unless they were declared in another order; else None."""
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
            raise AbsentError(
                "a linear model keeps only its weights, and no support vectors. Use w."
            )
        return f

    def contributions(self, X: Any) -> Floats:
        """Why each row got its score: `contributions(X).sum(axis=1) + b` is f(x).

        There is a column for each feature of a linear model, or for each support vector of a kernel
        model, and a third axis where there are several functions. A ball also subtracts k(x, x):
        from each feature its square, or with a kernel as a last column.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows. Named columns are matched by name, and others by position.

        Examples
        --------
        >>> import margins as mg
        >>> model = mg.HardMargin([[0, 0], [2, 0]], ["no", "yes"]).solve().model
        >>> model.contributions([[3, 1]]).round(3).tolist()
        [[3.0, 0.0]]
        """
        function, rows = self._function_and_features(X)
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(contributions(function, rows), "f(x)")

    def decision_function(self, X: Any) -> Floats:
        """The score f(x) of each row, by which rows can be ranked.

        With two classes it is positive for the second, and for a novelty model it is negative
        outside. With more classes it has a column for each pair of classes, or for each label.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows. Named columns are matched by name, and others by position.

        Examples
        --------
        >>> import margins as mg
        >>> model = mg.HardMargin([[0, 0], [2, 0]], ["no", "yes"]).solve().model
        >>> model.decision_function([[0.5, 9], [3, 1]]).round(3).tolist()
        [-0.5, 2.0]
        """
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
        """The answer for each row: its class, or a regression's value.

        A novelty model gives 1 for a normal row and −1 for an unusual one. A multi-label model
        gives a row of 0 and 1, in the order of `classes`. A model that has probabilities predicts
        the most probable class, unless it has class weights or another threshold.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows. Named columns are matched by name, and others by position.

        Examples
        --------
        >>> import margins as mg
        >>> model = mg.HardMargin([[0, 0], [2, 0]], ["no", "yes"]).solve().model
        >>> model.predict([[0.5, 9], [3, 1]]).tolist()
        ['no', 'yes']
        """
        if is_collection(X):
            return self._lazily(self.predict, X, self._predictions)
        return self._predictions(self.decision_function(X))

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes`, for each row.

        It needs `Logistic`, or training with `probability=True`. A novelty model from `tune` gives
        two columns: the share of normal rows that score lower, and the rest, which is near 1 for
        an unusual row.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows. Named columns are matched by name, and others by position.

        Examples
        --------
        >>> import margins as mg
        >>> model = mg.Logistic([[0], [1], [3], [4]], ["no", "no", "yes", "yes"]).solve().model
        >>> model.predict_proba([[2]]).round(2).tolist()
        [[0.5, 0.5]]
        """
        if is_collection(X):
            return self._lazily(self.predict_proba, X, self._probabilities)
        return self._probabilities(self.decision_function(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """A prediction interval (low, high) for each row of a regression.

        It is the prediction, plus and minus the size that this share of the errors stayed within
        on held-out rows (conformal prediction). So it is equally wide for every row.

        Parameters
        ----------
        X : array, data frame or list of dicts
            The rows, as for `predict`.
        coverage : float, default 0.9
            The share of new rows whose true value is to lie in their interval.

        Returns
        -------
        low, high : arrays
            The ends of each row's interval.

        Examples
        --------
        >>> import margins as mg
        >>> X, y = [[k] for k in range(40)], [2.5 * k + (-1) ** k for k in range(40)]
        >>> model = mg.tune(X, y, kernel="linear", C=100, epsilon=1).model
        >>> low, high = model.predict_interval([[20]], coverage=0.9)
        >>> low.round(), high.round()
        (array([49.]), array([51.]))
        """
        radius, predicted = self._radius(coverage), self.predict(X)
        return predicted - radius, predicted + radius

    def _radius(self, coverage: float) -> Floats:
        """Half the width of a prediction interval."""
        if not 0 < (share := inputs.number(coverage, "coverage")) < 1:
            raise InputError(f"coverage is {share:g}. Give a share between 0 and 1, such as 0.9.")
        if not isinstance(self._rule, Value):
            raise InputError(
                "only a regression has prediction intervals, and this model predicts labels. Use "
                "probabilities to say how sure it is."
            )
        if self._held_out is None:
            raise InputError(
                "this model has no held-out errors to make a prediction interval from. Train the "
                "regression with tune or with margins train, which measure them."
            )
        return self._held_out.at(share)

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
        """A new two-class model that predicts the second of `classes` above this probability.

        Parameters
        ----------
        probability : float
            Between 0 and 1. A lower one finds more of that class, and raises more false alarms.

        Examples
        --------
        >>> import margins as mg
        >>> model = mg.Logistic([[0], [1], [3], [4]], ["no", "no", "yes", "yes"]).solve().model
        >>> model.predict([[2.5]]).tolist(), model.with_threshold(0.9).predict([[2.5]]).tolist()
        (['yes'], ['no'])
        """
        threshold = inputs.number(probability, "probability", above=0)
        if threshold >= 1:
            raise InputError(f"probability is {probability}, but must be less than 1.")
        if self.classes is None or len(self.classes) != 2 or isinstance(self._rule, EachLabel):
            raise InputError(
                "only a model that chooses between two classes has a threshold. Compare the "
                "columns of predict_proba with thresholds of your own."
            )
        return replace(self, _calibration=replace(self._calibrated()[0], threshold=threshold))

    def compress(self, n: int) -> "Model":
        """A smaller and faster kernel model, which keeps at most n of the support vectors.

        Its weight vector w̃ is the nearest to w that those vectors can make, and its
        `compression_error` bounds ‖w − w̃‖. A model that is small enough comes back as it is. An n
        that is too small to keep a novelty model's ν, or a threshold other than ½, is refused.

        Parameters
        ----------
        n : int
            The most support vectors to keep.

        Examples
        --------
        >>> import margins as mg
        >>> X, y = [[k / 10] for k in range(40)], [k > 19 for k in range(40)]
        >>> model = mg.Logistic(X, y, kernel=mg.RBF(gamma=0.5)).solve().model
        >>> small = model.compress(8)
        >>> len(model.dual_coef), len(small.dual_coef), small.compression_error < 0.1
        (40, 8, True)
        """
        with limit_threads(None):  # BLAS's own threads only slow its many small products
            function, error = compressed(self._function, inputs.whole(n, "n"))
        if function is self._function:
            return self
        held_out, error = self._held_out, self.compression_error + error
        if isinstance(function, Expansion) and (held_out or self._threshold != EVEN):
            rows = (vectors := self.support_vectors)[:: vectors.shape[0] // _PROBES + 1]
            moved = function(rows) - self._function(rows)
            if held_out and isinstance(self._rule, Value):
                held_out = held_out.widened(moved)
            else:  # no score moves at a vector that is kept
                dropped = 1 - function.vectors.shape[0] / vectors.shape[0]
                self._require_same_boundary(math.sqrt(np.square(moved).mean() / dropped), n)
        return replace(self, _function=function, compression_error=error, _held_out=held_out)

    def _require_same_boundary(self, drift: float, n: int) -> None:
        """Refuse a typical change in f that would spoil a novelty model's ν, or a threshold."""
        if (table := self._held_out) is not None:
            nu = table.levels[table.values[:-1].searchsorted(0.0)]
            allowed = table.at(min(_MORE_FLAGGED * nu, table.levels[-1]))
            harm = "more than the share nu of rows would be flagged"
        else:
            allowed = _LOG_ODDS_DRIFT / np.abs(self._calibrated()[0].slope).max()
            harm = f"the threshold of {self._threshold:.3g} would no longer suit them"
        if drift > allowed:
            raise InputError(
                f"{n:,} support vectors are too few for this model: its scores would move so far "
                f"that {harm}. Keep more of them."
            )

    @property
    def _threshold(self) -> float:
        return self._calibration.threshold if self._calibration else EVEN

    def save(self, path: FilePath) -> None:
        """Write a file that `load` reads, in this and every later release. It holds no code.

        Parameters
        ----------
        path : str or path
            The file to write. An old one is replaced only once the new one is whole.

        Examples
        --------
        >>> import margins as mg
        >>> import tempfile
        >>> model = mg.HardMargin([[0, 0], [2, 0]], ["no", "yes"]).solve().model
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/line.margins")
        ...     mg.load(f"{folder}/line.margins")
        <Model of 2 features, classes ['no', 'yes']>
        """
        storage.write(path, {field.name: getattr(self, field.name) for field in fields(self)})

    def to_onnx(self) -> Any:
        """The model as an `onnx.ModelProto`, with its preprocessing.

        It takes a float32 matrix `X`, or for a model of a table an input of shape (rows, 1) for
        each column; float64 where float32 would lose the values. Its outputs are `prediction`, any
        `probabilities`, and `decision`. It needs the extra `onnx`.

        Examples
        --------
        >>> import margins as mg
        >>> model = mg.HardMargin([[0, 0], [2, 0]], ["no", "yes"]).solve().model
        >>> [output.name for output in model.to_onnx().graph.output]
        ['prediction', 'decision']
        """
        parts = self._function, self._rule, self._calibration, self._preprocessing, self.columns
        return export.to_onnx(*parts, self._held_out)

    def __repr__(self) -> str:
        kind = "labels" if isinstance(self._rule, EachLabel) else "classes"
        classes = "" if self.classes is None else f", {kind} {self.classes.tolist()}"
        moved = "" if self._threshold == EVEN else f", threshold {self._threshold:g}"
        return f"<Model of {self._width} features{classes}{moved}>"

    @property
    def _width(self) -> int:
        """The number of columns that X must have."""
        return (self._preprocessing or self._function).width

    def _predictions(self, decision: Floats) -> Labels:
        if self._calibration is None or self.classes is None:
            return self._rule(decision)
        if isinstance(self._rule, EachLabel):
            return self._calibration.present(self._probabilities(decision))
        return np.asarray(self.classes[self._calibration.chosen(self._probabilities(decision))])

    def _probabilities(self, decision: Floats) -> Floats:
        if self._held_out is not None and isinstance(self._rule, Inside):
            share = self._held_out.share_below(decision)
            return np.column_stack([share, 1 - share])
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
    """Read a model that `Model.save` or `margins train` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file, from this release or an earlier one.

    Examples
    --------
    >>> import margins as mg
    >>> import tempfile
    >>> model = mg.HardMargin([[0, 0], [2, 0]], ["no", "yes"]).solve().model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/line.margins")
    ...     loaded = mg.load(f"{folder}/line.margins")
    >>> loaded.predict([[3, 1]]).tolist()
    ['yes']
    """
    return Model(**storage.read(path))


def checked_rows(X: Any, width: int, columns: tuple[str, ...] | None) -> Matrix:
    """New rows, in the training data's order of columns."""
    rows = inputs.matrix(by_name(X, columns), copy=False)
    require_width(rows, width)
    return rows
