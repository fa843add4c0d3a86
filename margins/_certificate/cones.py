"""The product of cones in a conic program, and the way into it and into its dual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from margins._base.arrays import Floats, Indices, Mask
from margins._base.lazy import cached_property


@dataclass(frozen=True, eq=False)
class Cones:
    """Rows in Clarabel's order: equalities, inequalities, then one block for each other cone."""

    zero: int
    nonneg: int
    soc: tuple[int, ...] = ()
    """The length of each second-order cone, ‖(s₁, …)‖ ≤ s₀."""
    psd: tuple[int, ...] = ()
    """The order of each semidefinite matrix. Its block is the scaled upper triangle."""
    exp: int = 0
    power: tuple[tuple[float, ...], ...] = ()
    """The exponents a of each power cone, Π sᵢ^aᵢ ≥ |the last s|."""

    @property
    def flat(self) -> int:
        """The number of linear rows."""
        return self.zero + self.nonneg

    @property
    def exotic(self) -> bool:
        """Whether there is a cone that is neither linear nor second-order."""
        return bool(self.psd or self.exp or self.power)

    @property
    def polyhedral(self) -> bool:
        return not (self.soc or self.exotic)

    @cached_property
    def lengths(self) -> Indices:
        """The length of each block, where each linear row is a block of its own."""
        triangles = [k * (k + 1) // 2 for k in self.psd]
        curved = [*self.soc, *triangles, *[3] * self.exp, *(len(a) + 1 for a in self.power)]
        return np.append(np.ones(self.flat, np.intp), np.array(curved, np.intp))

    @cached_property
    def starts(self) -> Indices:
        """The first row of each block."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def exponential_rows(self) -> Indices:
        """The rows (x, y, z) of each exponential cone, y·exp(x/y) ≤ z."""
        first = self.flat + len(self.soc) + len(self.psd)
        return self.starts[first : first + self.exp, None] + np.arange(3)

    def largest(self, values: Floats) -> Floats:
        """For each row, the largest value in its block."""
        if self.polyhedral:
            return values
        return np.repeat(np.maximum.reduceat(values, self.starts), self.lengths)

    def heads_and_tails(self, values: Floats) -> tuple[Indices, Floats]:
        """For each second-order cone, the row of s₀ and the norm of the rest."""
        heads = self.starts[self.flat : self.flat + len(self.soc)]
        if not heads.size:
            return heads, np.empty(0)
        squares = np.square(values[: self.flat + sum(self.soc)])
        squares[heads] = 0.0
        return heads, np.sqrt(np.add.reduceat(squares, heads))

    def enter(self, values: Floats, *, dual: bool) -> Floats:
        """A nearby point of the cone or of its dual. A point that is inside stays where it is."""
        values = values.copy()
        if not dual:
            values[: self.zero] = 0.0
        values[self.zero : self.flat] = np.maximum(values[self.zero : self.flat], 0.0)
        heads, tails = self.heads_and_tails(values)
        values[heads] = np.maximum(values[heads], tails)
        row = self.flat + sum(self.soc)
        for order in self.psd:
            _enter_psd(values[row : (row := row + order * (order + 1) // 2)], order)
        if self.exp:
            block = values[row : (row := row + 3 * self.exp)].reshape(-1, 3)
            _advance(block, np.array([-1.0, 1.0, 1.0]), partial(_in_exp, dual))
        if self.power:
            self._enter_power(values, dual)
        return values

    def _enter_power(self, values: Floats, dual: bool) -> None:
        starts, lengths = self.starts[-len(self.power) :], self.lengths[-len(self.power) :]
        for length in np.unique(lengths).tolist():
            exponents = np.array([a for a in self.power if len(a) + 1 == length])
            rows = starts[lengths == length, None] + np.arange(length)
            block, inwards = values[rows], np.append(np.ones(length - 1), 0.0)
            _advance(block, inwards, partial(_in_power, dual, exponents))
            values[rows] = block


def _enter_psd(block: Floats, order: int) -> None:
    i, j = np.tril_indices(order)
    matrix = np.zeros((order, order))
    matrix[i, j] = np.where(i == j, block, block / np.sqrt(2))
    block[i == j] += max(-float(np.linalg.eigvalsh(matrix)[0]), 0.0)


def _in_exp(dual: bool, points: Floats) -> Mask:
    x, y, z = points.T
    if dual:  # (u, v, w) is in the dual cone where (u − v, −u, w) is in the cone
        x, y = x - y, -x
    return np.asarray(np.where(y > 0, y * np.exp(x / y) <= z, (y == 0) & (x <= 0) & (z >= 0)))


def _in_power(dual: bool, exponents: Floats, points: Floats) -> Mask:
    bases = points[:, :-1] / exponents if dual else points[:, :-1]
    inside = (bases >= 0).all(axis=1) & ((bases**exponents).prod(axis=1) >= np.abs(points[:, -1]))
    return np.asarray(inside)


def _advance(points: Floats, inwards: Floats, inside: Callable[[Floats], Mask]) -> None:
    """Move each point along an interior direction until it is inside, in doubling steps."""
    step = 2.0**-53 * np.abs(points).max(axis=1, keepdims=True) * inwards
    with np.errstate(all="ignore"):
        for _ in range(60):
            outside = ~inside(points)
            if not outside.any():
                return
            points[outside] += step[outside]
            step *= 2
