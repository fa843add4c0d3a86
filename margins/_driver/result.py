"""The one place where a solution is built: from a fitted function and named multipliers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from margins._base.arrays import Floats, Indices, Matrix
from margins._certificate.certificate import Certificate
from margins._driver.run import Run
from margins._kernels.kernels import Kernel
from margins._model.calibration import Calibration
from margins._model.model import Model
from margins._solution import Named, Solution, Status, Step, Training


class Report(NamedTuple):
    """How a solve went."""

    status: Status
    certificate: Certificate
    route: str
    steps: tuple[Step, ...]
    history: tuple[tuple[float, float], ...] = ()
    side: str = ""
    """Which formulation was solved: "primal" or "dual", or "" for `problem.solve()`."""

    @staticmethod
    def of(run: Run, certificate: Certificate, psd: bool, route: str, side: str = "") -> "Report":
        status = run.status(certificate, psd)
        report = Report(status, certificate, route, tuple(run.steps), tuple(run.history), side)
        return report if psd else report.without_bounds()

    def without_bounds(self) -> "Report":
        """For a kernel that is not PSD, whose dual value only measures stationarity."""
        certificate = replace(self.certificate, dual=math.nan, gap=math.nan)
        steps = tuple(replace(step, gap=math.nan) for step in self.steps)
        return self._replace(certificate=certificate, steps=steps)


class Origin(NamedTuple):
    """Whose problem this is, for `repr` and for a model's record of its training."""

    learner: str
    settings: Mapping[str, Any]
    text: str = ""
    calibration: Calibration | None = None
    """The model's probabilities, where the loss is such that f gives them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedFunction:
    """The function that a solution speaks of. Arrays with an entry for each row may be Dask's."""

    kernel: Kernel
    w: Floats | None
    b: Any
    b_interval: tuple[Any, Any]
    norm: float
    scores: Floats
    radii: Floats
    alpha: Floats
    slack: Floats
    support: Indices
    free_support: Indices
    bounded_support: Indices
    dual_coef: Floats
    vectors: Matrix


def build_solution(
    f: FittedFunction,
    models: Mapping[str, Model],
    values: Mapping[str, Any],
    multipliers: Mapping[str, Any],
    origin: Origin,
    report: Report,
    band: float = 1.0,
    **training: Any,
) -> Solution:
    """The first of the `models` is f's. `band` is the value of f on the margin.

    `training` has what a warm start and `compare` need of the form.
    """
    (name, model), *others = models.items()
    if origin.calibration is not None:
        model = replace(model, _calibration=origin.calibration)
    shared = {"w": f.w, "b": f.b, "slack": f.slack, "alpha": f.alpha}
    return Solution(
        status=report.status,
        certificate=report.certificate,
        model=model,
        b=f.b,
        b_interval=f.b_interval,
        alpha=f.alpha,
        dual_coef=f.dual_coef,
        support=f.support,
        free_support=f.free_support,
        bounded_support=f.bounded_support,
        support_vectors=f.vectors,
        slack=f.slack,
        margin=band / f.norm if f.norm else math.inf * (band or 1),  # a ball's stays NaN
        route=report.route,
        steps=report.steps,
        multipliers=Named(multipliers),
        values=Named({k: v for k, v in {**shared, **values}.items() if v is not None}),
        _w=f.w,
        _training=Training(
            learner=origin.learner,
            settings=origin.settings,
            side=report.side,
            history=report.history,
            kernel=f.kernel,
            scores=f.scores,
            radii=f.radii,
            norm=f.norm,
            **training,
        ),
        _name=name,
        _others=Named(dict(others)),
    )
