"""One solve in progress: its settings, its clock and its steps."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from margins._base.errors import MarginsError
from margins._base.threads import limit_threads, stop_if_abandoned
from margins._certificate.certificate import Certificate, proves
from margins._distributed.products import SharingCache
from margins._driver.progress import QUIET_SECONDS, progress_bar
from margins._driver.settings import Settings
from margins._form.form import Candidate, Form
from margins._kernels.column_cache import ColumnCache
from margins._solution import Solution, Status, Step, status_of

_STEP_SECONDS = 1e-6  # of SMO on a stored matrix; it takes longer on any other
_HISTORY = 500  # estimates of the gap that a solution keeps, for its picture


class Run:
    """What a route shares among its stages."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.steps: list[Step] = []
        self.known_feasible = False
        """Whether a stage has shown that the primal's hard constraints can be met."""
        self.cache: ColumnCache | None = None
        """Of kernel columns, while the run is active."""
        self.best_solution: Callable[[], Solution | None] = lambda: None
        """Builds the best answer that has been certified so far."""
        self.history: list[tuple[float, float]] = []
        self._started = self._stage_started = time.monotonic()
        self._bar: Any = None
        self._shown: tuple[float, int, str] = math.inf, 0, ""

    @contextmanager
    def active(self) -> Iterator["Run"]:
        """Apply the limits on threads and memory, and close the progress bar at any end."""
        client, memory, outer = self.settings.client, self.memory, self.cache
        self.cache = cache = ColumnCache(memory) if client is None else SharingCache(client, memory)
        cache.show = self._show_product
        try:
            with limit_threads(self.settings.threads):
                yield self
        finally:
            cache.close()
            self.cache = outer
            if self._bar is not None:
                self._bar.close()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Give a `KeyboardInterrupt` the best solution so far as its `solution`, or else None."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["solution"] = None
            with suppress(MarginsError):  # the best answer is no model at all
                vars(interrupt)["solution"] = self.best_solution()
            raise

    @property
    def memory(self) -> int:
        return self.settings.memory

    @property
    def seconds_left(self) -> float:
        return self.settings.time_limit - (time.monotonic() - self._started)

    def within(self, **changes: Any) -> "Run":
        """A run for a subproblem, with steps of its own, in the time and the cache of this one."""
        inner = Run(replace(self.settings, time_limit=self.seconds_left, progress=False, **changes))
        inner.cache = self.cache
        return inner

    def expired(self) -> bool:
        """Whether time is up. Solvers ask several times a second, which lets Ctrl-C through."""
        stop_if_abandoned()
        return self.seconds_left <= 0

    def check_kernel(self, form: Form, found: Candidate, steps: int) -> None:
        """Refuse a kernel that the fit has shown to be indefinite, unless that is allowed.

        The methods have checked each step that met a negative curvature. Here follow the sign of
        βᵀKβ, and the whole matrix if that costs less than all the steps did.
        """
        gram = form.gram
        if gram.definiteness.sampled:
            if found.scores is None or found.beta @ found.scores < 0:
                gram.check_direction(form.coefficients(found.beta))
            steps += sum(step.iterations for step in self.steps)
            gram.check_whole(min(steps * _STEP_SECONDS, self.seconds_left), self.memory)
        if not self.settings.allow_indefinite:
            gram.require_psd()

    def proves(self, certified: Any) -> bool:
        """Whether this answer may be called optimal."""
        return proves(certified.certificate, self.settings.tol)

    def status(self, certificate: Certificate, psd: bool = True) -> Status:
        proven = proves(certificate, self.settings.tol)
        return status_of(proven=proven, expired=self.expired(), psd=psd)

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

    def amend(self, **changes: Any) -> None:
        """Correct what the last stage reports."""
        self.steps[-1] = replace(self.steps[-1], **changes)

    def show(self, gap: float, support: int) -> None:
        """Note a solver's estimate, and move the bar, which fills as it gains `tol`'s digits."""
        self.history.append((time.monotonic() - self._started, gap))
        if len(self.history) > _HISTORY:
            del self.history[1:-1:2]
        self._shown = gap, support, self._shown[2]
        self._draw(*self._shown)

    def tell(self, doing: str) -> None:
        """Say beside the bar what is going on."""
        self._shown = *self._shown[:2], doing and f", {doing}"
        self._draw(*self._shown)

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Say so beside the bar, for the length of this block."""
        self.tell(what)
        yield
        self.tell("")

    def _show_product(self, share: float | None) -> None:
        gap, support, doing = self._shown
        self._draw(gap, support, doing + ("" if share is None else f", kernel product {share:.0%}"))

    def _draw(self, gap: float, support: int, doing: str) -> None:
        progress, elapsed = self.settings.progress, time.monotonic() - self._started
        if progress is False or (progress is None and elapsed < QUIET_SECONDS):
            return
        if self._bar is None:
            self._bar = progress_bar(progress, total=1.0, delay=0, bar_format="{bar:20}| {desc}")
        tol = min(self.settings.tol, 0.5)
        self._bar.n = math.log(min(max(gap, tol), 1.0)) / math.log(tol) if gap < 1 else 0.0
        text = f"gap {gap:.1e}, {support} support vectors, {elapsed:.0f} s{doing}"
        self._bar.set_description_str(text)
