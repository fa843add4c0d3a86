"""Pairs of classes as one batch over shared rows, solved and certified in compiled code.

The classes are laid side by side in bands of rows. K within a band serves every pair that has a
class in it. K between two bands serves the pairs that have a class in each, which make one job.
"""

import math
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from margins._base.arrays import Floats, Indices, Mask, frozen, stored
from margins._base.threads import limit_threads, parallel_map, thread_count
from margins._driver import small_forms
from margins._driver.run import Run
from margins._kernels.gram import Gram
from margins._learners.multiclass.answers import Batch, Entries
from margins._learners.multiclass.subproblems import Subproblems
from margins._native.records import Terms

_BAND_ROWS = 384  # enough for BLAS to reach its rate, and for the interpreter not to count
_MOST_LINEAR_ROWS = 1400  # beyond, w is cheaper than K, unless the rows are wide too

T = TypeVar("T")


def small_pairs(parts: Subproblems, gram: Gram, memory: int) -> Indices:
    """The numbers of the pairs that suit the batch."""
    most = min(
        small_forms.MOST_VARIABLES,
        int((memory * 3 / 4 / small_forms.BYTES) ** 0.5) - 2 * _BAND_ROWS,
    )
    if gram.linear:
        most = min(most, max(_MOST_LINEAR_ROWS, 4 * stored(gram.X) // gram.n, gram.X.shape[1]))
    return np.flatnonzero(parts.sizes[parts.pairs].sum(axis=1) <= most)


class Batching:
    """The work on one batch."""

    def __init__(self, parts: Subproblems, gram: Gram, chosen: Indices, run: Run) -> None:
        self.parts, self.gram, self.chosen, self.run = parts, gram, chosen, run
        self.lengths = np.zeros(len(parts), np.intp)
        self.lengths[chosen] = parts.sizes[parts.pairs[chosen]].sum(axis=1)
        self.largest, self.aim = int(self.lengths.max()), small_forms.aim_for(gram, run.settings)
        self.bands: list[Indices] = []
        self.band, self.place = np.zeros((2, len(parts.classes)), np.intp)
        for code in np.unique(parts.pairs[chosen]).tolist():
            if not self.bands or len(self.bands[-1]) + parts.sizes[code] // 2 > _BAND_ROWS:
                self.bands.append(np.empty(0, np.intp))
            self.band[code], self.place[code] = len(self.bands) - 1, len(self.bands[-1])
            self.bands[-1] = np.append(self.bands[-1], parts.members_of[code])
        self.kept: list[Floats] = []

    def solve(self, start: Any, advance: Callable[[int], None]) -> tuple[Batch, list[Entries]]:
        """The pairs that get solved, and their coefficients. `start` has a column of β for each."""
        count, starts = len(self.parts), np.cumsum(self.lengths) - self.lengths
        groups = len(first_sums := self._terms(self.chosen[:1])[2][0])
        found = (
            np.zeros(count, bool),
            np.zeros(count, small_forms.BOUNDS),
            np.zeros((count, groups, 2)),
        )
        scores, late = np.zeros(self.lengths.sum()), np.zeros(count, bool)
        batch = Batch(*found, starts, scores, self.gram.radii, self.gram.definiteness, late)

        def work(job: Indices, tiles: Any, space: Any) -> Entries:
            (rows, arrays, sums), lengths = self._terms(job), self.lengths[job]
            owner = np.repeat(np.arange(len(job)), lengths)
            beta = np.zeros(len(rows)) if start is None else start[rows, job[owner]]
            answers, proven = self._solved(tiles, rows, arrays, sums, beta, space)
            if batch.definiteness.sampled:  # a pair that casts doubt on K is checked on its own
                self.gram.check_rows(rows[answers.suspects])
                proven &= answers.bounds["norm_squared"] >= 0
            late = ~proven & np.isfinite(answers.intervals).all(axis=(1, 2)) & self.run.expired()
            batch.solved[job] = solved = proven | late
            batch.late[job], batch.bounds[job] = late, answers.bounds
            batch.intervals[job], moved = (
                answers.intervals,
                starts[job] - np.cumsum(lengths) + lengths,
            )
            scores[np.arange(len(rows)) + moved[owner]] = answers.scores
            support = np.flatnonzero((beta != 0) & solved[owner])
            advance(int(proven.sum()))
            return Entries(rows[support], job[owner[support]], beta[support])

        # With a ν, β = 0 is infeasible.
        entries = self._each_job(work, from_zero=start is None and not first_sums.any())
        if self.gram.definiteness != batch.definiteness:  # the bounds took K to be PSD
            batch.solved[:], batch.late[:], entries = False, False, []
        return batch, entries

    def held_out(self, folds: list[tuple[Indices, Indices]]) -> Floats | None:
        """Each pair's f at its own rows, from fits to the other folds. None if one falls short.

        A row is left out by closing its box, so that all folds read the same tiles.
        """
        n, count = self.gram.n, len(folds)
        trained, tested = np.zeros((2, count, n), bool)
        for k, (train, test) in enumerate(folds):
            trained[k, train] = tested[k, test] = True
        decisions = np.zeros((n, len(self.parts)))

        def work(job: Indices, tiles: Any, space: Any) -> bool:
            rows, arrays, sums = self._terms(job)
            p, lo, hi, d, slot = (np.tile(array, count) for array in arrays)
            kept, test = trained[:, rows].ravel(), np.flatnonzero(tested[:, rows])
            arrays = [p, np.where(kept, lo, 0.0), np.where(kept, hi, 0.0), d, slot]
            tiles = tiles._replace(spans=np.tile(tiles.spans, (count, 1, 1)))
            rows, job, sums = np.tile(rows, count), np.tile(job, count), np.tile(sums, (count, 1))
            answers, solved = self._solved(tiles, rows, arrays, sums, np.zeros(len(p)), space)
            if solved.all():
                owner = np.repeat(np.arange(len(job)), self.lengths[job])[test]
                b = answers.intervals.sum(axis=(1, 2)) / 2
                decisions[rows[test], job[owner]] = answers.scores[test] + b[owner]
            return bool(solved.all())

        done = self._each_job(work)
        return decisions if done and all(done) else None

    def _each_job(self, work: Callable[[Indices, Any, Any], T], from_zero: bool = False) -> list[T]:
        """`work(pairs, tiles, scratch)` for each pair of bands.

        Once time is up, a start is only certified. If that is 0, no kernel value is needed.
        """
        from margins._native.pair_matrix import Tiles

        parts, run = self.parts, self.run
        places = self.band[parts.pairs[self.chosen]] @ [len(self.bands), 1]
        order = np.argsort(places, kind="stable")
        jobs = np.split(self.chosen[order], np.flatnonzero(np.diff(places[order])) + 1)
        fitting = run.memory * 3 // 4 // (small_forms.BYTES * (self.largest + 2 * _BAND_ROWS) ** 2)
        workers, spaces = max(min(thread_count(), fitting), 1), SimpleQueue[Any]()
        tile = math.prod(sorted(map(len, self.bands))[-2:])
        for _ in range(min(workers, len(jobs))):
            spaces.put((small_forms.scratch(self.largest), np.empty(tile)))

        def one(job: Indices) -> T:
            pairs = parts.pairs[job]
            a, b = self.band[pairs[0]].tolist()
            spans, (space, room) = np.dstack([self.place[pairs], parts.sizes[pairs]]), spaces.get()
            try:
                if from_zero and run.expired():
                    size = max(len(self.bands[a]), len(self.bands[b]))
                    first = second = between = frozen(np.zeros((size, size)))
                else:
                    first = second = between = self._within(a)
                    if a != b:
                        second = self._within(b)
                        between = self.gram.block_in(room, self.bands[a], self.bands[b])
                return work(job, Tiles(first, second, frozen(between), spans, a == b), space)
            finally:
                spaces.put((space, room))

        with limit_threads(workers):
            sizes = np.cumsum([8 * len(rows) ** 2 for rows in self.bands])
            left = run.memory * 7 // 8 - workers * small_forms.BYTES * self.largest**2
            self.kept = parallel_map(
                self._within, range(sizes.searchsorted(min(left, run.memory // 2)))
            )
            return parallel_map(one, jobs)

    def _within(self, band: int) -> Floats:
        rows = self.bands[band]
        return self.kept[band] if band < len(self.kept) else frozen(self.gram.block(rows, rows))

    def _solved(
        self, tiles: Any, rows: Indices, arrays: list[Any], sums: Floats, beta: Floats, space: Any
    ) -> tuple[Any, Mask]:
        from margins._native.small_forms import solve_pairs

        terms = Terms._make([*map(frozen, [rows, *arrays]), sums.shape[1], 1.0])
        answers, done = small_forms.answers_from(beta, self.gram.radii[rows], sums), 0
        while done < len(sums):
            aim = self.aim._replace(work=0.0) if self.run.expired() else self.aim
            done = solve_pairs(tiles, terms, aim, answers, space, done)
        return answers, small_forms.proven(answers.bounds, answers.intervals, self.run.settings.tol)

    def _terms(self, job: Indices) -> tuple[Indices, list[Any], Floats]:
        """These pairs' rows and terms, one pair after another, and the sums of each."""
        codes = self.parts.pairs[job].ravel()
        rows = self.parts.members(codes)
        signs = np.repeat(np.tile([-1.0, 1.0], len(job)), self.parts.sizes[codes])
        # Where each row has its own terms, one call serves all the pairs.
        cuts: Any = [] if self.parts.learner._rowwise else np.cumsum(self.lengths[job])[:-1]
        each = list(map(self.parts.terms, np.split(rows, cuts), np.split(signs, cuts)))
        sums = np.array([terms.sums for terms in each] * (len(job) // len(each)))
        names = "p", "lo", "hi", "d", "slot"
        return rows, [np.concatenate([getattr(t, name) for t in each]) for name in names], sums
