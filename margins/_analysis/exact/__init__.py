"""Answers in fractions, checked against every KKT condition with no tolerance."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from margins._analysis.exact import kernel
from margins._analysis.exact.active_set import minimised
from margins._analysis.exact.data import RationalData
from margins._analysis.exact.linear_algebra import Fractions, fractions, require_affordable
from margins._analysis.exact.optima import Optima
from margins._base.arrays import Labels, dense
from margins._base.errors import AbsentError, SolverError
from margins._base.lazy import cached_property
from margins._driver.settings import Settings
from margins._kernels.kernels import map_width
from margins._learners.fitting import solved
from margins._learners.view import View
from margins._notation.document import Display, Explanation, Paragraph
from margins._notation.formula import named, number
from margins._notation.numbers import long_vector

__all__ = ["Exact", "as_solution", "checked", "exact", "minimiser"]

_MOST_WEIGHTS = 1000  # columns of a feature map over which w is worked out
_MOST_SHOWN = 30  # entries of a vector in a notebook
_LONGEST_SHOWN = 10**12  # a notebook shows a fraction with more digits as a decimal


@dataclass(frozen=True, eq=False, repr=False)
class Exact:
    """The optimum of a small problem in fractions. `exact` returns one.

    Attributes
    ----------
    alpha : tuple of Fraction
        The multiplier of each row. For regression it is the size of α − α*.
    b : Fraction
        The intercept, which is the middle of `b_interval`.
    b_interval : pair of Fraction
        Every b between these two is optimal.
    dual_coef : tuple of Fraction
        The signed coefficient of each support vector in f.
    objective : Fraction
        The optimal value of the primal, and of the dual.
    margin : float
        1/‖w‖, which is seldom a fraction.
    slack : tuple of Fraction
        By how much each row misses its constraint.
    support : tuple of int
        The rows whose entry in this `alpha` is not 0.
    """

    alpha: tuple[Fraction, ...]
    b: Fraction
    b_interval: tuple[Fraction, Fraction]
    dual_coef: tuple[Fraction, ...]
    objective: Fraction
    margin: float
    slack: tuple[Fraction, ...]
    support: tuple[int, ...]
    _data: RationalData
    _beta: Fractions

    @property
    def w(self) -> tuple[Fraction, ...]:
        """The weight vector, over the columns of the kernel's `feature_map`."""
        if self._w is None:
            raise AbsentError(
                f"with {self._data.view.kernel!r}, w cannot be written as a short vector of "
                "fractions. Use alpha, or solve().w. For a polynomial kernel, explain(problem) "
                "writes out w with its roots."
            )
        return self._w

    @property
    def b_unique(self) -> bool:
        """Whether `b_interval` is one point."""
        return self.b_interval[0] == self.b_interval[1]

    @property
    def alpha_unique(self) -> bool:
        """False where other multipliers give the same w."""
        return self._optima[0]

    @property
    def essential_support(self) -> tuple[int, ...]:
        """The rows whose α is above 0 in every optimum."""
        return self._optima[1]

    @property
    def possible_support(self) -> tuple[int, ...]:
        """The rows whose α is above 0 in some optimum."""
        return self._optima[2]

    def decision_function(self, X: Any) -> Fractions:
        """The value f(x) of each row, as a `Fraction`.

        Parameters
        ----------
        X : array of shape (m, d)
            The rows, as numbers, fractions or strings such as "1/3".

        Examples
        --------
        >>> import margins as mg
        >>> print(*mg.exact(mg.HardMargin([[0], [3]], [-1, 1])).decision_function([[1], [2]]))
        -1/3 1/3
        """
        data = self._data
        rows = fractions(dense(data.view.new_rows(X)))
        return np.asarray(
            kernel.values(data.view.kernel, rows, data.X) @ data.view.by_row(self._beta) + self.b
        )

    def predict(self, X: Any) -> Labels:
        """Your own label for each row, or for regression f(x) as a `Fraction`.

        Parameters
        ----------
        X : array of shape (m, d)
            The rows, as numbers, fractions or strings such as "1/3".

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.exact(mg.HardMargin([[0], [3]], ["no", "yes"])).predict([[1], [2]]))
        ['no' 'yes']
        """
        f, view = self.decision_function(X), self._data.view
        return view.classes[(f > 0).astype(np.intp)] if view.classifier else f

    def __repr__(self) -> str:
        def vector(values: tuple[Fraction, ...]) -> str:
            return f"({', '.join(map(str, values))})"

        others = "" if self.b_unique else "  (not unique: any b from {} to {})"
        lines = [
            ("alpha", vector(self.alpha) + ("" if self.alpha_unique else "  (not unique)")),
            *([] if self._w is None else [("w", vector(self._w))]),
            ("b", f"{self.b}{others.format(*self.b_interval)}"),
            ("objective", self.objective),
        ]
        return "\n".join(f"{name:<9} = {value}" for name, value in lines)

    def _repr_markdown_(self) -> str:
        vectors = {"α": self.alpha} | ({} if self._w is None else {"w": self._w})
        lines = [line for name, values in vectors.items() for line in _typeset(name, values)]
        for name, value in (("b", self.b), (named("objective"), self.objective)):
            lines.append(("", f"{name} {'=' if _is_short(value) else '≈'} {_brief(value)}"))
        notes = ["Other multipliers $α$ give the same $w$."] * (not self.alpha_unique)
        if not self.b_unique:
            notes.append("Every ${} ≤ b ≤ {}$ is optimal.".format(*map(_brief, self.b_interval)))
        if any("≈" in formula or "…" in formula for _, formula in lines):
            notes.append("This is shortened. Print the answer for every fraction in full.")
        return Explanation((Display(lines), *map(Paragraph, notes)))._repr_markdown_()

    @cached_property
    def _w(self) -> tuple[Fraction, ...] | None:
        data, view = self._data, self._data.view
        if (map_width(view.kernel, view.X) or math.inf) > _MOST_WEIGHTS:
            return None
        return kernel.weights(view.kernel, data.X, data.view.by_row(self._beta))

    @cached_property
    def _optima(self) -> tuple[bool, tuple[int, ...], tuple[int, ...]]:
        """Another optimum has the same w and sum, and differs only in the rows on the margin."""
        data, beta = self._data, self._beta
        tight = (data.negative_gradient(beta) == self.b) & (data.diagonal == 0)
        ends = data.lo, data.hi
        low, high = (data.view.by_row(np.where(tight, end, beta)) for end in ends)
        loose, start = np.flatnonzero(low < high), data.view.by_row(beta)
        essential, possible, unique = start != 0, start != 0, True
        if loose.size:
            equations = data.K[np.ix_(loose, loose)]
            equations = np.vstack([equations, *[0 * equations[0] + 1] * data.view.intercept])
            optima = Optima(equations, start[loose], low[loose], high[loose])
            unique, essential[loose], possible[loose] = optima.survey()
        always, ever = (tuple(np.flatnonzero(rows).tolist()) for rows in (essential, possible))
        return unique, always, ever


def _is_short(value: Fraction) -> bool:
    return max(abs(value.numerator), value.denominator) < _LONGEST_SHOWN


def _brief(value: Fraction) -> str:
    return number(value if _is_short(value) else float(value))


def _typeset(name: str, values: tuple[Fraction, ...]) -> list[tuple[str, str]]:
    entries = [*map(_brief, values[:_MOST_SHOWN]), *"…" * (len(values) > _MOST_SHOWN)]
    return long_vector(name, entries, "=" if all(map(_is_short, values[:_MOST_SHOWN])) else "≈")


def exact(problem: Any) -> Exact:
    """Solve a small problem in fractions, as one would by hand.

    The answer is checked against every KKT condition in exact arithmetic. A float is read as it is
    written, so 0.1 is 1/10. Give a third as `Fraction(1, 3)` or "1/3".

    Parameters
    ----------
    problem : HardMargin, SoftMargin, Regression or Quantile
        It may have up to 300 rows, 300 features and 60 free support vectors. Its kernel's values
        must be rational: linear, polynomial, mapped or precomputed, or arithmetic on those.

    Returns
    -------
    Exact
        It has `alpha`, `w`, `b` and `objective`, and says whether other optima exist.

    Examples
    --------
    >>> import margins as mg
    >>> mg.exact(mg.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    alpha     = (1/4, 0, 1/4)
    w         = (1/2, 1/2)
    b         = -2
    objective = 1/4
    """
    data = RationalData(View.of(problem))
    data.warn_of_rounding()
    return checked(data, minimiser(data))


def as_solution(answer: Any) -> Any:
    """An exact answer as a `Solution` with the same α. Anything else passes through."""
    if not isinstance(answer, Exact):
        return answer
    return answer._data.view.solved_from(answer._beta.astype(float), "exact")


def minimiser(data: RationalData) -> Fractions:
    """Start from the numerical answer's bound sets, and pivot in fractions to an optimal β."""
    view, sign = data.view, data.sign
    numerical = solved(view.problem, Settings(tol=1e-9, progress=False), quiet=True, small=True)
    require_affordable(len(numerical.free_support), data.bits)
    beta = view.beta(numerical)
    sizes = np.zeros(len(sign)) if beta is None else np.abs(beta)
    start = np.where(sizes >= view.form.cap, data.cap, fractions(sizes))
    return minimised(data, sign * start)


def checked(data: RationalData, beta: Fractions) -> Exact:
    """The answer that β gives, if its primal and dual objectives are equal."""
    low = high = Fraction(0)
    if data.view.intercept:
        descent = data.negative_gradient(beta)
        low, high = max(descent[beta < data.hi]), min(descent[beta > data.lo])
    b, scores = (low + high) / 2, data.scores(beta)[data.rows]
    slack = np.maximum(-data.sign * (data.p + scores + b), 0 * beta)
    norm_squared = beta @ scores
    primal = norm_squared / 2 + data.loss(slack)
    dual = -data.p @ beta - norm_squared / 2 - data.diagonal @ beta**2 / 2
    sums_to_zero = not data.view.intercept or beta.sum() == 0
    in_box = (data.lo <= beta).all() and (beta <= data.hi).all()
    # For a feasible pair, equal objectives are complementary slackness in every row.
    if not (sums_to_zero and in_box and primal == dual):
        raise SolverError("the answer failed its exact check. Use problem.solve().")
    coefficients = data.view.by_row(beta)
    support = np.flatnonzero(coefficients)
    return Exact(
        alpha=tuple(np.abs(coefficients)),
        b=b,
        b_interval=(low, high),
        dual_coef=tuple(coefficients[support]),
        objective=Fraction(primal),
        margin=1 / math.sqrt(norm_squared) if float(norm_squared) else math.inf,
        slack=tuple(data.view.by_row(slack)),
        support=tuple(support.tolist()),
        _data=data,
        _beta=beta,
    )
