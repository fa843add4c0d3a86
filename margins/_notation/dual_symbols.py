"""The blocks of a derived dual, split into the parts that a person would give a symbol each."""

from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np

from margins._base.arrays import Indices
from margins._duality.substitutions import Dual
from margins._modelling.canonical import Canonical
from margins._notation.dual_text import DualBlock
from margins._notation.formula import named, number, subscript

_BALL = "second-order"
_MOST_MARKS = 4  # of one letter; with more parts, each constraint of a term gets its own letter


def letters() -> Iterator[str]:
    """For the blocks of multipliers, without end."""
    return chain("αβγδηθ", (f"ζ{subscript(k)}" for k in count(1)))


class DualSymbols:
    """A tube's sides are α and α*. A term's constraints, and a cone's entries, are α, α′, …"""

    def __init__(
        self, canonical: Canonical, dual: Dual, blocks: dict[str, DualBlock], cones: dict[str, Any]
    ) -> None:
        self.canonical, self.dual = canonical, dual
        self._spare = islice(letters(), len(blocks), None)
        pieces = (piece for source in canonical.sources for piece in source.constraints)
        piece_of = np.zeros(len(canonical.owner), np.intp)
        for k, piece in enumerate(pieces, 1):
            piece_of[canonical.rows(piece)] = k
        self._piece, self._acts = piece_of[dual.origin], np.diff(dual.atoms.indptr) > 0
        self._cost = np.zeros(len(dual.p), np.intp)  # 0, or the number of its smooth loss
        for k, cost in enumerate(dual.smooth, 1):
            self._cost[cost.places] = k
        self._piece = self._piece * (len(dual.smooth) + 1) + self._cost
        self._role = np.full(len(dual.p), -1)  # in its cone
        for kind, places, _ in cones.values():
            entry = np.arange(places.shape[1])
            if kind == _BALL:  # what acts on w, the head, and the rest
                self._role[places] = np.where(entry, 2 * ~self._acts[places], 1)
            else:
                self._role[places] = entry if len(entry) == 3 and kind != "semidefinite" else 0
        self.parts = {name: self._parts(block) for name, block in blocks.items()}
        self.every = [*chain(*self.parts.values())]

    def _parts(self, block: DualBlock) -> list[DualBlock]:
        letter, j = block.letter, block.variables
        atoms, flat = self.dual.atoms[j], self._role[j].max() < 0
        if flat and (np.diff(atoms.indptr) == 1).all():
            up, down = (atoms.indices[side] for side in (atoms.data > 0, atoms.data < 0))
            if np.array_equal(up, down) and len(np.unique(up)) == len(up):
                sides = j[atoms.data > 0], j[atoms.data < 0]
                if not any(np.ptp(self._cost[side]) for side in sides):
                    return [DualBlock(letter, sides[0]), DualBlock(letter, sides[1], "*")]
        if flat and not (np.ptp(1 * self._acts[j]) or np.ptp(self._cost[j])):
            return [block]
        pieces = _split(j, self._piece)
        pieces.sort(key=lambda own: (self._role[own[0]] < 0, not self._acts[own].any(), -len(own)))
        split = [_split(own, self._role) for own in pieces]
        split = [[*chain(*split)]] if sum(map(len, split)) <= _MOST_MARKS else split
        return [
            DualBlock(own_letter, own, "′" * k)
            for parts, own_letter in zip(split, chain([letter], self._spare), strict=False)
            for k, own in enumerate(parts)
        ]

    def in_cones(self, kind: str, places: Indices, exponents: Any) -> str:
        """That each row of these variables lies in such a cone. Only a power cone has exponents."""
        part = np.zeros(len(self.dual.p), np.intp)
        for k, block in enumerate(self.every):
            part[block.variables] = k
        rows, counts = np.unique(part[places], axis=0, return_counts=True)
        members = (
            _member(kind, [self.every[k] for k in dict.fromkeys(row.tolist())], cones)
            for row, cones in zip(rows, counts.tolist(), strict=True)
        )
        cone = f" ∈ {named(f'the dual {kind} cone')}" * (kind != _BALL)
        if kind == "power":
            cone += f" {named('of')} ({', '.join(map(number, exponents))})"
        return ",  ".join(members) + cone

    def legend(self) -> Iterator[str]:
        """Whose multipliers each letter stands for."""
        for name, parts in self.parts.items():
            *others, last = dict.fromkeys(part.letter for part in parts)
            size = sum(len(part.variables) for part in parts)
            who = f"{', '.join(others)} and {last} have" if others else f"{last} has"
            said = f"{who} the {size:,} multipliers" if size > 1 else f"{last} is the multiplier"
            yield f"{said} of {named(name)}"


def _split(members: Indices, keys: Indices) -> list[Indices]:
    return [members[keys[members] == key] for key in np.unique(keys[members])]


def _member(kind: str, parts: list[DualBlock], cones: int) -> str:
    """A part with an entry for each cone has its index, and a longer one gives each a piece."""
    symbols = [
        part.entry()
        if len(part.variables) == cones
        else f"{named('part')} i {named('of')} " * (cones > 1) + part.letter + part.mark
        for part in parts
    ]
    inside = symbols[1:] if kind == _BALL else symbols
    vector = f"({', '.join(inside)})" if len(inside) > 1 else "".join(inside)
    return f"‖{vector}‖ ≤ {symbols[0]}" if kind == _BALL else vector
