"""The frozen result of a solve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np

from margins._base.arrays import Floats, Indices, Labels, Matrix, frozen
from margins._base.errors import AbsentError, InputError
from margins._base.formatting import html_table
from margins._certificate.certificate import Certificate
from margins._distributed.blocks import computed, is_collection
from margins._kernels.kernels import Kernel
from margins._model.functions import Ball, mapped_weights
from margins._model.model import Model
from margins._model.record import training_record

Status = Literal["optimal", "inaccurate", "time_limit", "stationary"]


def status_of(*, proven: bool, expired: bool, psd: bool = True) -> Status:
    """The one place that calls an answer optimal. `proven` comes from its certificate.

    Without a positive semidefinite kernel, a closed gap shows only that the answer is stationary.
    """
    if proven:
        return "optimal" if psd else "stationary"
    return "time_limit" if expired else "inaccurate"


WRITTEN = "minimize"
"""The learner of a problem that the user wrote."""


@dataclass(frozen=True)
class Step:
    """One stage of the method that solved a problem, as a solution's `steps` lists it.

    Attributes
    ----------
    solver : str
        What ran in this stage.
    iterations : int
        How many iterations it took.
    seconds : float
        How long it took.
    objective : float
        The stage's own objective, or NaN where it gave no answer.
    gap : float
        The relative gap that it reached. Only the solution's certificate is a proof.
    note : str
        How the solver said that it ended, or why this stage was needed.
    """

    solver: str
    iterations: int
    seconds: float
    objective: float
    gap: float
    note: str = ""


class Named(Mapping[str, Any]):
    """Read-only values by name. Unlike a mapping proxy, it pickles."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = {name: frozen(value) for name, value in values.items()}

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


@dataclass(frozen=True, eq=False)
class Training:
    """What `compare` and `warm_start` need to know of the rows that a solution was fitted to."""

    learner: str
    side: str
    """Which formulation: "primal" or "dual", or "" for `problem.solve()`."""
    kernel: Kernel
    scores: Floats
    """w·φ(x) for each row, with φ measured from the same origin as in `radii`."""
    stretch: float
    """w is Σ βᵢφ(xᵢ) times this."""
    radii: Floats
    """‖φ(x)‖ for each row."""
    norm: float
    """‖w‖"""
    curvature: float
    """The primal exceeds its optimum by at least curvature·½‖w − w*‖²; 0 where none is known."""
    beta: Floats | None
    """The variables of the standard dual, where the problem has one."""
    capacity: float
    """The sum of the widths of the variables' boxes; for a derived form, of the finite ones."""
    history: tuple[tuple[float, float], ...]
    """(seconds, the solver's estimate of the gap), along the way."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The learner's arguments, for the model's record of what made it."""
    state: Floats | None = None
    """The variables of a derived form. Only a problem of the same structure can start from them."""
    kernel_weights: Floats | None = None
    norm_weights: Floats | None = None
    """Where the search for the weights of a penalty on norms ended, and the next may start."""
    score_error: float = 0.0
    """A bound on the error in `scores`, where the certificate had no need of exact ones."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The answer to a problem, with the proof of how good it is. `solve()` returns one.

    It never changes, it can be pickled, and it holds no CVXPY object. Print it for a summary.

    Attributes
    ----------
    status : str
        "optimal" if the certificate proves that to within `tol`. Otherwise it is "inaccurate",
        "time_limit", or "stationary" for a kernel that is not positive semidefinite.
    certificate : Certificate
        The bounds `dual` and `primal` on the optimum, their `gap`, and the KKT residuals.
    model : Model
        What prediction needs and no more. It can be saved.
    b : float or array
        The intercept, or an array with one for each output.
    b_interval : pair
        Every b between these two is optimal for this w. An open end is infinite.
    alpha : array of shape (n,)
        The unsigned multiplier of each training row. For regression it is the size of α − α*.
    dual_coef : array
        The signed coefficient of each support vector in f.
    support : array
        The support vectors, whose α is not exactly 0, as sorted row numbers of X.
    free_support, bounded_support : arrays
        Those among them whose α is below its upper bound, and those whose α is at it.
    support_vectors : array or sparse matrix
        The rows `support` of X.
    slack : array of shape (n,)
        By how much each row misses its constraint.
    margin : float
        Half the width of the band, in feature space. A ball has none, so there it is NaN.
    route : str
        The name of the method that solved the problem.
    steps : tuple of Step
        What each stage of that method did.
    multipliers : mapping
        The dual value of each constraint, by its name.
    values : mapping
        The value of each variable by its name, such as "rho", "epsilon" or "radius_squared".

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.HardMargin([[0], [4]], [-1, 1]).solve()
    >>> print(solution.status, solution.w.round(3), round(solution.b, 3), solution.alpha.round(3))
    optimal [0.5] -1.0 [0.125 0.125]
    >>> solution.certificate.gap < 1e-6
    True
    """

    status: Status
    certificate: Certificate
    model: Model
    b: Any
    b_interval: tuple[Any, Any]
    alpha: Floats
    dual_coef: Floats
    support: Indices
    free_support: Indices
    bounded_support: Indices
    support_vectors: Matrix
    slack: Floats
    margin: float
    route: str
    steps: tuple[Step, ...]
    multipliers: Mapping[str, Any]
    values: Mapping[str, Any]
    _w: Floats | None
    _training: Training
    _name: str = "f"
    _others: Mapping[str, Model] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for member in fields(self):
            frozen(getattr(self, member.name))
        if self.model.training is None:
            made, gap = self._training, self.certificate.gap
            settings = {"kernel": made.kernel, **made.settings}
            record = training_record(made.learner, settings, len(self.alpha), self.status, gap)
            object.__setattr__(self, "model", replace(self.model, training=record))

    def __copy__(self) -> "Solution":
        return self  # `copy` would take the compressed fields of a pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def objective(self) -> float:
        """The primal objective at this model."""
        return self.certificate.primal

    @property
    def functions(self) -> Mapping[str, Model]:
        """Each function of the problem by its name. The first is `model`."""
        return Named({self._name: self.model, **self._others})

    @property
    def kernel_weights(self) -> Floats:
        """The θ for which the model's kernel is Σ θₖkₖ, with an entry for each of f's kernels."""
        weights = self._training.kernel_weights
        return frozen(np.ones(1) if weights is None else weights)

    @property
    def w(self) -> Floats:
        """The weight vector, over the columns of the kernel's `feature_map` where it has one."""
        w = mapped_weights(self.model._function) if self._w is None else self._w
        if w is None:
            raise AbsentError(
                f"there is no explicit w with {self._training.kernel!r}: it lives in the kernel's "
                "feature space. Use dual_coef and support_vectors, or decision_function."
            )
        return w

    def predict(self, X: Any) -> Labels:
        """The prediction for each row.

        A classifier gives one of your own labels, and a regression gives a number. A learner
        without labels gives +1 inside its region and −1 outside.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows. The columns of a data frame are matched
            by name if the names are strings, and otherwise by position.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.HardMargin([[0], [4]], ["no", "yes"]).solve().predict([[1], [3]]))
        ['no' 'yes']
        """
        return self.model.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of the model's classes, for a learner such as `Logistic`.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.Logistic([[0], [4]], ["no", "yes"]).solve().predict_proba([[2]]).round(2))
        [[0.5 0.5]]
        """
        return self.model.predict_proba(X)

    def decision_function(self, X: Any) -> Floats:
        """The value f(x) = w·φ(x) + b of each row.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> import margins as mg
        >>> solution = mg.HardMargin([[0], [4]], [-1, 1]).solve()
        >>> print(solution.decision_function([[0], [3]]).round(3))
        [-1.   0.5]
        """
        return self.model.decision_function(X)

    def distance(self, X: Any) -> Floats:
        """The signed distance of each row from the boundary, in feature space.

        It is f(x)/‖w‖, or for a ball R − ‖φ(x) − c‖.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> import margins as mg
        >>> solution = mg.HardMargin([[0], [4]], [-1, 1]).solve()
        >>> print(solution.distance([[0], [3]]).round(3))
        [-2.  1.]
        """
        if isinstance(self.model._function, Ball):
            squared = self.values["radius_squared"]
            from_centre = np.sqrt(np.maximum(squared - self.decision_function(X), 0.0))
            return np.asarray(np.sqrt(squared) - from_centre)
        if self._training.norm == 0:
            raise InputError("w is 0, so there is no boundary to measure from. Use a larger C.")
        return self.decision_function(X) / self._training.norm

    def __repr__(self) -> str:
        return (
            f"<Solution {self.status}: objective {self.objective:.10g}, gap "
            f"{self.certificate.gap:.1e}, {len(self.support)} of {len(self.alpha)} rows are "
            f"support vectors, route {self.route!r}>"
        )

    def __str__(self) -> str:
        return "\n".join(f"{name:<16} {value}" for name, value in self._summary())

    def _repr_html_(self) -> str:
        return html_table(None, self._summary(), range(2))

    def _summary(self) -> list[tuple[str, str]]:
        def brief(values: Any) -> str:
            return np.array2string(values, precision=6, threshold=12, suppress_small=True)

        counts = f"{len(self.free_support)} free, {len(self.bounded_support)} at the bound"
        shape = [
            *([] if self._w is None else [("w", brief(self._w).replace("\n", ""))]),
            ("b", brief(self.b) if np.ndim(self.b) else f"{self.b:.10g}"),
            ("margin", f"{self.margin:.6g}"),
        ]
        if isinstance(self.model._function, Ball):
            shape = [
                *([] if self._w is None else [("centre", brief(self._w / 2))]),
                ("radius", f"{self.values['radius_squared'] ** 0.5:.6g}"),
            ]
        assumed = ", if the kernel is PSD beyond the rows sampled" * self.certificate.assumes_psd
        return [
            ("status", self.status + assumed),
            ("objective", f"{self.objective:.10g}"),
            ("dual bound", f"{self.certificate.dual:.10g}"),
            ("gap", f"{self.certificate.gap:.1e}"),
            *shape,
            ("support vectors", f"{len(self.support)} of {len(self.alpha)} rows ({counts})"),
            ("route", f"{self.route}: {', '.join(dict.fromkeys(s.solver for s in self.steps))}"),
        ]


def in_memory(solution: Any) -> Any:
    """A solution with its Dask arrays computed, to be read row by row. Else what was given."""
    if not (isinstance(solution, Solution) and is_collection(solution.alpha)):
        return solution
    groups = vars(solution), vars(solution._training), solution.multipliers, solution.values
    members, training, multipliers, values = computed(*groups)
    return replace(
        solution,
        **members,
        multipliers=Named({**solution.multipliers, **multipliers}),
        values=Named({**solution.values, **values}),
        _training=replace(solution._training, **training),
    )
