"""The solution of a `Multiclass`: one for each two-class subproblem, and their joint model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from margins._base import formatting
from margins._base.arrays import Floats, Indices, Labels, Matrix
from margins._base.errors import warn
from margins._driver.settings import Settings
from margins._learners.multiclass.answers import Parts, figures_of
from margins._model.functions import Lookup
from margins._model.model import Heading, Model
from margins._solution import Named, Solution, Status


class Solutions(Mapping[Any, Solution]):
    """Each subproblem's solution, in the caller's rows. Those that it did not see have α = 0.

    Each is built when it is asked for, as n numbers for every pair would soon dwarf the data.
    """

    def __init__(self, parts: Parts, heading: Heading) -> None:
        self._parts, self._heading = parts, heading

    @property
    def _figures(self) -> Any:
        """A record of `FIGURES` for each."""
        return self._parts.figures

    def __getitem__(self, key: Any) -> Solution:
        subproblems = self._parts.subproblems
        number, n = subproblems.numbers[key], len(subproblems.codes)
        rows, solution = subproblems.rows(number), self._parts.solution(number)
        support = rows[solution.support]

        def on_all_rows(name: str, values: Any) -> Any:
            if name in ("w", "correlation") or np.shape(values) != rows.shape:
                return values
            return scattered(values, rows, n)

        function = solution.model._function
        if isinstance(function, Lookup):
            function = replace(function, width=n, support=support)
        return replace(
            solution,
            model=self._heading.given_to(replace(solution.model, _function=function)),
            alpha=scattered(solution.alpha, rows, n),
            slack=scattered(solution.slack, rows, n),
            support=support,
            free_support=rows[solution.free_support],
            bounded_support=rows[solution.bounded_support],
            multipliers=Named({k: on_all_rows(k, v) for k, v in solution.multipliers.items()}),
            values=Named({k: on_all_rows(k, v) for k, v in solution.values.items()}),
        )

    def __contains__(self, key: object) -> bool:
        return key in self._parts.subproblems.numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts.subproblems.keys)

    def __len__(self) -> int:
        return len(self._parts.subproblems)

    def __repr__(self) -> str:
        return f"<the solutions of {listed(list(self))}>"


@dataclass(frozen=True, eq=False, repr=False)
class MulticlassSolution:
    """What `Multiclass.solve` returns: each two-class problem's solution, and their joint model.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.Multiclass([[0], [4], [10]], ["a", "b", "c"], C=10).solve()
    >>> solution.status, list(solution.solutions)
    ('optimal', [('a', 'b'), ('a', 'c'), ('b', 'c')])
    >>> round(solution.solutions["a", "b"].margin, 3)
    2.0
    """

    model: Model
    """The model, which predicts new rows and can be saved."""
    solutions: Solutions
    """By (smaller label, larger label) for "ovo", and by label for "ovr"."""

    @property
    def status(self) -> Status:
        """The worst status among the subproblems."""
        return worst_status(self.solutions._figures)

    def predict(self, X: Any) -> Labels:
        """The label of each row, or a 0/1 matrix where a row may have several.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.Multiclass([[0], [2], [4]], ["a", "b", "c"]).solve().predict([[2], [9]]))
        ['b' 'c']
        """
        return self.model.predict(X)

    def decision_function(self, X: Any) -> Floats:
        """f(x) for each row, with a column for each subproblem in the order of `solutions`.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> import margins as mg
        >>> result = mg.Multiclass([[0], [2], [4]], ["a", "b", "c"]).solve()
        >>> print(result.decision_function([[0]]).round(3))
        [[-1. -1. -3.]]
        """
        return self.model.decision_function(X)

    def __repr__(self) -> str:
        parts = self.solutions._parts
        return (
            f"<Multiclass solution {self.status}: {len(parts.figures)} subproblems, largest gap "
            f"{parts.figures['gap'].max():.1e}, {len(parts.support)} of "
            f"{len(parts.subproblems.codes)} rows are support vectors>"
        )


def worst_status(figures: Any) -> Status:
    """The worst status among the subproblems."""
    order: tuple[Status, ...] = ("time_limit", "inaccurate", "stationary", "optimal")
    return next(status for status in order if status.encode() in figures["status"])


class CoefficientTable(NamedTuple):
    """The support vectors and coefficients of a solution, whether it has one function or many."""

    figures: Any
    """For each function, its status, gap, iterations, b and margin, as a record of `FIGURES`."""
    support: Indices
    vectors: Matrix
    """The rows `support` of X, unless it is precomputed."""
    coefficients: Any
    """A row for each support vector and a column for each function; sparse where there are many."""


def tabulated(solution: Solution | MulticlassSolution) -> CoefficientTable:
    """The table of any solution, at no cost however many subproblems it has."""
    if isinstance(solution, Solution):
        coefficients = solution.dual_coef[:, None]
        return CoefficientTable(
            figures_of(solution)[None], solution.support, solution.support_vectors, coefficients
        )
    parts = solution.solutions._parts
    return CoefficientTable(parts.figures, parts.support, parts.vectors, parts.coefficients)


def without_kernel_rows(solution: Solution | MulticlassSolution) -> Any:
    """The solution for a precomputed kernel, with no columns left in its `support_vectors`."""
    if isinstance(solution, Solution):
        return replace(solution, support_vectors=np.empty((len(solution.support), 0)))
    parts, heading = solution.solutions._parts, solution.solutions._heading
    parts = replace(parts, vectors=np.empty((parts.vectors.shape[0], 0)))
    return replace(solution, solutions=Solutions(parts, heading))


def scattered(values: Floats, rows: Indices, n: int) -> Floats:
    """n numbers: the values at these rows, and 0 elsewhere."""
    full = np.zeros(n)
    full[rows] = values
    return full


def listed(keys: list[Any]) -> str:
    """The first few keys of subproblems."""
    return formatting.listed(list(map(repr, keys)), most=5)


def warn_unless_all_optimal(figures: Any, keys: list[Any], settings: Settings) -> None:
    """One warning that names the subproblems that fell short, and says what to do."""
    explanations = {
        "time_limit": (
            f"stopped at the time limit of {settings.time_limit:g} s",
            "Allow more time",
        ),
        "inaccurate": ("are inaccurate", "Scale the features to [-1, 1], lower C, or raise tol"),
        "stationary": (
            "have a kernel that is not positive semidefinite, so each answer is a stationary "
            "point, which may not be the optimum",
            "A PSD kernel such as RBF gives a certified answer",
        ),
    }
    sentences = []
    for status, (finding, remedy) in explanations.items():
        if len(numbers := np.flatnonzero(figures["status"] == status.encode())):
            short = [keys[number] for number in numbers]
            gap = figures["gap"][numbers].max()
            if not np.isnan(gap):
                finding += f", with a certified gap of up to {gap:.1e} against tol={settings.tol:g}"
            sentences.append(
                f"{len(short)} of {len(figures)} subproblems {finding}: {listed(short)}. {remedy}."
            )
    if sentences:
        warn(" ".join(sentences))
