"""Newton's method in passes over the partitions, for a task whose loss is smooth.

It starts at the fit to a sample. A pass at a model gives its certificate, whose sums hold the
primal's value and gradient, and the Hessian. Where memory has no room for every partition's
Hessian, the others give only its diagonal, and limited-memory BFGS makes up for the difference.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, Mask, column_sizes, dense, stack, taken
from margins._base.errors import InputError
from margins._base.formatting import in_bytes
from margins._certificate.certificate import certify, proves
from margins._form.form import Candidate, Form
from margins._kernels.gram import Gram
from margins._kernels.kernels import Linear
from margins._learners.partitioned.fitting import Fitting, PartitionedFit, certified_share
from margins._learners.partitioned.survey import Partition
from margins._learners.partitioned.task import Reader, Task
from margins._methods.algebra import shifted_cholesky
from margins._methods.linear.sifting import sample_size
from margins._methods.linear.sifting_passes import Hyperplane
from margins._methods.smooth.method import smooth_newton

_MOST_PASSES = 1000
_LIGHT = 2**25  # bytes of Hessians that a pass may send even where the rows themselves take fewer
_LEAST_SAMPLE = 100  # rows, so that no class is missed
_REMEMBERED = 40  # steps of BFGS; each takes two vectors like w
_FAR = 0.1  # of the primal: a warm start that Newton expects to gain more is tried against a sample


@dataclass(frozen=True, eq=False)
class Response:
    """A model, whose β is the slope of each loss there."""

    plane: Hyperplane

    def at(self, part: Form) -> tuple[Floats, Floats, Floats]:
        """For each variable: the loss, β and dβ/dr."""
        w, levels = self.plane
        return part.response(-part.p - part.by_variable(part.gram.X @ w) - levels[part.slot])

    def spread(self, part: Form) -> tuple[Floats]:
        return (self.at(part)[1],)


def _draw(reader: Reader, rates: Floats, seed: int, *blocks: Any) -> Partition:
    """A row's chance is its weight times the rate of its class, and divides its weight."""
    part, gram = reader(*blocks)
    chances = np.minimum(part.weights * rates[0 if reader.classes is None else part.y], 1.0)
    rows = np.flatnonzero(np.random.default_rng(seed).random(gram.n) < chances)
    return Partition(taken(gram.X, rows), part.y[rows], part.weights[rows] / chances[rows], None)


@np.errstate(all="ignore")  # a step that is too long may make a loss infinite
def _expand(answer: Response, whole: bool, part: Form) -> tuple[Any, Floats, Any]:
    """The certificate's sums, and the diagonal of the loss's Hessian in (w, λ), or it `whole`."""
    _, beta, curvature = answer.at(part)
    X, roots, hessian = part.gram.X, np.sqrt(part.coefficients(curvature)), np.zeros(())
    scaled = sparse.diags_array(roots) @ X if sparse.issparse(X) else roots[:, None] * X
    diagonal = np.append(column_sizes(scaled) ** 2, roots @ roots)
    if whole:
        border = (roots @ scaled)[:, None]
        hessian = np.block([[dense(scaled.T @ scaled), border], [border.T, diagonal[-1]]])
    return certified_share(beta, answer.plane, part), diagonal, hessian


class _Point(NamedTuple):
    """The primal at x, which is w followed by any λ."""

    x: Floats
    value: float
    gradient: Floats
    inverse: Callable[[Floats], Floats]
    """Of the Hessian, or of what stands for it."""
    fit: PartitionedFit


class SmoothFitting(Fitting):
    """Each variable must have a smooth cost, or be held at 0."""

    def fits(self, starts: Sequence[Floats | None]) -> list[PartitionedFit]:
        width, count = len(self.survey.offset), len(self.readers)
        self.room = self.run.memory - (need := 8 * width * (6 * count + 2 * _REMEMBERED))
        if self.room <= 0:
            raise InputError(
                f"the sums of {count:,} partitions with {width:,} features take {in_bytes(need)}, "
                f"which does not fit in memory={in_bytes(self.run.memory)}. Give solve() more "
                "memory, or use fewer and larger partitions."
            )
        self.whole = self._with_hessian()
        return list(map(self._newton, self.tasks, starts))

    def _with_hessian(self) -> Mask:
        """The partitions that send theirs: all, or some evenly spaced ones with enough rows."""
        lengths, size = np.array(self.survey.lengths), len(self.survey.offset) + 1
        filled, whole, each = np.flatnonzero(lengths), np.zeros(len(lengths), bool), 8 * size**2
        traffic = max(lengths.sum() * self.survey.row_bytes, _LIGHT)
        count = int(min(self.room / each - 4, traffic / each, len(filled)))  # 4 copies to factor
        whole[filled[np.linspace(0, len(filled) - 1, max(count, 0)).round().astype(int)]] = True
        return whole & (count == len(filled) or lengths @ whole >= 5 * size)

    @np.errstate(all="ignore")
    def _newton(self, task: Task, start: Floats | None) -> PartitionedFit:
        exact = self.whole.sum() == np.count_nonzero(self.survey.lengths)
        steps: deque[tuple[Floats, Floats]] = deque(maxlen=0 if exact else _REMEMBERED)
        at = self._start(task, start)
        step, length, least, idle = -at.inverse(at.gradient), 1.0, np.inf, 0
        for _ in range(_MOST_PASSES):
            if self._proves(at) or idle > 3 + len(steps) or self.run.expired():
                break
            if (there := self._unless_late(self._point, task, at.x + length * step)) is None:
                break
            slope, rise = length * float(at.gradient @ step), there.value - at.value
            rounding, gap = 100 * ROUNDOFF * abs(at.value), abs(there.fit.verdict.certificate.gap)
            idle, least = 0 if gap < 0.9 * least or -slope > rounding else idle + 1, min(least, gap)
            if not (rise <= 1e-4 * slope + rounding or self._proves(there)):
                length *= min(max(0.1, -slope / (2 * (rise - slope))), 0.5)
                continue
            moved, change = there.x - at.x, there.gradient - at.gradient
            if moved @ change > 0:
                steps.append((moved, change))
            at, length, step = there, 1.0, -_corrected(there.inverse, steps, there.gradient)
        return at.fit

    def _proves(self, at: _Point) -> bool:
        return proves(at.fit.verdict.certificate, self.run.settings.tol)

    def _unless_late(self, passing: Callable[..., Any], *arguments: Any) -> Any:
        """Its result, or None if time runs out in its pass."""
        try:
            return passing(*arguments)
        except TimeoutError:
            if not self.run.expired():
                raise
            return None

    def _start(self, task: Task, given: Floats | None) -> _Point:
        """`given` is w and then b."""
        shift, count = self.readers[0].shift, len(self.like.sums)
        zero = np.zeros(len(shift) + count)
        if given is None:
            x = self._unless_late(self._sampled, task)
        else:
            x = np.append(given[:-1], [given[-1] + shift @ given[:-1]] * count)
        at = self._point(task, zero if x is None else x, needed=True)
        if given is not None and not at.gradient @ at.inverse(at.gradient) / abs(at.value) < _FAR:
            other = self._unless_late(lambda: self._point(task, self._sampled(task)))
            at = at if other is None or at.value < other.value else other
        return at if at.value < np.inf else self._point(task, zero, needed=True)

    def _sampled(self, task: Task) -> Floats:
        """The fit to a sample, in which each class has the same share."""
        n, totals = sum(self.survey.lengths), self.survey.totals.sum(axis=0)
        # Without a Hessian the passes are many, so the sample is as large as it can be.
        wanted = sample_size(n, len(self.survey.offset) + 1) if self.whole.any() else n
        count = min(wanted, max(self.room / self.bytes / self.like.per_row, _LEAST_SAMPLE))
        rates = count / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        rates = rates if count < n else np.full(len(totals), 1e100)  # every row of any weight
        jobs = [partial(_draw, reader, rates, k) for k, reader in enumerate(self.readers)]
        drawn = self.passes("sampling", jobs, self.survey.sources, needed=False)
        rows, y, weights, _ = zip(*drawn, strict=True)
        sample = Partition(X := stack(list(rows)), np.concatenate(y), np.concatenate(weights), None)
        form = task.posed(sample, Gram(Linear(), X, free_intercept=False))[1]
        start = Candidate(np.zeros(form.size), np.zeros(X.shape[1]))
        found = smooth_newton(form, start, self.run.settings.tol / 100, self.run)
        self.run.record("Newton", found.iterations, np.nan, np.nan, f"on {len(sample.y):,} rows")
        certified: Any = certify(form, found.candidate)
        return np.append(certified.candidate.w, certified.multipliers)

    def _point(self, task: Task, x: Floats, needed: bool = False) -> _Point:
        """One pass."""
        width, own = len(self.survey.offset), slice(len(x))
        answer = Response(Hyperplane(x[:width], np.append(x[width:], 0.0)))
        jobs = [partial(_expand, answer, whole) for whole in self.whole]
        (found,) = self._pass([task], [jobs], needed=needed)
        shares, diagonals, hessians = zip(*found, strict=True)
        fit = self._fit(task, [answer] * len(jobs), shares)
        certificate, penalised = fit.verdict.certificate, np.arange(len(x)) < width
        self.run.amend(objective=certificate.dual, gap=certificate.gap)
        self.run.show(certificate.gap, int(fit.counts[:, 0].sum()))
        sums = (np.append(sum(d.implied for d in s.dual), s.totals.sum()) for s, _ in shares)
        implied = reduce(np.add, sums)  # Xᵀβ, then Σβ
        curvature = reduce(np.add, diagonals)[own]
        diagonal = np.maximum(curvature + penalised, ROUNDOFF * self.like.response_scale)
        inverse: Any = partial(np.multiply, 1 / diagonal)
        if self.whole.any():  # the correlations of some partitions, and the scales of all
            H = reduce(np.add, hessians)[own, own]
            scales = np.sqrt(curvature / np.where(H.diagonal() > 0, H.diagonal(), np.inf))
            H *= scales
            H *= scales[:, None]
            np.fill_diagonal(H, diagonal)
            inverse = shifted_cholesky(H, diagonal)
        return _Point(x, certificate.primal, x * penalised - implied[own], inverse, fit)


def _corrected(
    inverse: Callable[[Floats], Floats], steps: Sequence[tuple[Floats, Floats]], b: Floats
) -> Floats:
    """BFGS's inverse Hessian times b. The pairs (s, y) are steps and the gradient's changes."""
    if not steps:
        return inverse(b)
    amounts = []
    for s, y in reversed(steps):
        amounts.append(s @ b / (s @ y))
        b = b - amounts[-1] * y
    s, y = steps[-1]
    x = inverse(b) * (s @ y / (y @ inverse(y)))
    for (s, y), amount in zip(steps, reversed(amounts), strict=True):
        x += (amount - y @ x / (s @ y)) * s
    return np.asarray(x)
