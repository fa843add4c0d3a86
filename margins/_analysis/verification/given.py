"""The parts of an answer, as a user or a fitted estimator gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._analysis.exact import as_solution
from margins._base import inputs
from margins._base.arrays import Floats, Matrix, dense
from margins._base.errors import InputError
from margins._kernels.kernels import Precomputed, map_width
from margins._kernels.products import kernel_product
from margins._learners.baselines import LinearClassifier
from margins._learners.view import View, linear_w
from margins._solution import Solution


@dataclass(frozen=True, eq=False)
class Given:
    """None stands for a part that is left to be derived, and NaN for such an entry of α."""

    w: Floats | None
    b: float | None
    alpha: Floats | None

    @property
    def blank(self) -> bool:
        return (
            self.w is None
            and self.b is None
            and (self.alpha is None or bool(np.isnan(self.alpha).all()))
        )


def explicit_features(view: View) -> Matrix:
    """The coordinates that w is given in."""
    if view.linear:
        return view.X
    if map_width(view.kernel, view.X):
        return view.kernel.feature_map(view.X)
    raise InputError(f"there is no explicit w with {view.kernel!r}. Give alpha and b.")


def read_parts(view: View, w: Any, b: Any, alpha: Any) -> Given:
    """Check each part's length and numbers."""
    if w is not None:
        w, width = inputs.floats(w, "w").ravel(), explicit_features(view).shape[1]
        if len(w) != width:
            raise InputError(f"w has {len(w)} entries, but there are {width} features.")
    if b is not None:
        b = inputs.number(np.ravel(b)[0] if np.shape(b) == (1,) else b, "b")
    if alpha is not None:
        entries = inputs.per_row(alpha, "alpha", view.n).astype(object)
        left_open = np.array([entry is None for entry in entries])
        alpha = inputs.floats(np.where(left_open, 0, entries), "alpha")
        alpha[left_open] = np.nan
    return Given(w, b, alpha)


def read_estimator(view: View, estimator: Any) -> tuple[Given, list[str]]:
    """The parts that a fitted estimator holds, and notes on how its own problem differs."""
    if isinstance(solution := as_solution(getattr(estimator, "solution_", estimator)), Solution):
        signed = np.bincount(solution.support, solution.dual_coef, len(solution.alpha))
        alpha = signed if view.tube else solution.alpha
        return read_parts(view, linear_w(solution), solution.b, alpha), []
    if isinstance(estimator, LinearClassifier):
        return read_parts(view, estimator.w, estimator.b, None), []
    kind = type(estimator).__name__
    if not hasattr(estimator, "intercept_") or np.size(estimator.intercept_) != 1:
        raise InputError(
            f"this {kind} is not a fitted SVM with one decision function. Fit an SVC or a "
            "LinearSVC to two classes, or give the parts by name, as in verify(problem, w=…, b=…)."
        )
    if "nu" in estimator.get_params() and not view.tube:
        raise InputError(
            f"{kind} rescales its answer, so it cannot be checked. Give w, b or alpha."
        )
    if view.classifier:
        theirs, ours = np.asarray(getattr(estimator, "classes_", ())).tolist(), view.classes
        if theirs != ours.tolist():
            raise InputError(
                f"the {kind} has the labels {theirs}, and the problem {ours.tolist()}."
            )
    b = float(np.ravel(estimator.intercept_)[0])
    if hasattr(estimator, "dual_coef_"):
        given = Given(None, b, _multipliers(view, estimator, b))
    else:
        given = read_parts(view, dense(estimator.coef_), b, None)
    return given, _differences(view, estimator)


def _multipliers(view: View, estimator: Any, b: float) -> Floats:
    support, coefficients = estimator.support_, dense(estimator.dual_coef_).ravel()
    same = estimator.shape_fit_ == view.X.shape
    if same:
        rows = dense(view.X[:: -(-view.n // 20)])
        if isinstance(view.kernel, Precomputed):
            ours = rows[:, support] @ coefficients + b
        else:
            ours = kernel_product(view.kernel, rows, view.X[support], coefficients) + b
        theirs = getattr(estimator, "decision_function", estimator.predict)(rows)
        same = np.abs(ours - theirs).max() <= 1e-4 * (np.abs(ours).max() + abs(b))
    if not same:
        raise InputError(
            f"the {type(estimator).__name__} was not fitted to this problem's rows with "
            f"{view.kernel!r}. Give both the same rows and kernel, and gamma as a number."
        )
    signed = np.bincount(support, coefficients, view.n).astype(np.float64)
    return signed * view.y if view.classifier else signed


def _differences(view: View, estimator: Any) -> list[str]:
    kind, notes = type(estimator).__name__, []
    for name in ("C", "loss", "penalty", "epsilon", "fit_intercept"):
        theirs, ours = estimator.get_params().get(name), view.argument(name)
        if None not in (theirs, ours) and theirs != ours:
            notes.append(f"The {kind} has {name} = {theirs!r}, but the problem has {ours!r}.")
    if hasattr(estimator, "intercept_scaling") and estimator.fit_intercept:
        notes.append(
            f"{kind} penalises b like a weight, so it solves a slightly different problem."
        )
    return notes
