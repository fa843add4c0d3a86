"""A warm start for each subproblem, from an earlier solution or model of many classes."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Matrix, dense, stack
from margins._base.errors import InputError
from margins._kernels.duplicates import first_equal_row
from margins._learners.multiclass.solution import MulticlassSolution
from margins._learners.multiclass.subproblems import Subproblems
from margins._model.functions import Hyperplane, Lookup
from margins._model.model import Model
from margins._model.rules import EachLabel, Largest, Value, Vote
from margins._solution import Solution


class Earlier:
    """Subproblems are matched by their labels, and support vectors to rows by their values."""

    def __init__(self, given: Any, parts: Subproblems, X: Matrix, square: bool) -> None:
        self.parts, self.X = parts, X
        self.found = given.solutions._parts if isinstance(given, MulticlassSolution) else None
        model = given if self.found is None else given.model
        keys: list[Any] = []
        alike = Vote if parts.paired else Largest | EachLabel
        if isinstance(model, Model) and isinstance(model._rule, alike):
            labels = np.asarray(model.classes).tolist()
            keys = list(combinations(labels, 2)) if parts.paired else labels
        self.numbers = np.array([parts.numbers.get(key, -1) for key in keys], np.intp)
        """For each earlier subproblem, its number here or −1."""
        if not (self.numbers >= 0).any():
            raise InputError(
                f"warm_start is {given!r}, which does not have this problem's subproblems. Use the "
                "solution or the model of a Multiclass with the same classes and strategy."
            )
        self.model, function = model, model._function
        if isinstance(function, Lookup) != square or (not square and function.width != X.shape[1]):
            raise InputError(
                f"warm_start was fitted to {function.width} columns, which are not the "
                f"{X.shape[1]} of X. Use a solution or a model of the same features."
            )

    def part(self, number: int) -> Solution | Model | None:
        """The start of one subproblem, if there is one."""
        if not len(same := np.flatnonzero(self.numbers == number)):
            return None
        if self.found is not None:
            return self.found.solution(int(same[0]))
        function, column = self.model._function, same[0]
        b = np.array(function.b[column])
        if isinstance(function, Hyperplane):
            return Model(Hyperplane(function.w[:, column], b), Value(), None)
        if isinstance(function, Lookup) and self.parts.paired:  # a pair numbers its rows afresh
            return None
        coefficients = dense(function.coefficients[:, [column]]).ravel()
        return Model(replace(function, coefficients=coefficients, b=b), Value(), None)

    def coefficients(self) -> Any:
        """A sparse array with a column of β for each subproblem, or None where only w is known."""
        function, found, n = self.model._function, self.found, self.X.shape[0]
        if found is None and isinstance(function, Hyperplane):
            return None
        held: Any = function if found is None else found
        table = sparse.coo_array(held.coefficients)
        if isinstance(function, Lookup):  # a row's values change with the others: use numbers
            rows = function.support
        else:
            equal = first_equal_row(stack([self.X, held.vectors]))
            rows = equal[n:]
            if found is not None:  # copies of a row keep their own coefficients, if none has moved
                stayed = (found.support < n) & (equal[np.minimum(found.support, n - 1)] == rows)
                rows = np.where(stayed, found.support, rows)
        rows, numbers, values = rows[table.row], self.numbers[table.col], table.data
        if found is not None and (old := found.subproblems.arguments.get("C")):
            # Multipliers at their bound must follow it: a start that leaves them gains nothing.
            ratio = self.parts.arguments.get("C", old) / old
            bounded = np.bincount(table.col, np.abs(values) >= old, table.shape[1]) > 0
            values = values * np.where(bounded[table.col], ratio, min(ratio, 1.0))
        kept = (rows < n) & (numbers >= 0)
        positions = rows[kept], numbers[kept]
        return sparse.csr_array((values[kept], positions), shape=(n, len(self.parts)))
