"""A solution beside the rows that it was fitted to: what explanations and pictures both show."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._analysis.exact import as_solution
from margins._base.arrays import Floats, Mask
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._learners.view import View, linear_w, training
from margins._model.record import plain_settings
from margins._solution import Solution, in_memory

_ON_THE_MARGIN = 1e-6  # against the size of the targets, a row this near its margin is on it


@dataclass(frozen=True, eq=False)
class SolvedProblem:
    """A problem and its solution. Each row's constraint is that its `room` + slack ≥ 0."""

    problem: Any
    solution: Solution

    @staticmethod
    def of(problem: Any, solution: Any = None, *, rowwise: bool = True) -> "SolvedProblem":
        """Solve the problem, or check that the given solution is one of it."""
        view = View.of(problem, rowwise=rowwise)
        if solution is None:
            return SolvedProblem(problem, in_memory(problem.solve()))
        if not isinstance(solution := in_memory(as_solution(solution)), Solution):
            raise InputError(
                f"solution is a {type(solution).__name__}. Pass the result of a solve, or nothing."
            )
        if difference := SolvedProblem(problem, solution)._difference():
            raise InputError(
                f"the solution is not one of {problem!r}: it has {difference}. Pass the problem "
                "that was solved, or leave the solution out."
            )
        return SolvedProblem(problem, view.own(solution))

    @cached_property
    def view(self) -> View:
        return View(self.problem)

    @property
    def ball(self) -> bool:
        """Whether f is R² − ‖φ(x) − c‖², and so not linear in φ."""
        return "radius_squared" in self.solution.values

    @property
    def w(self) -> Floats | None:
        """The w of f(x) = w·x + b, where f is that."""
        return None if self.ball else linear_w(self.solution)

    @property
    def edited(self) -> bool:
        return self.view.rowwise and training(self.solution).beta is None

    @cached_property
    def f(self) -> Floats:
        """f(xᵢ)"""
        return self.solution.decision_function(self.view.X)

    @property
    def level(self) -> float:
        """Half the band in units of f: 1 or ρ for a classifier, ε for a tube, 0 for a region."""
        if self.view.classifier:
            return float(self.solution.values.get("rho", 1.0))
        return float(self.solution.values.get("epsilon", self.view.argument("epsilon", 0.0)))

    @cached_property
    def measure(self) -> Floats:
        """yᵢf(xᵢ) for a classifier, yᵢ − f(xᵢ) for a tube, f(xᵢ) for a region."""
        if self.view.classifier:
            return self.view.y * self.f
        return self.view.y - self.f if self.view.tube else self.f

    @cached_property
    def room(self) -> Floats:
        """How far each row is on the safe side of its margin, in units of f."""
        if self.view.tube:
            return self.level - np.abs(self.measure)
        return self.measure - self.level

    @cached_property
    def tolerance(self) -> float:
        """Room within this of 0 counts as none."""
        if self.view.classifier:
            return _ON_THE_MARGIN * self.level
        if self.view.tube:
            return _ON_THE_MARGIN * float(np.ptp(self.view.y) or abs(self.view.y[0]))
        return _ON_THE_MARGIN * float(np.abs(self.f).max() + abs(self.solution.b))

    @property
    def short(self) -> Mask:
        """The rows that need slack. One of weight 0 needs none."""
        return (self.room < -self.tolerance) & (self.view.form.cap[: len(self.f)] > 0)

    def _difference(self) -> str | None:
        solution, trained = self.solution, training(self.solution)
        kernels = self.view.argument("kernels")  # of which the solution has a weighted sum
        kernel = trained.settings.get("kernels") if kernels else repr(trained.kernel)
        same = kernel == repr(kernels) if kernels else trained.kernel == self.view.kernel
        if trained.learner != self.view.name or not same:
            return f"the learner {trained.learner} and the kernel {kernel}"
        vectors = solution.support_vectors[: len(solution.support)]
        if (len(solution.alpha), vectors.shape[1]) != self.view.X.shape:
            return f"{len(solution.alpha)} rows of {vectors.shape[1]} features"
        if abs(self.view.X[solution.support] - vectors).sum():
            return "other rows"
        for name in ("C", "tau", "p"):
            if trained.settings.get(name) != plain_settings({name: self.view.argument(name)}).get(
                name
            ):
                return f"another {name}"
        if not self.view.rowwise or (beta := self.view.beta(solution)) is None:
            return None
        dual = self.view.form
        if not math.isclose(trained.capacity, float(dual.cap.sum()), rel_tol=1e-12):
            return "another nu, loss or set of weights"
        needed = 0.0 if dual.hard else np.maximum(-self.room, 0.0)
        size = abs(solution.b) + self.level + float(np.abs(self.f).max())
        signs_differ = (dual.sign * beta).min() < -_ON_THE_MARGIN * solution.alpha.max()
        if np.abs(needed - solution.slack).max() > _ON_THE_MARGIN * size or (
            signs_differ and solution.certificate.dual_feasibility == 0
        ):
            return "other rows, targets or arguments"
        return None
