"""What the regression learners share: a tube of half-width ε around f."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Floats
from margins._base.lazy import cp
from margins._form.terms import RowTerms, one_sided
from margins._learners.learner import Costed
from margins._learners.reading import Reading
from margins._learners.textbook_learner import TextbookLearner
from margins._model.model import Model
from margins._model.rules import Rule, Value
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace
from margins._solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Tube(Costed, TextbookLearner):
    """Each row has two multipliers: α for lying above the tube, and α* for lying below it."""

    _task = "tube"

    def _within_tube(self, space: PrimalSpace, epsilon: Any, slack: Any) -> dict[str, Line]:
        """The primal's constraints. `margin` has a row for above and a row for below."""
        error = self.y - space.f
        return {
            "margin": Line(
                cp.vstack([error - slack, -error - slack]) <= epsilon,
                f"|yᵢ − ({space.formula})| ≤ ε + ξᵢ",
            ),
            "nonnegative_slack": Line(slack >= 0, "ξᵢ ≥ 0"),
        }

    def _dual_parts(self, space: DualSpace) -> tuple[Line, dict[str, Any], dict[str, Line]]:
        """The value, the variables and the constraints that both duals have."""
        above, below = cp.Variable(self._n, name="alpha"), cp.Variable(self._n, name="alpha_star")
        both = cp.vstack([above, below])
        value = Line(
            self.y @ (above - below) - space.squared_norm(above - below) / 2,
            f"Σᵢ yᵢ (αᵢ − αᵢ*) − ½ {space.formula('(αᵢ − αᵢ*)')}",
        )
        constraints = {
            "balance": Line(cp.sum(above - below) == 0, "Σᵢ (αᵢ − αᵢ*) = 0"),
            "nonnegative_alpha": Line(both >= 0, "αᵢ, αᵢ* ≥ 0"),
            "cap": Line(both <= np.tile(self._costs, (2, 1)), "αᵢ, αᵢ* ≤ Cᵢ"),
        }
        return value, {"alpha": above, "alpha_star": below}, constraints

    def _two_sided(
        self, y: Floats, weights: Floats, epsilon: float, sums: tuple[float, ...]
    ) -> RowTerms:
        """The terms for β = (α, −α*), with one sum for all or one for each side."""
        sign, group = np.repeat([1.0, -1.0], len(y)), np.repeat([0, len(sums) - 1], len(y))
        box = one_sided(sign, np.tile(self.C * weights, 2))
        return RowTerms(epsilon * sign - np.tile(y, 2), *box, group, sums, per_row=2)

    def _rule(self, reading: Reading) -> Rule:
        return Value()

    def _own_values(self, reading: Reading) -> dict[str, Any]:
        above, below = np.abs(reading.by_row(reading.beta))
        return {"alpha": above, "alpha_star": below}

    def _edited(self, solution: Solution) -> tuple[Model, dict[str, Any]]:
        sides = solution.multipliers.get("margin", ())
        if np.shape(sides) != (2, self._n):
            return solution.model, {}
        return solution.model, dict(zip(("alpha", "alpha_star"), sides, strict=True))

    def _constants(self) -> list[str]:
        return [
            f"Cᵢ = {self.C:g}" + ("" if self.sample_weight is None else " × the weight of row i")
        ]
