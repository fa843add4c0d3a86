"""The problem with many classes, and how it is cut into problems with two."""

import dataclasses
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Labels, frozen
from margins._base.errors import InputError, NotSeparableError, SolverError, warn
from margins._base.threads import limit_threads
from margins._driver.progress import progress_bar
from margins._driver.run import Run
from margins._driver.settings import POLISHED_ROWS, Settings
from margins._form.form import Form
from margins._kernels.kernels import Kernel, checked_kernel
from margins._learners.classification import Classification
from margins._learners.fitting import keep_kernel_matrix
from margins._learners.learner import Learner
from margins._learners.multiclass.against_rest import against_rest
from margins._learners.multiclass.answers import Entries, Parts, without_vectors
from margins._learners.multiclass.batch import Batching, small_pairs
from margins._learners.multiclass.one_by_one import solve_apart
from margins._learners.multiclass.partitioned import solve_in_passes
from margins._learners.multiclass.solution import (
    MulticlassSolution,
    Solutions,
    scattered,
    warn_unless_all_optimal,
    worst_status,
)
from margins._learners.multiclass.starts import Earlier
from margins._learners.multiclass.subproblems import Subproblems, label_factors, present_classes
from margins._learners.problem import LINEAR, Problem
from margins._learners.soft_margin import SoftMargin
from margins._model.record import training_record
from margins._model.rules import EachLabel, Largest, Rule, Vote
from margins._native.fallback import avoids_compiler, standing_in
from margins._solution import Solution
from margins._tables.label_sets import LabelSets, combined_tags
from margins._tables.sources import column_of

_SHARED = ("X", "y", "kernel", "sample_weight", "class_weight")


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Multiclass(Problem[MulticlassSolution]):
    """A classifier for any number of classes, or for several labels in a row (multi-label).

    It is made of two-class problems, each with its own certificate. In `solve`, `time_limit`,
    `threads` and `memory` are for all of them together, and the route "auto" never uses CVXPY.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        The rows, as numbers.
    y : array
        A label for each row. For several in a row, a 0/1 matrix or data frame, or a list or set of
        tags for each row. The model then predicts a 0/1 matrix, in the order of its `classes`.
    strategy : "ovo" or "ovr"
        "ovo", one against one, trains on each pair of classes and predicts by their votes. "ovr",
        one against the rest, trains each class against all others and predicts the one with the
        largest score. Several labels in a row always take "ovr".
    learner : class
        `SoftMargin`, `HardMargin` or `NuMargin`.
    kernel : Kernel
        Linear by default.
    sample_weight : array
        How much each row counts.
    class_weight : "balanced" or dict
        How much each class counts, worked out once over all classes. A class of weight 0 is left
        out. With several labels in a row, a label's weight counts only in its own problem.
    **arguments
        The learner's own, such as `C`.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.Multiclass([[0], [5], [10]], ["low", "middle", "high"], C=10).solve()
    >>> solution.predict([[1], [6], [12]]).tolist()
    ['low', 'middle', 'high']
    >>> X, tags = [[0, 0], [0, 4], [4, 0], [4, 4]], [[], ["tall"], ["wide"], ["tall", "wide"]]
    >>> mg.Multiclass(X, tags).solve().predict([[5, 5], [0, 5]]).tolist()
    [[1, 1], [1, 0]]
    """

    y: Any
    strategy: str
    learner: type[Classification]
    sample_weight: Any
    class_weight: Any

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        strategy: str = "ovo",
        learner: type[Classification] = SoftMargin,
        kernel: Kernel = LINEAR,
        sample_weight: Any = None,
        class_weight: Any = None,
        **arguments: Any,
    ) -> None:
        self._set(X=X, y=y, sample_weight=sample_weight, class_weight=class_weight)
        self._set(strategy=inputs.choice(strategy, "strategy", ("ovo", "ovr")))
        self._set(kernel=checked_kernel(kernel), learner=learner)
        self._check_learner(arguments)
        self._take_data()

    def replace(self, **changes: Any) -> Self:
        """A copy of the problem with some arguments changed.

        Parameters
        ----------
        **changes
            New values for any arguments of the constructor. A new learner keeps those arguments of
            the old one that it takes too.

        Examples
        --------
        >>> import margins as mg
        >>> mg.Multiclass([[0], [2], [4]], ["a", "b", "c"]).replace(C=10).C
        10.0
        """
        taken = _own_arguments(changes.get("learner", self.learner))
        kept = {name: value for name, value in self._learner_arguments.items() if name in taken}
        return self._made_anew(kept | self._arguments, changes)

    def __repr__(self) -> str:
        shown = {
            "kernel": self.kernel,
            **self._learner_arguments,
            "class_weight": self.class_weight,
        }
        arguments = ", ".join(f"{k}={v!r}" for k, v in shown.items() if v is not None)
        classes = "" if self._partitions else f"{len(self._parts.classes)} {self._noun}, "
        return (
            f"Multiclass({self._shape}, {classes}strategy={self.strategy!r}, "
            f"learner={self.learner.__name__}, {arguments})"
        )

    _parts: ClassVar[Subproblems]
    _binary: ClassVar[Classification]
    """The learner, with its checked arguments and no rows."""

    @property
    def _noun(self) -> str:
        return "classes" if self._parts.present is None else "labels"

    @property
    def _learner_arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _own_arguments(self.learner)}

    @property
    def _settings(self) -> dict[str, Any]:
        """For the model's record."""
        shared = {name: self._arguments[name] for name in _SHARED}
        return shared | self._learner_arguments | {"strategy": self.strategy}

    @property
    def _free_intercept(self) -> bool:
        return self._binary._free_intercept

    @property
    def _takes_partitions(self) -> bool:
        shape = getattr(vars(self)["y"], "shape", ())
        return self._binary._takes_partitions and shape[1:] in ((), (1,))

    def _check_learner(self, arguments: dict[str, Any]) -> None:
        learner, own = self.learner, _own_arguments(self.learner)
        if unknown := sorted(arguments.keys() - set(own)):
            raise InputError(
                f"{learner.__name__} has no {unknown[0]}. Its own arguments are {own}."
            )
        takes_weights = "sample_weight" in learner.__dataclass_fields__
        if (self.sample_weight is not None or self.class_weight is not None) and not takes_weights:
            raise InputError(f"{learner.__name__} takes no weights. Drop them, or use SoftMargin.")
        binary = learner._without_data(kernel=self.kernel, **arguments)
        self._set(**{name: getattr(binary, name) for name in own}, _binary=binary)

    def _check_data(self) -> None:
        super()._check_data()
        if (sets := LabelSets.of(self.y)) is not None:
            self._check_label_sets(sets)
            return
        data = self._data.with_labels(self.y).with_weights(self.sample_weight)
        if data.y is not self._data.y and data.classes.dtype.kind == "U":
            self._warn_of_tags(data.classes)
        self._hold(data, "y", "sample_weight")
        weights = data.weights(self.class_weight)
        present = present_classes(data.classes, totals := np.bincount(data.codes, weights))
        weighted = self.class_weight is not None or (weights != 1).any()
        self._set(class_weight=inputs.kept_class_weight(self.class_weight))
        # What a learner accepts depends on the rows only through the total weight on each side.
        totals, paired = np.sort(totals[present]), self.strategy == "ovo"
        lopsided = np.array([totals[0], totals[-1] if paired else totals[1:].sum()])
        self._binary._terms(np.array([-1.0, 1.0]), lopsided)
        codes = np.where(present, np.cumsum(present) - 1, present.sum()).astype(np.int16)
        rows = frozen(data.classes[present]), codes[data.codes], weights if weighted else None
        self._set(_parts=Subproblems(*rows, paired, self.learner, self._learner_arguments))

    def _warn_of_tags(self, classes: Labels) -> None:
        if (found := combined_tags(column_of(classes))) and found[1]:
            warn(
                f"labels such as {found[0]!r} look like several tags, but each different text was "
                "taken as one class. To learn each tag, give a list of them for each row. To keep "
                "the classes without this warning, number them."
            )

    def _check_label_sets(self, sets: LabelSets) -> None:
        data = dataclasses.replace(self._data, y=sets, classes=None, codes=None)
        self._hold(data := data.with_weights(self.sample_weight), "y", "sample_weight")
        sets.check(weights := data.weights())
        label_factors(self.class_weight, sets, weights)  # which checks them
        self._set(class_weight=inputs.kept_class_weight(self.class_weight), strategy="ovr")
        rows = sets.labels, np.zeros(len(sets), np.intp), data.sample_weight
        parts = Subproblems(*rows, False, self.learner, self._learner_arguments, sets.matrix)
        self._set(_parts=parts)

    def with_rows(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """The same problem with more rows at the end, each of which has one label.

        Parameters
        ----------
        X, y, sample_weight
            The new rows, their labels and any weights, as in `SoftMargin.with_rows`.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.Multiclass([[0], [2]], ["a", "b"]).with_rows([4], "c").y)
        ['a' 'b' 'c']
        """
        if self._parts.present is not None:
            raise InputError(
                "a multi-label problem cannot take more rows. State it again with all of them, and "
                "pass the old solution to solve as warm_start."
            )
        return super().with_rows(X, y, sample_weight=sample_weight)

    def _solve(self, run: Run, route: str = "auto", warm_start: Any = None) -> MulticlassSolution:
        if self._partitions and str(route) in ("auto", "sparse"):
            with run.active():
                return solve_in_passes(self, run, warm_start)
        parts, earlier = self._parts, None
        if warm_start is not None:
            earlier = Earlier(warm_start, parts, self.X, self._data.square)
        if self._n * (1 if parts.paired else len(parts)) > POLISHED_ROWS:
            run.settings = dataclasses.replace(run.settings, polish=False)
        bar = progress_bar(run.settings.progress, total=len(parts), unit=" subproblems")

        def advance(count: int) -> None:
            with bar.get_lock():
                bar.update(count)

        unbatched = standing_in() if parts.paired and avoids_compiler(self._n) else nullcontext()
        with bar, limit_threads(run.settings.threads), unbatched:
            batch, entries, w = None, list[Entries](), None
            if len(chosen := self._batched(route, run)):
                start = earlier and earlier.coefficients()
                batch, entries = Batching(parts, self._gram, chosen, run).solve(start, advance)
            elif earlier is None and self._shares_linear_rows(route):
                batch, entries, w = against_rest(parts, self._gram, run, advance)
            rest = np.arange(len(parts)) if batch is None else np.flatnonzero(~batch.solved)
            solve = partial(self._solve_part, self._poser(run), route, earlier)
            apart = solve_apart(solve, rest.tolist(), run, advance)
            found = Parts.of(parts, self.X, self._gram, batch, entries, apart, w)
        status, gap = worst_status(found.figures), found.figures["gap"].max()
        record = training_record(self.learner.__name__, self._settings, self._n, status, gap)
        alone = Largest if parts.present is None else EachLabel
        rule: Rule = (Vote if parts.paired else alone)(parts.classes)
        model = self._data.heading.model(found.function, rule, training=record)
        return MulticlassSolution(model, Solutions(found, self._data.heading))

    def _announced(self, solution: MulticlassSolution, run: Run) -> MulticlassSolution:
        warn_unless_all_optimal(solution.solutions._figures, list(solution.solutions), run.settings)
        return solution

    def _batched(self, route: str, run: Run) -> Indices:
        """The subproblems to solve as one batch. A kernel is checked once for all of them."""
        suited = self._parts.paired and str(route) in ("auto", "working_set")
        if suited and self._is_plain and not avoids_compiler(self._n):
            chosen = small_pairs(self._parts, self._gram, run.memory)
            # A kernel that is not PSD on all the rows may still be so on each pair.
            if len(chosen) and (run.settings.allow_indefinite or self._gram.definiteness.psd):
                return chosen
        return np.empty(0, np.intp)

    def _shares_linear_rows(self, route: str) -> bool:
        """Whether the subproblems are plain linear ones that differ in their signs alone."""
        alike = not self._parts.paired and self.class_weight is None and self.learner._rowwise
        return alike and self._gram.linear and str(route) in ("auto", "sparse") and self._is_plain

    @property
    def _is_plain(self) -> bool:
        """Whether the compiled solve covers the subproblems' forms."""
        terms = self._binary._terms(np.array([-1.0, 1.0]), np.ones(2))
        return self._binary._form_class is Form and not terms.hard

    def _poser(self, run: Run) -> Callable[[int, Indices], Classification]:
        """What makes a subproblem from its number and rows."""
        parts, everything = self._parts, np.arange(self._n)
        if parts.paired:
            return lambda number, rows: parts.posed(
                rows, self._data.subset(rows), parts.labels(number, rows), self.kernel
            )
        # All are copies of one problem, and share its rows and what is known of their kernel.
        base = parts.posed(everything, self._data, parts.labels(0, everything), self.kernel)
        if not self._gram.linear and 8 * self._n**2 <= run.memory // 2:
            keep_kernel_matrix(base, np.empty(self._n**2))
        if isinstance(self.y, LabelSets) and self.class_weight is not None:
            factors = label_factors(self.class_weight, self.y, self._data.weights())
            return lambda number, rows: base.replace(
                y=parts.labels(number, rows),
                class_weight=dict(zip((-1, 1), factors[number], strict=True)),
            )
        return lambda number, rows: self._against_rest(base, parts.labels(number, rows))

    def _against_rest(self, base: Classification, signs: Labels) -> Classification:
        return base.replace(y=signs)

    def _solve_part(
        self,
        pose: Callable[[int, Indices], Classification],
        route: str,
        earlier: Earlier | None,
        number: int,
        run: Run,
        start: Any,
    ) -> Solution:
        rows, name = self._parts.rows(number), self._parts.name(number)
        try:
            problem = pose(number, rows)
            if start is not None:  # an answer that ran out of time, kept without its vectors
                start = dataclasses.replace(start, support_vectors=problem.X[start.support])
            elif earlier is not None:
                start = earlier.part(number)
            solution = problem._solve(run, route, start)
        except NotSeparableError as error:
            proof = scattered(error.weights, rows, self._n)
            raise NotSeparableError(f"for {name}, {error}", proof) from None
        except (InputError, SolverError) as error:
            raise type(error)(f"for {name}, {error}") from None
        return without_vectors(solution)


class SettledMulticlass(Multiclass):
    """For a caller that has already decided whether a text such as "a;b" is one class."""

    def _warn_of_tags(self, classes: Labels) -> None:
        pass


class OwnClassWeighted(SettledMulticlass):
    """LIBLINEAR's one against the rest, where a class's weight counts only in its own problem."""

    def _against_rest(self, base: Classification, signs: Labels) -> Classification:
        own, rest = self._data.weights(self.class_weight), self._data.weights()
        return base.replace(y=signs, sample_weight=np.where(signs > 0, own, rest * (own > 0)))


def held_out_pairs(
    problem: Multiclass, folds: list[tuple[Indices, Indices]], settings: Settings
) -> Floats | None:
    """For each pair of classes, f at its own rows from refits without their fold, in one batch.

    None where the batch does not suit, or falls short: each fold then needs a problem of its own.
    """
    parts, run = problem._parts, Run(settings)
    if not parts.learner._rowwise or problem.class_weight is not None:
        return None
    with limit_threads(settings.threads):
        if len(chosen := problem._batched("auto", run)) < len(parts):
            return None
        return Batching(parts, problem._gram, chosen, run).held_out(folds)


def _own_arguments(learner: Any) -> list[str]:
    if isinstance(learner, type) and issubclass(learner, Classification):
        return [field.name for field in dataclasses.fields(learner) if field.name not in _SHARED]
    remedy = "the class SoftMargin, HardMargin or NuMargin itself."
    if isinstance(learner, type) and issubclass(learner, Learner):
        raise InputError(
            f"learner is {learner.__name__}, which is not a problem of two classes. Call "
            f"{learner.__name__}(X, …) itself, with no Multiclass, or give {remedy}"
        )
    raise InputError(f"learner is {learner!r}. Give {remedy}")
