"""The simplest thing to solve: a form, with no CVXPY program behind it."""

from typing import Any

from margins._base.arrays import Matrix, stored
from margins._certificate.certificate import Certified, certify
from margins._driver import starts
from margins._driver.run import Run
from margins._form.form import Candidate, Form
from margins._form.l1 import L1Form


class FormTask:
    """A form, where it starts, and how its candidates are certified.

    `points` are the rows of its Gram matrix, or None if those are not single points. `screen` is
    for a caller that needs no exact score of a row far on the safe side of the margin.
    """

    def __init__(self, form: Form, points: Matrix = None, screen: bool = False) -> None:
        self.form, self.points, self._screen = form, points, screen

    @property
    def large_route(self) -> str:
        """The route that does not go through CVXPY."""
        if isinstance(self.form, L1Form) and self.form.diagonal is None:
            return "highs"
        return "sparse" if self.form.gram.linear else "working_set"

    @property
    def size(self) -> tuple[int, int]:
        """The rows, and the matrix entries that a CVXPY solver would hold."""
        gram = self.form.gram
        return gram.n, stored(gram.X) + sum(gram.X.shape) if gram.linear else gram.n**2

    def start(self, warm_start: Any, run: Run) -> Candidate:
        """A feasible point, from the user's `warm_start` or from a candidate as it is."""
        if isinstance(warm_start, Candidate):
            return warm_start
        if warm_start is None:
            return starts.cold_start(self.form)
        return starts.warm_start(self.form, self.points, warm_start, run)

    def certify(self, candidate: Candidate, run: Run) -> Certified:
        return certify(self.form.using(run.cache), candidate, self._screen)
