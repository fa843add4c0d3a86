"""What every solver takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from margins._form.form import Candidate, Form


class Budget(Protocol):
    """What a solver may spend, and where it reports its progress."""

    @property
    def memory(self) -> int:
        """In bytes."""

    @property
    def seconds_left(self) -> float:
        """Infinite where there is no time limit."""

    def expired(self) -> bool:
        """Whether time is up. Solvers ask several times a second, which lets Ctrl-C through."""

    def show(self, gap: float, support: int) -> None:
        """Report an estimate of the gap, and how many variables are not 0."""


@dataclass(frozen=True, eq=False)
class Attempt:
    """A feasible candidate, with the method's own account of it."""

    candidate: Candidate
    iterations: int
    objective: float
    """The learner's dual objective."""
    gap: float
    """The method's estimate. It stopped short of its target if this is above it."""


Method = Callable[[Form, Candidate, float, Budget], Attempt]
"""(form, feasible start, target gap, budget). A method ends by itself when it stalls."""
