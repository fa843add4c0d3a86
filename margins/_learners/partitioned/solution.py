"""The `Solution` of a fit over partitions. They make whatever has an entry for each row."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from margins._base.arrays import Floats, frozen, squared_norms
from margins._driver.result import FittedFunction, Origin, Report, build_solution
from margins._driver.run import Run
from margins._form.terms import RowTerms
from margins._kernels.kernels import Linear
from margins._learners.partitioned.fitting import PartitionedFit, marked
from margins._learners.partitioned.survey import Survey
from margins._learners.partitioned.task import Reader, Task
from margins._model.functions import Hyperplane
from margins._model.record import plain_settings
from margins._model.rules import Sign, Value
from margins._solution import Solution


def _named(task: Task, terms: RowTerms, beta: Floats, residuals: Floats) -> tuple[Any, Any]:
    """The learner's values and its multipliers, each with the rows along its last axis."""
    learner = task.without_data
    reading = learner._reading(terms, beta, residuals, np.zeros(1), None, math.nan)
    values = {"slack": reading.slack, "alpha": reading.alpha, **learner._own_values(reading)}
    return values, learner._multipliers(reading, "primal")


def _members(
    reader: Reader, task: Task, answer: Any, scales: Floats, first: int, *blocks: Any
) -> dict[str, Any]:
    """One partition's piece of every lazy array. Its rows are numbered from `first`."""
    part, gram = reader(*blocks)
    rows, form = task.posed(part, gram)
    (beta, marks), (w, levels) = marked(answer.spread(form)[0], form), answer.plane
    residuals = -form.p - form.scores(beta, w) - levels[form.slot]
    beta *= scales[(beta > 0).astype(np.intp)]
    values, multipliers = _named(task, form, beta, residuals)
    pieces = {}
    for name, own in {
        **values,
        **multipliers,
        "beta": beta.reshape(form.per_row, len(rows)),
    }.items():
        pieces[name] = np.zeros((gram.n, *own.shape[:-1]))
        pieces[name][rows] = own.T
    support = np.flatnonzero(marks[0] & scales.all())
    bounded = marks[1:][(scales == 1) & scales.all()].any(axis=0)[support]
    return pieces | {
        "support": first + support,
        "free_support": first + support[~bounded],
        "bounded_support": first + support[bounded],
        "coefficients": np.abs(coefficients := form.coefficients(beta)),  # without their signs
        "dual_coef": coefficients[support],
        "support_vectors": part.X[support],
        "scores": gram.X @ answer.plane.w,
        "radii": np.sqrt(squared_norms(gram.X)),
    }


def _jobs(fit: PartitionedFit, survey: Survey) -> list[Callable[..., dict[str, Any]]]:
    scales, firsts = fit.verdict.scales, np.cumsum([0, *survey.lengths]).tolist()
    return [
        partial(_members, reader, fit.task, answer, scales, first)
        for reader, answer, first in zip(fit.readers, fit.answers, firsts, strict=False)
    ]


def plane_of(fit: PartitionedFit) -> tuple[Floats, float, float]:
    """w and b in the caller's coordinates, and by how much λ exceeds b."""
    w, levels = fit.answers[0].plane
    moved = float(fit.readers[0].shift @ w)
    return frozen(w + 0.0), float(levels[:-1].sum()) - moved + 0.0, moved


def report_of(fit: PartitionedFit, run: Run) -> Report:
    return Report.of(run, fit.verdict.certificate, psd=True, route="sparse")


def solution_of(
    fit: PartitionedFit, partitions: Any, arguments: dict[str, Any], report: Report
) -> Solution:
    """`arguments` are for the model's record."""
    task, unit = fit.task, fit.task.unit_terms
    array = partitions.arrays(_jobs(fit, partitions.survey))
    (w, b, moved), scales, (low, high) = plane_of(fit), fit.verdict.scales, fit.verdict.interval
    support = fit.counts[:, 0] * scales.all()
    bounded = fit.counts[:, 1:] @ (scales == 1) * scales.all()
    values, multipliers = (
        {name: array(name, trailing=one.shape[:-1]).T for name, one in named.items()}
        for named in _named(task, unit, unit.p, unit.p)
    )
    f = FittedFunction(
        kernel=Linear(),
        w=w,
        b=b,
        b_interval=(low - moved + 0.0, high - moved + 0.0),
        norm=float(np.linalg.norm(w)),
        scores=array("scores"),
        radii=array("radii"),
        alpha=array("coefficients"),
        slack=values["slack"],
        support=array("support", support, np.intp),
        free_support=array("free_support", support - bounded, np.intp),
        bounded_support=array("bounded_support", bounded, np.intp),
        dual_coef=array("dual_coef", support),
        vectors=array("support_vectors", support, float, w.shape),
    )
    rule = Value() if task.sides is None else Sign(task.labels)
    beta = array("beta", trailing=(unit.per_row,))
    return build_solution(
        f,
        {"f": partitions.heading.model(Hyperplane(w, np.array(b)), rule)},
        values,
        multipliers,
        Origin(task.learner.__name__, plain_settings(arguments), calibration=task.calibration),
        report,
        stretch=1.0,
        curvature=1.0,
        beta=beta[:, 0] if unit.per_row == 1 else np.concatenate([beta[:, 0], beta[:, 1]]),
        capacity=float(unit.cap.sum()) * task.weight(partitions.survey),
    )
