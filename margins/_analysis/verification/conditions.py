"""The KKT conditions of the standard dual, with each failure put in a student's words."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from margins._analysis.verification.completion import best_multipliers, size_of
from margins._analysis.verification.given import Given, explicit_features
from margins._base.arrays import Floats, Mask
from margins._base.errors import SolverError
from margins._base.formatting import named_rows, printable
from margins._certificate.multipliers import midpoints, multiplier_intervals
from margins._certificate.objective import Primal
from margins._learners.view import View, linear_w, training
from margins._solution import Solution

_SPELLED_OUT = 3  # rows of one failure that get a sentence each


@dataclass(frozen=True, repr=False)
class Failure:
    """One way in which an answer is wrong.

    Attributes
    ----------
    condition : str
        "primal_feasibility", "dual_feasibility", "balance", "stationarity",
        "complementary_slackness", "support" or "margin".
    rows : tuple of int
        The rows that it concerns.
    amount : float
        The size of the largest violation.
    message : str
        The same in words.
    """

    condition: str
    rows: tuple[int, ...]
    amount: float
    message: str

    def __repr__(self) -> str:
        return printable(f"{self.condition.replace('_', ' ')}: {self.message}")


def shown(values: Floats) -> str:
    """A short vector."""
    entries = [f"{value + 0.0:.6g}" for value in values[:8].tolist()]
    return f"({', '.join(entries)}{', …' * (len(values) > 8)})"


class Conditions:
    """Arrays here have an entry for each variable of the standard dual. X is not centred."""

    def __init__(self, view: View, optimum: Solution) -> None:
        self.view, self.dual, self.optimum = view, view.form, optimum
        self.training, self.best_w = training(optimum), linear_w(optimum)
        if (beta := view.beta(optimum)) is None:
            raise SolverError("no optimum was found to check against. Scale the features.")
        self.best_beta, self.tube = beta, view.tube
        self.term = "αᵢyᵢ" if view.classifier else "αᵢ"

    def beta(self, alpha: Floats) -> Floats:
        """The standard variables of the user's α, which is signed for regression alone."""
        if self.tube:
            return np.concatenate([np.maximum(alpha, 0.0), np.minimum(alpha, 0.0)])
        return np.asarray(self.dual.sign * alpha / self.dual.scale)

    def scores(self, w: Floats | None, beta: Floats | None) -> Floats:
        """w·φ(x): from w if it is given, else from a whole β, else the optimum's."""
        dual = self.dual
        if w is None and beta is not None and not self.view.l1:
            if not self.view.linear:
                return dual.scores(beta)
            w = dual.coefficients(beta) @ self.view.X
        if (w := self.best_w if w is None else w) is None:
            return np.asarray(self.training.scores[dual.rows])
        return np.asarray((explicit_features(self.view) @ w)[dual.rows])

    def multipliers(self, scores: Floats, b: float | None) -> Floats:
        """The multiplier of each group's sum: the best ones, or the best whose mean is b."""
        dual = self.dual
        intervals = multiplier_intervals(dual, dual.feasible(self.best_beta), scores)
        multipliers = midpoints(intervals)
        if b is None or not dual.sums:
            return multipliers
        for g, (low, high) in enumerate(intervals):
            missing = len(multipliers) * (b - multipliers.mean())
            multipliers[g] = np.clip(multipliers[g] + missing, low, high)
        return np.asarray(multipliers + (b - multipliers.mean()))

    def check(self, given: Given, tol: float) -> tuple[list[Failure], float]:
        """The failures, and the primal objective."""
        dual, w = self.dual, given.w
        beta = np.full(dual.size, np.nan) if given.alpha is None else self.beta(given.alpha)
        known = ~np.isnan(beta)
        whole = beta if known.all() else None
        scores = self.scores(w, whole)
        multipliers = self.multipliers(scores, given.b)
        outward = dual.sign * (-dual.p - scores - dual.per_variable(multipliers))
        room = tol * self.unit(scores, multipliers)
        size = tol * np.abs(beta[known] if known.all() else self.best_beta).max()

        failures = self.negative_alpha(given, size * dual.scale)
        if given.b is not None and not dual.sums and abs(given.b) > room:
            failures.append(Failure("primal_feasibility", (), abs(given.b), NO_INTERCEPT))
        f = scores + (multipliers.mean() if len(multipliers) else 0.0)
        failures += self._by_row(dual.sign * beta, outward, f, room, size)
        if whole is not None:
            failures += self._balance(whole, size) + self._stationarity(w, whole, tol)
        elif not failures:
            failures += self._derived(w, beta, outward, room, tol)
        return failures, self._objective(w, whole, scores, multipliers, outward, room)

    def unit(self, scores: Floats, multipliers: Floats) -> float:
        """The size that f is measured against."""
        if self.dual.unit_margin:
            return 1.0
        return float(np.ptp(self.dual.p) or np.abs(multipliers).max() or np.abs(scores).max())

    def negative_alpha(self, given: Given, allowed: float) -> list[Failure]:
        """The failure of α ≥ 0."""
        if given.alpha is None or self.tube:
            return []
        alpha = given.alpha
        return self._failure(
            "dual_feasibility",
            alpha < -allowed,
            -alpha,
            lambda i: f"has α = {alpha[i]:.6g}, but no α may be negative",
        )

    def _by_row(
        self, sizes: Floats, outward: Floats, f: Floats, room: float, allowed: float
    ) -> list[Failure]:
        """`sizes` is |β|, or NaN where that is open; `outward` is the slack that a row needs."""
        dual = self.dual
        alpha, cap = dual.scale * sizes, dual.scale * dual.cap
        safe, unsafe = _SIDES[self.tube, self.view.classifier]

        def value(i: int) -> str:
            if self.tube:
                return f"y − f = {self.view.y[dual.rows[i]] - f[i]:.6g}"
            if self.view.classifier:
                return f"y·f = {dual.sign[i] * f[i] + 0.0:.6g}"
            return f"f = {-outward[i]:.6g}"

        failures = self._failure(
            "dual_feasibility",
            sizes > dual.cap + allowed,
            alpha - cap,
            lambda i: f"has α = {alpha[i]:.6g}, above its bound {cap[i]:.6g}",
        )
        short = (outward > room) & (dual.cap > 0)
        if dual.hard:
            failures += self._failure(
                "primal_feasibility", short, outward, lambda i: f"has {value(i)}, which is below 1"
            )
        elif dual.diagonal is None:
            failures += self._failure(
                "complementary_slackness",
                short & (sizes < dual.cap - allowed),
                outward,
                lambda i: (
                    f"lies {unsafe} ({value(i)}), so α must be {cap[i]:.6g}, not {alpha[i]:.6g}"
                ),
            )
        else:
            due = outward / dual.diagonal
            failures += self._failure(
                "stationarity",
                (outward >= -room) & (dual.cap > 0) & (np.abs(dual.d * sizes - outward) > 2 * room),
                np.abs(alpha - due),
                lambda i: f"has {value(i)}, so α must be 2Cξ = {due[i]:.6g}, not {alpha[i]:.6g}",
            )
        return failures + self._failure(
            "complementary_slackness",
            (sizes > allowed) & (outward < -room),
            -outward,
            lambda i: f"has α {'≠' if self.tube else '>'} 0, but lies {safe}: {value(i)}",
        )

    def _failure(
        self, condition: str, wrong: Mask, amounts: Floats, sentence: Callable[[int], str]
    ) -> list[Failure]:
        if not (variables := np.flatnonzero(wrong)).size:
            return []
        worst = np.sort(variables[np.argsort(-amounts[variables], kind="stable")[:_SPELLED_OUT]])
        text = "; ".join(f"row {self.dual.rows[i]} {sentence(i)}" for i in worst)
        rows = np.unique(self.dual.rows[variables])
        if len(rest := np.setdiff1d(rows, self.dual.rows[worst])):
            text += f"; likewise {named_rows(rest.tolist())}"
        return [Failure(condition, tuple(rows.tolist()), float(amounts[variables].max()), text)]

    def _support(self, beta: Floats) -> tuple[int, ...]:
        return tuple(np.unique(self.dual.rows[beta != 0]).tolist())

    def _balance(self, beta: Floats, allowed: float) -> list[Failure]:
        dual = self.dual
        sums = [(f"Σ {self.term}", beta.sum(), sum(dual.sums))] if dual.sums else []
        if len(dual.sums) == 2:  # with ε = 0, a tube need not use all of its multipliers
            total, wanted = np.abs(beta).sum(), np.abs(dual.sums).sum()
            if not (self.tube and total < wanted and self.optimum.values["epsilon"] < 1e-12):
                sums.append(("Σ |αᵢ|", total, wanted))
        return [
            Failure(
                "balance",
                self._support(beta),
                dual.scale * abs(found - wanted),
                f"{name} is {dual.scale * found:.6g}, but must be {dual.scale * wanted:.6g}",
            )
            for name, found, wanted in sums
            if abs(found - wanted) > allowed * max(math.sqrt(np.count_nonzero(beta)), 2)
        ]

    def _stationarity(self, w: Floats | None, beta: Floats, tol: float) -> list[Failure]:
        dual = self.dual
        if w is None and not self.view.l1:
            return []
        w = self.optimum.w if w is None else w
        features = explicit_features(self.view)
        implied, (low, high) = dual.coefficients(beta) @ features, self.wanted(w)
        excess = np.maximum(low - implied, implied - high)
        size = size_of(high, (np.abs(dual.coefficients(beta)) @ abs(features)).max())
        if excess.max() <= 2 * tol * size:
            return []
        total = f"Σ {self.term}{'xᵢ' if dual.gram.linear else 'φ(xᵢ)'}"
        rule = "the sign of w, or within ±1 where w is 0" if self.view.l1 else f"w = {shown(w)}"
        message = f"{total} is {shown(implied)}, but must be {rule}"
        return [Failure("stationarity", self._support(beta), float(excess.max()), message)]

    def wanted(self, w: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest that Σ βᵢφ(xᵢ) may be."""
        if not self.view.l1:
            return w, w
        used = np.abs(w) > 1e-9 * np.abs(w).max()
        return np.where(used, np.sign(w), -1.0), np.where(used, np.sign(w), 1.0)

    def box(self, outward: Floats, room: float) -> tuple[Floats, Floats]:
        """The least and the greatest |β| that complementary slackness allows."""
        dual = self.dual
        if dual.diagonal is not None:
            low, high = ((outward + end) / dual.diagonal for end in (-room, room))
            return np.clip(low, 0.0, dual.cap), np.clip(high, 0.0, dual.cap)
        return np.where(outward > room, dual.cap, 0.0), np.where(outward < -room, 0.0, dual.cap)

    def shortfall(self, w: Floats | None, low: Floats, high: Floats) -> tuple[float, float]:
        """How near any |β| within these bounds comes to the sums, and then to stationarity."""
        w = self.best_w if w is None else w
        features = None if w is None else explicit_features(self.view)
        wanted = None if w is None else self.wanted(w)
        return best_multipliers(self.dual, features, wanted, self.best_beta, low, high)

    def _derived(
        self, w: Floats | None, beta: Floats, outward: Floats, room: float, tol: float
    ) -> list[Failure]:
        """Whether the open multipliers can be filled in."""
        dual, known = self.dual, ~np.isnan(beta)
        low, high = (np.where(known, dual.sign * beta, end) for end in self.box(outward, room))
        imbalance, distance = self.shortfall(w, low, high)
        if max(imbalance, distance) <= 4 * tol + 1e-9:
            return []
        able = np.unique(dual.rows[high > 0]).tolist()
        who = f"only {named_rows(able)} may have α ≠ 0" if able else "no row is on the margin"
        if known.any():
            who = f"with the α given, {who}"
        if imbalance > 4 * tol + 1e-9 and able:
            message = f"{who}, and no such α gives Σ {self.term} the value that the dual requires"
            return [Failure("balance", tuple(able), imbalance, message)]
        message = f"{who}, so no multipliers α give this w, and a better w exists"
        if known.any():
            message = f"{who}, and no such α gives both this w and the sum that the dual requires"
        return [Failure("stationarity", tuple(able), max(imbalance, distance), message)]

    def _objective(
        self,
        w: Floats | None,
        beta: Floats | None,
        scores: Floats,
        multipliers: Floats,
        outward: Floats,
        room: float,
    ) -> float:
        """The primal objective. A hard margin counts as met if no row misses it by `room`."""
        dual, exact = self.dual, np.zeros(self.dual.size)
        if dual.hard and outward.max() > room:
            return math.inf
        w = self.best_w if w is None and self.view.l1 else w
        norm_squared = self.training.norm**2 if beta is None else beta @ scores
        norm_squared = float(norm_squared if w is None else w @ w)
        primal = Primal(dual, self.best_beta, w, norm_squared, scores, exact, np.empty(0))
        return dual.scale * primal.at(multipliers, separates=True).value


NO_INTERCEPT = "the problem has no intercept, so b must be 0"
# For a tube, a classifier and a region: where a row needs no slack, and where it needs some.
_SIDES = {
    (True, False): ("inside the tube, or on its other side", "outside the tube"),
    (False, True): ("outside the margin", "inside the margin or beyond it"),
    (False, False): ("inside the region", "outside the region"),
}
