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
    """One stage of a route."""

    solver: str
    iterations: int
    seconds: float
    objective: float
    """The stage's own objective; NaN where it gave no answer."""
    gap: float
    """The relative gap that it reached. Only the solution's certificate is a proof."""
    note: str = ""
    """How the solver said that it ended, or why this stage was needed."""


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


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """An answer and the proof of how good it is."""

    status: Status
    certificate: Certificate
    model: Model
    b: Any
    """A number, or an array with one for each output."""
    b_interval: tuple[Any, Any]
    """Every b in it is optimal for this w. An open end is infinite."""
    alpha: Floats
    """One unsigned multiplier per training row; for regression, the size of α − α*."""
    dual_coef: Floats
    """The signed coefficient of each support vector in f."""
    support: Indices
    """The rows whose α is not exactly 0."""
    free_support: Indices
    bounded_support: Indices
    """The support vectors whose α is at its upper bound."""
    support_vectors: Matrix
    slack: Floats
    margin: float
    """Half the width of the band, in feature space. A ball has none: NaN."""
    route: str
    steps: tuple[Step, ...]
    multipliers: Mapping[str, Any]
    """The dual value of each named constraint."""
    values: Mapping[str, Any]
    """The value of each named variable."""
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
        """The caller's own label for each row; the value, for regression; +1 inside, −1 not."""
        return self.model.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of the model's classes, for a learner such as `Logistic`."""
        return self.model.predict_proba(X)

    def decision_function(self, X: Any) -> Floats:
        """f(x) for each row."""
        return self.model.decision_function(X)

    def distance(self, X: Any) -> Floats:
        """The signed distance of each row from the boundary, in feature space.

        It is f(x)/‖w‖, or for a ball R − ‖φ(x) − c‖.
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
