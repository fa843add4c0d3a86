"""The `Solution` of a fit over partitions. Whatever has an entry for each row is a Dask array."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from margins._base.arrays import Floats, frozen, squared_norms
from margins._certificate.certificate import Certificate, Certified
from margins._cluster.blocks import mapped
from margins._form.form import Candidate
from margins._model.functions import Hyperplane
from margins._problems.fitting import answered, form_of
from margins._problems.spread.fitting import Fit, spread_over
from margins._problems.spread.rows import Survey
from margins._problems.spread.task import Reader, Task
from margins._solution import Named, Solution, Status, Step
from margins._solvers.linear.shares import Answer

_NO_BOUNDS = Certificate(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


def _read(outline: Any, beta: Any = 0.0, residuals: Any = 0.0) -> Solution:
    """What the learner makes of β and the residuals of all its rows but the last two."""
    form, groups = form_of(outline), len(form_of(outline).sums)
    padded = np.zeros((3, form.size))
    padded[0, form.rows < form.gram.n - 2], padded[1, form.rows < form.gram.n - 2] = beta, residuals
    candidate = Candidate(padded[0], np.zeros(1), scores=padded[2])
    levels, intervals = np.zeros(groups), np.zeros((groups, 2))
    certified = Certified(_NO_BOUNDS, candidate, 1.0, levels, intervals, padded[1], 1.0)
    return answered(outline, certified, Step("", 0, 0.0, 0.0, 0.0), "sparse")


def _by_row(solution: Solution) -> dict[str, Any]:
    """The named values and multipliers that have an entry for each row, along their last axis."""
    named = {**solution.values, **solution.multipliers}
    return {k: v for k, v in named.items() if np.shape(v)[-1:] == solution.alpha.shape}


def _members(
    reader: Reader, task: Task, answer: Answer, scales: Floats, first: int, *blocks: Any
) -> dict[str, Any]:
    """One partition's piece of every lazy array. Its rows are numbered from `first`."""
    part, gram = reader(*blocks)
    rows, outline, form = task.posed(part, gram)
    (beta, marks), (w, levels) = spread_over(answer, form), answer.plane
    residuals = -form.p - form.scores(beta, w) - levels[form.slot]
    beta *= scales[(beta > 0).astype(np.intp)]
    pieces = {}
    for name, values in _by_row(_read(outline, beta, residuals)).items():
        pieces[name] = np.zeros((gram.n, *values.shape[:-1]))
        pieces[name][rows] = values.T[:-2]
    pieces["beta"] = np.zeros((gram.n, form_of(outline).size // (len(rows) + 2)))
    pieces["beta"][rows] = beta.reshape(pieces["beta"].shape[1], len(rows)).T
    support = np.flatnonzero(marks[0] & scales.all())
    bounded = marks[1:][(scales == 1) & scales.all()].any(axis=0)[support]
    return pieces | {
        "support": first + support,
        "free_support": first + support[~bounded],
        "bounded_support": first + support[bounded],
        "coefficients": (coefficients := form.coefficients(beta)),
        "dual_coef": coefficients[support],
        "support_vectors": part.X[support],
        "scores": gram.X @ answer.plane.w,
        "radii": np.sqrt(squared_norms(gram.X)),
    }


def _lazy(fit: Fit, survey: Survey) -> Callable[..., Any]:
    scales, firsts = fit.verdict.scales, np.cumsum([0, *survey.lengths]).tolist()
    jobs = [
        partial(_members, reader, fit.task, answer, scales, first)
        for reader, answer, first in zip(fit.readers, fit.answers, firsts, strict=False)
    ]
    members = mapped(jobs, survey.sources)

    def array(name: str, lengths: Any = None, dtype: Any = float, trailing: Any = ()) -> Any:
        lengths = None if lengths is None else lengths.tolist()
        return mapped([itemgetter(name)] * len(jobs), [members], lengths).array(dtype, trailing)

    return array


def plane_of(fit: Fit) -> tuple[Floats, float, float]:
    """w and b in the caller's coordinates, and by how much λ exceeds b."""
    w, levels = fit.answers[0].plane
    moved = float(fit.readers[0].shift @ w)
    return frozen(w + 0.0), float(levels[:-1].sum()) - moved + 0.0, moved


def solution_of(
    fit: Fit,
    survey: Survey,
    status: Status,
    steps: tuple[Step, ...],
    history: tuple[tuple[float, float], ...],
    columns: tuple[str, ...] | None,
    settings: dict[str, Any],
) -> Solution:
    """The solution of the learner on two rows, with every member replaced by the true one."""
    like, array = _read(fit.task.outline(ends=fit.task.labels)), _lazy(fit, survey)
    (w, b, moved), scales = plane_of(fit), fit.verdict.scales
    norm, (low, high) = float(np.linalg.norm(w)), fit.verdict.interval
    support = fit.counts[:, 0] * scales.all()
    bounded = fit.counts[:, 1:] @ (scales == 1) * scales.all()
    named = {k: array(k, trailing=v.shape[:-1]).T for k, v in _by_row(like).items()}
    named |= {"w": w, "b": b}
    kept = {k: v for k, v in like._training.settings.items() if k != "sample_weight"}
    each = form_of(fit.task.outline()).size // 2  # variables in a row
    beta = array("beta", trailing=(each,))
    training = replace(
        like._training,
        scores=array("scores"),
        radii=array("radii"),
        norm=norm,
        beta=np.concatenate([beta[:, k] for k in range(each)]),
        capacity=like._training.capacity / 2 * fit.task.weight(survey),
        history=history,
        settings=kept | settings,
    )
    alpha = np.abs(array("coefficients"))
    return replace(
        like,
        status=status,
        certificate=fit.verdict.certificate,
        model=replace(
            like.model, _function=Hyperplane(w, np.array(b)), columns=columns, training=None
        ),
        b=b,
        b_interval=(low - moved + 0.0, high - moved + 0.0),
        alpha=alpha,
        slack=named["slack"],
        dual_coef=array("dual_coef", support),
        support=array("support", support, np.intp),
        free_support=array("free_support", support - bounded, np.intp),
        bounded_support=array("bounded_support", bounded, np.intp),
        support_vectors=array("support_vectors", support, float, w.shape),
        margin=like.margin / norm if norm else math.inf,
        route="sparse",
        steps=steps,
        multipliers=Named({name: named[name] for name in like.multipliers}),
        values=Named({name: named[name] for name in like.values}),
        _w=w,
        _training=training,
    )
