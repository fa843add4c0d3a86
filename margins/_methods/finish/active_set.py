"""The active-set finish: from an approximate answer to one that is right to rounding.

Take a Newton step in the free variables, search the line exactly, and bind the one variable that
blocks it. At a minimum, release the single worst violator; releasing several at once can diverge.
No step raises the objective.
"""

from collections.abc import Callable

import numpy as np

from margins._base.arrays import ROUNDOFF, Floats, Indices, Mask, Matrix, dense, stored
from margins._certificate.multipliers import lagrangian_descent
from margins._form.form import Candidate, Form
from margins._form.groups import interior
from margins._methods.algebra import shifted_cholesky
from margins._methods.equalities import Penalised

_ITERATION_WORK = 2e6  # the interpreter's share of an iteration, in floating-point operations
ALL_VARIABLES = 600  # up to here every variable takes part; beyond, only those near the margin
_NEWTON_REPEATS = 4  # steps on one free set before its gradient is taken to be rounding
_SNAP = 1e-10  # a variable this near its bound, against the largest, is tried at the bound
_MOST_SVD_WORK = 1e8
_STIFFNESS = 100.0  # of the penalty for equalities; more needs fewer repricings, and costs digits
_REPRICINGS = 20


def guess_bounds(form: Form, beta: Floats, scores: Floats) -> Floats:
    """Put at its bound each variable that one coordinate step would take there."""
    beta = form.feasible(beta)
    neg_grad = lagrangian_descent(form, beta, scores)
    curvature = np.maximum(form.gram.radii[form.rows] ** 2 + form.d, 1e-100)
    # On unscaled data the curvature is huge, so also compare β and its gradient in their units.
    size = np.abs(beta).max() / max(np.abs(form.p).max(), np.abs(scores).max(), 1e-100)
    trial = beta + neg_grad * np.maximum(1 / curvature, size / 10)
    return form.feasible(np.where((trial <= form.lo) | (trial >= form.hi), trial, beta))


def finish(
    form: Form, start: Candidate, work: float, memory: int, expired: Callable[[], bool]
) -> tuple[Candidate, int] | None:
    """Improve a feasible candidate within about `work` operations, or None if that is too few."""
    if work <= 0:
        return None
    form = form.boxed
    if form.E is not None:
        return _with_equalities(form, start, work, memory, expired)
    beta = np.clip(start.beta, form.lo, form.hi)
    free = (beta > form.lo) & (beta < form.hi)
    size = form.size if form.size <= ALL_VARIABLES else 2 * int(free.sum()) + ALL_VARIABLES // 2
    size = min(size, form.size)
    factored = _is_factored(form, size)
    width = form.gram.X.shape[1] if factored else size
    if 4 * _face_work(int(free.sum()), width, factored) > work or 32 * size * width > memory:
        return None
    if form.gram.linear and not factored and size**2 * stored(form.gram.X) > work * form.gram.n:
        return None  # forming Q would take it all
    variables = np.arange(size) if size == form.size else _near_margin(form, start, free, size)
    w = form.weights(beta) if form.gram.linear else None
    method = _ActiveSet(form, beta, w, variables, factored)
    iterations = 0
    while work > 0 and not expired() and method.iterate():
        iterations += 1
        work -= _face_work(int(method.free.sum()), width, factored) + 8 * size * width
    form.gram.check_rows(method.part.rows[method.searched])
    beta[variables] = method.beta
    return Candidate(form.feasible(beta), method.w), iterations


def _with_equalities(
    form: Form, start: Candidate, work: float, memory: int, expired: Callable[[], bool]
) -> tuple[Candidate, int] | None:
    """Finish under a stiff penalty, again and again, until the prices stand still."""
    penalised, iterations, last = Penalised(form, _STIFFNESS), 0, np.inf
    for count in range(_REPRICINGS):
        found = finish(*penalised.reduce(start), work / 2 / (count + 1), memory, expired)
        if found is None:
            break
        end, iterations = penalised.restore(start, found[0]), iterations + found[1]
        drift, start = penalised.drift(start, end), end
        if drift == 0 or expired() or (drift < 1e-9 and drift > last / 2):
            break
        if drift > last / 4 and drift >= 1e-9 and penalised.strength < _STIFFNESS**3:
            penalised = Penalised(form, 10 * penalised.strength)
        last = drift
    if found is None and not count:
        return None
    return Candidate(form.feasible(start.beta), start.w, prices=start.prices), iterations


def _is_factored(form: Form, size: int) -> bool:
    """Working on X rather than XXᵀ halves the digits lost to bad scaling, but costs more."""
    d = form.gram.X.shape[1]
    return form.gram.linear and form.diagonal is None and size * d * min(size, d) <= _MOST_SVD_WORK


def _face_work(free: int, width: int, factored: bool) -> float:
    algebra = 30 * free * width * min(free, width) if factored else free**3 / 3 + 200 * free**2
    return _ITERATION_WORK + algebra


def _near_margin(form: Form, start: Candidate, free: Mask, size: int) -> Indices:
    """The free variables, then the violators, then those nearest to becoming one."""
    beta = start.beta
    scores = form.scores(beta, start.w) if start.scores is None else start.scores
    neg_grad = lagrangian_descent(form, beta, scores)
    safety = neg_grad * (1 - 2.0 * (beta == form.lo))
    safety[free], safety[form.cap == 0] = -np.inf, np.inf
    return np.sort(np.argpartition(safety, size - 1)[:size])


class _ActiveSet:
    """The method on some of the variables, with the others held where they are."""

    def __init__(
        self, form: Form, beta: Floats, w: Floats | None, variables: Indices, factored: bool
    ) -> None:
        self.part = part = form.subset(variables)
        self.beta, self.w = beta[variables], w
        self.free: Mask = (self.beta > part.lo) & (self.beta < part.hi)
        self.barred: Mask = part.cap == 0
        self.searched: Mask = self.free.copy()
        """The variables that were ever free, among which every step has its direction."""
        self.repeats = 0
        self.snapped = False
        gram = form.gram
        self.X: Matrix = None if w is None else gram.X[part.rows]
        self.Q: Matrix = None if factored else gram.block(part.rows, part.rows)
        if self.Q is None:
            self.X = dense(self.X)
        else:
            self.Q[np.diag_indices_from(self.Q)] += part.d
        radii = form.by_variable(gram.radii)
        self.held = float(np.abs(beta) @ radii - np.abs(self.beta) @ radii[variables])
        self.radii = radii[variables]
        scores = gram.times(form.coefficients(beta), part.rows) if w is None else self.X @ w
        self.gradient = -part.targets(self.beta, scores)

    def iterate(self) -> bool:
        """Take one step, or change the free set. False once nothing is left to do."""
        others, pivots = self._eliminate_sums()
        reduced = _differences(self.gradient, others, pivots)
        noise = self._noise()
        if self.repeats < _NEWTON_REPEATS and np.abs(reduced).max(initial=0.0) > noise:
            self.repeats += 1
            self.searched |= self.free
            direction = np.zeros(len(self.beta))
            direction[others] = self._newton(others, pivots, reduced, noise)
            direction -= np.bincount(pivots + 1, direction[others], len(direction) + 1)[1:]
            self._search(direction, float(reduced @ direction[others]))
            return True
        self.repeats = 0
        return self._release(4 * noise) or self._snap()

    def _noise(self) -> float:
        """The rounding error in the gradient, near the margin."""
        near = self.free if self.free.any() else slice(None)
        if self.w is None:
            size = self.radii[near].max() * (self.held + np.abs(self.beta) @ self.radii)
        else:
            size = (abs(self.X[near]) @ np.abs(self.w)).max()
        return float(2 * ROUNDOFF * (size + np.abs(self.part.p[near]).max()))

    def _eliminate_sums(self) -> tuple[Indices, Indices]:
        """The free variables that move, and for each the one that keeps its group's sum, or −1."""
        part, free = self.part, np.flatnonzero(self.free)
        inner = interior(self.beta, part.lo, part.hi, 0.0)[free]
        order = free[np.lexsort((-inner, part.group[free]))]
        first = np.searchsorted(part.group[order], part.group[free])
        pivots = np.where(part.group[free] < 0, -1, order[first])
        return free[pivots != free], pivots[pivots != free]

    def _newton(self, others: Indices, pivots: Indices, gradient: Floats, noise: float) -> Floats:
        if self.Q is None:
            return _solve_factored(_differences(self.X, others, pivots), gradient, noise)
        hessian = _differences(_differences(self.Q, others, pivots).T, others, pivots)
        size = max(self.Q[others, others].max(), np.abs(hessian.diagonal()).max()) or 1e-100
        solve = shifted_cholesky(hessian, 8 * size)  # where it is singular, a step ends at a bound
        return -solve(gradient)

    def _search(self, direction: Floats, slope: float) -> None:
        """Go to the minimum along the line, or to the first bound on the way."""
        moving = np.flatnonzero(direction)
        if not (slope < 0 and np.isfinite(slope)):
            self.repeats = _NEWTON_REPEATS
            return
        size = np.abs(direction).max()
        step, slope = direction[moving] / size, slope / size
        if self.w is None:
            curvature = float(step @ (step @ self.Q[moving])[moving])
        else:
            change = step @ self.X[moving]
            curvature = float(change @ change + self.part.d[moving] @ step**2)
        bounds = np.where(step > 0, self.part.hi[moving], self.part.lo[moving])
        with np.errstate(over="ignore"):
            room = (bounds - self.beta[moving]) / step
            length = min(-slope / curvature if curvature > 0 else np.inf, room.min())
        # Along a ray with no end, ‖w‖² must stay within float64.
        if not length < 1e100 / max(self.radii[moving].max(), 1e-50):
            self.repeats = _NEWTON_REPEATS
            return
        self._move(moving, length * step)
        if length == room.min():
            blocking = moving[room.argmin()]
            self.beta[blocking], self.free[blocking] = bounds[room.argmin()], False
            self.repeats = 0
            # A variable that blocks at once would be released again and again.
            self.barred[blocking] = length == 0
        if length > 0:
            self.barred = self.part.cap == 0

    def _move(self, moving: Indices, step: Floats) -> None:
        part = self.part
        self.beta[moving] = np.clip(self.beta[moving] + step, part.lo[moving], part.hi[moving])
        if self.w is None:
            self.gradient += step @ self.Q[moving]
        else:
            self.w = self.w + step @ self.X[moving]
            self.gradient = -part.targets(self.beta, self.X @ self.w)

    def _release(self, noise: float) -> bool:
        """Free the bound variable that would gain most by moving."""
        part, gradient = self.part, self.gradient
        bound = ~self.free & ~self.barred
        groups, rising, falling = part.groups, self.beta == part.lo, self.beta == part.hi
        count = groups.sum(self.free.astype(np.float64))
        multiplier = groups.sum(gradient * self.free) / np.maximum(count, 1)
        # Where none of a group is free, one alone could not keep the sum: it takes a partner.
        partners = groups.max(gradient, bound & falling)
        up = groups.spread(np.where(count > 0, multiplier, partners)) - gradient
        down = gradient - groups.spread(np.where(count > 0, multiplier, np.inf))
        gains = np.where(bound, np.where(rising, up, down), -np.inf)
        worst = int(gains.argmax())
        if not gains[worst] > noise:
            return False
        if (g := part.group[worst]) >= 0 and not count[g]:
            self.free[np.where(bound & falling & (part.group == g), gradient, -np.inf).argmax()] = (
                True
            )
        self.free[worst] = True
        return True

    def _snap(self) -> bool:
        """Once, bind the variables that only rounding keeps off a bound: zeros must be exact."""
        part = self.part
        nearest = np.where(self.beta - part.lo < part.hi - self.beta, part.lo, part.hi)
        limit = _SNAP * np.minimum(np.abs(self.beta).max(), part.cap)
        close = np.flatnonzero(self.free & (np.abs(nearest - self.beta) <= limit))
        if self.snapped or not close.size:
            return False
        self.snapped = True
        self.free[close] = False
        step = np.zeros(len(self.beta))
        step[close] = (nearest - self.beta)[close]
        inner = interior(self.beta, part.lo, part.hi, 0.0) * self.free
        step -= inner * part.groups.spread(
            part.groups.sum(step) / np.maximum(part.groups.sum(inner), 1e-200)
        )
        moving = np.flatnonzero(step)
        self._move(moving, step[moving])
        self.beta[close] = nearest[close]
        return True


def _differences(values: Floats, others: Indices, pivots: Indices) -> Floats:
    """Each of the others' rows, less its pivot's where it has one."""
    rows = values[others]
    tied = slice(None) if pivots.min(initial=0) >= 0 else pivots >= 0
    rows[tied] -= values[pivots[tied]]
    return rows


def _solve_factored(rows: Floats, gradient: Floats, noise: float) -> Floats:
    """For the Hessian rows·rowsᵀ: downhill where it is flat, else Newton's step."""
    U, singular, _ = np.linalg.svd(rows, full_matrices=False)
    kept = singular > 16 * ROUNDOFF * max(rows.shape) * singular[0]
    U, singular = U[:, kept], singular[kept]
    along = gradient @ U
    flat = gradient - U @ along
    flat -= U @ (flat @ U)
    if np.abs(flat).max() > max(noise, 1e-10 * np.abs(gradient).max()):
        return np.asarray(-flat)
    return np.asarray(-U @ (along / singular / singular))
