"""How the dual of any formulation is derived, step by step."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any

import numpy as np

from margins._base.lazy import cp
from margins._duality.derived_dual import DerivedDual
from margins._duality.parametric import plain_numbers
from margins._formulation import Formulation, both_sides
from margins._modelling.lazy import trees
from margins._modelling.smooth_atoms import Caught
from margins._notation import dual_text
from margins._notation.document import Display, Element, Heading, Paragraph, Phrase, Verbatim
from margins._notation.expression_text import Notation
from margins._notation.formula import SERIES, Formula, added, named, signed, subscript
from margins._notation.statement import Statement

MULTIPLIERS = "Each constraint gets a multiplier, which for an inequality is at least 0."


def elements(formulation: Formulation) -> Iterator[Element]:
    """The primal, the Lagrangian, stationarity, what that implies, and the dual."""
    primal, derived, notation = both_sides(formulation)
    with derived.parameters.as_derived():
        dual = derived.statement(notation)
        lagrange_dual = _LagrangeDual(derived, notation)
        steps = [*lagrange_dual.lagrangian(), *lagrange_dual.implications()]
    yield from _stated("The primal", primal)
    yield from steps
    yield from _stated("The dual", dual)


def lagrangian(
    preface: Iterable[Element],
    objective: str,
    terms: Iterable[Formula],
    conditions: Mapping[str, str],
) -> Iterator[Element]:
    """The Lagrangian, with a term for each constraint, and stationarity in each variable."""
    yield Heading("The Lagrangian")
    yield from preface
    yield Display([("L =", objective), *(("", signed(term)) for term in terms)])
    yield Heading("Stationarity")
    yield Paragraph("At the optimum the derivative of $L$ in each primal variable is 0.")
    yield Display([("", f"∂L/∂{x} = 0  ⇒  {condition}") for x, condition in conditions.items()])


def _stated(title: str, statement: Statement) -> Iterator[Element]:
    yield Heading(title)
    names = ["", *(named(name) for name in statement.constraints)]
    yield Display(statement.lines(), names)
    yield from _legend(list(statement.legend))


def _legend(meanings: list[str]) -> Iterator[Element]:
    if meanings:
        pieces = [piece for meaning in meanings for piece in ("; ", Phrase(meaning))]
        yield Paragraph("Here ", *pieces[1:], ".")


class _LagrangeDual:
    """The dual before it is simplified: a block of multipliers for each constraint or cone."""

    def __init__(self, derived: DerivedDual, notation: Notation) -> None:
        self.derived, self.notation, self.canonical = derived, notation, derived.canonical
        canonical, derivation = derived.canonical, derived.derivation
        for call, stand_in in canonical.stand_ins.items():
            space, X = call.space, notation.rows(call)
            phi = X if space.linear else f"φ{space.mark}({X})"
            notation.call(stand_in, f"{phi}{named(f'w{space.suffix}')}")
            notation.call(
                stand_in, notation.formula(trees.with_intercept(stand_in, space.intercept))
            )
        notation.legend()  # the primal has explained these rows
        self._letters = chain("λμνρστ", (f"λ{subscript(k)}" for k in count(2)))
        self._stays = {
            derivation.unchanged()[part.variables].tobytes(): part
            for part in derived.text(notation).blocks
        }
        self.pieces = [
            (source.name, piece, self._block(np.sort(rows)))
            for source in canonical.sources
            for piece in source.constraints
            if (rows := canonical.rows(piece)).size
        ]
        self.pieces += self._declared()
        lagrange_dual, m = derivation.lagrange_dual, len(canonical.conic.b)
        leaves = [(leaf, canonical.columns(leaf)) for leaf in canonical.compilation.variables]
        self.squares = [
            (leaf, self._block(j))
            for leaf, columns in leaves
            if (j := np.flatnonzero(np.isin(lagrange_dual.origin - m, columns))).size
        ]
        self.equalities = [
            (leaf, rows)
            for leaf, columns in leaves
            if (rows := np.flatnonzero(np.isin(lagrange_dual.column, columns))).size
        ]
        every = [block for *_, block in self.pieces] + [z for _, z in self.squares]
        numbers = plain_numbers(canonical, lagrange_dual)
        self.text = dual_text.DualText(canonical, lagrange_dual, every, notation, numbers)
        self._scalar = cp.Variable()
        self.losses = [caught for source in canonical.sources for caught in source.smooth]
        for caught in self.losses:
            notation.call(
                caught.argument, notation.define("u", "", caught.argument.id, numbered=True)
            )
            notation.call(caught.value, notation.formula(caught.loss.in_cvxpy(caught.argument)))

    def _declared(self) -> Iterator[tuple[str, Any, dual_text.DualBlock]]:
        """The bounds in the variables' declarations. Within each cone, their rows are in order."""
        conic, variables = self.canonical.conic, self.canonical.compilation.variables
        rows, cones = np.flatnonzero(self.canonical.owner[: len(conic.b)] < 0), conic.cones
        linear, semidefinite = rows[rows >= cones.zero], rows[rows >= cones.flat + sum(cones.soc)]
        for bound in (bound for variable in variables for bound in variable.domain):
            if trees.kind(bound) == "psd":  # it has a row for each entry of one triangle
                triangle = (bound.size + bound.size // bound.shape[-1]) // 2
                own, semidefinite = np.split(semidefinite, [triangle])
            else:
                own, linear = np.split(linear, [bound.size])
            yield "declared", bound, self._block(own)

    def _block(self, variables: Any) -> dual_text.DualBlock:
        """Multipliers that reach the dual as they are keep their letter there."""
        if same := self._stays.get(variables.tobytes()):
            return same._replace(variables=variables, columns=0)
        return dual_text.DualBlock(next(self._letters), variables)

    def lagrangian(self) -> Iterator[Element]:
        """The primal in linear constraints and cones, its Lagrangian, and stationarity."""
        sources, notation = self.canonical.sources, self.notation
        each = (s.original if s.in_penalty else s.lowered for s in sources if s.is_term)
        objective = str(added(map(notation.formula, each)))
        lines, labels, terms = [("minimise", objective)], [""], []
        for source in (bounds := [s for s in sources if s.in_penalty and not s.is_term]):
            lines.append(("subject to" * (len(lines) == 1), notation.constraint(source.original)))
            labels.append(named(source.name))
        for name, piece, block in self.pieces:
            z = block.letter + block.mark
            lines.append(("subject to" * (len(lines) == 1), notation.constraint(piece)))
            labels.append(f"{named(name)}: {z}")
            if trees.kind(piece) in ("inequality", "equality"):
                terms.append(Formula(f"{z}·({notation.term(piece.expr)})"))
            else:
                terms.append(-Formula(f"{z}·({', '.join(map(notation.term, piece.args))})"))
        conditions = self._weights(self.text) | {
            notation.term(leaf): self.text.equalities(rows) for leaf, rows in self.equalities
        }
        conditions |= {
            notation.term(caught.argument): self._slope(caught) for caught in self.losses
        }
        links = [caught.link for caught in self.losses]
        new = any(
            all(piece is not link for link in links)
            for s in sources
            if not s.in_penalty
            for piece in s.needs
        )
        preface = Paragraph(
            "New variables stand for the parts that are not linear, such as a maximum. " * new,
            "A new variable $u$ stands for the argument of each smooth loss. " * bool(links),
            MULTIPLIERS,
            " The parameters have their values here, and are symbols again in the dual."
            * bool(self.derived.parameters.symbols),
            " A bound on the norms needs no multiplier: $L$ is minimised within it." * bool(bounds),
        )
        yield from lagrangian([preface, Display(lines, labels)], objective, terms, conditions)
        squares = [
            f"{block.letter}{block.mark} is the slope of the square of {notation.term(leaf)}"
            for leaf, block in self.squares
        ]
        yield from _legend([*squares, *notation.legend()])

    def _slope(self, caught: Caught) -> str:
        """That a loss's multipliers are its weights times its slopes."""
        block = next(block for _, piece, block in self.pieces if piece is caught.link)
        ((_, weights),) = self.text.numbers["weight"]
        i, size = block.indices, self.notation.array(weights[block.variables])
        slope = f"{self._loss(caught)}′({self.notation.term(caught.argument)}{i})"
        slope = f"{size.text}{i} " * bool(size.text) + slope
        return f"{block.entry()} = {Formula(slope).times(size.factor)}"

    def _loss(self, caught: Caught) -> str:
        """The symbol ℓ, with its meaning in the legend."""
        self.notation.call(u := self._scalar, "u")
        value = self.notation.term(caught.loss.in_cvxpy(u))
        return self.notation.define("ℓ", f"= {value}", numbered=True, index="(u)")

    def _conjugates(self) -> Iterator[Element]:
        """What minimising over each loss's argument, and over a w with a penalty, leaves of L."""
        for caught in self.losses:
            loss, (size, body) = self._loss(caught), caught.loss.formula("p")
            conjugate = Formula(body.strip("[]") if size == 1 else body).times(size)
            yield Paragraph(
                "The condition for ",
                Phrase(self.notation.term(caught.argument)),
                f" brings in the conjugate ${loss}*(p)$, the largest value of $p u − {loss}(u)$. "
                "If a loss has the weight $c$ and the multiplier $c p$, minimising over $u$ "
                f"leaves the term $−c {loss}*(p)$ in $L$, where",
            )
            yield Display([("", f"{loss}*(p) = {conjugate}")])
        if self.derived.norms:
            yield Paragraph(
                "Write $Ω$ for the penalty on the norms, which is infinite where a bound on them "
                "fails. Among all $w$ of one norm, $L$ is least for the one that is parallel to "
                "the sum in its condition. If that has the norm $σ$, this leaves $Ω(‖w‖) − σ ‖w‖$, "
                "whose least value is $−Ω*(σ)$ by the definition of the conjugate. With several "
                "kernels, each has its own $σₖ$."
            )

    def _weights(self, text: dual_text.DualText) -> dict[str, str]:
        """For each function's w, the equation that gives it in terms of the multipliers."""
        equations = {}
        for link, penalty in zip(self.canonical.links, self.canonical.penalties, strict=True):
            w = named(f"w{link.space.suffix}")
            text.stacked(link)
            if link not in self.derived.squared:
                k, total = "ₖ" * (len(link.space.kernels) > 1), text.weights(link)
                meaning = "is at least 0, and gives the norm that is best for the penalty"
                theta = self.notation.define("θ", meaning, link.start, index=k)
                equations[w] = f"{w}{k} = {theta}{k} " + (
                    f"({total})ₖ" if k else total.within(SERIES)
                )
                continue
            kappa = self.notation.array(penalty)
            left = added([Formula(f"{kappa.text}∘" * bool(kappa.text) + w).times(kappa.factor)])
            equations[w] = f"{left} = {text.weights(link)}"
        return equations

    def implications(self) -> Iterator[Element]:
        yield Heading("What the conditions imply")
        derived, text = self.derived, self.derived.text(self.notation)
        yield Paragraph("Substituting each condition into $L$ removes one primal variable from it.")
        for leaf, rows in self.equalities:
            held, columns = self.text.dual.B[rows].indices, self.text.dual.column[rows]
            left = derived.equalities.items()
            if names := [n for n, k in left if np.isin(derived.dual.column[k], columns).any()]:
                outcome = ["becomes a constraint of the dual, named ", Verbatim(names[0]), "."]
            elif (own := derived.blocks.get(self._owner(held))) and text.boxes(own.variables):
                box = text.boxes(own.variables)
                outcome = [f"gives some multipliers in terms of the others, which leaves ${box}$."]
            else:
                outcome = ["gives some multipliers in terms of the others."]
            yield Paragraph("The condition for ", Phrase(self.notation.term(leaf)), " ", *outcome)
        yield from self._conjugates()
        yield Paragraph("In terms of the multipliers that remain, the weights are:")
        yield Display([("", equation) for equation in self._weights(text).values()])

    def _owner(self, multipliers: Any) -> str:
        """The block of the dual that is left of these multipliers, if any is."""
        owners = set(self.canonical.owner[self.text.dual.origin[multipliers]])
        names = [self.canonical.sources[k].name for k in owners if k >= 0]
        return next((name for name in self.derived.blocks if name in names), "")
