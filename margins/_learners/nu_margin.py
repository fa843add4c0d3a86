"""The ν classifier."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError, warn
from margins._base.lazy import cp
from margins._certificate.certificate import Certified
from margins._driver.plan import solve_form
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._form.form import Form
from margins._form.terms import RowTerms, one_sided
from margins._learners.classification import Classification
from margins._learners.reading import Reading, object_to_zero, vanishes
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace, Program, program

_LARGE_C = 100.0  # for rows of norm 1; beyond, ν hardly falls while the margin shrinks


@dataclass(frozen=True, eq=False, repr=False)
class NuMargin(Classification):
    """The ν-support vector classifier, which takes a share ν of the rows in place of a price C.

        minimise    ½‖w‖² − νρ + Σ Cᵢ ξᵢ
        subject to  yᵢ (w·φ(xᵢ) + b) ≥ ρ − ξᵢ,   ξᵢ ≥ 0,   ρ ≥ 0

    Cᵢ is the row's share of the total weight. The margin is ρ/‖w‖, and the solution has ρ as
    `values["rho"]`.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        Two distinct labels of any type. The larger one is the positive class.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    nu : float, default 0.5
        At most this share of the rows need slack, and at least this share are support vectors. It
        may be up to twice the smaller class's share of the weight.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.
    class_weight : dict or "balanced", optional
        A weight for each label. "balanced" gives every class the same total weight.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.NuMargin([[0], [1], [3], [4]], [-1, -1, 1, 1], nu=0.25).solve()
    >>> print(solution.support, round(solution.margin, 3))
    [1 2] 1.0
    """

    _: KW_ONLY
    nu: float = 0.5
    sample_weight: Any = None
    class_weight: Any = None

    _nu: ClassVar[float]

    def _check_arguments(self) -> None:
        self._set(nu=inputs.number(self.nu, "nu", above=0))

    def _check_against_rows(self) -> None:
        super()._check_against_rows()
        self._set(_nu=self._feasible_nu(_largest_nu(self._signs, self._weights)))

    @property
    def _costs(self) -> Floats:
        return np.asarray(self._weights / self._weights.sum())

    def _feasible_nu(self, largest: float) -> float:
        if self.nu > largest * (1 + 1e-15):
            raise InputError(
                f"nu is {self.nu:g}, which is infeasible: the largest feasible nu is {largest}, "
                "twice the smaller class's share of the weight. Lower nu, or use class_weight."
            )
        return self.nu

    def _primal(self, space: PrimalSpace) -> Program:
        w, rho, slack = space.w, cp.Variable(name="rho"), cp.Variable(self._n, name="slack")
        value = cp.sum_squares(w) / 2 - self._nu * rho + self._costs @ slack
        return program(
            Line(cp.Minimize(value), "½‖w‖² − νρ + Σᵢ Cᵢ ξᵢ"),
            {"w": w, "b": space.b, "rho": rho, "slack": slack},
            margin=Line(self._signed(space.f) >= rho - slack, f"yᵢ ({space.formula}) ≥ ρ − ξᵢ"),
            nonnegative_slack=Line(slack >= 0, "ξᵢ ≥ 0"),
            nonnegative_rho=Line(rho >= 0, "ρ ≥ 0"),
        )

    def _dual(self, space: DualSpace) -> Program:
        alpha = cp.Variable(self._n, name="alpha")
        value = -space.squared_norm(self._signed(alpha)) / 2
        return program(
            Line(cp.Maximize(value), f"−½ {space.formula('αᵢ yᵢ')}"),
            {"alpha": alpha},
            balance=self._balance(alpha),
            total=Line(cp.sum(alpha) >= self._nu, "Σᵢ αᵢ ≥ ν"),
            nonnegative_alpha=Line(alpha >= 0, "αᵢ ≥ 0"),
            cap=Line(alpha <= self._costs, "αᵢ ≤ Cᵢ"),
        )

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        # Each class holds ν/2 of α. The two multipliers are b + ρ and b − ρ.
        nu, box = self._feasible_nu(_largest_nu(y, weights)), one_sided(y, weights / weights.sum())
        return RowTerms(np.zeros(len(y)), *box, (y > 0).astype(np.intp), (-nu / 2, nu / 2))

    def _band(self, values: Mapping[str, Any]) -> float:
        return float(values.get("rho", 1.0))

    def _own_values(self, reading: Reading) -> dict[str, Any]:
        return {"rho": float(reading.intercepts[0] - reading.intercepts[1]) / 2}

    def _multipliers(self, reading: Reading, side: str) -> dict[str, Any]:
        rho = self._own_values(reading)["rho"]
        own = {"total": rho} if side == "dual" else {"nonnegative_rho": 0.0}
        return {**reading.multipliers(side), **own}

    def _check_answer(self, certified: Certified, run: Run) -> None:
        form, small = self._standard, f"nu = {self.nu:g} is too small for classes that overlap"
        if vanishes(form, certified, run):
            object_to_zero(
                f"{small} this much: the optimum has w = 0 and no margin, so any classifier would "
                f"be noise. Raise nu{self._useful_nu(run)}.",
                run,
            )
        elif not run.proves(certified) and form.fades(
            certified.candidate.beta, certified.certificate.dual
        ):
            warn(
                f"{small} this much: the margin is lost in rounding, so this classifier is mostly "
                f"noise. Raise nu{self._useful_nu(run)}."
            )

    def _useful_nu(self, run: Run) -> str:
        """A soft margin with the costs C·Cᵢ is this classifier with ν = Σα/C. Take a large C."""
        form, gram = self._standard, self._gram
        C = _LARGE_C * np.count_nonzero(self._costs) / (float(np.mean(gram.radii**2)) or 1.0)
        soft = Form.of(self._unit_margin(form.sign, C * form.cap), gram)
        float32 = Settings(1e-2, run.seconds_left, memory=run.memory, progress=False, polish=False)
        found = solve_form(soft, None, own := Run(replace(float32, allow_indefinite=True)))
        # At the optimum, Σα = ‖w‖² + C Σ Cᵢξᵢ. No ν above Σ Cᵢξᵢ has w = 0.
        nu = math.ceil(100 * (found.certificate.primal + found.norm**2 / 2) / C) / 100
        feasible = _largest_nu(self._signs, self._weights)
        return f" to {nu:g} or more" if own.proves(found) and self.nu < nu <= feasible else ""

    def _constants(self) -> list[str]:
        return [f"ν = {self._nu:g}", "Cᵢ = row i's share of the weight"]


def _largest_nu(y: Floats, weights: Floats) -> float:
    return float(2 * min(weights[y == side].sum() for side in (-1, 1)) / weights.sum())


class CappedNuMargin(NuMargin):
    """A `NuMargin` that takes the largest feasible ν in place of one that is too large."""

    def _feasible_nu(self, largest: float) -> float:
        return min(self.nu, largest)
