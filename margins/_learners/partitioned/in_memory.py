"""Rows in memory, fitted as partitions so that the solver's vectors are never held for all of them.

A whole form takes about 200 bytes for each variable, which is many times the rows themselves where
they have few columns. Here it exists for one slice of the rows at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import frozen, offset, stack
from margins._base.errors import InputError
from margins._base.threads import parallel_map, spans, thread_count
from margins._driver.run import Run
from margins._learners.partitioned.partitions import Partitions
from margins._learners.partitioned.survey import Survey
from margins._model.model import Heading
from margins._solution import Solution

FORM_BYTES = 170
"""What a whole form takes for each variable, beyond the result."""
LEAST_ROWS = 200_000
"""With fewer, too many of them are near the margin for slices to save memory."""
_SLICE = 2**15  # rows, whose vectors stay in the cache


def solution_in_slices(problem: Any, run: Run, warm_start: Any) -> Solution | None:
    """None unless it is proved or the time is up: the whole form has more ways to an answer."""
    data = problem._data
    rows = _SlicedRows(data.X, data.y, data.sample_weight, known_heading=data.heading)
    try:
        solution, why = rows.solution(problem, run, warm_start), "it was not proved in slices"
    except InputError as error:  # the band does not fit, or the start is of another kind
        solution, why = None, str(error)
    if solution is None or solution.status == "inaccurate":
        run.record("gathering", 0, np.nan, np.nan, f"solving all rows at once: {why}")
        return None
    return solution


@dataclass(frozen=True, eq=False)
class _Slices:
    """An array, as a source of partitions."""

    array: Any
    lengths: list[int]


def _on_slice(jobs: Sequence[Callable[..., Any]], sources: Sequence[_Slices], number: int) -> Any:
    """The result of this job on its own slice of every source."""
    lengths = sources[0].lengths
    first = sum(lengths[:number])
    return jobs[number](*(source.array[first : first + lengths[number]] for source in sources))


class _Passes:
    """A pass over slices, on this process's threads."""

    traffic = "in slices"

    def __call__(
        self,
        jobs: Sequence[Callable[..., Any]],
        sources: Sequence[Any],
        watch: Callable[[int], Any],
    ) -> list[Any]:
        done = 0

        def work(number: int) -> Any:
            nonlocal done
            watch(done)
            result = _on_slice(jobs, sources, number)
            done += 1
            return result

        return parallel_map(work, range(len(jobs)))


@dataclass(eq=False, kw_only=True)
class _SlicedRows(Partitions):
    known_heading: Heading

    @property
    def heading(self) -> Heading:
        return self.known_heading

    def _passes(self, run: Run) -> Any:
        return _Passes()

    def _surveyed(self, labelled: bool, passes: Any) -> Any:
        lengths = [span.stop - span.start for span in spans(self.X.shape[0], _SLICE)]
        given = (each for each in (self.X, self.y, self.sample_weight) if each is not None)
        survey = Survey.of_aligned([_Slices(each, lengths) for each in given], labelled, passes)
        return replace(survey, offset=offset(self.X))  # so that the scores are the whole form's

    def arrays(self, jobs: Sequence[Callable[..., dict[str, Any]]]) -> Callable[..., Any]:
        """Computed at once, a few slices at a time."""
        work, joined = partial(_on_slice, jobs, self.survey.sources), _Joined(self.X.shape[0])
        for some in spans(len(jobs), thread_count()):
            for pieces in parallel_map(work, range(some.start, some.stop)):
                joined.extend(pieces)
        return lambda name, *_, **__: joined.array(name)


class _Joined:
    """Named arrays that grow by pieces. Equal ones, as α is under several names, are held once."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._arrays: dict[str, Any] = {}
        self._lengths: dict[str, int] = {}

    def extend(self, pieces: dict[str, Any]) -> None:
        written: dict[int, Any] = {}
        for name, piece in pieces.items():
            if sparse.issparse(piece):
                self._arrays.setdefault(name, []).append(piece)
                continue
            if name not in self._arrays:
                equal = (other for other in self._lengths if _same(pieces[other], piece))
                twin = next(equal, None)
                self._arrays[name] = self._arrays[twin] if twin else self._room(piece)
            array, start = self._arrays[name], self._lengths.get(name, 0)
            if not _same(written.get(id(array), piece), piece):  # they differ from here on
                earlier, array = array[:start], self._room(piece)
                array[:start], self._arrays[name] = earlier, array
            array[start : start + len(piece)] = written[id(array)] = piece
            self._lengths[name] = start + len(piece)

    def _room(self, piece: Any) -> Any:
        """The system supplies only the part that is written."""
        return np.empty((self._most, *piece.shape[1:]), piece.dtype)

    def array(self, name: str) -> Any:
        held = self._arrays[name]
        return frozen(held[: self._lengths[name]] if name in self._lengths else stack(held))


def _same(one: Any, other: Any) -> bool:
    return one.dtype == other.dtype and np.array_equal(one, other)
