"""The parts of a problem that speak of its functions' norms alone: its penalty Ω(ρ).

Ω is convex and does not fall as a norm grows. A constraint on the norms is an Ω that is infinite
where it fails. The vector ρ has an entry for each kernel of each function that Ω speaks of.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from margins._base.lazy import cp
from margins._modelling.lazy import trees
from margins._modelling.program import Program
from margins._modelling.space import Space


class Penalty:
    """`terms` and `constraints` are those of the problem, by name, in the variable `rho`."""

    def __init__(self, program: Program, parts: Mapping[str, Any]) -> None:
        own = {name: part for name, part in parts.items() if _of_norms_alone(part)}
        used = {leaf.space for part in own.values() for leaf in part.variables()}
        self.spaces = [space for space in program.spaces if space.root in used]
        ends = np.cumsum([0, *(len(space.kernels) for space in self.spaces)]).tolist()
        self.places = {s.root: slice(*ends[k : k + 2]) for k, s in enumerate(self.spaces)}
        """Where each function's norms are in ρ."""
        self.rho = cp.Variable(max(ends[-1], 1), nonneg=True, name="rho")
        self.apart: list[slice] = []
        """Those of the functions whose kernels Ω tells apart. Of others it knows the whole norm."""
        stated = {name: trees.rewritten(part, self._in_rho) for name, part in own.items()}
        self.terms = {k: v for k, v in stated.items() if isinstance(v, cp.Expression)}
        self.constraints = {k: v for k, v in stated.items() if k not in self.terms}

    def __bool__(self) -> bool:
        return bool(self.spaces)

    def __contains__(self, name: str) -> bool:
        return name in self.terms or name in self.constraints

    def of(self, space: Space) -> slice | None:
        """The entries of ρ that belong to this function."""
        return self.places.get(space.root)

    def _in_rho(self, node: Any) -> Any:
        if isinstance(node, cp.Parameter):
            return cp.Constant(node.value)
        if (w := normed(node)) is None:
            return None
        norms = self.rho[self.places[w.space]]
        self.apart += [self.places[w.space]] * bool(node.shape)
        if trees.kind(node) == "quad_over_lin":
            return cp.sum_squares(norms) / node.args[1].value
        return norms if node.shape else norms[0] if norms.size == 1 else cp.pnorm(norms, 2)


def normed(node: Any) -> Any:
    """The w of which this node is a norm, the vector of norms or the square. Otherwise None."""
    name = trees.kind(node)
    square = name == "quad_over_lin" and node.args[1].is_constant() and not node.shape
    if not (square or name == "norms" or (name == "pnorm" and node.p == 2 and not node.shape)):
        return None
    inside = node.args[0].args[0] if trees.kind(node.args[0]) == "reshape" else node.args[0]
    return inside if isinstance(inside, trees.Weights) else None


def _of_norms_alone(part: Any) -> bool:
    """Whether all its unknowns are within norms. A plain multiple of ‖w‖² needs no search."""

    def within(node: Any) -> bool:
        if normed(node) is not None:
            return True
        return not isinstance(node, cp.Variable) and all(map(within, node.args))

    def plain(node: Any) -> bool:
        if trees.kind(node) == "quad_over_lin" and normed(node) is not None:
            return True
        return node.is_constant() or (node.is_atom_affine() and all(map(plain, node.args)))

    return (
        bool(part.variables())
        and within(part)
        and not (isinstance(part, cp.Expression) and plain(part))
    )
