"""The answer to a user's primal, whichever route found it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices, Mask, Matrix, frozen, with_unit_rows
from margins._base.lazy import cached_property
from margins._certificate.certificate import Certificate
from margins._certificate.conic import Point
from margins._kernels.column_cache import ColumnCache
from margins._methods import cvxpy_solvers
from margins._model.functions import Expansion, Hyperplane, Lookup, decision_function
from margins._model.model import Model
from margins._model.rules import rule_for
from margins._modelling.canonical import Canonical, Link, plain

_REMAINDER = 1e-7  # of w's largest entry: what the points leave unexplained below this is noise


@dataclass(frozen=True, eq=False)
class FunctionAnswer:
    """One function's answer. Each array has a column for each output."""

    link: Link
    coefficients: Floats
    """Of φ(x) in w, for each point."""
    scores: Floats
    """w·φ(x) for each point."""
    norms: Floats
    expansion_norms: Floats
    """A row for each kernel: the norm of Σ coefficientⱼ·φ(pointⱼ) under it."""
    w: Any = None
    b: Any = 0.0
    thresholds: Any = None
    spanned: bool = False
    """Whether w is Σ coefficientⱼ·φ(pointⱼ) at the optimum, so that what is left is an error."""

    @staticmethod
    def of_linear(link: Link, coefficients: Floats, w: Floats, implied: Floats) -> "FunctionAnswer":
        """`implied` is the w that the multipliers stand for."""
        norms, implied = (np.linalg.norm(each, axis=0) for each in (w, implied))
        return FunctionAnswer(link, coefficients, link.gram.X @ w, norms, implied[None], w)

    @staticmethod
    def of_kernel(
        link: Link,
        coefficients: Floats,
        scores: Floats | None = None,
        cache: ColumnCache | None = None,
    ) -> "FunctionAnswer":
        if scores is None:
            scores = link.gram.using(cache).times(coefficients)
        squares = np.maximum((coefficients * scores).sum(axis=0), 0.0)
        each = squares[None]
        if link.space.listed:
            rows = np.flatnonzero(coefficients.any(axis=1))
            products = (gram.times(coefficients, rows) for gram in link.space.grams)
            each = np.array([(coefficients[rows] * own).sum(axis=0) for own in products])
        return FunctionAnswer(
            link, coefficients, scores, np.sqrt(squares), np.sqrt(np.maximum(each, 0.0))
        )

    @property
    def kernel_norms(self) -> Floats:
        """‖wₖ‖, with a row for each kernel."""
        space = self.link.space
        return (
            space.kernel_weights[:, None] * self.expansion_norms
            if space.listed
            else self.norms[None]
        )

    @property
    def coordinates(self) -> Floats:
        """A kernel's w counts only by its norm, which stands in the first entry of its part."""
        w = self.w
        if w is None:
            w = np.zeros((self.link.width, self.link.outputs))
            w[:: len(w) // len(self.expansion_norms)] = self.kernel_norms
        return np.vstack([self.scores, w]).T.ravel()

    def shaped(self, values: Floats) -> Floats:
        """Without the axis of the outputs, for a function that declares none."""
        return frozen(np.ascontiguousarray(values if self.link.space.outputs else values[:, 0]))

    @cached_property
    def support(self) -> Indices:
        """The points that have a part in w."""
        return np.flatnonzero(self.coefficients.any(axis=1))

    @cached_property
    def expansion(self) -> tuple[Matrix, Floats]:
        """Vectors and coefficients with w = Σ coefficientⱼ·φ(vectorⱼ).

        What a problem asks of a linear w's own entries adds unit vectors at the end.
        """
        points, rows = self.link.space.points, self.support
        coefficients, entries = self.coefficients[rows], np.empty(0, np.intp)
        if self.w is not None and not self.spanned:
            gram, total = self.link.gram, coefficients.sum(axis=0)
            left = self.w - gram.X.T @ self.coefficients - np.outer(gram.shift, total)
            sizes = gram.column_sizes + np.abs(gram.shift) * math.sqrt(len(rows))
            noise = max(np.abs(self.w).max(), 1e-6 * sizes.max() * np.linalg.norm(coefficients))
            entries = np.flatnonzero((np.abs(left) > _REMAINDER * noise).any(axis=1))
            coefficients = np.vstack([coefficients, left[entries]])
        whole = len(rows) == points.shape[0] and not len(entries)  # as with a quantile or a square
        vectors = points if whole else with_unit_rows(points, rows, entries)
        return frozen(vectors), self.shaped(coefficients)

    @cached_property
    def function(self) -> Hyperplane | Expansion | Lookup:
        link, w = self.link, None if self.w is None else self.shaped(self.w + 0.0)
        vectors, coefficients = self.expansion if w is None else (None, None)
        kernel, n = link.space.kernel, link.gram.n
        return decision_function(kernel, w, self.b, n, self.support, coefficients, vectors)

    def model(self) -> Model:
        space = self.link.space
        rule = rule_for(space.classes, space.outputs, self.thresholds)
        return space.heading.model(self.function, rule)


@dataclass(frozen=True, eq=False)
class Answer:
    """What one stage found, under the program's own names."""

    canonical: Canonical
    certificate: Certificate
    values: dict[str, Any]
    multipliers: dict[str, Any]
    fits: Sequence[FunctionAnswer]
    point: Point
    """In the canonical program."""
    bounded: Mask | None = None
    """Of the first function's points, where the form tells."""
    slack: Floats | None = None
    state: Floats | None = None
    """The derived form's variables, for a warm start."""
    capacity: float = math.inf
    curvature: float = 0.0
    """The κ of ½κ‖w‖² in the objective, where the derived form has certified the answer."""
    norm_weights: Floats | None = None
    """The θ of the search that found it, where the problem has a penalty on norms."""
    dual_variables: Floats | None = None
    """Those of the derived dual, where better ones are known than the point's."""

    @property
    def support_size(self) -> int:
        return int(np.count_nonzero(self.fits[0].coefficients))

    @staticmethod
    def read(
        canonical: Canonical, point: Point, fits: Sequence[FunctionAnswer]
    ) -> tuple[float, dict[str, Any], dict[str, Any], list[FunctionAnswer]]:
        """What `Canonical.read` gives, and the fits with their intercepts and thresholds."""
        objective, values, multipliers = canonical.read(point)
        whole = []
        for fit, penalty in zip(fits, canonical.penalties, strict=True):
            space = fit.link.space
            spanned = penalty.min() > 0 and not fit.link.split(canonical.mentioned)[1].any()
            b = np.zeros(space.w.shape[1:]) if space.b is None else space.b.value
            cuts = None if space.thresholds is None else plain(space.thresholds.value)
            whole.append(replace(fit, b=plain(b), thresholds=cuts, spanned=bool(spanned)))
            if not space.linear:
                values.pop(space.w.name())
                space.remember(fit.kernel_norms, whole[-1].function)
        return objective, values, multipliers, whole

    def save_values(self) -> None:
        """Leave this answer in the problem's CVXPY variables and constraints."""
        with cvxpy_solvers.LOCK:
            Answer.read(self.canonical, self.point, self.fits)
            self._save_multipliers()

    def with_norms(self, weights: Floats, prices: dict[str, Any]) -> "Answer":
        """With the θ that gave it, and the multipliers of the constraints on norms."""
        multipliers = self.multipliers | {name: plain(price) for name, price in prices.items()}
        (answer := replace(self, multipliers=multipliers, norm_weights=weights))._save_multipliers()
        return answer

    def _save_multipliers(self) -> None:
        for source in self.canonical.sources:
            if source.in_penalty and not source.is_term:
                source.original.save_dual_value(self.multipliers[source.name])
