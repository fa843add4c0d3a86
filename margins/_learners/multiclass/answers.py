"""The answers to the subproblems, held so that no support vector and no w is there twice."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask, Matrix, dense, frozen, stored
from margins._base.lazy import cached_property
from margins._driver import small_forms
from margins._driver.result import Report
from margins._form.form import Candidate
from margins._kernels.gram import Gram
from margins._kernels.kernels import Kernel, Precomputed
from margins._kernels.matrices import Definiteness
from margins._learners.multiclass.subproblems import Subproblems
from margins._model.functions import Expansion, Hyperplane, Lookup, decision_function
from margins._model.model import Heading
from margins._model.rules import Sign
from margins._solution import Named, Solution, Step, status_of

FIGURES = np.dtype(
    [("status", "S10"), ("gap", float), ("iterations", int), ("b", float), ("band", float)]
)
"""What is known of a subproblem at a glance. `band` is the value of f on its margin."""

_SMALL_WEIGHTS = 2**22  # numbers; up to here a linear model holds every w, which predicts sooner
_NOTHING: Any = None


@dataclass(frozen=True, eq=False)
class Entries:
    """Coefficients that are not 0, each with its row and the number of its subproblem."""

    rows: Indices
    numbers: Indices
    values: Floats


@dataclass(frozen=True, eq=False)
class Batch:
    """What the batch found of each subproblem, beside its coefficients."""

    solved: Mask
    """Whether it is proved optimal, or stationary where the kernel is not PSD."""
    bounds: Any
    intervals: Floats
    starts: Indices
    """Where its `scores` start. A pair has those of its first class's rows, then its second's."""
    scores: Floats
    radii: Floats
    definiteness: Definiteness
    late: Mask
    """Which of the `solved` have only the answer that they had when time was up."""
    solvers: tuple[str, ...] = ()
    """Against the rest, the method that found each answer."""

    def figures(self) -> Any:
        found, psd = np.zeros(len(self.solved), FIGURES), self.definiteness.psd
        primal, dual, levels = self.bounds["primal"], self.bounds["dual"], self.intervals.mean(2)
        size = np.where(self.solved, np.maximum(np.abs(primal), np.abs(dual)), 1.0)
        statuses = [status_of(proven=not late, expired=late, psd=psd) for late in (False, True)]
        found["status"] = np.where(self.late, statuses[1], statuses[0])
        found["gap"] = (primal - dual) / size if psd else math.nan
        found["iterations"] = self.bounds["steps"]
        found["b"] = levels.mean(axis=1) + 0.0 if levels.size else 0.0
        found["band"] = (levels[:, 0] - levels[:, 1]) / 2 if levels.shape[1] == 2 else 1.0
        return found


def figures_of(solution: Solution) -> Any:
    """A record of `FIGURES`."""
    iterations, band = sum(s.iterations for s in solution.steps), solution.values.get("rho", 1.0)
    return np.array(
        (solution.status, solution.certificate.gap, iterations, solution.b, band), FIGURES
    )


def without_vectors(solution: Solution) -> Solution:
    """The solution less its copy of the support vectors."""
    model = replace(solution.model, _function=_NOTHING)
    return replace(solution, model=model, support_vectors=None)


def _with_w(solution: Solution, w: Floats | None) -> Solution:
    values = {name: value for name, value in solution.values.items() if name != "w"}
    return replace(solution, _w=w, values=Named(values if w is None else {"w": w, **values}))


@dataclass(frozen=True, eq=False)
class Parts:
    """Every subproblem's answer. Its `Solution` is put together when it is asked for."""

    subproblems: Subproblems
    kernel: Kernel
    figures: Any
    support: Indices
    """The rows that are a support vector of any subproblem."""
    vectors: Matrix
    """Those rows of X; a precomputed X whole."""
    coefficients: Any
    """A CSR array with a row for each of them, and a column for each subproblem."""
    function: Hyperplane | Expansion | Lookup
    """Every f at once. It shares the arrays above."""
    batch: Batch | None
    apart: dict[int, Solution]
    """The answers that are not the batch's, without vectors and w."""

    @staticmethod
    def of(
        subproblems: Subproblems,
        X: Matrix,
        gram: Gram,
        batch: Batch | None,
        entries: list[Entries],
        apart: dict[int, Solution],
        w: Floats | None = None,
    ) -> "Parts":
        """Gather the batch's entries, its w if it has them, and the solutions found one by one."""
        figures = np.zeros(len(subproblems), FIGURES) if batch is None else batch.figures()
        for number, solution in apart.items():
            figures[number], rows = figures_of(solution), subproblems.rows(number)[solution.support]
            entries = [*entries, Entries(rows, np.full(len(rows), number), solution.dual_coef)]
        rows, numbers, values = map(
            np.concatenate, zip(*(vars(e).values() for e in entries), strict=True)
        )
        used = np.bincount(rows, minlength=gram.n) > 0
        support, places = frozen(np.flatnonzero(used)), (np.cumsum(used) - 1)[rows]
        positions = places.astype(np.int32), numbers.astype(np.int32)
        coefficients = sparse.csr_array((values, positions), shape=(len(support), len(figures)))
        coefficients, square = frozen(coefficients), isinstance(gram.kernel, Precomputed)
        vectors, b = X if square else frozen(X[support]), figures["b"].copy()
        folded = X.shape[1] * len(b) <= max(_SMALL_WEIGHTS, stored(vectors) + len(values))
        if gram.linear and (folded or apart or gram.shift.any() or w is not None):
            if batch is None:
                w = np.empty((X.shape[1], len(b)))
            elif w is None:
                w = np.ascontiguousarray(dense(gram.X[support].T @ coefficients))
            if batch is not None and gram.shift.any():  # it worked on X − shift
                moved = np.where(batch.solved, gram.shift @ w, 0.0)
                batch = replace(batch, intervals=batch.intervals - moved[:, None, None])
                b -= moved
            for number, solution in apart.items():
                w[:, number], apart[number] = solution.w, _with_w(solution, None)
        figures["b"] = b
        function = decision_function(
            gram.kernel, frozen(w), b, gram.n, support, coefficients, vectors
        )
        return Parts(
            subproblems,
            gram.kernel,
            figures,
            support,
            vectors,
            coefficients,
            function,
            batch,
            apart,
        )

    @cached_property
    def _by_column(self) -> Any:
        return self.coefficients.tocsc()

    def solution(self, number: int) -> Solution:
        """A subproblem's solution, in its own rows."""
        table, rows, b = self._by_column, self.subproblems.rows(number), self.function.b[number]
        column = slice(*table.indptr[number : number + 2])
        places, values = table.indices[column], frozen(table.data[column])
        support = rows.searchsorted(self.support[places])
        if isinstance(self.function, Lookup):
            vectors = self.vectors[np.ix_(rows[support], rows[: self.vectors.shape[1]])]
        else:
            vectors = frozen(self.vectors[places])
        w: Floats | None
        if isinstance(self.function, Hyperplane):
            w = frozen(self.function.w[:, number].copy())
        else:
            w = frozen(values @ vectors) if self.kernel == Hyperplane.kernel else None
        if (solution := self.apart.get(number)) is None:
            beta = np.bincount(support, values, len(rows)).astype(np.float64)
            return self._from_batch(number, rows, beta, w, vectors)
        function = decision_function(self.kernel, w, b, len(rows), support, values, vectors)
        model = replace(solution.model, _function=function)
        return replace(_with_w(solution, w), model=model, support_vectors=vectors)

    def _from_batch(
        self, number: int, rows: Indices, beta: Floats, w: Floats | None, vectors: Matrix
    ) -> Solution:
        batch, parts = self.batch, self.subproblems
        assert batch is not None
        known = batch.definiteness
        if parts.paired:
            classes = parts.classes[pair := parts.pairs[number]]
            places, signs = (
                np.argsort(parts.members(pair)),
                2.0 * (parts.codes[rows] == pair[1]) - 1,
            )
            solver, route, note = small_forms.SOLVER, "working_set", "in a batch of pairs"
        else:
            classes, places, signs = np.array([-1, 1]), rows, 1.0 * parts.labels(number, rows)
            solver, route, note = batch.solvers[number], "sparse", "in a batch of classes"
        scores, terms = batch.scores[batch.starts[number] + places], parts.terms(rows, signs)
        found = Candidate(beta, scores=scores), batch.intervals[number], batch.bounds[number]
        certified = small_forms.certified_from(terms, *found, known)
        status, gap, steps, _, _ = self.figures[number].tolist()
        if w is not None and not parts.paired:  # which is the method's own, and not Xᵀβ
            off = float(np.linalg.norm(w - beta[beta != 0] @ vectors))
            certificate = replace(certified.certificate, stationarity=off)
            certified = replace(certified, certificate=certificate)
        dual = certified.certificate.dual
        step = Step(solver, steps, 0.0, dual, gap, note)
        report = Report(status.decode(), certified.certificate, route, (step,))
        weighted = {} if parts.weights is None else {"sample_weight": parts.weights[rows]}
        learner = parts.learner._without_data(kernel=self.kernel, **parts.arguments, **weighted)
        model = partial(Heading().model, rule=Sign(classes))
        report = report if known.psd else report.without_bounds()
        reading = learner._read(terms, certified, w)
        return learner._solution(reading, certified, vectors, batch.radii[rows], model, report)
