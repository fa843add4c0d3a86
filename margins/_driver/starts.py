"""A feasible point of a form to start from: cold, or from an earlier solution or a model."""

import math
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Mask, Matrix, dense, stack
from margins._base.errors import InputError
from margins._driver.run import Run
from margins._form.form import Candidate, EmptyFormError, Form
from margins._form.groups import running_sums
from margins._kernels.duplicates import first_equal_row
from margins._kernels.kernels import Linear, Precomputed
from margins._model.model import Model
from margins._solution import Solution, in_memory

_AT_BOUND = 1e-9  # relative; a variable that was scaled to its bound misses it by rounding


def cold_start(form: Form) -> Candidate:
    """The feasible point with the fewest support vectors. Raises `EmptyFormError` if none is."""
    beta = np.zeros(form.size)
    if not (any(form.sums) or form.e.any()) and form.lo.max() <= 0 <= form.hi.min():
        return Candidate(beta)
    beta = form.feasible(beta)
    if (form.lo > form.hi).any() or not form.admits(beta):
        raise EmptyFormError(
            "the problem is unbounded or infeasible: its dual has no feasible point."
        )
    return Candidate(beta)


def checked(earlier: Any) -> Solution | Model:
    """The argument `warm_start`."""
    if not isinstance(earlier, Solution | Model):
        raise InputError(f"warm_start must be an earlier Solution or a Model, but is {earlier!r}.")
    return earlier


def warm_start(form: Form, points: Matrix, earlier: Any, run: Run) -> Candidate:
    """`points` are the rows of the form's Gram matrix, or None if those are not single points."""
    earlier, form = in_memory(checked(earlier)), form.using(run.cache)
    model = earlier.model if isinstance(earlier, Solution) else earlier
    if isinstance(earlier, Solution) and (start := _from_same_rows(form, points, earlier)):
        return start
    if points is not None and not np.ndim(model.b):
        if isinstance(earlier, Model) and isinstance(model.kernel, Linear):
            _require_width(len(model.w), points)
            if form.gram.linear:
                return _from_hyperplane(form, model.w, model.b)
        elif start := _from_support(form, points, earlier):
            return start
    run.record("warm start", 0, math.nan, math.nan, "none of it fits these rows: starting cold")
    return cold_start(form)


def _from_same_rows(form: Form, points: Matrix, solution: Solution) -> Candidate | None:
    earlier = solution._training
    old = earlier.state if earlier.beta is None else earlier.beta
    same_matrix = earlier.radii is form.gram.radii
    if old is None or len(old) != form.size:
        return None
    if points is not None and not same_matrix and not _in_place(points, solution):
        return None
    # Multipliers at their bound must follow it: a start that leaves them behind gains nothing.
    ratio = form.capacity / earlier.capacity if 0 < earlier.capacity < math.inf else 1.0
    ratio = ratio if 0 < ratio < 1 or (ratio > 1 and solution.bounded_support.size) else 1.0
    scaled = _snapped(form, old * ratio)
    beta = form.feasible(scaled)
    if not form.admits(beta):
        return None
    if same_matrix and form.gram.matrix is not None and earlier.beta is not None:
        by_row = earlier.scores * (ratio / earlier.stretch)
        by_row += form.gram.times(form.coefficients(beta - scaled))
        return Candidate(beta, scores=by_row[form.rows])
    return Candidate(beta, None if points is None and not form.smooth else _weights(form, solution))


def _in_place(points: Matrix, solution: Solution) -> bool:
    """Whether the support vectors are the rows that they were, or else cannot be any of these."""
    rows = solution.support
    vectors = solution.support_vectors[: len(rows)]
    if len(solution.alpha) != points.shape[0]:
        return False
    if vectors.shape[1] != points.shape[1]:
        return True
    same = type(vectors) is type(points) and not (points[rows] != vectors).sum()
    return same or bool((_places(points, vectors)[1] >= points.shape[0]).all())


def _places(points: Matrix, vectors: Matrix) -> tuple[Indices, Indices]:
    """A number for each point and for each vector, the same for equal ones."""
    equal = first_equal_row(stack([points, vectors]))
    return equal[: points.shape[0]], equal[points.shape[0] :]


def _from_support(form: Form, points: Matrix, earlier: Solution | Model) -> Candidate | None:
    """Each support vector's coefficient goes to the variables of the rows that equal it."""
    vectors, coefficients = earlier.support_vectors, earlier.dual_coef
    model = earlier.model if isinstance(earlier, Solution) else earlier
    if isinstance(model.kernel, Precomputed):  # a row's values change with the others: use numbers
        own, places = np.arange(points.shape[0]), model.support_vectors
        if places.max(initial=0) >= len(own):
            return None
    else:
        _require_width(vectors.shape[1], points)
        own, places = _places(points, vectors)
    found, sizes = places < len(own), np.abs(coefficients)
    if not found.any():
        return None
    bounded = _bounded(earlier, sizes)
    beta, point = np.zeros(form.size), own[form.rows]
    rooms = [np.maximum(end, 0.0) for end in (form.hi, -form.lo)]
    sides = [found & (coefficients > 0), found & (coefficients < 0)]
    ratios = []
    for room, side in zip(rooms, sides, strict=True):
        widest = np.zeros(len(own))
        np.maximum.at(widest, point, room)
        ratios += list(widest[places[side & bounded]] / sizes[side & bounded])
    ratio = float(np.median([r for r in ratios if 0 < r < math.inf] or [1.0]))
    for sign, room, side in zip((1, -1), rooms, sides, strict=True):
        wanted = ratio * np.bincount(places[side], sizes[side], len(own))[point]
        able = np.flatnonzero((wanted > 0) & (room > 0))
        able = able[np.argsort(point[able], kind="stable")]
        most = np.minimum(room[able], wanted[able])
        left = wanted[able] - (running_sums(most, point[able]) - most)
        beta[able] += sign * np.minimum(left, most) * (left > _AT_BOUND * most)
    beta = form.feasible(_snapped(form, beta))
    if not form.admits(beta):
        return None
    if isinstance(earlier, Solution) and np.array_equal(places, own[earlier.support % len(own)]):
        return _with_known_scores(form, beta, earlier, ratio)
    return Candidate(beta, _weights(form, earlier))


def _with_known_scores(form: Form, beta: Floats, solution: Solution, ratio: float) -> Candidate:
    """Support vectors that have not moved suggest that rows were only added at the end.

    The other rows' old scores are then taken on trust. If that is wrong, the certificate shows it.
    """
    earlier, gram = solution._training, form.gram
    if gram.linear or earlier.kernel != gram.kernel or len(earlier.scores) >= gram.n:
        return Candidate(beta, _weights(form, solution))
    old = np.zeros(gram.n)
    old[solution.support] = ratio * solution.dual_coef
    added = gram.times(old, np.arange(len(earlier.scores), gram.n))
    scores = np.append(ratio * earlier.scores, added) + gram.times(form.coefficients(beta) - old)
    return Candidate(beta, scores=scores[form.rows], float32=True)


def _bounded(earlier: Solution | Model, sizes: Floats) -> Mask:
    """Which support vectors were at their bound. In a model, those that tie for the largest."""
    if isinstance(earlier, Solution):
        among = np.isin(earlier.support, earlier.bounded_support)
        return np.pad(among, (0, len(sizes) - len(among)))
    largest = sizes == sizes.max()
    return np.asarray(largest & (largest.sum() > 2))


def _from_hyperplane(form: Form, w: Floats, b: float) -> Candidate:
    """A linear model keeps no support vectors, but its residuals tell which rows are."""
    w = np.array(dense(w))
    r = -form.p - form.scores(np.zeros(form.size), w) - (b + form.gram.shift @ w)
    beta = np.clip(r / np.maximum(form.d, 1e-100), form.lo, form.hi)
    beta = form.feasible(np.where(np.isinf(form.cap) & (form.d == 0), 0.0, beta))
    return Candidate(beta if form.admits(beta) else cold_start(form).beta, w)


def _snapped(form: Form, beta: Floats) -> Floats:
    for end in (form.lo, form.hi):
        beta = np.where(np.abs(beta - end) <= _AT_BOUND * np.abs(beta), end, beta)
    return beta


def _weights(form: Form, earlier: Solution | Model) -> Floats | None:
    w = earlier._w if isinstance(earlier, Solution) else None
    if w is None or not form.gram.linear or w.size != form.gram.X.shape[1]:
        return None
    return w.T.flatten()  # one output after another


def _require_width(width: int, points: Matrix) -> None:
    if width != points.shape[1]:
        raise InputError(
            f"warm_start was fitted to {width} columns, but X has {points.shape[1]}. Use a "
            "solution or a model of the same features."
        )
