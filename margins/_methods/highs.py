"""A linear program in HiGHS, which can be stopped by Ctrl-C or the clock."""

import math
import threading
import time
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from margins._base.arrays import Floats
from margins._base.threads import interruptibly
from margins._methods.method import Budget

_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",  # it finds little here, and cannot be interrupted
}


class LinearProgram:
    """Minimise cost·x, with x within `box` and Ax within `sides`. Each is (lower, upper)."""

    def __init__(
        self,
        cost: Floats,
        box: tuple[Floats, Floats],
        A: Any,
        sides: tuple[Floats, Floats],
        **options: Any,
    ) -> None:
        lp, A = highspy.HighsLp(), sparse.csc_array(A)
        lp.num_row_, lp.num_col_ = A.shape
        lp.col_cost_, (lp.col_lower_, lp.col_upper_), (lp.row_lower_, lp.row_upper_) = (
            cost,
            box,
            sides,
        )
        matrix = lp.a_matrix_
        matrix.start_, matrix.index_, matrix.value_ = A.indptr, A.indices, A.data
        self._highs = highspy.Highs()
        self._set(**_OPTIONS, **options)
        self._highs.passModel(lp)
        self._stops = stops = list[threading.Event]()  # one for each solve
        for callback in (self._highs.cbIpmInterrupt, self._highs.cbSimplexInterrupt):
            callback.subscribe(lambda event: event.interrupt(stops[-1].is_set()))

    def _set(self, **options: Any) -> None:
        for name, value in options.items():
            status = self._highs.setOptionValue(name, value)
            assert status == highspy.HighsStatus.kOk, name

    def solve(self, solver: str, budget: Budget, deadline: float = math.inf) -> tuple[int, str]:
        """(iterations, status). HiGHS runs on another thread, while this one listens."""
        self._set(solver=solver)

        def enough() -> bool:
            budget.show(np.inf, 0)
            return budget.expired() or time.monotonic() > deadline

        def work(stop: threading.Event) -> None:
            self._stops.append(stop)
            self._highs.run()

        interruptibly(work, enough)
        info = self._highs.getInfo()
        iterations = max(info.ipm_iteration_count, 0) + max(info.simplex_iteration_count, 0)
        return iterations, self._highs.modelStatusToString(self._highs.getModelStatus()).lower()

    def values(self) -> tuple[Floats, Floats]:
        """x and the multipliers of the rows, as HiGHS left them."""
        solution = self._highs.getSolution()
        return np.array(solution.col_value), np.array(solution.row_dual)
