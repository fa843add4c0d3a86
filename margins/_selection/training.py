"""Fitting one setting: from raw rows to a model that carries its preprocessing."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Matrix, dense
from margins._base.errors import InputError, warn
from margins._base.formatting import named_rows
from margins._base.lazy import cached_property
from margins._driver.settings import Settings
from margins._kernels.kernels import RBF, Kernel, Linear, Precomputed
from margins._model.libsvm_rows import first_index_of
from margins._model.model import Heading, Model
from margins._model.preprocessing import Preprocessing
from margins._model.raw_rows import for_raw_rows, has_probabilities
from margins._selection import probabilities
from margins._selection.folds import LEAST_SAMPLE, Fold, sample
from margins._selection.learners import REMEDY, BoundLearner, OutOfTime, solve_before, without_noise
from margins._selection.preparation import (
    Range,
    Statistics,
    checked_scale,
    preprocessing_for,
    read_columns,
)
from margins._selection.targets import NOVELTY, MultiLabel, Targets
from margins._selection.thresholds import Threshold
from margins._tables.columns import Columns
from margins._tables.label_sets import LabelSets
from margins._tables.schema import positions
from margins._tables.sources import column_of, table_of, taken
from margins._tables.summaries import rows_to_leave_out
from margins._tables.table import Table

_ABOUT_COLUMNS = ("categorical", "text", "date_format", "calendar")
_MOST_FILLED = 25_000_000  # values of sparse rows that may be made dense, at 200 MB


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Raw rows with their targets, and the range that their numbers are to be scaled to."""

    columns: Columns
    targets: Targets
    scale: Range
    read_targets: Callable[..., Targets]
    """Reads y again, with further arguments of `Targets.read`."""
    first_index: int | None
    """The index of the first column, if the rows are from a LIBSVM file."""
    remarks: tuple[str, ...]
    """How the rows were read."""
    standard: bool = False
    """Whether each numeric column gets a standard deviation of 1 in place of the range."""
    threshold: Threshold | None = None

    @staticmethod
    def read(X: Any, y: Any, *, scale: Any, **others: Any) -> "TrainingData":
        """Read X and y. `others` are the arguments of `read_columns` and of `Targets.read`."""
        about_X = {name: others.pop(name, None) for name in _ABOUT_COLUMNS}
        scale, table, notes = checked_scale(scale), table_of(X, flat_text=True), list[str]()
        if table.file is None and len(summaries := _summaries(table, y, about_X)):
            # A row of weight 0 takes its place, so that the caller's row numbers stay right.
            rows = np.arange(len(table))
            weights = inputs.weights(others.get("sample_weight"), len(table)).copy()
            rows[summaries], weights[summaries] = np.delete(rows, summaries)[0], 0
            y = None if y is None else taken(y, rows)
            table, others["sample_weight"] = table[rows], weights
            notes.append(f"Left out {named_rows(summaries.tolist())}, holding totals.")
        columns, found = read_columns(table, **about_X)
        read_targets = partial(Targets.read, y, len(columns), **others)
        remarks, targets = (*notes, *found), read_targets()
        columns.report_gaps(columns.gaps)
        return TrainingData(columns, targets, scale, read_targets, first_index_of(X), remarks)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was guessed."""
        return *self.targets.notes, *self.remarks

    def for_kernels(self, kernels: Iterable[Kernel | None]) -> "TrainingData":
        """The data, made dense if scaling it as sparse rows would change these kernels' models.

        Scaling does not shift a sparse column that is mostly 0. RBF, and a hyperplane with an
        intercept, are invariant to that. Other kernels are not, nor is an unknown problem, None.
        """
        X = self.columns.numbers
        invariant = all(isinstance(kernel, RBF | Linear | Precomputed) for kernel in kernels)
        if invariant or self.scale is None or not sparse.issparse(X):
            return self
        if math.prod(X.shape) <= _MOST_FILLED:
            return replace(self, columns=replace(self.columns, numbers=dense(X)))
        warn(
            "the table is too large to make dense, so scaling stretched its sparse columns but "
            "did not shift them. With this kernel or learner, that changes the model. Scale the "
            "rows yourself and pass scale=None to choose how."
        )
        return self

    def preprocessing_of(self, rows: Indices) -> Preprocessing:
        """The preprocessing that these training rows give."""
        columns, weights = self.columns[self.targets.rows(rows)], self.targets.row_weights(rows)
        statistics = Statistics.of(columns, weights)
        found = preprocessing_for(columns, statistics, self.scale)
        origin, factor = found.origin, found.factor
        if self.standard:
            from sklearn.preprocessing import StandardScaler

            with np.errstate(invalid="ignore"):  # a column may be empty
                spread = StandardScaler(with_mean=False).fit(columns.numbers, None, weights).scale_
            origin, factor = found.fill * (origin != 0), np.where(factor, 1 / spread, 0)
        if self.targets.task == NOVELTY:
            found = replace(found, unseen=bool(found.categories or found.vocabularies))
            # A change in a column that never varied is unusual: scale it as if one row had made it.
            constant = (factor == 0) & (statistics.known > 0)
            origin = np.where(constant, found.fill, origin)
            factor = np.where(constant, len(rows) ** 0.5 / np.fmax(np.abs(origin), 1), factor)
        return replace(found, origin=origin, factor=factor)

    @cached_property
    def preprocessing(self) -> Preprocessing:
        """The preprocessing that all the rows give."""
        return self.preprocessing_of(self.targets.used)

    def features(
        self, preprocessing: Preprocessing, kernel: Kernel | None, *parts: Indices
    ) -> list[Matrix]:
        """Each part of the rows, as a model that is fitted to the first part takes them."""
        parts = tuple(map(self.targets.rows, parts))
        if isinstance(kernel, Precomputed) and self.scale is not None:
            raise InputError("precomputed kernel values cannot be scaled. Pass scale=None.")
        found = [preprocessing.apply(self.columns[rows]) for rows in parts]
        if not isinstance(kernel, Precomputed) or found[0].shape[1] != len(self.columns):
            return found  # a matrix that is not square is left for the learner to refuse
        return [X[:, parts[0]] for X in found]

    def model(self, solution: Any) -> Model:
        """The model for raw rows, of a solution for rows that went through `preprocessing`."""
        return for_raw_rows(
            solution.model, Heading(self.columns.names, self.first_index), self.preprocessing
        )

    def fit(
        self,
        learner: BoundLearner,
        settings: Settings,
        folds: list[Fold] | None = None,
        rows: Indices | None = None,
        deadline: float = math.inf,
    ) -> "Trained":
        """Fit to these rows, or to all. With `folds`, the model is `calibrated` on them."""
        targets, kernel = self.targets, learner.arguments.get("kernel")
        rows = np.arange(len(targets.values)) if rows is None else rows
        (X,) = self.features(self.preprocessing, kernel, rows)
        problem = learner.problem_on(X, targets, rows)
        solution = solve_before(deadline, problem, settings)
        model = probabilities.with_real_rates(self.model(solution), targets, rows)

        def refitted(train: Indices, test: Indices, settings: Settings) -> Any:
            X, X_test = self.features(self.preprocessing_of(train), kernel, train, test)
            refit = solve_before(deadline, learner.problem_on(X, targets, train), settings)
            decision = refit.decision_function(X_test)
            if isinstance(targets, MultiLabel):
                return targets.aligned(refit.model.classes, decision, no=-1.0)
            return decision

        def held_out(folds: list[tuple[Indices, Indices]], settings: Settings) -> list[Any]:
            return [refitted(*fold, settings) for fold in folds]

        if folds is not None and (self.threshold or not has_probabilities(model)):
            within = [Fold(*(part[np.isin(part, rows)] for part in fold)) for fold in folds]
            found = probabilities.out_of_fold(targets, within, held_out, settings)
            model = self.calibrated(model, *found)
        constant = model.classes is not None and _is_constant(solution.model, X)
        return Trained(model, problem, solution, len(rows), constant)

    def calibrated(self, model: Model, rows: Indices, decision: Floats) -> Model:
        """With probabilities and any threshold, given f at rows that its fits had not seen."""
        if not has_probabilities(model):
            model = probabilities.with_sigmoid_of(model, self.targets, rows, decision)
        return self.threshold.applied(model, rows, decision) if self.threshold else model

    def fit_before(
        self, deadline: float, learner: BoundLearner, settings: Settings, folds: list[Fold] | None
    ) -> "Trained":
        """The fit to all rows, or to the largest of doubling samples whose fit ends in time.

        A fit that is cut short can be far worse than a finished one to half the rows.
        """
        used, kernel = self.targets.used, learner.arguments.get("kernel")
        halvings = int(math.log2(max(len(used) / LEAST_SAMPLE, 1)))
        if deadline == math.inf or not halvings or isinstance(kernel, Precomputed):
            return self.fit(learner, settings, folds)
        samples = [sample(self.targets, used, len(used) >> k) for k in range(halvings, 0, -1)]
        fit = self.fit(learner, settings, folds, samples[0])
        with suppress(OutOfTime):
            for rows in (*samples[1:], None):
                fit = self.fit(learner, settings, folds, rows, deadline)
        if fit.solution.status != "optimal":
            warn(f"the refit's status is {fit.solution.status!r}. {REMEDY}")
        return fit


def _is_constant(model: Model, X: Matrix) -> bool:
    """Whether f is the same at each of some rows, but for the solver's error."""
    some = model.decision_function(X[:: X.shape[0] // LEAST_SAMPLE + 1])
    return not np.ptp(without_noise(some), axis=0).any()


def _summaries(table: Table, y: Any, named: dict[str, Any]) -> Indices:
    """The rows that hold totals of the others, in X and y together."""
    if not (table.names or table.matrix is None):
        return np.empty(0, np.intp)
    target = None
    if y is not None and LabelSets.of(y) is None:
        if (answers := inputs.as_array(y, "y")).shape not in ((len(table),), (len(table), 1)):
            return np.empty(0, np.intp)
        target = column_of(answers.ravel())
    kept = [j for name in ("categorical", "text") for j in positions(table, named[name], name)]
    return rows_to_leave_out(table, kept, target)


@dataclass(frozen=True, eq=False)
class Trained:
    """A model for raw rows, and the problem on preprocessed rows that it came from."""

    model: Model
    problem: Any
    solution: Any
    rows: int
    constant: bool = False
    """Whether it is a classifier that gives every row the same f."""
