"""What the estimators with LIBSVM's parameters share: the kernel, and the fitted attributes."""

import contextlib
import copy
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Matrix, dense, frozen, squared_norms
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._kernels import kernels
from margins._learners.multiclass import tabulated, without_kernel_rows
from margins._model.model import Model
from margins.estimators._callables import on_blocks
from margins.estimators._common import Estimator, as_sparse, sklearn_errors

_FEW_ENTRIES = 2**16  # sparse rows of this size are solved as dense ones, as are nearly full ones


class LibsvmAttributes(NamedTuple):
    """LIBSVM's: the support vectors by class, each with a coefficient against every other class."""

    support: Any
    counts: Any
    vectors: Matrix
    dual_coef: Floats
    intercept: Floats


class KernelEstimator(Estimator):
    """The attributes are read-only views of `solution_`, so they always agree with `model_`."""

    _model: Model
    _factors: Floats
    """LIBSVM's f over that of the solution, for each subproblem."""
    _given: Any = None
    """The training rows, for a kernel of the user's that reads them only as they were given."""

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_layout"}

    # The data and the kernel.

    def _kernel_and_data(self, X: Any, *y: Any, **options: Any) -> tuple[Any, ...]:
        """The kernel, or None where it is named; then X and any y, as the problem takes them."""
        data: Any = None
        kernel, given = self.kernel, None
        if self.__sklearn_tags__().input_tags.pairwise and type(X) is np.ndarray:
            # The problem checks the values, and shares a read-only matrix in place of a copy.
            with sklearn_errors():
                rules = {"dtype": np.float64, "ensure_all_finite": False, **options}
                data, kernel = validate_data(self, frozen(X.view()), *y, **rules), None
        elif isinstance(kernel, kernels.Kernel) or not callable(kernel):
            data, kernel = self._validated(X, *y, **options), kernel if callable(kernel) else None
        else:
            with contextlib.suppress(InputError):
                data = self._validated(X, *y, **options)
            kernel = None if data is None else on_blocks(kernel, X, data[0] if y else data)
            if kernel is None:
                data = self._validated(self._gram(X, X), *y, **options)
                kernel, given = kernels.Precomputed(), copy.copy(X)
                del self.n_features_in_
        rows, *rest = data if y else (data,)
        self._given, self._sparse, self.shape_fit_ = given, sparse.issparse(rows), rows.shape
        built_in = not callable(self.kernel)
        if self._sparse and built_in and np.prod(rows.shape) <= max(_FEW_ENTRIES, 1.5 * rows.nnz):
            rows = rows.toarray()
        return kernel, rows, *rest

    def _gram(self, A: Any, B: Any) -> Floats:
        return inputs.floats(dense(self.kernel(A, B)), "the kernel's result")

    def _new_rows(self, X: Any) -> Matrix:
        return super()._new_rows(X) if self._given is None else self._gram(X, self._given)

    def _named_kernel(self, X: Matrix, weights: Floats) -> kernels.Kernel:
        names = ("linear", "poly", "rbf", "sigmoid", "precomputed")
        if (name := inputs.choice(self.kernel, "kernel", names)) in ("linear", "precomputed"):
            return kernels.Linear() if name == "linear" else kernels.Precomputed()
        gamma = self.gamma
        if isinstance(gamma, str):
            scaled = inputs.choice(gamma, "gamma", ("scale", "auto")) == "scale"
            variance = _variance(X, weights / weights.sum()) if scaled else 1.0
            gamma = 1 / (X.shape[1] * variance) if variance > 0 else 1.0
        if name == "poly":
            return kernels.Polynomial(self.degree, gamma, self.coef0)
        return kernels.RBF(gamma=gamma) if name == "rbf" else kernels.Sigmoid(gamma, self.coef0)

    def _store_fit(self, problem: Any, solution: Any, model: Model, factors: Floats) -> None:
        """Keep the results of a fit."""
        self.__dict__.pop("_layout", None)
        if isinstance(problem.kernel, kernels.Precomputed):  # n² numbers, and the caller's own
            solution = without_kernel_rows(solution)
        self.solution_, self._model, self._factors = solution, self._with_names(model), factors
        self._kernel = problem.kernel
        self.fit_status_ = int(solution.status not in ("optimal", "stationary"))

    # The attributes.

    @property
    def model_(self) -> Model:
        """The predictor, which can be saved."""
        return self._model

    @property
    def coef_(self) -> Any:
        """w of each decision function, for the linear kernel."""
        if not isinstance(self._kernel, kernels.Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        table = tabulated(self.solution_)
        if sparse.issparse(table.vectors) and len(self._factors) > 1:  # a dense w may not fit
            return self._as_attribute(
                table.coefficients.T @ table.vectors * -self._factors[:, None]
            )
        w = np.atleast_2d(self._model.w.T)
        return self._as_attribute(w if len(w) == 1 else -w)

    @property
    def intercept_(self) -> Floats:
        """b of each decision function."""
        return self._layout.intercept

    @property
    def dual_coef_(self) -> Any:
        """Each support vector's coefficient in f, with a row for each class but its own."""
        return self._as_attribute(self._layout.dual_coef)

    @property
    def support_(self) -> Indices:
        """The rows that are support vectors, grouped by class."""
        return np.asarray(self._layout.support)

    @property
    def n_support_(self) -> Indices:
        """How many support vectors each class has."""
        return np.asarray(self._layout.counts)

    @property
    def support_vectors_(self) -> Any:
        """The rows `support_` of X; none where the kernel's values are precomputed."""
        return self._as_attribute(self._layout.vectors)

    def _as_attribute(self, values: Any) -> Any:
        return frozen(as_sparse(values) if self._sparse else values)

    def _intercepts(self) -> Floats:
        return np.asarray(tabulated(self.solution_).figures["b"] * self._factors)

    @cached_property
    def _layout(self) -> LibsvmAttributes:
        k = 1 if self._model.classes is None else len(self._model.classes)
        precomputed, flip = isinstance(self._kernel, kernels.Precomputed), -1 if k > 2 else 1
        _, support, vectors, coefficients = tabulated(self.solution_)
        entries = sparse.coo_array(coefficients)
        i, j = np.array(list(combinations(range(k), 2)) or [(0, 0)])[entries.col].T
        later, codes = entries.data > 0, np.zeros(len(support), np.intp)
        codes[entries.row] = np.where(later, j, i)
        order, dual_coef = np.argsort(codes, kind="stable"), np.zeros((max(k - 1, 1), len(codes)))
        slots = np.where(later, i, np.maximum(j - 1, 0))
        dual_coef[slots, entries.row] = flip * self._factors[entries.col] * entries.data
        return LibsvmAttributes(
            frozen(support[order].astype(np.int32)),
            frozen(np.bincount(codes, minlength=k).astype(np.int32)),
            frozen(np.empty((0, 0)) if precomputed else vectors[order]),
            frozen(dual_coef.take(order, axis=1)),
            frozen(flip * self._intercepts() + 0.0),
        )


def _variance(X: Matrix, shares: Floats) -> float:
    """Of all entries, with each row counting by its weight, so that weights equal repeats."""
    mean = float(shares @ np.ravel(X.sum(axis=1))) / X.shape[1]
    if sparse.issparse(X):
        return float(shares @ squared_norms(X) / X.shape[1] - mean**2)
    return float(shares @ squared_norms(X - mean) / X.shape[1])
