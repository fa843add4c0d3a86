"""One solve in progress: its settings, its clock, its steps and its best certified answer."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.standard_dual import Candidate, StandardDual
from margins._base.threads import limit_threads, stop_if_abandoned
from margins._certificate.certificate import Certified, certify
from margins._solution import Status, Step

DEFAULT_MEMORY = 2**30
LEAST_MEMORY = 2**20
_QUIET_SECONDS = 2.0
_HISTORY = 500  # estimates of the gap that a solution keeps, for its picture


@dataclass(frozen=True)
class Settings:
    """The checked arguments of a solve."""

    tol: float = 1e-6
    time_limit: float = math.inf
    threads: int | None = None
    memory: int = DEFAULT_MEMORY
    progress: bool | None = None
    allow_indefinite: bool = False
    polish: bool = True
    """Whether to finish an answer that is already within `tol`, where that is cheap."""

    @staticmethod
    def checked(
        *,
        tol: Any = 1e-6,
        time_limit: Any = None,
        threads: Any = None,
        memory: Any = None,
        progress: Any = None,
        allow_indefinite: Any = False,
    ) -> "Settings":
        unlimited = time_limit is None or (isinstance(time_limit, float) and time_limit == math.inf)
        memory = DEFAULT_MEMORY if memory is None else memory
        return Settings(
            tol=inputs.number(tol, "tol", above=0, most=1),
            time_limit=math.inf if unlimited else inputs.number(time_limit, "time_limit", above=0),
            threads=None if threads is None else inputs.whole(threads, "threads"),
            memory=int(inputs.number(memory, "memory, in bytes,", least=LEAST_MEMORY)),
            progress=None if progress is None else inputs.flag(progress, "progress"),
            allow_indefinite=inputs.flag(allow_indefinite, "allow_indefinite"),
        )


def progress_bar(progress: bool | None, **options: Any) -> Any:
    """A tqdm bar. With None it shows after two seconds, and only on a terminal or in a notebook."""
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()
    hidden = not watched if progress is None else not progress
    delay = options.pop("delay", 0 if progress else _QUIET_SECONDS)
    return tqdm(disable=hidden, delay=delay, leave=bool(progress), **options)


class Run:
    """What a route shares among its stages."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.steps: list[Step] = []
        self.best: Certified | None = None
        self.history: list[tuple[float, float]] = []
        self._started = self._stage_started = time.monotonic()
        self._bar: Any = None

    @contextmanager
    def active(self) -> Iterator["Run"]:
        """Apply the thread limit, and close the progress bar however the solve ends."""
        try:
            with limit_threads(self.settings.threads):
                yield self
        finally:
            if self._bar is not None:
                self._bar.close()

    @property
    def seconds_left(self) -> float:
        return self.settings.time_limit - (time.monotonic() - self._started)

    def expired(self) -> bool:
        """Whether time is up. Solvers ask several times a second, which lets Ctrl-C through."""
        stop_if_abandoned()
        return self.seconds_left <= 0

    @property
    def proven(self) -> bool:
        return self.best is not None and self.best.certificate._proves(self.settings.tol)

    @property
    def status(self) -> Status:
        return "optimal" if self.proven else "time_limit" if self.expired() else "inaccurate"

    clock = staticmethod(time.monotonic)

    def record(
        self,
        solver: str,
        iterations: int,
        objective: float,
        gap: float,
        note: str = "",
        ended: float | None = None,
    ) -> None:
        """Close a stage, which lasted from the end of the one before until now, or `ended`."""
        now = self.clock() if ended is None else ended
        seconds, self._stage_started = now - self._stage_started, now
        self.steps.append(Step(solver, int(iterations), seconds, objective, gap, note))

    def certify(
        self, dual: StandardDual, candidate: Candidate, solver: str, iterations: int, note: str = ""
    ) -> Certified:
        """Certify a stage's answer, close the stage, and keep the answer if it is the best yet."""
        certified = certify(dual, candidate)
        certificate = certified.certificate
        if self.best is None or certificate._rank <= self.best.certificate._rank:
            self.best = certified
        self.record(solver, iterations, certificate.dual, certificate.gap, note)
        self.show(certificate.gap, int(np.count_nonzero(certified.candidate.beta)))
        return certified

    def amend(self, **changes: Any) -> None:
        """Correct what the last stage reports."""
        self.steps[-1] = replace(self.steps[-1], **changes)

    def show(self, gap: float, support: int) -> None:
        """Note a solver's estimate, and move the bar, which fills as it gains `tol`'s digits."""
        progress, elapsed = self.settings.progress, time.monotonic() - self._started
        self.history.append((elapsed, gap))
        if len(self.history) > _HISTORY:
            del self.history[1:-1:2]
        if progress is False or (progress is None and elapsed < _QUIET_SECONDS):
            return
        if self._bar is None:
            self._bar = progress_bar(progress, total=1.0, delay=0, bar_format="{bar:20}| {desc}")
        tol = min(self.settings.tol, 0.5)
        self._bar.n = math.log(min(max(gap, tol), 1.0)) / math.log(tol) if gap < 1 else 0.0
        self._bar.set_description_str(f"gap {gap:.1e}, {support} support vectors, {elapsed:.0f} s")
