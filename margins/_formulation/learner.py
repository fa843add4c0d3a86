"""What a formulation needs from the problem that wrote it."""

from typing import Any, Protocol

from margins._certificate.certificate import Certified
from margins._form.form import Form
from margins._formulation.space import Space
from margins._solution import Solution
from margins._solve.run import Run


class Classic(Protocol):
    """A learner with a dual of its own. The protocol keeps this layer from importing them."""

    @property
    def X(self) -> Any: ...

    @property
    def _standard(self) -> Form: ...

    def _legend(self) -> str: ...

    def _decision(self, space: Space, X: Any) -> Any: ...

    def _check_solvable(self, run: Run) -> None: ...

    def _answer(self, certified: Certified, run: Run, route: str, side: str) -> Solution: ...

    def _adopted(self, solution: Solution) -> Solution: ...
