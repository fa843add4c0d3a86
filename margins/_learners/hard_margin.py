"""The hard-margin classifier."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, dense
from margins._base.errors import NotSeparableError, SolverError
from margins._base.formatting import named_rows
from margins._base.lazy import cp
from margins._certificate.certificate import Certified
from margins._driver import separability
from margins._driver.run import Run
from margins._form.terms import RowTerms
from margins._learners.classification import Classification
from margins._modelling.features import DualSpace
from margins._modelling.program import Line, PrimalSpace, Program, program


@dataclass(frozen=True, eq=False, repr=False)
class HardMargin(Classification):
    """The hard-margin support vector classifier, for two classes that can be separated.

    It finds the widest band between the classes that has no row inside:

        minimise    ½‖w‖²
        subject to  yᵢ (w·φ(xᵢ) + b) ≥ 1

    Where there is no such band, solving raises `NotSeparableError` with a proof.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        Two distinct labels of any type. The larger one is the positive class.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    fit_intercept : bool, default True
        Whether to learn b. Otherwise b = 0.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.HardMargin([[1, 1], [3, 3], [0, 0], [4, 5]], [-1, 1, -1, 1]).solve()
    >>> print(solution.w.round(3), round(solution.b, 3), round(solution.margin, 3))
    [0.5 0.5] -2.0 1.414
    >>> print(solution.support)
    [0 1]
    """

    _: KW_ONLY
    fit_intercept: bool = True

    def _check_arguments(self) -> None:
        self._set(fit_intercept=inputs.flag(self.fit_intercept, "fit_intercept"))

    def _check_against_rows(self) -> None:
        self._set(_weights=self._data.weights())

    @property
    def _free_intercept(self) -> bool:
        return self.fit_intercept

    def _primal(self, space: PrimalSpace) -> Program:
        return program(
            Line(cp.Minimize(cp.sum_squares(space.w) / 2), "½‖w‖²"),
            {"w": space.w, "b": space.b},
            margin=Line(self._signed(space.f) >= 1, f"yᵢ ({space.formula}) ≥ 1"),
        )

    def _dual(self, space: DualSpace) -> Program:
        alpha = cp.Variable(self._n, name="alpha")
        value = cp.sum(alpha) - space.squared_norm(self._signed(alpha)) / 2
        return program(
            Line(cp.Maximize(value), f"Σᵢ αᵢ − ½ {space.formula('αᵢ yᵢ')}"),
            {"alpha": alpha},
            balance=self._balance(alpha),
            nonnegative_alpha=Line(alpha >= 0, "αᵢ ≥ 0"),
        )

    def _terms(self, y: Floats, weights: Floats) -> RowTerms:
        return self._unit_margin(y, cap=np.full(len(y), np.inf))

    def _check_solvable(self, run: Run) -> None:
        if not self._gram.definiteness.psd:
            return
        verdict = separability.decide(self._standard, run)
        if verdict.proof is not None:
            raise NotSeparableError(self._describe(verdict.proof), verdict.proof)
        run.known_feasible = verdict.separable

    def _check_answer(self, certified: Certified, run: Run) -> None:
        known = run.known_feasible
        if math.isfinite(certified.certificate.primal) or (known and run.expired()):
            return
        # Along the ray through any feasible α, the dual reaches (Σα)²/(2‖w‖²).
        beta = certified.candidate.beta
        total, lower = float(np.abs(beta).sum()), certified.certificate.dual
        noise = float(np.abs(beta) @ self._standard.score_error(beta, None))
        bound = math.sqrt(max(2 * (total - lower), 0.0) + noise) / total if total else math.inf
        finding = "the classes are separable, but" if known else "separability is undecided:"
        raise SolverError(
            f"{finding} no solver found a separating hyperplane within its "
            f"{'time' if run.expired() else 'work'} limit, and any margin is at most {bound:.3g}. "
            "Use SoftMargin, or scale the features."
        )

    def _describe(self, proof: Floats) -> str:
        if not self.fit_intercept:
            return (
                "the classes are not separable by a hyperplane through the origin: a weighted mean "
                f"of y·φ(x) over {self._named(proof > 0)} is 0. Use fit_intercept=True, or "
                "SoftMargin."
            )
        negative, positive = ((proof > 0) & (self._signs == side) for side in (-1, 1))
        point = "one point of the feature space"
        if self._gram.linear and self.X.shape[1] <= 6:
            mean = proof[positive] @ dense(self.X[np.flatnonzero(positive)])
            point = f"the point ({', '.join(f'{x:.6g}' for x in mean)})"
        copies = self._gram.first_equal_row[proof > 0]
        remedy = "or drop one of these identical rows" if np.ptp(copies) == 0 else (
            "or a kernel such as RBF"
        )  # fmt: skip
        return (
            f"the classes are not separable: {point} lies in both convex hulls "
            f"({self._named(negative)} and {self._named(positive)}). Use SoftMargin, {remedy}."
        )

    def _named(self, chosen: np.ndarray) -> str:
        rows, origin = np.flatnonzero(chosen), self._data.origin
        return named_rows((rows if origin is None else origin[rows]).tolist())
