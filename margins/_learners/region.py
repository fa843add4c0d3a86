"""What the learners without labels share: a region that holds all but a share ν of the rows."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import ROUNDOFF, Floats, Indices
from margins._base.lazy import cp
from margins._form.terms import RowTerms
from margins._learners.reading import Reading
from margins._learners.textbook_learner import TextbookLearner
from margins._model.model import Model
from margins._model.rules import Inside, Rule
from margins._modelling.program import Line
from margins._solution import Solution

# Prediction sums in another order, and a kernel's values carry some error of their own.
_LINEAR_ROUNDINGS, _KERNEL_ROUNDINGS = 32, 1e4


@dataclass(frozen=True, eq=False, repr=False)
class Region(TextbookLearner):
    """The multipliers lie on a simplex, each capped at Cᵢ = weightᵢ/(ν·total weight)."""

    _: KW_ONLY
    nu: float = 0.5
    sample_weight: Any = None

    _task = "region"

    @property
    def _free_intercept(self) -> bool:
        return False

    @property
    def _costs(self) -> Floats:
        return np.asarray(self._weights / (self.nu * self._weights.sum()))

    def _check_arguments(self) -> None:
        self._set(nu=inputs.number(self.nu, "nu", above=0, most=1))

    def _check_against_rows(self) -> None:
        self._check_weights()

    def _simplex(self, alpha: Any) -> dict[str, Line]:
        return {
            "balance": Line(cp.sum(alpha) == 1, "Σᵢ αᵢ = 1"),
            "nonnegative_alpha": Line(alpha >= 0, "αᵢ ≥ 0"),
            "cap": Line(alpha <= self._costs, "αᵢ ≤ Cᵢ"),
        }

    def _on_simplex(self, p: Floats, weights: Floats, scale: float) -> RowTerms:
        """The terms for β = α/scale."""
        lo, hi = np.zeros(len(p)), weights / (self.nu * weights.sum()) / scale
        return RowTerms(p, lo, hi, np.zeros(len(p), np.intp), (1 / scale,), scale=scale)

    def _inside(self, slack: Floats, bounded: Any, support: Indices, b: float) -> Inside:
        """A boundary just thick enough that only rows with α at its cap can fall outside."""
        size = abs(b) + float(np.abs(self._standard.p[support]).max(initial=0.0))
        roundings = _LINEAR_ROUNDINGS if self._gram.linear else _KERNEL_ROUNDINGS
        return Inside(
            float(np.delete(slack, bounded).max(initial=0.0)) + roundings * ROUNDOFF * size
        )

    @abstractmethod
    def _region(self, b: float, w: Floats | None, norm: float) -> dict[str, Any]:
        """The values that describe the region."""

    def _rule(self, reading: Reading) -> Rule:
        return self._inside(reading.slack, reading.at_cap, reading.support, reading.b)

    def _own_values(self, reading: Reading) -> dict[str, Any]:
        return self._region(reading.b, reading.w, reading.norm)

    def _edited(self, solution: Solution) -> tuple[Model, dict[str, Any]]:
        rule = self._inside(solution.slack, solution.bounded_support, solution.support, solution.b)
        model = self._data.heading.model(self._predictor(solution.model._function), rule)
        return model, self._region(solution.b, solution._w, solution._training.norm)

    def _constants(self) -> list[str]:
        return ["Cᵢ = row i's share of the weight / ν", f"ν = {self.nu:g}"]
