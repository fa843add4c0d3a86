"""What the learners without labels share: a region that holds all but a share ν of the rows."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from margins._base import inputs
from margins._base.arrays import ROUNDOFF, Floats, Indices
from margins._base.lazy import cp
from margins._form.form import Form
from margins._formulation.program import Line
from margins._model.functions import Function
from margins._model.model import Model
from margins._model.rules import Inside
from margins._problems.answers import Reading
from margins._problems.classic import Classic
from margins._solution import Solution

# Prediction sums in another order, and a kernel's values carry some error of their own.
_LINEAR_ROUNDINGS, _KERNEL_ROUNDINGS = 32, 1e4


@dataclass(frozen=True, eq=False, repr=False)
class Region(Classic):
    """The multipliers lie on a simplex, each capped at Cᵢ = weightᵢ/(ν·total weight)."""

    _: KW_ONLY
    nu: float = 0.5
    sample_weight: Any = None

    _task = "region"
    _costs: ClassVar[Floats]

    @property
    def _balanced(self) -> bool:
        return False

    def _check(self) -> None:
        weights = self._check_weights()
        self._set(nu=inputs.number(self.nu, "nu", above=0, most=1))
        self._set(_costs=weights / (self.nu * weights.sum()))

    def _simplex(self, alpha: Any) -> dict[str, Line]:
        return {
            "balance": Line(cp.sum(alpha) == 1, "Σᵢ αᵢ = 1"),
            "nonnegative_alpha": Line(alpha >= 0, "αᵢ ≥ 0"),
            "cap": Line(alpha <= self._costs, "αᵢ ≤ Cᵢ"),
        }

    def _simplex_dual(self, p: Floats, scale: float) -> Form:
        """The standard dual with β = α/scale."""
        return Form(
            self._gram,
            rows=np.arange(self._n),
            p=p,
            lo=np.zeros(self._n),
            hi=self._costs / scale,
            group=np.zeros(self._n, dtype=np.intp),
            sums=(1 / scale,),
            scale=scale,
        )

    def _rule(self, slack: Floats, bounded: Any, support: Indices, b: float) -> Inside:
        """A boundary just thick enough that only rows with α at its cap can fall outside."""
        size = abs(b) + float(np.abs(self._standard.p[support]).max(initial=0.0))
        roundings = _LINEAR_ROUNDINGS if self._gram.linear else _KERNEL_ROUNDINGS
        return Inside(
            float(np.delete(slack, bounded).max(initial=0.0)) + roundings * ROUNDOFF * size
        )

    def _predictor(self, affine: Any) -> Function:
        """f, from w·φ(x) + b."""
        function: Function = affine
        return function

    @abstractmethod
    def _shape(self, b: float, w: Floats | None, norm: float) -> dict[str, Any]:
        """The values that describe the region."""

    def _model(self, reading: Reading) -> Model:
        rule = self._rule(reading.slack, reading.at_cap, reading.support, reading.b)
        return self._data.heading.model(self._predictor(reading.function), rule)

    def _own_values(self, reading: Reading) -> dict[str, Any]:
        return self._shape(reading.b, reading.w, reading.certified.norm)

    def _edited(self, solution: Solution) -> tuple[Model, dict[str, Any]]:
        rule = self._rule(solution.slack, solution.bounded_support, solution.support, solution.b)
        model = self._data.heading.model(self._predictor(solution.model._function), rule)
        return model, self._shape(solution.b, solution._w, solution._training.norm)

    def _constants(self) -> list[str]:
        return [f"Cᵢ = row i's share of the weight / ν, ν = {self.nu:g}"]
