"""The soft-margin classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._form.form import Form
from margins._form.l1 import L1Form
from margins._form.terms import RowTerms
from margins._kernels.kernels import Linear
from margins._learners.classification import Classification
from margins._learners.reading import Reading
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace, Program, program


@dataclass(frozen=True, eq=False, repr=False)
class SoftMargin(Classification):
    """The soft-margin support vector classifier, for two classes that may overlap.

    It finds the widest band between the classes, and pays for each row that is inside the band or
    on its wrong side:

        minimise    ½‖w‖² + Σ Cᵢ ξᵢ
        subject to  yᵢ (w·φ(xᵢ) + b) ≥ 1 − ξᵢ,   ξᵢ ≥ 0

    The slack ξᵢ is by how much row i misses its margin. Cᵢ is C times the row's sample weight and
    its class weight. For more than two classes, use `Multiclass`.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows: an array, a list of rows or of dicts, a pandas, polars or Arrow table, a
        SciPy sparse matrix, or a Dask array or frame. It is copied, and never changed.
    y : array of shape (n,)
        Two distinct labels of any type. The larger one is the positive class.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    C : float, default 1.0
        The price of slack. A larger C gives a narrower band with fewer rows inside it.
    loss : "hinge" or "squared_hinge", default "hinge"
        The hinge loss charges Cᵢ ξᵢ, and the squared hinge loss charges Cᵢ ξᵢ².
    penalty : "l2" or "l1", default "l2"
        "l1" puts ‖w‖₁ in place of ½‖w‖², which sets some weights to 0. It needs the linear kernel.
    fit_intercept : bool, default True
        Whether to learn b. Otherwise b = 0.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.
    class_weight : dict or "balanced", optional
        A weight for each label. "balanced" gives every class the same total weight.

    Examples
    --------
    >>> import margins as mg
    >>> problem = mg.SoftMargin([[1, 1], [3, 3], [0, 0], [4, 5]], ["no", "yes", "no", "yes"], C=10)
    >>> solution = problem.solve()
    >>> print(solution.status, solution.w.round(3), round(solution.b, 3))
    optimal [0.5 0.5] -2.0
    >>> print(solution.predict([[0, 1], [5, 5]]))
    ['no' 'yes']
    """

    _: KW_ONLY
    C: float = 1.0
    loss: str = "hinge"
    penalty: str = "l2"
    fit_intercept: bool = True
    sample_weight: Any = None
    class_weight: Any = None

    _rowwise = True

    def _check_arguments(self) -> None:
        if isinstance(self.C, float) and np.isposinf(self.C):
            raise InputError("C is infinite, which allows no slack. Use HardMargin for that.")
        self._set(
            C=inputs.number(self.C, "C", above=0),
            loss=inputs.choice(self.loss, "loss", ("hinge", "squared_hinge")),
            penalty=inputs.choice(self.penalty, "penalty", ("l2", "l1")),
            fit_intercept=inputs.flag(self.fit_intercept, "fit_intercept"),
        )
        if self.penalty == "l1" and not isinstance(self.kernel, Linear):
            raise InputError(
                f"penalty='l1' needs the entries of w, which {self.kernel!r} does not have. Use "
                "the linear kernel, or penalty='l2'."
            )

    @property
    def _costs(self) -> Floats:
        return self.C * self._weights

    @property
    def _form_class(self) -> type[Form]:
        return L1Form if self.penalty == "l1" else Form

    @property
    def _takes_partitions(self) -> bool:
        return self.penalty == "l2"

    @property
    def _free_intercept(self) -> bool:
        return self.fit_intercept

    def _primal(self, space: PrimalSpace) -> Program:
        w, slack = space.w, cp.Variable(self._n, name="slack")
        hinge = self.loss == "hinge"
        penalty = Line(cp.sum_squares(w) / 2, "½‖w‖²")
        if self.penalty == "l1":
            penalty = Line(cp.norm1(w), "‖w‖₁")
        loss = Line(self._costs @ slack, "Σᵢ Cᵢ ξᵢ")
        if not hinge:
            loss = Line(self._costs @ cp.square(slack), "Σᵢ Cᵢ ξᵢ²")
        return program(
            Line(cp.Minimize(penalty.cvxpy + loss.cvxpy), f"{penalty.formula} + {loss.formula}"),
            {"w": w, "b": space.b, "slack": slack},
            penalty.cvxpy if hinge else None,
            margin=Line(self._signed(space.f) >= 1 - slack, f"yᵢ ({space.formula}) ≥ 1 − ξᵢ"),
            nonnegative_slack=Line(slack >= 0, "ξᵢ ≥ 0") if hinge else None,
        )

    def _dual(self, space: DualSpace) -> Program:
        alpha = cp.Variable(self._n, name="alpha")
        value, formula = cp.sum(alpha), "Σᵢ αᵢ"
        cap: Line | None = Line(alpha <= self._costs, "αᵢ ≤ Cᵢ")
        correlation = None
        if self.penalty == "l2":
            value -= space.squared_norm(self._signed(alpha)) / 2
            formula += f" − ½ {space.formula('αᵢ yᵢ')}"
        else:
            bounded = cp.abs(space.weights(self._signed(alpha))) <= 1
            correlation = Line(bounded, "‖Σᵢ αᵢ yᵢ xᵢ‖∞ ≤ 1")
        if self.loss == "squared_hinge":
            value -= self._standard.d @ cp.square(alpha) / 2
            formula += " − ¼ Σᵢ αᵢ² / Cᵢ"
            absent = np.flatnonzero(self._costs == 0)
            cap = Line(alpha[absent] <= 0, "Cᵢ = 0 ⇒ αᵢ ≤ 0") if absent.size else None
        return program(
            Line(cp.Maximize(value), formula),
            {"alpha": alpha},
            balance=self._balance(alpha),
            nonnegative_alpha=Line(alpha >= 0, "αᵢ ≥ 0"),
            cap=cap,
            correlation=correlation,
        )

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        terms = self._unit_margin(y, cap=self.C * weights)
        return terms if self.loss == "hinge" else terms.with_squared_slack()

    def _multipliers(self, reading: Reading, side: str) -> dict[str, Any]:
        named = reading.multipliers(side)
        if side == "dual" and reading.w is not None and self.penalty == "l1":
            named["correlation"] = np.abs(reading.w)
        if side == "dual" and self.loss == "squared_hinge" and not self._costs.all():
            named["cap"] = reading.slack[self._costs == 0]
        return named

    def _constants(self) -> list[str]:
        equal = bool((self._costs == self.C).all())
        return [f"Cᵢ = {self.C:g}" + ("" if equal else " × the weight of row i")]
