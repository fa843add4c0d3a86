"""A problem as it is printed: formulas and a legend, with no numbers behind them."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from margins._base.formatting import printable
from margins._modelling.canonical import fresh
from margins._modelling.program import Program
from margins._notation.expression_text import Notation
from margins._notation.formula import (
    Formula,
    added,
    from_phrase,
    named,
    subscript,
    to_aligned,
    to_text,
)

_WIDTH = 96


@dataclass(frozen=True)
class Statement:
    sense: str
    objective: str
    constraints: Mapping[str, str]
    legend: Sequence[str]

    @staticmethod
    def of(
        program: Program, sense: str, legend: list[str] | None, notation: Notation
    ) -> "Statement":
        """A learner brings its own legend. Edits of its program keep the relations as typed."""
        problem, lines = program.problem(), program.constraints.values()
        notation.read(problem, [line.cvxpy for line in lines if line.formula])  # a learner keeps y
        written = [Formula(program.objective.formula)] * bool(program.objective.formula)
        objective = str(added([*written, *map(notation.formula, program.objective.own)]))
        constraints = {
            name: line.formula or notation.constraint(line.own[0], as_typed=legend is not None)
            for name, line in program.constraints.items()
        }
        declared = [
            formula
            for variable in problem.variables()
            if variable.num_attributes
            for formula in notation.declared(variable)
        ]
        if declared:
            constraints[fresh("declared", constraints)] = ",  ".join(declared)
        functions = [*legend, *kernels(program)[1:]] if legend else kernels(program)
        return Statement(sense, objective, constraints, [*functions, *notation.legend()])

    def lines(self) -> list[tuple[str, str]]:
        """Each formula, after the words that lead to it."""
        leads = ["subject to", *[""] * len(self.constraints)]
        return [(self.sense, self.objective), *zip(leads, self.constraints.values(), strict=False)]

    def text(self) -> str:
        (sense, objective), *rest = [(lead, to_text(formula)) for lead, formula in self.lines()]
        width = max((len(formula) for _, formula in rest if len(formula) < _WIDTH - 30), default=0)
        text = [f"{sense:<12}{objective}"]
        for (lead, formula), name in zip(rest, self.constraints, strict=True):
            text.append(f"{lead:<12}{formula:<{width}}   ({name})")
        legend = ", ".join(to_text(part).replace(" ", "\0") for part in self.legend)
        wrapped = textwrap.wrap(legend, _WIDTH - 12, break_long_words=False, break_on_hyphens=False)
        text += [f"{'' if k else 'where':<12}{line}" for k, line in enumerate(wrapped)]
        return printable("\n".join(text).replace("\0", " "))

    def latex(self) -> str:
        legend = [("" if k else "where", from_phrase(part)) for k, part in enumerate(self.legend)]
        return to_aligned([*self.lines(), *legend], ["", *map(named, self.constraints)])


def kernels(program: Program) -> list[str]:
    """What each function is."""
    meanings = []
    for space in program.spaces:
        w, b = (named(letter + space.suffix) for letter in "wb")
        point = "x" if space.linear and not space.mark else f"φ{space.mark}(x)"
        kernel = f" with k = {named(repr(space.kernel))}" * (point != "x")
        value, others = f"{w}·{point}", list[str]()
        if len(space.kernels) > 1:
            value = f"Σₖ {w}ₖ·φₖ{space.mark}(x)"
            each = (
                f"k{subscript(k)} = {named(repr(own))}" for k, own in enumerate(space.kernels, 1)
            )
            kernel, *others = each
            kernel = f" with {kernel}"
        intercept = "" if space.intercept is None else f" + {b}"
        outputs = f" for each of {space.outputs:,} outputs" if space.outputs else ""
        meanings += [f"{named(space.name)}(x) = {value}{intercept}{outputs}{kernel}", *others]
    return meanings
