"""What a learner becomes when X is a Dask collection."""

import inspect
from functools import cache, partial
from typing import Any, Self

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._base.tables import printable
from margins._cluster.blocks import Blocks, is_collection
from margins._form.l1 import L1Form
from margins._kernels.kernels import Linear
from margins._model.record import plain_settings
from margins._problems.classification import Classification
from margins._problems.fitting import form_of
from margins._problems.spread.rows import Survey
from margins._problems.spread.task import Task
from margins._solution import Status
from margins._solve.run import Run
from margins._solve.settings import Settings

_WEIGHTS = ("sample_weight", "class_weight")


@cache
def _called(kind: Any, name: str) -> Any:
    """The same class under the learner's name, which messages and records use."""
    return type(name, (kind,), {})


class Spread:
    """A learner whose rows stay in their partitions for `solve` and `replace`.

    It stands in for the learner. Any other member is that of the same problem in memory, so it
    gathers the rows. The arguments are checked at once, and the rows by the first solve.
    """

    def __init__(self, learner: Any, X: Any, y: Any, given: dict[str, Any]) -> None:
        self._learner, self._X, self._y, self._given = learner, X, y, given
        self._own = {name: value for name, value in given.items() if name not in _WEIGHTS}
        self._sample = learner(np.eye(2), np.arange(2), **self._own)
        self._surveys: list[Survey] = []
        """The first solve leaves one here, for all the problems on the same rows."""

    @classmethod
    def of(cls, learner: Any, /, *data: Any, **arguments: Any) -> Self | None:
        """None for a problem that must have its rows in memory."""
        data = (*data, *(arguments.pop(name) for name in ("X", "y") if name in arguments))
        linear = isinstance(arguments.get("kernel", Linear()), Linear)
        if len(data) != 2 or data[0].ndim != 2 or not linear:
            return None
        by_row = filter(is_collection, (*data, arguments.get("sample_weight")))
        if any(Blocks.of(each).shuffles for each in by_row):  # each pass would meet another order
            return None
        kind: Any = cls
        problem: Self = _called(kind, learner.__name__)(learner, data[0], data[1], arguments)
        return problem if problem._suited else None

    def solve(self, *, route: str = "auto", warm_start: Any = None, **options: Any) -> Any:
        """The learner's `solve`. A route other than "sparse" gathers the rows."""
        if not (isinstance(route, str) and route in ("auto", "sparse")):
            return self._gathered.solve(route=route, warm_start=warm_start, **options)
        from margins._problems.spread.fitting import Fitting, Reporting  # which loads numba

        run = Run(Settings.checked(**options))
        with run.active():
            passes = Reporting(run)
            if not self._surveys:
                others = {"y": self._y, "sample_weight": self._given.get("sample_weight")}
                others = {k: v for k, v in others.items() if k == "y" or v is not None}
                self._surveys.append(Survey.of(self._X, others, self._labelled, passes))
            tasks = self._tasks(survey := self._surveys[0])
            fits = Fitting(survey, tasks, passes).fits(self._starts(warm_start, len(tasks)))
            worst = max((fit.verdict.certificate for fit in fits), key=lambda c: c.gap)
            run.amend(objective=worst.dual, gap=worst.gap)
            run.show(worst.gap, max(int(fit.counts[:, 0].sum()) for fit in fits))
        return self._answer_of(fits, run)

    def replace(self, **changes: Any) -> Any:
        """A copy with some arguments changed, as in `problem.replace(C=10)`."""
        data = {"X": self._X, "y": self._y}
        self._sample.replace(**{k: v for k, v in changes.items() if k not in (*data, *_WEIGHTS)})
        changed = self._learner(**{**data, **self._kept(changes), **changes})
        if isinstance(changed, Spread) and not changes.keys() & {*data, "sample_weight"}:
            changed._surveys = self._surveys
        return changed

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._learner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self._sample, name):
            raise AttributeError(f"{self._learner.__name__!r} object has no attribute {name!r}")
        if name == "class_weight":
            return self._given.get(name)
        is_argument = name in inspect.signature(self._learner).parameters or name in self._own
        needs_rows = name in ("X", "y", "sample_weight") or not is_argument
        return getattr(self._gathered if needs_rows else self._sample, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(self._learner, **self._given), (self._X, self._y)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.__reduce__()

    def __repr__(self) -> str:
        shown = plain_settings(self._given).keys() - {"sample_weight"}
        arguments = "".join(f", {k}={v!r}" for k, v in self._given.items() if k in shown)
        count = len(self._X.chunks[0]) if hasattr(type(self._X), "chunks") else self._X.npartitions
        shape = f"{self._X.shape[1]} columns in {count} partitions"
        return printable(f"{self._learner.__name__}({shape}{arguments})")

    @cached_property
    def _gathered(self) -> Any:
        problem = object.__new__(self._learner)
        problem.__init__(self._X, self._y, **self._given)
        return problem

    @property
    def _suited(self) -> bool:
        return not isinstance(form_of(self._sample), L1Form)

    @property
    def _labelled(self) -> bool:
        return isinstance(self._sample, Classification)

    def _kept(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The arguments that a copy with these changes keeps."""
        return self._given

    def _class_factors(self, survey: Survey) -> tuple[Floats, Any]:
        """Each class's weight, and a problem with a row for each, which makes the usual checks."""
        assert survey.classes is not None
        totals, given = survey.totals.sum(axis=0), self._given.get("class_weight")
        rows, weights = np.zeros((len(totals), 1)), {"sample_weight": totals, "class_weight": given}
        problem = self._learner(rows, survey.classes, **weights, **self._own)
        return inputs.class_factors(given, survey.classes, np.arange(len(totals)), totals), problem

    def _tasks(self, survey: Survey) -> list[Task]:
        if survey.classes is None:
            return [Task(self._learner, self._own)]
        factors, problem = self._class_factors(survey)
        sides = (problem._signs > 0).astype(np.intp)
        return [Task(self._learner, self._own, sides, factors, problem._classes)]

    def _starts(self, earlier: Any, count: int) -> list[Floats | None]:
        """The w of an earlier solution or model, for each task."""
        if earlier is None:
            return [None] * count
        w = getattr(getattr(earlier, "model", earlier), "w", None)
        if w is None or len(w) != self._X.shape[1] or w.size != len(w) * count:
            raise InputError(
                f"warm_start is {earlier!r}. Give a solution or a model of a linear problem with "
                "the same features and classes."
            )
        return list(np.array(w.reshape(len(w), count).T, order="C"))

    def _solution_maker(self, fit: Any, run: Run) -> tuple[Status, Any]:
        """A fit's status, and what makes its solution."""
        from margins._problems.spread.solution import solution_of

        status = run.status(fit.verdict.certificate)
        facts = tuple(run.steps), tuple(run.history), inputs.column_names(self._X), self._weighting
        return status, partial(solution_of, fit, self._surveys[0], status, *facts)

    @property
    def _weighting(self) -> dict[str, Any]:
        """The weights, for the model's record."""
        given = {name: self._given.get(name) for name in _WEIGHTS}
        if given["sample_weight"] is not None:
            given["sample_weight"] = np.broadcast_to(0.0, sum(self._surveys[0].lengths))
        return plain_settings(given)

    def _answer_of(self, fits: list[Any], run: Run) -> Any:
        return self._sample._announced(self._solution_maker(fits[0], run)[1](), run)
