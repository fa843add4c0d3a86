"""The answers to the subproblems, held so that no support vector and no w is there twice."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask, Matrix, dense, frozen, stored
from margins._base.lazy import cached_property
from margins._form.form import Candidate
from margins._kernels.gram import Gram
from margins._kernels.kernels import Kernel, Precomputed
from margins._kernels.matrices import Definiteness
from margins._model.functions import Expansion, Hyperplane, Lookup
from margins._model.record import plain_settings
from margins._multiclass.subproblems import Subproblems
from margins._problems.fitting import answered, form_of
from margins._solution import Named, Solution, Step, status_of
from margins._solve import whole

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
    """What the batch found of each pair, beside its coefficients."""

    solved: Mask
    """Whether it is proved optimal, or stationary where the kernel is not PSD."""
    bounds: Any
    intervals: Floats
    starts: Indices
    """Where its `scores` start: those of its first class's rows, then of its second's."""
    scores: Floats
    radii: Floats
    definiteness: Definiteness
    late: Mask
    """Which of the `solved` have only the answer that they had when time was up."""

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
    ) -> "Parts":
        """Gather the batch's entries and the solutions that were found one by one."""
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
        function: Any = Expansion(gram.kernel, vectors, coefficients, b)
        folded = X.shape[1] * len(b) <= max(_SMALL_WEIGHTS, stored(vectors) + len(values))
        if square:
            function = Lookup(gram.n, support, coefficients, b)
        elif gram.linear and (folded or apart or gram.shift.any()):
            w = np.empty((X.shape[1], len(b)))
            if batch is not None:  # which worked on X − shift
                w = np.ascontiguousarray(dense(gram.X[support].T @ coefficients))
                moved = np.where(batch.solved, gram.shift @ w, 0.0)
                batch = replace(batch, intervals=batch.intervals - moved[:, None, None])
                b -= moved
            for number, solution in apart.items():
                w[:, number], apart[number] = solution.w, _with_w(solution, None)
            function = Hyperplane(frozen(w), b)
        figures["b"] = frozen(b)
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
        if (solution := self.apart.get(number)) is None:
            beta = np.bincount(support, values, len(rows)).astype(np.float64)
            solution = self._from_batch(number, rows, beta)
        function: Any
        if isinstance(self.function, Lookup):
            vectors = self.vectors[np.ix_(rows[support], rows[: self.vectors.shape[1]])]
            function = Lookup(len(rows), support, values, np.array(b))
        else:
            vectors = frozen(self.vectors[places])
            function = Expansion(self.kernel, vectors, values, np.array(b))
        if self.kernel == Hyperplane.kernel:
            folded = isinstance(self.function, Hyperplane)
            w = frozen(self.function.w[:, number].copy() if folded else values @ vectors)  # type: ignore[union-attr]
            solution, function = _with_w(solution, w), Hyperplane(w, np.array(b))
        model = replace(solution.model, _function=function)
        return replace(solution, model=model, support_vectors=vectors)

    def _from_batch(self, number: int, rows: Indices, beta: Floats) -> Solution:
        batch, parts = self.batch, self.subproblems
        assert batch is not None
        order = np.argsort(parts.members(parts.pairs[number]))
        candidate = Candidate(beta, scores=batch.scores[batch.starts[number] + order])
        outline, known = parts.outline(rows, parts.labels(number, rows)), batch.definiteness
        bounds, intervals = batch.bounds[number], batch.intervals[number]
        certified = whole.certified_from(form_of(outline), candidate, intervals, bounds, known)
        status, gap, steps, _, _ = self.figures[number].tolist()
        step = Step(whole.SOLVER, steps, 0.0, float(bounds["dual"]), gap, "in a batch of pairs")
        solution = answered(outline, certified, step, "working_set")
        certificate, made = solution.certificate, solution._training
        settings = {**made.settings, **plain_settings({"kernel": self.kernel})}
        return replace(
            solution,
            status=status.decode(),
            certificate=certificate if known.psd else replace(certificate, dual=gap, gap=gap),
            model=replace(solution.model, training=None),
            _training=replace(made, kernel=self.kernel, radii=batch.radii[rows], settings=settings),
        )
