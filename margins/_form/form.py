"""The one problem that every solver solves and the certificate checks."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from margins._base.arrays import ROUNDOFF, Floats, Indices, Mask, clipped, frozen
from margins._base.errors import MarginsError
from margins._base.lazy import cached_property
from margins._form.equalities import missing, projected
from margins._form.groups import Groups
from margins._form.smooth import SmoothCost, quadratic_model
from margins._form.terms import RowTerms
from margins._kernels import known_product
from margins._kernels.column_cache import ColumnCache
from margins._kernels.combined import FunctionAtoms, combine
from margins._kernels.gram import Gram
from margins._native.records import Terms

__all__ = ["Candidate", "EmptyFormError", "Form", "FunctionAtoms", "general_form"]

_FAINT = 1e-9  # of the size of its terms: a sum this small has six digits or fewer above rounding
_ADMITTED = 1e4  # roundings by which an equality may be off; its multiplier pays for them


class EmptyFormError(MarginsError):
    """No β meets the box, the sums and the equalities together, so the primal has no minimum."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A solver's answer, which counts for nothing until it is certified."""

    beta: Floats
    w: Floats | None = None
    """For the linear kernel. On badly scaled data Xᵀβ loses the digits that a solver's w keeps."""
    b: float | None = None
    """An intercept to certify as it stands. By default the certificate takes the best one."""
    scores: Floats | None = None
    """The solver's own Kβ, one per variable, for the next solver. The certificate ignores it."""
    prices: Floats | None = None
    """The solver's multipliers μ of Eβ = e. The residuals are r = −p − scores − λ − Eᵀμ."""
    float32: bool = False
    """Whether the scores went through float32."""
    damping: float = 0.0
    """Where SMO has crawled, that of the Newton steps which took over, for the next attempt."""


@dataclass(frozen=True, eq=False)
class Form(RowTerms):
    """The quadratic program

        minimise    ½ βᵀ(K + diag(d))β + pᵀβ + the `smooth` costs of single variables
        subject to  lo ≤ β ≤ hi,   Σ_{j in group g} βⱼ = sumsᵍ,   Eβ = e

    Variable j belongs to row rows[j] of K: a point, or any atom aⱼ (see `general_form`). Then
    w = Σ βⱼaⱼ. The learner's dual objective is `constant` − `scale` times the objective above.
    """

    _: KW_ONLY
    gram: Gram
    rows: Indices
    E: Any = None
    """A `csr_array` with a few rows, or None."""
    e: Floats = field(default_factory=lambda: np.empty(0))
    constant: float = 0.0

    @classmethod
    def of(cls, terms: RowTerms, gram: Gram, rows: Indices | None = None) -> Self:
        """The form of a learner's terms for these rows of K, by default all."""
        rows = np.tile(np.arange(gram.n) if rows is None else rows, terms.per_row)
        return cls(*(getattr(terms, part.name) for part in fields(RowTerms)), gram=gram, rows=rows)

    @cached_property
    def terms(self) -> Terms:
        """The form as compiled loops take it."""
        arrays: tuple[Any, ...] = self.rows, self.p, self.lo, self.hi, self.d, self.slot
        rows, p, lo, hi, d, slot = (frozen(array.view()) for array in arrays)
        # A hard margin is met by enlarging the model. Other hard constraints need a digit more.
        strictness = 10.0 if self.hard and not self.hard_margin else 1.0
        return Terms(rows, p, lo, hi, d, slot, len(self.sums), strictness)

    @property
    def offset(self) -> float:
        """The constant, in the units of the quadratic program's own objective."""
        return self.constant / self.scale

    @cached_property
    def groups(self) -> Groups:
        """The groups, for sums and extremes over each."""
        return Groups(self.group, len(self.sums))

    @cached_property
    def totals(self) -> Floats:
        """`sums`, as an array."""
        return np.array(self.sums, dtype=np.float64)

    @cached_property
    def equalities(self) -> tuple[Any, Floats]:
        """(C, c), where Cβ = c says all the sums and then Eβ = e."""
        grouped = np.flatnonzero(self.group >= 0)
        places = self.group[grouped], grouped
        G = sparse.csr_array((np.ones(len(grouped)), places), (len(self.sums), self.size))
        C = G if self.E is None else sparse.vstack([G, self.E], format="csr")
        return C, np.append(self.totals, self.e)

    @cached_property
    def unit_margin(self) -> bool:
        """Whether the primal asks for signᵢ·f(xᵢ) ≥ 1, so that enlarging f can remove slack."""
        plain = self.E is None and (not self.sums or (self.sums == (0.0,) and self.groups.whole))
        if self.smooth or not (plain and np.array_equal(self.p, -self.sign)):
            return False
        return bool(((self.lo == 0) | (self.hi == 0)).all())

    @cached_property
    def hard_margin(self) -> bool:
        """Whether it asks for that with no slack at all."""
        if not (self.hard and self.unit_margin and self.diagonal is None):
            return False
        return not self.cap[np.isfinite(self.cap)].any()

    @property  # not cached: holding itself would keep X in memory until the collector ran
    def boxed(self) -> "Form":
        """The same optimum in a box that is finite where that is known, so solvers cannot run off.

        A variable holds at most its group's sum, less the least that the others hold. With d > 0
        and β = 0 feasible, ½Σdβ² at the optimum is at most P(0, 0) ≤ ½Σp²/d.
        """
        lo, hi, groups = self.lo, self.hi, self.groups
        if np.isfinite(self.cap).all():
            return self
        if self.d.all() and not (any(self.sums) or self.e.any() or np.clip(0, lo, hi).any()):
            reach = 2 * np.sqrt(np.sum(self.p**2 / self.d)) / np.sqrt(self.d)
            return replace(self, lo=np.maximum(lo, -reach), hi=np.minimum(hi, reach))
        spare = groups.spread(self.totals - groups.sum(lo), np.inf)
        most = np.where(np.isinf(hi), np.where(np.isinf(lo), 0, lo) + np.maximum(spare, 0), hi)
        spare = groups.spread(self.totals - groups.sum(hi), -np.inf)
        least = np.where(np.isinf(lo), np.where(np.isinf(hi), 0, hi) + np.minimum(spare, 0), lo)
        return replace(self, lo=least, hi=most)

    def penalty(self, norm_squared: float, w: Floats | None, stretch: float) -> float:
        """The primal's term in w, at stretch·w."""
        return stretch**2 * norm_squared / 2

    def conjugate(self, implied: Floats, noise: Floats) -> tuple[float, float, float]:
        """The dual's term in Xᵀβ ± noise, its error, and what β must be divided by to count."""
        return float(implied @ implied) / 2, float(noise @ (np.abs(implied) + noise / 2)), 1.0

    def stationarity(self, w: Floats, implied: Floats) -> float:
        """How far w is from what Xᵀβ asks of it."""
        return float(np.linalg.norm(w - implied))

    def coefficients(self, beta: Floats) -> Floats:
        """The coefficient of φ(xᵢ) in w, for each training row."""
        if self.one_to_one:
            return beta.copy()
        return np.bincount(self.rows, beta, self.gram.n).astype(np.float64, copy=False)

    def by_variable(self, values: Floats) -> Floats:
        """The value of each variable's row."""
        return values if self.one_to_one else values[self.rows]

    @cached_property
    def one_to_one(self) -> bool:
        """Whether variable j belongs to row j, for every row."""
        return self.size == self.gram.n and bool((self.rows[1:] > self.rows[:-1]).all())

    def weights(self, beta: Floats) -> Floats:
        """Xᵀβ, for the linear kernel."""
        return np.asarray(self.coefficients(beta) @ self.gram.X)

    def scores(self, beta: Floats, w: Floats | None = None) -> Floats:
        """w·φ(x) for each variable: Xw where w is given, else Kβ."""
        if w is None:
            return self.kernel_scores(self.coefficients(beta))
        return self.by_variable(self.gram.X @ w)

    def kernel_scores(self, coefficients: Floats, *, float32: bool = False) -> Floats:
        """K @ coefficients, for each variable. A row that several share is computed once."""
        distinct, places = self._distinct
        return self.gram.times(coefficients, distinct, float32=float32)[places]

    @cached_property
    def _distinct(self) -> tuple[Indices, Indices | slice]:
        """The rows that are in use, in order, and each variable's place among them."""
        if (self.rows[1:] > self.rows[:-1]).all():
            return self.rows, slice(None)
        used = np.zeros(self.gram.n, dtype=bool)
        used[self.rows] = True
        return np.flatnonzero(used), (np.cumsum(used) - 1)[self.rows]

    def targets(self, beta: Floats, scores: Floats) -> Floats:
        """Minus the gradient. At the optimum it is the group's multiplier wherever β is free."""
        return -self.p - scores if self.diagonal is None else -self.p - scores - self.d * beta

    def per_variable(self, multipliers: Floats) -> Floats:
        """The multiplier of each variable's group."""
        return self.groups.spread(multipliers)

    def priced(self, prices: Floats | None) -> Floats | float:
        """Eᵀμ, which adds to each variable's score."""
        return 0.0 if self.E is None or prices is None else np.asarray(prices @ self.E)

    def score_error(self, beta: Floats, w: Floats | None) -> Floats:
        """The size of the float64 rounding error in each score."""
        gram = self.gram
        radii = self.by_variable(gram.radii)
        if w is None:
            # The sum is rounded, and so is each kernel value, independently of the others.
            terms = np.abs(beta) * radii
            size = terms.sum() + gram.roundings * np.linalg.norm(terms)
            if gram.n >= known_product.LEAST_COLUMNS:  # the scores may follow from earlier ones
                size *= known_product.ROUNDING_GROWTH
            return np.asarray(ROUNDOFF * size * radii)
        w = ROUNDOFF * np.abs(w)
        errors: Floats = (radii * np.linalg.norm(w)).clip(max=gram.column_sizes @ w)
        return np.add(errors, np.abs(gram.shift) @ w, out=errors)

    def fades(self, beta: Floats, objective: float) -> bool:
        """Whether D(β), in the quadratic program's units, puts the optimum too near 0 to certify.

        With p = 0 the optimum lies between D(β) and 0.
        """
        if self.constant or self.smooth or self.p.any():
            return False
        return bool(-objective < _FAINT * (np.abs(beta) @ self.by_variable(self.gram.radii)) ** 2)

    def using(self, cache: ColumnCache | None) -> Self:
        """The same form for one solve, whose kernel products use its cache."""
        view = copy(self)  # unlike `replace`, it keeps what has been computed
        vars(view)["gram"] = self.gram.using(cache)
        return view

    def subset(self, variables: Indices | slice) -> "Form":
        """The same problem with only these variables."""
        return replace(
            self,
            rows=self.rows[variables],
            p=self.p[variables],
            lo=self.lo[variables],
            hi=self.hi[variables],
            group=self.group[variables],
            diagonal=None if self.diagonal is None else self.diagonal[variables],
            smooth=tuple(cost.restricted(variables, self.size) for cost in self.smooth),
            E=None if self.E is None else self.E[:, variables],
        )

    def expanded_at(self, beta: Floats) -> "Form":
        """The form with each smooth cost replaced by its second-order expansion at β."""
        if not self.smooth:
            return self
        p, d = quadratic_model(self.smooth, beta, self.p, self.d)
        return replace(self, p=p, diagonal=d, smooth=())

    def feasible(self, beta: Floats) -> Floats:
        """A point near β that meets every constraint, if any does, with few more free variables."""
        beta = clipped(beta, self.lo, self.hi)
        if self.sums:
            beta = self.groups.with_sums(beta, self.lo, self.hi, self.totals, self._null)
        return beta if self.E is None else projected(*self.equalities, beta, self.lo, self.hi)

    def admits(self, beta: Floats) -> bool:
        """Whether β, which is in the box, meets the sums and the equalities but for rounding."""
        if self.E is not None:
            return not missing(*self.equalities, beta, _ADMITTED).any()
        size = self.groups.sum(np.abs(beta)) + np.abs(self.totals)
        return bool(
            (np.abs(self.groups.sum(beta) - self.totals) <= _ADMITTED * ROUNDOFF * size).all()
        )

    @cached_property
    def _null(self) -> Mask:
        """The variables that add nothing to w."""
        return np.asarray(self.by_variable(self.gram.radii) == 0)


def general_form(
    parts: Sequence[FunctionAtoms],
    p: Floats,
    lo: Floats,
    hi: Floats,
    *,
    diagonal: Floats | None = None,
    smooth: Sequence[SmoothCost] = (),
    group: Indices | None = None,
    sums: Sequence[float] | Floats = (),
    E: Any = None,
    e: Floats | None = None,
    constant: float = 0.0,
) -> Form:
    """The form whose quadratic is the sum of A K Aᵀ over the parts, one for each function.

    A part's function has the coefficients Aᵀβ. Where every part is linear, a candidate's w is
    their weights side by side.
    """
    gram, rows = combine(parts)
    p, lo, hi = (np.ascontiguousarray(v, dtype=np.float64) for v in (p, lo, hi))
    E = sparse.csr_array(E, dtype=np.float64) if E is not None and E.shape[0] else None
    return Form(
        p,
        lo + 0.0,
        hi + 0.0,
        np.full(len(p), -1) if group is None else np.ascontiguousarray(group, dtype=np.intp),
        tuple(map(float, sums)),
        np.array(diagonal, dtype=np.float64) if diagonal is not None and np.any(diagonal) else None,
        smooth=tuple(smooth),
        gram=gram,
        rows=rows,
        E=E,
        e=np.zeros(0 if E is None else E.shape[0]) + (0.0 if e is None else e),
        constant=float(constant),
    )
