"""From a certified candidate to the solution that the user sees."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Mask, Matrix, frozen, taken
from margins._base.errors import InputError, warn
from margins._base.lazy import cached_property
from margins._certificate.certificate import Certified
from margins._form.form import Form
from margins._form.l1 import L1Form
from margins._kernels.kernels import Precomputed
from margins._model.functions import Expansion, Hyperplane, Lookup
from margins._solution import Named, Solution, Training
from margins._solve.run import Run


class Reading:
    """A certified answer, row by row and in the user's own coordinates."""

    def __init__(
        self, dual: Form, certified: Certified, X: Matrix, columns: tuple[str, ...] | None
    ) -> None:
        self.dual, self.certified, self.columns = dual, certified, columns
        self.beta, w = certified.candidate.beta, certified.candidate.w
        self.coefficients = dual.coefficients(self.beta)
        self.alpha = dual.scale * np.abs(self.coefficients)
        self.support = np.flatnonzero(self.coefficients != 0)
        self.dual_coef = certified.stretch * self.coefficients[self.support]
        self.X = X
        self.w = None if w is None else frozen(certified.stretch * w + 0.0)
        moved = 0.0 if self.w is None else float(dual.gram.shift @ self.w)
        self.levels = certified.multipliers - moved
        """λ for each group. Their mean is b."""
        self.b = float(self.levels.mean()) + 0.0 if dual.sums else 0.0
        ends = certified.intervals.mean(axis=0) - moved if dual.sums else np.zeros(2)
        self.b_interval = float(ends[0]) + 0.0, float(ends[1]) + 0.0
        self.outward = dual.sign * certified.residuals
        """For each variable, by how much its constraint needs slack (> 0) or has room (< 0)."""
        excess = np.zeros(dual.size) if dual.hard else np.maximum(self.outward, 0.0)
        self.slack = dual.coefficients(excess)

    @cached_property
    def vectors(self) -> Matrix:
        return frozen(taken(self.X, self.support))

    @cached_property
    def function(self) -> Hyperplane | Expansion | Lookup:
        """f(x) = w·φ(x) + b, from the support vectors; for the linear kernel, folded into w."""
        gram, b = self.dual.gram, np.array(self.b)
        if self.w is not None:
            return Hyperplane(self.w, b)
        if isinstance(gram.kernel, Precomputed):
            return Lookup(gram.n, self.support, self.dual_coef, b)
        return Expansion(gram.kernel, self.vectors, self.dual_coef, b)

    def by_row(self, values: Floats) -> Floats:
        """Values for each variable, as (n,) or, with two variables a row, as (2, n)."""
        n = self.dual.gram.n
        return values if len(values) == n else values.reshape(-1, n)

    def multipliers(self, side: str) -> dict[str, Any]:
        """The dual values of the constraints that most learners share."""
        dual = self.dual
        sizes = dual.scale * dual.sign * self.beta + 0.0
        boxed = bool(np.isfinite(dual.cap).all())
        if side == "primal":
            named = {"margin": self.by_row(sizes)}
            if boxed:
                named["nonnegative_slack"] = self.caps - dual.coefficients(sizes)
            return named
        named = {"nonnegative_alpha": self.by_row(np.maximum(-self.outward, 0.0))}
        if boxed:
            named["cap"] = self.by_row(np.maximum(self.outward, 0.0))
        return {**named, "balance": self.b} if dual.sums else named

    @property
    def caps(self) -> Floats:
        """The upper bound on each row's α."""
        return self.dual.scale * self.dual.cap[: self.dual.gram.n]

    @property
    def at_cap(self) -> Mask:
        return self.alpha >= self.caps

    def solution(
        self,
        run: Run,
        *,
        learner: str,
        settings: dict[str, Any],
        side: str,
        band: float,
        values: dict[str, Any],
        multipliers: dict[str, Any],
        **parts: Any,
    ) -> Solution:
        """Add what every learner has in common to the parts that one of them supplies."""
        dual, certified, gram = self.dual, self.certified, self.dual.gram
        certificate, status, steps = (
            certified.certificate,
            run.status(certified.certificate, gram.definiteness.psd),
            tuple(run.steps),
        )
        if not gram.definiteness.psd:  # the dual value bounds nothing, but measures stationarity
            certificate = replace(certificate, dual=math.nan, gap=math.nan)
            steps = tuple(replace(step, gap=math.nan) for step in steps)
        bare = isinstance(gram.kernel, Precomputed) and not run.settings.kernel_rows
        bounded = self.at_cap[self.support]
        endless = math.inf * (band or 1)  # the margin where w = 0; a ball's stays NaN
        shared = {"w": self.w, "b": self.b, "slack": self.slack, "alpha": self.alpha}
        assert certified.candidate.scores is not None
        training = Training(
            learner=learner,
            side=side,
            kernel=gram.kernel,
            scores=certified.stretch * certified.candidate.scores[: gram.n],
            stretch=certified.stretch,
            radii=gram.radii,
            norm=certified.norm,
            curvature=0.0 if isinstance(dual, L1Form) else dual.scale,
            beta=self.beta,
            capacity=float(dual.cap.sum()),
            history=tuple(run.history),
            settings=settings,
        )
        return Solution(
            status=status,
            certificate=certificate,
            b=self.b,
            b_interval=self.b_interval,
            alpha=self.alpha,
            dual_coef=self.dual_coef,
            support=self.support,
            free_support=self.support[~bounded],
            bounded_support=self.support[bounded],
            support_vectors=np.empty((len(self.support), 0)) if bare else self.vectors,
            slack=self.slack,
            margin=band / certified.norm if certified.norm else endless,
            steps=steps,
            multipliers=Named(multipliers),
            values=Named({k: v for k, v in {**shared, **values}.items() if v is not None}),
            _w=self.w,
            _training=training,
            **parts,
        )


class TwoSidedReading(Reading):
    """For a form with one variable a row, which may take either sign."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.slack = np.abs(self.certified.residuals)

    def multipliers(self, side: str) -> dict[str, Any]:
        return {}

    @property
    def caps(self) -> Floats:
        return np.where(self.beta < 0, -self.dual.lo, self.dual.hi)


def vanishes(dual: Form, certified: Certified, run: Run) -> bool:
    """Whether w = 0 is the optimum of a problem with p = 0, as far as float64 can tell.

    There D = −½‖w‖² bounds the optimum from below, and 0 bounds it from above.
    """
    beta = certified.candidate.beta
    noise = float(np.abs(beta) @ dual.score_error(beta, None))
    return abs(certified.certificate.dual) <= (0.0 if run.proves(certified) else 100 * noise)


def object_to_zero(message: str, run: Run) -> None:
    """Refuse an optimum of w = 0, or only warn where the caller needs a model all the same."""
    if not run.settings.allow_zero:
        raise InputError(message)
    warn(message)
