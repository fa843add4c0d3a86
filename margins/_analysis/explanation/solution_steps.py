"""The second half of an explanation: the answer, each row's part in it, and the check."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from margins._analysis.exact import Exact
from margins._analysis.exact.kernel import features, multinomials
from margins._analysis.exact.linear_algebra import fractions
from margins._analysis.explanation.textbook_steps import feature
from margins._analysis.explanation.worked import Worked
from margins._base.formatting import named_rows
from margins._base.inputs import fraction
from margins._kernels.kernels import Polynomial, map_width
from margins._learners.view import linear_w, training
from margins._notation.document import Display, Element, Heading, Paragraph, Table, Verbatim
from margins._notation.formula import number, subscript
from margins._notation.numbers import (
    denoised,
    long_vector,
    monomial,
    terms,
    times_root,
    total,
    vector,
    wrapped,
)
from margins._solution import Solution

_MOST_MONOMIALS = 21
_MOST_CLASSES = 12
_OWN_VALUES = {"rho": "ρ", "epsilon": "ε", "radius_squared": "R²"}


def elements(worked: Worked) -> Iterator[Element]:
    """α, w, b and the margin; the polynomial; the rows' roles; the KKT conditions."""
    yield from _solution(worked)
    yield from _polynomial(worked)
    yield from _roles(worked)
    yield from _check(worked.fit.solution, worked.exact)


def summary(solution: Solution) -> Iterator[Element]:
    """The answer and its check, for a learner that has no one constraint for each row."""
    w, rows = linear_w(solution), solution.support.tolist()
    yield Heading("The solution")
    yield Paragraph(
        "These numbers are rounded to six digits. ",
        f"The support vectors are {named_rows(rows)}." if rows else "There is no support vector.",
    )
    vectors = {} if w is None or w.ndim > 1 else {"w": w}
    if w is not None and w.ndim > 1:
        vectors = {"w" + subscript(k): column for k, column in enumerate(w.T[:_MOST_CLASSES])}
    if "thresholds" in solution.values:
        vectors["θ"] = solution.values["thresholds"]
    if several := len(solution.kernel_weights) > 1:
        vectors["θ" + "′" * ("θ" in vectors)] = solution.kernel_weights
    lines = [("", f"{name} = {vector(denoised(v).tolist())}") for name, v in vectors.items()]
    norm = ("", f"‖w‖ = {number(training(solution).norm)}")  # which is under the weighted kernel
    yield Display(lines if several else [*lines, norm])
    yield from _check(solution, None)


def _solution(worked: Worked) -> Iterator[Element]:
    view, solution, exact = worked.view, worked.fit.solution, worked.exact
    support = np.flatnonzero(worked.alpha).tolist()
    yield Heading("The solution")
    found = "These numbers are exact." if exact else "These numbers are rounded to six digits."
    who = f"{len(support):,} of {view.n:,} rows" if worked.X is None else named_rows(support)
    yield Paragraph(
        f"{found} ",
        f"The support vectors, whose $α$ is not 0, are {who}." if support else "Every $α$ is 0.",
        " Other multipliers give the same $w$: $α$ is not unique."
        * bool(exact and not exact.alpha_unique),
    )
    if exact and exact.essential_support != exact.possible_support:
        yield _two_supports(exact.essential_support, exact.possible_support)
    lines: list[tuple[str, str]] = []
    if worked.X is not None:
        name, values = ("α − α*", worked.coefficients) if view.tube else ("α", worked.alpha)
        lines += long_vector(name, list(map(number, values)))
    if worked.w is not None:
        if worked.X is not None and support and not (view.l1 or worked.fit.edited):
            parts = terms((worked.coefficients[i], vector(worked.X[i])) for i in support)
            lines += wrapped("", ["w =", *parts, f"= {vector(worked.w)}"])
        else:
            lines.append(("", f"w = {vector(worked.w)}"))
    own = [
        (s, solution.values[k])
        for k, s in _OWN_VALUES.items()
        if np.isscalar(solution.values.get(k))
    ]
    yield Display([*lines, *(("", f"{s} = {number(v)}") for s, v in [("b", worked.b), *own])])
    yield from _intercept(worked)
    if worked.w is not None and worked.X is not None and not worked.fit.ball:
        symbols = [feature(j, len(worked.w)) for j in range(len(worked.w))]
        yield Display(
            [("", f"f(x) = {total([*zip(worked.w, symbols, strict=True), (worked.b, '')])}")]
        )
    if view.classifier and worked.norm_squared > 0:
        level, margin = "ρ" if "rho" in solution.values else "1", number(solution.margin)
        if exact and (root := times_root(1, 1 / worked.norm_squared)) != margin:
            margin = f"{root} ≈ {margin}"
        yield Paragraph(
            f"As $‖w‖² = {number(worked.norm_squared)}$, the margin is ${level} / ‖w‖ = {margin}$, "
            "and the band between the classes is twice as wide."
        )
    if worked.fit.edited:
        prices = [(k, v) for k, v in solution.multipliers.items() if np.size(v) < view.n]
        rows = [
            [Verbatim(name), f"${vector(np.ravel(v).tolist())}$"]
            for name, v in prices
            if not isinstance(v, tuple)
        ]
        yield from [Table(["constraint", "shadow price"], rows)] * bool(rows)


def _two_supports(essential: tuple[int, ...], possible: tuple[int, ...]) -> Paragraph:
    def named(rows: Sequence[int]) -> str:
        return named_rows(rows, len(rows)) if rows else "no row"

    return Paragraph(
        "So which rows are support vectors depends on the optimum. The essential support, where "
        f"$α > 0$ in every optimum, is {named(essential)}. The possible support, where $α > 0$ in "
        f"some optimum, is {named(possible)}. Removing one row that is not essential leaves $w$ as "
        "it is."
    )


def _intercept(worked: Worked) -> Iterator[Element]:
    view, solution = worked.view, worked.fit.solution
    low, high = worked.exact.b_interval if worked.exact else solution.b_interval
    if high - low > (0 if worked.exact else worked.fit.tolerance):
        ends = (
            [f"{number(low)} ≤"] * (low > -math.inf)
            + ["b"]
            + [f"≤ {number(high)}"] * (high < math.inf)
        )
        yield Paragraph(
            f"No support vector fixes $b$, so every ${' '.join(ends)}$ is optimal. By convention, "
            f"$b$ is the {'middle' if len(ends) == 3 else 'finite end'} of that range."
        )
        return
    free = np.flatnonzero((worked.alpha > 0) & (worked.alpha < worked.costs) & (worked.slack == 0))
    plain = view.unit_margin and view.intercept and not worked.fit.edited
    if plain and free.size:
        y, product = int(view.y[free[0]]), "w·x" if worked.w is not None else "w·φ(x)"
        yield Paragraph(
            f"Row {free[0]} is a support vector on the margin, so there $f(x) = y$, which gives "
            f"$b = y − {product} = {number(y)} − ({number(y - worked.b)}) = {number(worked.b)}$."
        )


def _polynomial(worked: Worked) -> Iterator[Element]:
    view = worked.view
    kernel, d = view.kernel, view.X.shape[1]
    if not (isinstance(kernel, Polynomial) and kernel.coef0 >= 0) or worked.X is None:
        return
    if (map_width(kernel, view.X) or 0) > _MOST_MONOMIALS or worked.fit.edited:
        return
    columns, squares = features(kernel, fractions(worked.X))
    if not worked.exact:
        columns, squares = columns.astype(float), squares.astype(float)
    parts = columns.T * worked.coefficients
    sums = [part.sum() if abs(part.sum()) > 1e-12 * np.abs(part).sum() else 0 for part in parts]
    orders, constant = {}, bool(kernel.coef0)  # the first term of the sum that is raised to a power
    for chosen, _ in multinomials(constant + d, kernel.degree):
        indices = [None if d == 1 else j - constant + 1 for j in chosen if j >= constant]
        orders[monomial("x", indices)] = len(indices)
    roots = [times_root(1, square) for square in squares]
    phi = [
        s if root == "1" and s else f"{root} {s}".strip()
        for root, s in zip(roots, orders, strict=True)
    ]
    w = list(map(times_root, sums, squares))
    f = {symbol: c * square for symbol, c, square in zip(orders, sums, squares, strict=True)}
    f[""] = f.get("", 0) + worked.b
    falling = sorted(f, key=lambda symbol: -orders.get(symbol, 0))
    name = "w·φ(x) + b" if worked.fit.ball else "f(x)"
    yield Heading("The feature map")
    yield Paragraph(
        "This kernel is $φ(u)·φ(v)$ for a feature map $φ$ with few entries, so $w$ and $f$ can "
        "be written out:"
    )
    yield Display(
        [
            *long_vector("φ(x)", phi),
            *long_vector("w", w),
            *wrapped("", [f"{name} =", *terms((f[s], s) for s in falling)]),
        ]
    )


def _role(worked: Worked, i: int) -> str:
    fit, view = worked.fit, worked.view
    room, tolerance = fit.room[i], fit.tolerance
    if worked.exact:
        level, measure, tolerance = fraction(fit.view.argument("epsilon", 0)), worked.measure[i], 0
        room = level - abs(measure) if view.tube else measure - 1
    if worked.costs[i] == 0:
        return "left out, by its weight of 0"
    if view.classifier:
        places = ["outside the margin", "on the margin", "inside the margin"]
        if worked.measure[i] <= tolerance < -room:
            places[2] = "misclassified" if worked.measure[i] < -tolerance else "on the boundary"
    elif view.tube and not fit.level:
        places = ["", "on f", "above f" if worked.measure[i] > 0 else "below f"]
    else:
        area = "tube" if view.tube else "region"
        places = [f"inside the {area}", f"on the edge of the {area}", f"outside the {area}"]
    place = places[0 if room > tolerance else 1 if room >= -tolerance else 2]
    return f"support vector, {place}" if worked.alpha[i] else place


def _roles(worked: Worked) -> Iterator[Element]:
    view = worked.view
    roles = [_role(worked, i) for i in range(view.n)]
    yield Heading("Each row's role")
    if worked.X is None:
        counts = zip(*np.unique(roles, return_counts=True), strict=True)
        yield Table(["role", "rows"], [[str(role), f"{count:,}"] for role, count in counts])
        return
    measure = "y − f(x)" if view.tube else "f(x)"
    columns = {
        "α": worked.alpha,
        "y·f(x)" if view.classifier else measure: worked.measure,
    }
    if not view.form.hard:
        columns["ξ"] = worked.slack
    rows = [
        [str(i), *(f"${number(values[i])}$" for values in columns.values()), role]
        for i, role in enumerate(roles)
    ]
    yield Table(["row", *(f"${title}$" for title in columns), "role"], rows)


def _check(solution: Solution, exact: Exact | None) -> Iterator[Element]:
    certificate = solution.certificate
    meanings = {
        "primal_feasibility": "every constraint of the primal holds",
        "dual_feasibility": "every $α$ is within its bounds",
        "balance": "the equalities of the dual hold",
        "stationarity": "$w$ equals the sum that the multipliers give",
        "complementary_slackness": "a constraint that is not tight has a multiplier of 0",
    }
    # An exact answer was checked in fractions before it got here.
    rows = [
        [
            name.replace("_", " "),
            meaning,
            "$0$" if exact else _small(getattr(certificate, name)),
        ]
        for name, meaning in meanings.items()
    ]
    yield Heading("The KKT check")
    yield Table(["condition", "meaning", "largest violation"], rows)
    if exact:
        yield Paragraph(
            f"The primal objective and the dual objective are both ${number(exact.objective)}$. No "
            "feasible primal value is below a feasible dual value, so both are optimal."
        )
    elif math.isfinite(certificate.gap):
        verdict = (
            "so the answer is optimal"
            if solution.status == "optimal"
            else "which is too wide to prove that the answer is optimal"
        )
        yield Paragraph(
            f"The optimum lies between the dual value ${number(certificate.dual)}$ and the primal "
            f"value ${number(certificate.primal)}$. Their relative gap is "
            f"{_small(max(certificate.gap, 0.0))}, {verdict}."
        )
    else:
        yield Paragraph(
            "No bound on the optimum is known, and the status is ", Verbatim(solution.status), "."
        )


def _small(value: float) -> str:
    return f"${value:.0e}$".replace("-", "−") if value else "$0$"
