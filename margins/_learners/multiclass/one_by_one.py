"""Subproblems solved one by one on the routes, under one clock and one memory budget."""

import itertools
import os
from collections.abc import Callable
from dataclasses import replace

from margins._base.errors import SolverError
from margins._base.threads import limit_threads, parallel_map, thread_count
from margins._driver.run import Run
from margins._driver.settings import LEAST_MEMORY, Settings
from margins._solution import Solution

Solve = Callable[[int, Run, Solution | None], Solution]
"""Solves the subproblem with this number, from an unfinished answer to it if there is one."""


def solve_apart(
    solve: Solve, numbers: list[int], whole: Run, advance: Callable[[int], None]
) -> dict[int, Solution]:
    """An answer for every number.

    Under a time limit each subproblem gets an equal share of what is left, so that the last ones
    are not starved. Those that ran out then share whatever the others did not need.
    """
    answers: dict[int, Solution] = {}
    while numbers:
        found = dict(zip(numbers, _round(solve, numbers, answers, whole, advance), strict=True))
        answers.update({number: answer for number, answer in found.items() if answer is not None})
        numbers = [
            number
            for number, answer in found.items()
            if answer is None or (answer.status == "time_limit" and not whole.expired())
        ]
    return answers


def shared_out(whole: Run, count: int) -> tuple[int, Settings]:
    """How many of these subproblems may run at once, and the settings of each.

    What a solver does may depend on its memory, so its share must not depend on the threads.
    """
    shares = min(os.cpu_count() or 1, count)
    memory = max(whole.memory // shares, LEAST_MEMORY)
    return shares, replace(
        whole.settings, threads=None, memory=memory, progress=False, repeated=True
    )


def _round(
    solve: Solve,
    numbers: list[int],
    answers: dict[int, Solution],
    whole: Run,
    advance: Callable[[int], None],
) -> list[Solution | None]:
    shares, settings = shared_out(whole, len(numbers))
    workers, waiting = min(thread_count(), shares), itertools.count(len(numbers), -1)

    def work(number: int) -> Solution | None:
        share = whole.seconds_left * min(workers / next(waiting), 1.0)
        run = Run(replace(settings, time_limit=share))
        try:
            answer = solve(number, run, answers.get(number))
        except SolverError:
            if run.expired() and not whole.expired():  # its share was too short for any answer
                return None
            raise
        advance(answer.status != "time_limit")
        return answer

    with limit_threads(workers if len(numbers) > shares else None):
        return parallel_map(work, numbers)
