"""ε-insensitive regression."""

from dataclasses import KW_ONLY, dataclass

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.lazy import cp
from margins._form.terms import RowTerms
from margins._learners.tube import Tube
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace, Program, program


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Tube):
    """Support vector regression, with the ε-insensitive loss.

    It finds the flattest function that fits y to within ε, and pays for each row that it misses:

        minimise    ½‖w‖² + Σ Cᵢ ξᵢ
        subject to  |yᵢ − (w·φ(xᵢ) + b)| ≤ ε + ξᵢ,   ξᵢ ≥ 0

    Cᵢ is C times the row's sample weight.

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
    epsilon : float, default 0.1
        Half the width of the tube around the function, in the units of y. A row inside is free.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.Regression([[0], [1], [2]], [0, 2, 4], C=100, epsilon=0.5).solve()
    >>> print(solution.w.round(3), solution.predict([[3]]).round(3))
    [1.5] [5.]
    """

    _: KW_ONLY
    epsilon: float = 0.1

    _takes_partitions = True

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self._set(epsilon=inputs.number(self.epsilon, "epsilon", least=0))

    def _primal(self, space: PrimalSpace) -> Program:
        w, slack = space.w, cp.Variable(self._n, name="slack")
        return program(
            Line(cp.Minimize(cp.sum_squares(w) / 2 + self._costs @ slack), "½‖w‖² + Σᵢ Cᵢ ξᵢ"),
            {"w": w, "b": space.b, "slack": slack},
            **self._within_tube(space, self.epsilon, slack),
        )

    def _dual(self, space: DualSpace) -> Program:
        fit, variables, constraints = self._dual_parts(space)
        width = self.epsilon * cp.sum(variables["alpha"] + variables["alpha_star"])
        objective = Line(cp.Maximize(fit.cvxpy - width), f"{fit.formula} − ε Σᵢ (αᵢ + αᵢ*)")
        return program(objective, variables, **constraints)

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        return self._two_sided(y, weights, self.epsilon, sums=(0.0,))

    def _constants(self) -> list[str]:
        return [*super()._constants(), f"ε = {self.epsilon:g}"]
