"""What the estimators share: scikit-learn's checks, the weights, and the solve."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, Matrix
from margins._base.errors import InputError, warn
from margins._distributed.gathering import gathered
from margins._driver.settings import DEFAULT_MEMORY, Settings
from margins._kernels.kernels import Precomputed
from margins._learners.fitting import solved
from margins._model.conventions import sorted_scores
from margins._model.libsvm_rows import first_index_of
from margins._model.model import Heading, Model
from margins.estimators._kernel_parameters import parameters_of, with_parameters
from margins.estimators._onnx import OnnxMixin
from margins.estimators._summary import SolutionSummary, iterations_of

_DEFAULT_GAP = 1e-6
_LEAST_GAP = 1e-10  # a smaller tol asks for "as exact as can be", not for a warning

Method = TypeVar("Method", bound=Callable[..., Any])


class UnfittedError(InputError, NotFittedError):  # type: ignore[misc]
    """An estimator was asked for what only a fit gives."""


class InputTypeError(InputError, TypeError):
    """The data is of a type that scikit-learn's checks refuse."""


@contextmanager
def sklearn_errors(X: Any = None) -> Iterator[None]:
    """Raise the errors of scikit-learn's checks as ours, which are still of the same kinds."""
    try:
        yield
    except InputError:
        raise
    except NotFittedError as error:
        raise UnfittedError(str(error)) from None
    except (ValueError, TypeError) as error:
        kinds = X.dtypes.items() if hasattr(X, "select_dtypes") else ()
        odd = [name for name, kind in kinds if kind.kind not in "biuf"]
        cause = f"the columns {odd[:10]} do not hold numbers, so convert them (tune can): "
        kind = InputError if isinstance(error, ValueError) else InputTypeError
        raise kind(cause * bool(odd) + str(error)) from error


def atomic_fit(fit: Method) -> Method:
    """A fit that fails or is interrupted leaves the estimator as it was.

    Rows in Dask collections reach it in memory, where scikit-learn would compute each part apart.
    """

    @wraps(fit)
    def guarded(self: Any, *arguments: Any, **named: Any) -> Any:
        before = self.__dict__.copy()
        by_row = {name: named[name] for name in ("X", "y", "sample_weight") if name in named}
        found = gathered(*arguments, *by_row.values())
        named |= zip(by_row, found[len(arguments) :], strict=True)
        try:
            return fit(self, *found[: len(arguments)], **named)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


def row_weights(sample_weight: Any, n: int) -> Floats | None:
    """The checked weights, if any. As in LIBSVM, a negative one leaves its row out."""
    if sample_weight is None:
        return None
    each = np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight
    given = inputs.vector(each, "sample_weight", n)
    if given.min() < 0 < given.max():
        warn(
            f"sample_weight is negative in {np.count_nonzero(given < 0)} rows, such as row "
            f"{given.argmin()}, which were left out. Give them 0 if that is meant."
        )
        given = np.maximum(given, 0)
    return inputs.weights(given, n)


def as_sparse(values: Any) -> Any:
    """A CSR matrix or array, whichever scikit-learn is set to return."""
    arrays = sklearn.get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if arrays else sparse.csr_matrix)(values)


@dataclass(frozen=True, eq=False)
class WeightedClasses:
    """The labels of a fit, and the weights of its rows and classes."""

    labels: Labels
    codes: Indices
    weights: Floats
    factors: Floats

    @staticmethod
    def of(y: Labels, sample_weight: Any, class_weight: Any) -> "WeightedClasses":
        if y.dtype.kind not in "biuUf" or (y.dtype.kind == "f" and (y % 1).any()):
            with sklearn_errors():  # it takes longer than a small fit, so plain labels skip it
                check_classification_targets(y)
        labels, codes = inputs.labels(y, len(y))
        weights = inputs.weights(row_weights(sample_weight, len(y)), len(y))
        # One dict may serve every subset of the rows. One that lacks a class is checked in full.
        if hasattr(class_weight, "items") and all(c in class_weight for c in labels.tolist()):
            class_weight = {label: class_weight[label] for label in labels.tolist()}
        factors = inputs.class_factors(class_weight, labels, codes, weights)
        return WeightedClasses(labels, codes, weights, factors)

    @property
    def totals(self) -> Floats:
        """The weight of each class, before `class_weight`."""
        return np.asarray(np.bincount(self.codes, self.weights))

    @property
    def present(self) -> Any:
        """Which classes have any weight."""
        return self.totals * self.factors > 0

    @property
    def costs(self) -> Floats | None:
        """Each row's weight times its class's, or None where all are 1."""
        costs = self.weights * self.factors[self.codes]
        return costs if (costs != 1).any() else None


class PredictMixin:
    """`predict`, from `model_`."""

    def predict(self: Any, X: Any) -> Labels:
        """The label or the value of each row. An outlier detector gives −1 for an outlier, else +1.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import SVR
        >>> print(SVR(C=100, epsilon=0).fit([[0], [1]], [1, 3]).predict([[1]]).round(3))
        [3.]
        """
        rows = self._new_rows(X)  # first, as it says when there is no model yet
        return np.asarray(self.model_.predict(rows))


class DecisionMixin(PredictMixin):
    """`predict` and `decision_function`, from `model_`."""

    def decision_function(self: Any, X: Any) -> Floats:
        """The value f(x) of each row, which is negative for an outlier.

        With more than two classes there is a column for each.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> from margins.estimators import OneClassSVM
        >>> print(OneClassSVM(gamma=0.1).fit([[0], [2]]).decision_function([[1], [9]]) < 0)
        [False  True]
        """
        rows = self._new_rows(X)
        return sorted_scores(self.model_, self.model_.decision_function(rows))


def _already_valid(X: Any, y: Any = None) -> bool:
    """Whether scikit-learn's checks would return X and y as they are."""
    if not (type(X) is type(y) is np.ndarray and X.dtype == np.float64 and y.dtype.kind in "if"):
        return False
    shaped = X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1]
    return bool(shaped and np.isfinite(X).all() and np.isfinite(y).all())


class ValidatingEstimator(OnnxMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator that validates X and y as scikit-learn does."""

    _first_index: int | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's parameters, as a dict.

        Parameters
        ----------
        deep : bool, default True
            Whether to add the fields of a kernel object, such as `kernel__gamma`.

        Examples
        --------
        >>> from margins.estimators import SVC
        >>> import margins as mg
        >>> SVC(kernel=mg.RBF(gamma=2)).get_params()["kernel__gamma"]
        2.0
        """
        own = self._parameters(deep)
        return parameters_of(own) if deep else own

    def _parameters(self, deep: bool) -> dict[str, Any]:
        return dict(super().get_params(deep))

    def set_params(self, **parameters: Any) -> Self:
        """Change some parameters, and return the estimator.

        Parameters
        ----------
        **parameters
            The new values. One such as `kernel__gamma` gives a new kernel, as none ever changes.

        Examples
        --------
        >>> from margins.estimators import SVC
        >>> SVC().set_params(C=10)
        SVC(C=10)
        """
        super().set_params(**with_parameters(self._parameters(False), parameters))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = getattr(self, "kernel", None) in ("precomputed", Precomputed())
        return tags

    def _validated(self, X: Any, *y: Any, **options: Any) -> Any:
        if options.get("reset", True):
            self._first_index = first_index_of(X)
        if options.keys() <= {"y_numeric"} and _already_valid(X, *y):  # saves time
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = inputs.matrix(X, copy=False).shape[1]
            return X, *y
        with sklearn_errors(X):
            data = validate_data(self, X, *y, accept_sparse="csr", dtype=np.float64, **options)
        inputs.matrix(data[0] if y else data, copy=False)  # our limits, before any work
        return data

    def _new_rows(self, X: Any) -> Matrix:
        known, names = self.__dict__, self.__dict__.get("feature_names_in_", np.empty(0)).tolist()
        plain = (
            type(X) in (np.ndarray, list) or sparse.issparse(X) or (names and hasattr(X, "iloc"))
        )
        if plain and "solution_" in known and inputs.column_labels(X) == names:
            with suppress(InputError):  # scikit-learn's checks take longer than one prediction
                rows = X if sparse.issparse(X) else inputs.as_array(X, "X")
                if rows.dtype.kind in "fiu" and rows.shape[1:] == (known.get("n_features_in_"),):
                    return inputs.matrix(rows, copy=False)
        with sklearn_errors():
            check_is_fitted(self)
        return self._validated(X, reset=False)

    def _with_names(self, model: Model) -> Model:
        names = getattr(self, "feature_names_in_", None)
        if names is None and self._first_index is None:
            return model
        return Heading(None if names is None else tuple(names), self._first_index).given_to(model)


class Estimator(ValidatingEstimator):
    """The base of the SVM estimators. `tol` scales the certified gap, which is 1e-6 by default."""

    _default_tol = 1e-3
    solution_: Any

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's arguments as they are, as scikit-learn's protocol asks."""
        self.__dict__.update({k: v for k, v in arguments.items() if k not in ("self", "__class__")})

    def _settings(self) -> Settings:
        gap = _DEFAULT_GAP * inputs.number(self.tol, "tol", least=0) / self._default_tol
        cache = 2**20 * inputs.number(getattr(self, "cache_size", 1), "cache_size", above=0)
        return Settings(
            tol=min(max(gap, _LEAST_GAP), 1.0),
            memory=max(int(cache), DEFAULT_MEMORY),
            progress=bool(self.verbose),
            allow_indefinite=True,
            allow_zero=True,
            kernel_rows=False,
        )

    def _solved(self, problem: Any) -> Any:
        """The solution, with `warm_start` from that of the last fit."""
        earlier = getattr(self, "solution_", None)
        if not inputs.flag(self.warm_start, "warm_start") or earlier is None:
            return solved(problem, self._settings())
        earlier = earlier.model if isinstance(earlier, SolutionSummary) else earlier
        try:
            return solved(problem, self._settings(), earlier)
        except InputError as error:
            solution = solved(problem, self._settings())  # raises too, if the start was not why
            warn(f"this fit could not start from the last one, so it started afresh: {error}")
            return solution

    @property
    def n_iter_(self) -> Any:
        """The steps that the solvers took, for the subproblem that took most."""
        return iterations_of(self.solution_)
