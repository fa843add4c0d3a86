"""The one-class machine."""

from dataclasses import dataclass

import numpy as np

from margins._base.arrays import Floats
from margins._base.lazy import cp
from margins._certificate.certificate import Certified
from margins._driver.run import Run
from margins._form.terms import RowTerms
from margins._learners.reading import object_to_zero, vanishes
from margins._learners.region import Region
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace, Program, program


@dataclass(frozen=True, eq=False, repr=False)
class OneClass(Region):
    """The one-class SVM, which finds a region that holds all but a share ν of the rows.

    It parts those rows from the origin of the feature space, by as wide a margin as it can:

        minimise    ½‖w‖² + b + Σ Cᵢ ξᵢ
        subject to  w·φ(xᵢ) + b ≥ −ξᵢ,   ξᵢ ≥ 0

    Cᵢ is the row's share of the total weight, over ν. The model predicts +1 inside and −1 outside.
    To find anomalies in a raw table, use `tune(X, task="novelty")`, which also chooses the kernel.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        The rows, as numbers. There are no labels.
    kernel : Kernel
        Linear by default, whose region is a half-space. `RBF` gives one that surrounds the rows.
    nu : float
        At most this share of the training rows lie outside, and at least this share are support
        vectors. It is 0.5 by default.
    sample_weight : array
        How much each row counts.

    Examples
    --------
    >>> import margins as mg
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> solution = mg.OneClass(X, kernel=mg.RBF(gamma=0.5), nu=0.1).solve()
    >>> solution.predict([[0.5, 0.5], [4, 4]]).tolist()
    [1, -1]
    """

    def _primal(self, space: PrimalSpace) -> Program:
        w, b, slack = space.w, space.b, cp.Variable(self._n, name="slack")
        value = cp.sum_squares(w) / 2 + b + self._costs @ slack
        return program(
            Line(cp.Minimize(value), "½‖w‖² + b + Σᵢ Cᵢ ξᵢ"),
            {"w": w, "b": b, "slack": slack},
            margin=Line(space.f >= -slack, f"{space.formula} ≥ −ξᵢ"),
            nonnegative_slack=Line(slack >= 0, "ξᵢ ≥ 0"),
        )

    def _dual(self, space: DualSpace) -> Program:
        alpha = cp.Variable(self._n, name="alpha")
        objective = Line(cp.Maximize(-space.squared_norm(alpha) / 2), f"−½ {space.formula('αᵢ')}")
        return program(objective, {"alpha": alpha}, **self._simplex(alpha))

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        return self._on_simplex(np.zeros(len(weights)), weights, scale=1.0)

    def _region(self, b: float, w: Floats | None, norm: float) -> dict[str, float]:
        return {"rho": -b}

    def _check_answer(self, certified: Certified, run: Run) -> None:
        if vanishes(self._standard, certified, run):
            object_to_zero(
                f"with nu = {self.nu:g} the rows surround the origin of the feature space, so the "
                "optimum has w = 0 and any boundary would be noise. Use the RBF kernel or "
                "EnclosingBall, or raise nu.",
                run,
            )
