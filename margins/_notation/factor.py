"""A number times powers of named parameters, such as 1/(4C), as the coefficient of a formula."""

from dataclasses import dataclass

from margins._notation.formula import ATOM, PRODUCT, SERIES, Formula, added, number, raised


@dataclass(frozen=True)
class Factor:
    """Each of the `powers` is a symbol, or a formula in brackets, and its exponent."""

    value: float = 1.0
    powers: tuple[tuple[str, float], ...] = ()

    @staticmethod
    def of(formula: Formula) -> "Factor":
        """Any formula for one number."""
        if formula.text and formula.factor < 0:
            return Factor(1.0, ((formula.within(ATOM), 1.0),))
        return Factor(formula.factor, ((formula.unscaled.within(ATOM), 1.0),) * bool(formula.text))

    def __mul__(self, other: "Factor") -> "Factor":
        powers = dict(self.powers)
        for symbol, power in other.powers:
            powers[symbol] = powers.get(symbol, 0.0) + power
        return Factor(self.value * other.value, tuple(p for p in powers.items() if p[1]))

    def __pow__(self, exponent: float) -> "Factor":
        return Factor(self.value**exponent, tuple((s, p * exponent) for s, p in self.powers))

    def __add__(self, other: "Factor") -> "Factor":
        if self.powers == other.powers:
            return Factor(self.value + other.value, self.powers)
        return Factor.of(added(each.times(Formula()) for each in (self, other)))

    def times(self, formula: Formula) -> Formula:
        """As in 2 C Σᵢ αᵢ, or Σᵢ αᵢ² / (4 C)."""
        formula = formula.times(self.value)
        if not (self.powers and formula.factor):
            return formula
        above = [raised(symbol, power) for symbol, power in self.powers if power > 0]
        below = [raised(symbol, -power) for symbol, power in self.powers if power < 0]
        above += [formula.unscaled.within(SERIES)] * bool(formula.text)
        size, sign = abs(formula.factor), 1.0 if formula.factor > 0 else -1.0
        if not below:
            loosest = min(PRODUCT, formula.precedence or PRODUCT) if len(above) > 1 else ATOM
            return Formula(" ".join(above), loosest, formula.factor)
        if size < 1 and (inverse := number(1 / size)).isdigit():
            size, below = 1.0, [inverse, *below]
        above = [number(size)] * (size != 1 or not above) + above
        divisor = f"({' '.join(below)})" if len(below) > 1 else below[0]
        return Formula(f"{' '.join(above)} / {divisor}", SERIES, sign)
