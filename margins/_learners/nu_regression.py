"""ν regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.lazy import cp
from margins._form.terms import RowTerms
from margins._learners.reading import Reading
from margins._learners.tube import Tube
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace, Program, program


@dataclass(frozen=True, eq=False, repr=False)
class NuRegression(Tube):
    """The ν-support vector regression, which chooses the width ε of its tube itself.

        minimise    ½‖w‖² + Σ Cᵢ (νε + ξᵢ)
        subject to  |yᵢ − (w·φ(xᵢ) + b)| ≤ ε + ξᵢ,   ξᵢ ≥ 0,   ε ≥ 0

    Cᵢ is C times the row's sample weight. The solution has ε as `values["epsilon"]`.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        The number to predict for each row.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.
    nu : float, default 0.5
        At most this share of the rows lie outside the tube. It is above 0, and at most 1.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.NuRegression([[0], [0], [1], [1]], [-1, 1, 1, 3], C=100).solve()
    >>> print(solution.w.round(3), round(solution.values["epsilon"], 3))
    [2.] 1.0
    """

    _: KW_ONLY
    nu: float = 0.5

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self._set(nu=inputs.number(self.nu, "nu", above=0, most=1))

    @property
    def _budget(self) -> float:
        """The price of ε, which is also the total of all multipliers."""
        return self.nu * float(self._costs.sum())

    def _primal(self, space: PrimalSpace) -> Program:
        w, epsilon = space.w, cp.Variable(name="epsilon")
        slack = cp.Variable(self._n, name="slack")
        value = cp.sum_squares(w) / 2 + self._budget * epsilon + self._costs @ slack
        return program(
            Line(cp.Minimize(value), "½‖w‖² + Σᵢ Cᵢ (νε + ξᵢ)"),
            {"w": w, "b": space.b, "epsilon": epsilon, "slack": slack},
            **self._within_tube(space, epsilon, slack),
            nonnegative_epsilon=Line(epsilon >= 0, "ε ≥ 0"),
        )

    def _dual(self, space: DualSpace) -> Program:
        fit, variables, constraints = self._dual_parts(space)
        total = cp.sum(variables["alpha"] + variables["alpha_star"])
        return program(
            Line(cp.Maximize(fit.cvxpy), fit.formula),
            variables,
            **constraints,
            total=Line(total <= self._budget, "Σᵢ (αᵢ + αᵢ*) ≤ ν Σᵢ Cᵢ"),
        )

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        # Each side holds half the budget. The two multipliers are b + ε and b − ε.
        half = self.nu * float((self.C * weights).sum()) / 2
        return self._two_sided(y, weights, 0.0, sums=(half, -half))

    def _own_values(self, reading: Reading) -> dict[str, Any]:
        epsilon = max(float(reading.intercepts[0] - reading.intercepts[1]) / 2, 0.0)
        return {**super()._own_values(reading), "epsilon": epsilon}

    def _multipliers(self, reading: Reading, side: str) -> dict[str, Any]:
        if side == "dual":
            return {**reading.multipliers(side), "total": self._own_values(reading)["epsilon"]}
        # Where ε = 0 a row may hold both α and α*. Their common part belongs to ε ≥ 0.
        margin = reading.multipliers(side)["margin"]
        common = margin.min(axis=0)
        return {
            "margin": margin - common,
            "nonnegative_slack": reading.caps - reading.alpha,
            "nonnegative_epsilon": 2 * float(common.sum()),
        }

    def _constants(self) -> list[str]:
        return [*super()._constants(), f"ν = {self.nu:g}"]
