"""The first half of an explanation: from the data to the dual."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from margins._analysis.explanation import derived_steps
from margins._analysis.explanation.worked import Worked
from margins._base.inputs import fraction
from margins._kernels.kernels import RBF, Polynomial, Precomputed, Sigmoid
from margins._modelling.program import Program
from margins._notation.document import Display, Element, Heading, Paragraph, Table, Verbatim
from margins._notation.formula import Formula, number, subscript
from margins._notation.numbers import counted, monomial, terms, total, wrapped

_MOST_WRITTEN_OUT = 8  # rows for which the dual is written term by term
_MOST_GRAM_ROWS = 14
_EDITED = (
    "This primal was then edited, so its Lagrangian and its dual are not the standard ones: "
    "explain the edited formulation to see them. The answer below is that of the edited problem."
)


def elements(worked: Worked) -> Iterator[Element]:
    """The data, the primal, the Lagrangian, the Gram matrix and the dual."""
    yield from _data(worked)
    if not worked.view.classic:
        yield from derived_steps.elements(worked.view.problem.primal())
        yield from [Paragraph(_EDITED)] * worked.fit.edited
        return
    primal, dual = worked.view.statements()
    yield from _primal(worked, primal)
    if worked.fit.edited:
        yield Paragraph(_EDITED)
        return
    yield from _lagrangian(worked, primal, dual)
    yield from _gram(worked)
    yield from _dual(worked, dual)


def _data(worked: Worked) -> Iterator[Element]:
    view = worked.view
    n, d = view.X.shape
    yield Heading("The problem")
    pieces = [
        f"{view.name} on {counted(n, 'row')} of {counted(d, 'feature')}, with ",
        *_kernel(worked),
        ". Rows are numbered from 0.",
    ]
    if view.classifier:
        negative, positive = (Verbatim(f"'{label}'") for label in view.classes.tolist())
        if (negative, positive) not in [("'-1'", "'1'"), ("'-1.0'", "'1.0'")]:
            pieces += [" The label ", positive, " is $y = +1$, and ", negative, " is $y = −1$."]
    yield Paragraph(*pieces)
    if worked.X is None:
        yield Paragraph("It is too large to write out, so what follows is a summary.")
        return
    columns: list[tuple[str, Any]] = []
    if not isinstance(view.kernel, Precomputed):
        names = view.columns or ()
        titles: list[str] = [*map(Verbatim, names)] or [f"${feature(j, d)}$" for j in range(d)]
        columns += zip(titles, worked.X.T, strict=True)
    if view.classifier or view.tube:
        columns.append(("$y$", view.y))
    if len(set(worked.costs)) > 1:
        columns.append(("$Cᵢ$", worked.costs))
    rows = [[str(i), *(f"${number(values[i])}$" for _, values in columns)] for i in range(n)]
    yield Table(["row", *(title for title, _ in columns)], rows)


def feature(j: int, d: int) -> str:
    """The symbol of one of d features."""
    return "x" if d == 1 else "x" + subscript(j + 1)


def _kernel(worked: Worked) -> list[str]:
    kernel = worked.view.kernel
    if worked.view.linear:
        return ["the linear kernel"]
    if isinstance(kernel, RBF):
        return [f"the kernel $k(u, v) = exp({total([(-kernel.gamma, '‖u − v‖²')])})$"]
    if not isinstance(kernel, Polynomial | Sigmoid):
        return ["the kernel ", Verbatim(repr(kernel))]
    read = fraction if worked.exact else float
    inner = total([(read(kernel.gamma), "u·v"), (read(kernel.coef0), "")])
    if isinstance(kernel, Sigmoid):
        return [f"the kernel $k(u, v) = tanh({inner})$"]
    return [f"the kernel $k(u, v) = {monomial(f'({inner})', [None] * kernel.degree)}$"]


def _stated(sense: str, program: Program) -> Display:
    lines = [("", line.formula) for line in program.constraints.values()]
    return Display([(sense, program.objective.formula), ("subject to", lines[0][1]), *lines[1:]])


def _is_plain(worked: Worked) -> bool:
    """Whether this is the small classifier of the textbooks."""
    return worked.view.unit_margin and worked.X is not None


def _primal(worked: Worked, primal: Program) -> Iterator[Element]:
    view = worked.view
    yield Heading("The primal")
    yield _stated("minimise", primal)
    known = {"nu": "ν", "epsilon": "ε"}
    values = [
        f"${s} = {number(v)}$" for k, s in known.items() if (v := view.argument(k)) is not None
    ]
    if not view.form.hard and np.ptp(worked.costs) == 0:
        values.insert(0, f"$Cᵢ = {number(worked.costs[0])}$ for every row")
    elif not view.form.hard:
        values.insert(0, "$Cᵢ$ is the price of row $i$'s slack, which grows with its weight")
    if values:
        yield Paragraph(f"Here {' and '.join(values)}.")
    if _is_plain(worked) and view.linear:
        d, lines = worked.X.shape[1], []
        symbols = [feature(j, d).replace("x", "w") for j in range(d)]
        for i, y in enumerate(view.y.astype(int).tolist()):
            left = total([*zip(y * worked.X[i], symbols, strict=True), (y * view.intercept, "b")])
            slack = "" if view.form.hard else f" − {'ξ' + subscript(i)}"
            lines.append((f"row {i}", f"{left} ≥ 1{slack}"))
        yield Paragraph("Row by row, the margin constraints are:")
        yield Display(lines)


def _lagrangian(worked: Worked, primal: Program, dual: Program) -> Iterator[Element]:
    """In the textbooks' symbols. A condition that stays in the dual is taken from there."""
    view, surpluses = worked.view, _surpluses(worked)
    priced = [-Formula(f"Σᵢ {alpha} [{surplus}]") for alpha, surplus in surpluses.items()]
    coefficient = "(αᵢ − αᵢ*)" if view.tube else "αᵢ yᵢ" if view.classifier else "αᵢ"
    w = Formula(f"Σᵢ {coefficient} {_phi(worked)}").times(1 / view.form.scale)
    stays = {name: line.formula for name, line in dual.constraints.items()}
    conditions = {"w": stays.get("correlation", f"w = {w}")}
    if "balance" in stays:
        conditions["b"] = stays["balance"]
    if "nonnegative_slack" in primal.constraints:
        priced.append(-Formula("Σᵢ μᵢ ξᵢ"))
        conditions["ξᵢ"] = f"{' + '.join(surpluses)} + μᵢ = Cᵢ"
    elif not view.form.hard:
        conditions["ξᵢ"] = "αᵢ = 2 Cᵢ ξᵢ"
    if "total" in stays:  # with ν, the width of the margin or of the tube is a variable
        width = "ε" if view.tube else "ρ"
        priced.append(-Formula(f"δ {width}"))
        conditions[width] = stays["total"]
    note = " Derivatives of $‖w‖₁$ are subgradients." * view.l1
    preface = Paragraph(derived_steps.MULTIPLIERS, note)
    return derived_steps.lagrangian([preface], primal.objective.formula, priced, conditions)


def _surpluses(worked: Worked) -> dict[str, str]:
    """For each multiplier of row i, by how much its margin constraint holds."""
    view = worked.view
    f = f"w·{_phi(worked)}" + " + b" * view.intercept
    if view.tube:
        return {"αᵢ": f"ε + ξᵢ − yᵢ + ({f})", "αᵢ*": f"ε + ξᵢ + yᵢ − ({f})"}
    if view.classifier:
        return {
            "αᵢ": f"yᵢ ({f}) − {'1' if view.unit_margin else 'ρ'}" + " + ξᵢ" * (not view.form.hard)
        }
    return {"αᵢ": f"{f}{' − k(xᵢ, xᵢ)' * worked.fit.ball} + ξᵢ"}


def _phi(worked: Worked) -> str:
    return "xᵢ" if worked.view.linear else "φ(xᵢ)"


def _gram(worked: Worked) -> Iterator[Element]:
    if worked.K is None or worked.view.l1:
        return
    rows = np.arange(len(worked.K))
    entry = "xᵢ·xⱼ" if worked.view.linear else "k(xᵢ, xⱼ)"
    which = ""
    if len(rows) > _MOST_GRAM_ROWS:
        rows = np.flatnonzero(worked.alpha)[:_MOST_GRAM_ROWS]
        which = f", of which these are the entries for {len(rows)} support vectors"
    yield Heading("The Gram matrix")
    yield Paragraph(f"The dual sees the rows only through $Kᵢⱼ = {entry}${which}:")
    body = [[str(i), *(f"${number(worked.K[i, j])}$" for j in rows)] for i in rows]
    yield Table(["row", *map(str, rows)], body)


def _dual(worked: Worked, dual: Program) -> Iterator[Element]:
    view = worked.view
    yield Heading("The dual")
    yield Paragraph("Putting those conditions back into $L$ leaves a problem in the multipliers:")
    yield _stated("maximise", dual)
    standard, n = view.form, view.n
    if not _is_plain(worked) or n > _MOST_WRITTEN_OUT or view.l1 or standard.diagonal is not None:
        return
    y = view.y.astype(int).tolist()
    pairs = [(1, "α" + subscript(i)) for i in range(n)]
    for i, j in combinations_with_replacement(range(n), 2):
        pairs.append((-y[i] * y[j] * worked.K[i, j] / (1 + (i == j)), monomial("α", [i, j])))
    lines = wrapped("maximise", terms(pairs))
    if view.intercept:
        lines.append(("subject to", f"{total((y[i], 'α' + subscript(i)) for i in range(n))} = 0"))
    yield Paragraph("With this problem's numbers, and the same bounds on each $αᵢ$:")
    yield Display(lines)
