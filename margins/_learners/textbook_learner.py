"""A learner of the textbooks, whose primal and dual are printed as they are there."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from margins._formulation import Formulation
from margins._learners.direct_learner import DirectLearner
from margins._model.model import Model
from margins._modelling.features import DualSpace
from margins._modelling.program import PrimalSpace, Program
from margins._modelling.space import Space
from margins._notation.formula import named
from margins._solution import Named, Solution


@dataclass(frozen=True, eq=False, repr=False)
class TextbookLearner(DirectLearner):
    """Its `_primal` and `_dual` carry their formulas. An edit is solved as a user's problem."""

    @abstractmethod
    def _primal(self, space: PrimalSpace) -> Program: ...

    @abstractmethod
    def _dual(self, space: DualSpace) -> Program: ...

    def _constants(self) -> list[str]:
        return []

    def _edited(self, solution: Solution) -> tuple[Model, dict[str, Any]]:
        """The predictor, and any values beyond the variables', from the answer to an edit."""
        return solution.model, {}

    def _decision(self, space: Space, X: Any) -> Any:
        """f at new rows, as a CVXPY expression."""
        return space.at(self._new_rows(X))

    def dual(self) -> Formulation:
        origin = self._origin._replace(text=repr(self))
        return Formulation(self._dual(DualSpace(self._gram)), origin, self)

    def _stated(self) -> Formulation:
        return Formulation(self._primal_program(), self._origin, self)

    def _for_osqp(self) -> Formulation:
        return self.dual()

    def _primal_program(self) -> Program:
        classes = getattr(self, "_classes", None)
        space = Space(self.kernel, bool(self._standard.sums), classes=classes)
        space.train_on(self.X, self._data.heading, self._gram)
        space = space.with_rows()
        return replace(self._primal(PrimalSpace(space)), spaces=(space,))

    def _adopted(self, solution: Solution) -> Solution:
        """The answer to an edit, read as this learner's."""
        model, own = self._edited(solution)
        values, norm = {**solution.values, **own}, solution._training.norm
        band = self._band(values)
        margin = band / norm if norm else math.inf * (band or 1)
        return replace(solution, model=model, values=Named(values), margin=margin)

    def _statements(self) -> tuple[Program, Program]:
        """The primal and the dual for their formulas alone, at no cost whatever the size."""
        return self._primal_program(), self._dual(DualSpace(self._gram, sketch=True))

    def _legend(self) -> list[str]:
        """What the symbols of the formulations stand for here."""
        kernel = [] if self._gram.linear else [f"k = {named(repr(self.kernel))}"]
        return [f"i = 0 … {self._n - 1}", *self._constants(), *kernel]
