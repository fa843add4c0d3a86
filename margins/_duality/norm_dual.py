"""What a penalty Ω on the norms ρ leaves in the dual: −Ω*(σ), where Ω*(σ) = max σ·ρ − Ω(ρ).

σₖ is the norm of c + Σ zⱼaⱼ under kernel k. A power of a p-norm of ρ, or a bound on one, has a
power of the dual norm ‖σ‖_q as its conjugate, where 1/p + 1/q = 1.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats
from margins._base.lazy import cp
from margins._certificate.conic import Point
from margins._duality.dual_cones import in_dual_cones
from margins._methods import cvxpy_solvers
from margins._modelling.canonical import Canonical, Link, Source
from margins._modelling.lazy import trees
from margins._modelling.norms import normed
from margins._notation.dual_text import DualText
from margins._notation.expression_text import Notation, is_unnamed
from margins._notation.factor import Factor
from margins._notation.formula import POWER, SERIES, Formula, added, named, number, raised

_ORDERS = {"sum": 1.0, "norm1": 1.0, "max": math.inf, "norm_inf": math.inf, "quad_over_lin": 2.0}


class _Power(NamedTuple):
    """factor·‖weights∘ρ‖ₚ to the `exponent`. With no p it is that of each entry."""

    factor: Factor
    weights: Floats
    p: float | None
    exponent: float

    @property
    def q(self) -> float:
        p = self.p or math.inf
        return math.inf if p == 1 else 1 / (1 - 1 / p)


class _ClosedForm(NamedTuple):
    """Ω is a multiple of a norm, or a part whose conjugate is `cost`, or the sum of the two.

    The multiple alone bounds σ. Beside the other part it is taken off σ, down to 0.
    """

    multiple: _Power | None
    cost: _Power | None
    """Its norm is the dual one, of σ/weights."""


def norm_duals(canonical: Canonical) -> Iterator["NormDual"]:
    """One for each function that Ω speaks of, or one for all where a term ties them together."""
    links = [link for link in canonical.links if canonical.penalty.of(link.space) is not None]
    roots = {
        s: {w.space for w in s.original.variables()} for s in canonical.sources if s.in_penalty
    }
    tied = any(len(own) > 1 for own in roots.values())
    for group in [links] if tied else [[link] for link in links]:
        sources = [s for s, own in roots.items() if tied or group[0].space.root in own]
        yield NormDual(canonical, group, sources)


class NormDual:
    """Ω*(σ) for some functions, as CVXPY has it and as it is printed."""

    def __init__(self, canonical: Canonical, links: list[Link], sources: list[Source]) -> None:
        self.canonical, self.links, self.sources = canonical, links, sources
        self._kappas = [float(canonical.penalties[canonical.links.index(k)][0]) for k in links]
        named_ones = [p for s in sources for p in s.original.parameters() if not is_unnamed(p)]
        forms = [
            self._closed_form(_with_symbols(sources, symbols), Factor(self._kappas[0]), Notation())
            for symbols in ([p for p in named_ones if not p.shape], ())
        ]
        self._form = forms[0] and forms[1]  # so that it is printed in the form that CVXPY has
        self.bounds = self._form is not None and self._form.cost is None
        """Whether Ω* is 0 or infinite, and so stands as the constraint `name`."""
        self.name = f"norm_bound{links[0].space.suffix}"

    def _closed_form(
        self, parts: list[Any], kappa: Factor, notation: Notation
    ) -> _ClosedForm | None:
        ones = np.ones(len(self.links[0].space.kernels))
        terms = [_Power(kappa * Factor(0.5), ones, 2.0, 2.0)] * bool(kappa.value)
        costs = []
        for part in parts if len(self.links) == 1 else ():
            is_term = isinstance(part, cp.Expression)
            power = (_power if is_term else _ball)(part, len(ones), notation)
            if power is None or not (power.factor.value > 0 and (power.weights > 0).all()):
                return None
            if not is_term:
                costs.append(power)
            elif same := [k for k, term in enumerate(terms) if _alike(term, power)]:
                terms[same[0]] = power._replace(factor=terms[same[0]].factor + power.factor)
            else:
                terms.append(power)
        multiples = [term for term in terms if term.exponent == 1]
        for term in (term for term in terms if term.exponent != 1):
            e, dual = term.exponent, term.exponent / (term.exponent - 1)
            factor = Factor((e - 1) / e**dual) * term.factor ** (1 - dual)
            costs.append(term._replace(factor=factor, exponent=dual))
        if len(self.links) > 1 or max(len(multiples), len(costs)) > 1:
            return None
        if multiples and costs and len(ones) > 1 and multiples[0].p != 1:
            return None
        return _ClosedForm(*(next(iter(each), None) for each in (multiples, costs)))

    # For CVXPY. `sigma` has an entry for each kernel of each function.

    def cost(self, sigma: Any) -> Any:
        """Ω*(σ), where it is finite."""
        if self._form is None:
            return self._any_conjugate(sigma)
        multiple, cost = self._form
        if cost is None:
            return 0.0
        if multiple is not None:
            sigma = cp.pos(sigma - multiple.factor.value * multiple.weights)
        return cost.factor.value * cp.power(cp.norm(sigma / cost.weights, cost.q), cost.exponent)

    def constraint(self, sigma: Any) -> Any:
        multiple = self._multiple
        if multiple.p == 1 and sigma.size > 1:
            return sigma <= multiple.factor.value * multiple.weights
        return cp.norm(sigma / multiple.weights, multiple.q) <= multiple.factor.value

    def price(self, coordinates: Floats) -> Any:
        """The multiplier of `constraint`, which is the norm in the primal."""
        multiple, w = self._multiple, self.links[0].split(coordinates)[1]
        rho = np.linalg.norm(w.reshape(len(multiple.weights), -1), axis=1)
        each = multiple.p == 1 and rho.size > 1
        return rho if each else np.linalg.norm(multiple.weights * rho, multiple.p)

    @property
    def _multiple(self) -> _Power:
        multiple = self._form and self._form.multiple
        assert multiple
        return multiple

    def _any_conjugate(self, sigma: Any) -> Any:
        """By conic duality, Ω*(σ) is the least bᵀz with z in the dual cones and q + Aᵀz = σ.

        That z is no variable of the printed dual, so its constraints stay within the objective.
        """
        penalty, top = self.canonical.penalty, cp.Variable()
        rho, names = penalty.rho, [source.name for source in self.sources]
        own = [np.arange(rho.size)[penalty.of(link.space)] for link in self.links]
        terms = [penalty.terms[name] for name in names if name in penalty.terms]
        terms += [
            k / 2 * cp.sum_squares(rho[j]) for k, j in zip(self._kappas, own, strict=True) if k
        ]
        bounds = [penalty.constraints[name] for name in names if name in penalty.constraints]
        with cvxpy_solvers.LOCK:
            program = trees.compiled(top, [sum(terms) <= top, *bounds])
            conic = program.conic
            numbers = Point(
                *(np.arange(len(part), dtype=np.float64) for part in (conic.q, conic.b))
            )
            columns = program.named(numbers)[0][rho.id][np.concatenate(own)].astype(np.intp)
        z = cp.Variable(len(conic.b), name="conjugate")
        slopes, others = conic.q + conic.A.T @ z, np.delete(np.arange(len(conic.q)), columns)
        needs = [sigma <= slopes[columns], slopes[others] == 0, *in_dual_cones(conic.cones, z)]
        return conic.b @ z + cp.transforms.indicator(needs)

    # As it is printed.

    def formula(self, text: DualText, symbols: Sequence[Any]) -> Formula:
        """Ω*(σ), or the constraint if it `bounds`. Only the parameters in `symbols` are named."""
        notation, link, parts = text.notation, self.links[0], _with_symbols(self.sources, symbols)
        form = self._form and self._closed_form(parts, text.kappa(link), notation)
        if form is None:
            return self._named_conjugate(text, parts)
        (multiple, cost), listed = form, len(link.space.kernels) > 1
        square, root = text.squared_norm(link, by_kernel=listed), text.norm(link, by_kernel=listed)
        if multiple is not None:
            limit = multiple.factor.times(_each(notation, multiple.weights, Formula()))
            if cost is None and (multiple.p == 1 or not listed):
                return Formula(f"{root} ≤ {limit}" + f" {named('for each')} k" * listed)
            if cost is None:
                norm = _norm(text, link, multiple._replace(factor=Factor()), root, square)
                return Formula(f"{norm} ≤ {multiple.factor.times(Formula())}")
            root = Formula(f"{named('max')}({added([root, -limit])}, 0)")
            square = Formula(f"{root}²", POWER)
        assert cost is not None
        return _norm(text, link, cost, root, square)

    def _named_conjugate(self, text: DualText, parts: list[Any]) -> Formula:
        notation, sigmas, gains, terms = text.notation, [], [], []
        for link in self.links:
            listed, w = len(link.space.kernels) > 1, named(f"w{link.space.suffix}")
            sigmas.append(sigma := _sigma(text, link, text.norm(link, by_kernel=listed)))
            gains.append(Formula(f"Σₖ {sigma}ₖ ‖{w}ₖ‖" if listed else f"{sigma} ‖{w}‖", SERIES))
            terms.append(text.kappa(link).times(Formula(f"‖{w}‖²", POWER, 0.5)))
        terms += [notation.formula(part) for part in parts if isinstance(part, cp.Expression)]
        bounds = [notation.constraint(part) for part in parts if isinstance(part, cp.Constraint)]
        meaning = f"is the maximum of {added([*gains, *(-term for term in terms)])}"
        meaning += f" subject to {' and '.join(bounds)}" * bool(bounds)
        return Formula(
            notation.define(f"Ω{self.links[0].space.mark}*({', '.join(sigmas)})", meaning)
        )


def _with_symbols(sources: list[Source], symbols: Sequence[Any]) -> list[Any]:
    """The terms and constraints as they were written, with values for the other parameters."""

    def rule(node: Any) -> Any:
        plain = isinstance(node, cp.Parameter) and all(node is not own for own in symbols)
        return cp.Constant(node.value) if plain else None

    return [trees.rewritten(source.original, rule) for source in sources]


def _alike(one: _Power, other: _Power) -> bool:
    same_norm = len(one.weights) == 1 or one.p == other.p
    return (
        same_norm and one.exponent == other.exponent and bool((one.weights == other.weights).all())
    )


def _factor(node: Any, notation: Notation) -> Factor:
    """A known number. A parameter's power is kept as one where a root of it can be taken."""
    kind = trees.kind(node)
    if not node.parameters():
        return Factor(float(np.ravel(node.value)[0]))
    if kind in ("multiply", "divexpression", "power") and all(a.is_nonneg() for a in node.args):
        first, last = (_factor(side, notation) for side in (node.args[0], node.args[-1]))
        if kind == "power":
            return first ** float(node.p.value)
        return first * last ** (1 if kind == "multiply" else -1)
    return Factor.of(notation.formula(node))


def _scaled(power: _Power, known: Any, sign: int, notation: Notation) -> _Power | None:
    """The product with a known number or vector, or with a `sign` of −1 the quotient."""
    values = np.ravel(known.value)
    if not (values > 0).all():
        return None
    while trees.kind(known) in ("promote", "broadcast_to"):
        (known,) = known.args
    if trees.kind(known) == "multiply" and known.size > 1 and known.parameters():
        first = _scaled(power, known.args[0], sign, notation)
        return first and _scaled(first, known.args[1], sign, notation)
    if known.size == 1 or not (np.ptp(values) or known.parameters()):
        return power._replace(factor=power.factor * _factor(known, notation) ** sign)
    if power.p is not None or known.parameters() or values.shape != power.weights.shape:
        return None
    return power._replace(weights=power.weights * values ** (sign / power.exponent))


def _power(node: Any, count: int, notation: Notation) -> _Power | None:
    """The expression as a `_Power` of `count` norms, if it is one."""
    kind, unknown = trees.kind(node), [part for part in node.args if not part.is_constant()]
    known = [part for part in node.args if part.is_constant()]
    if normed(node) is not None:
        inner = _Power(Factor(), np.ones(count), None if node.size > 1 else 2.0, 1.0)
    elif len(unknown) != 1 or (found := _power(unknown[0], count, notation)) is None:
        return None
    else:
        inner = found

    def over(power: _Power | None, order: float) -> _Power | None:
        return power and power._replace(p=power.p or order * power.exponent)

    def to(power: _Power | None, e: float) -> _Power | None:
        return power and power._replace(factor=power.factor**e, exponent=power.exponent * e)

    rules: dict[str, Callable[[], _Power | None]] = {
        "norms": lambda: inner,
        "multiply": lambda: _scaled(inner, known[0], 1, notation),
        "divexpression": lambda: _scaled(inner, known[0], -1, notation),
        "mulexpression": lambda: over(_scaled(inner, known[0], 1, notation), 1.0),
        "power": lambda: to(inner, float(node.p.value)),
        "pnorm": lambda: over(inner, float(node.p)),
        **{name: lambda: over(inner, _ORDERS[kind]) for name in _ORDERS},
    }
    result = rules[kind]() if kind in rules and node.size in (1, count) else None
    if kind == "quad_over_lin" and (squared := to(result, 2.0)):
        return _scaled(squared, known[0], -1, notation)
    return result if result is None or (result.p is None) == (node.size > 1) else None


def _ball(constraint: Any, count: int, notation: Notation) -> _Power | None:
    """The conjugate of a bound on a norm: its radius times the dual norm."""
    if trees.kind(constraint) != "inequality" or not constraint.args[1].is_constant():
        return None
    power = _power(constraint.args[0], count, notation)
    if power is None or (power := _scaled(power, constraint.args[1], -1, notation)) is None:
        return None
    return _Power(power.factor ** (-1 / power.exponent), power.weights, power.p or math.inf, 1.0)


def _each(notation: Notation, sizes: Floats, formula: Formula) -> Formula:
    """cₖ times the formula."""
    array = notation.array(sizes)
    return Factor(array.factor, ((f"{array.text}ₖ", 1.0),) * bool(array.text)).times(formula)


def _sigma(text: DualText, link: Link, entry: Formula) -> str:
    index = "ₖ" * (len(link.space.kernels) > 1)
    return text.notation.define("σ", f"= {entry}", index=index)


def _norm(text: DualText, link: Link, power: _Power, root: Formula, square: Formula) -> Formula:
    """A power of the dual norm of σ/weights, from the formulas of σₖ and of its square."""
    q, e, notation = power.q, float(f"{power.exponent:.12g}"), text.notation

    def entry() -> Formula:
        if e == 2:
            return _each(notation, power.weights**-2, square)
        own = _each(notation, 1 / power.weights, root)
        return own if e == 1 else Formula(raised(own.within(POWER + 1), e), POWER)

    if len(power.weights) == 1:
        return power.factor.times(entry())
    if math.isinf(q) or math.isclose(q, e):
        lead, own = f"{named('max')}ₖ" if math.isinf(q) else "Σₖ", entry()
        return power.factor.times(
            Formula(f"{lead} {own.unscaled.within(SERIES)}", SERIES, own.factor)
        )
    sigma = _sigma(text, link, _each(notation, 1 / power.weights, root))
    norm = f"‖{sigma}‖" + f"_{{{number(q)}}}" * (q != 2)
    return power.factor.times(Formula(raised(norm, e), POWER))
