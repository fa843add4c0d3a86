"""The smallest enclosing ball, also called the support vector data description."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._form.terms import RowTerms
from margins._kernels.kernels import Precomputed
from margins._learners.region import Region
from margins._model.functions import Ball
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace, Program, program
from margins._modelling.space import Space


@dataclass(frozen=True, eq=False, repr=False)
class EnclosingBall(Region):
    """The smallest ball in feature space that holds all but a share ν of the rows.

    It is also called support vector data description (SVDD), and serves to detect anomalies.

        minimise    R² + Σ Cᵢ ξᵢ
        subject to  ‖φ(xᵢ) − c‖² ≤ R² + ξᵢ,   ξᵢ ≥ 0

    Cᵢ is the row's share of the total weight, over ν, and f(x) = R² − ‖φ(x) − c‖². The model
    predicts +1 inside the ball and −1 outside. The unknowns are w = 2c and b = R² − ‖c‖², in which
    the constraints are linear. The solution's `values` hold "radius_squared" and, for the linear
    kernel, "center".

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ. It cannot be `Precomputed`.
    nu : float, default 0.5
        At most this share of the rows lie outside. It is above 0, and at most 1.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.

    Examples
    --------
    >>> import margins as mg
    >>> ball = mg.EnclosingBall([[0, 1], [4, 1], [2, 2]], nu=0.1).solve()
    >>> print(ball.values["center"].round(3), round(ball.values["radius_squared"], 3))
    [2. 1.] 4.0
    >>> print(ball.predict([[2, 0], [9, 9]]))
    [ 1 -1]
    """

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if isinstance(self.kernel, Precomputed):
            raise InputError(
                "EnclosingBall needs k(x, x) to predict a new row, and precomputed values do not "
                "include it. Use Custom(function), or OneClass, which is the same where k(x, x) "
                "is constant."
            )

    def _primal(self, space: PrimalSpace) -> Program:
        w, b, slack = space.w, space.b, cp.Variable(self._n, name="slack")
        radius_squared = cp.sum_squares(w) / 4 + b
        return program(
            Line(cp.Minimize(radius_squared + self._costs @ slack), "¼‖w‖² + b + Σᵢ Cᵢ ξᵢ"),
            {"w": w, "b": b, "slack": slack},
            margin=Line(
                space.f >= self._gram.diagonal - slack, f"{space.formula} ≥ k(xᵢ, xᵢ) − ξᵢ"
            ),
            nonnegative_slack=Line(slack >= 0, "ξᵢ ≥ 0"),
        )

    def _dual(self, space: DualSpace) -> Program:
        alpha = cp.Variable(self._n, name="alpha")
        value = self._gram.diagonal @ alpha - space.squared_norm(alpha)
        objective = Line(cp.Maximize(value), f"Σᵢ αᵢ k(xᵢ, xᵢ) − {space.formula('αᵢ')}")
        return program(objective, {"alpha": alpha}, **self._simplex(alpha))

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        return self._on_simplex(-self._gram.diagonal, weights, scale=0.5)

    def _predictor(self, affine: Any) -> Ball:
        return Ball(self.kernel, affine)

    def _band(self, values: Mapping[str, Any]) -> float:
        return math.nan

    def _decision(self, space: Space, X: Any) -> Any:
        return super()._decision(space, X) - self.kernel._diagonal(self._new_rows(X))

    def _region(self, b: float, w: Floats | None, norm: float) -> dict[str, Any]:
        centre = {} if w is None else {"center": w / 2}
        return {"radius_squared": max(b + norm**2 / 4, 0.0), **centre}

    def _constants(self) -> list[str]:
        return [*super()._constants(), "the centre is w/2", "R² = b + ¼‖w‖²"]
