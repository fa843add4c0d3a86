"""That multipliers lie in the duals of a conic program's cones, as CVXPY constraints."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from margins._base.lazy import cp
from margins._certificate.cones import Cones


def curved(cones: Cones) -> Iterator[tuple[int, int, str, Any]]:
    """Each cone that is not flat: its first row, length and kind, and its order or exponents."""
    kinds: list[tuple[str, Any]] = [("second-order", None)] * len(cones.soc)
    kinds += [("semidefinite", order) for order in cones.psd]
    kinds += [("exponential", None)] * cones.exp + [("power", a) for a in cones.power]
    starts, lengths = cones.starts[cones.flat :], cones.lengths[cones.flat :]
    for start, length, kind in zip(starts, lengths, kinds, strict=True):
        yield start, length, *kind


def in_dual_cones(cones: Cones, z: Any) -> Iterator[Any]:
    """For a vector with an entry for each row."""
    if cones.flat > cones.zero:
        yield z[cones.zero : cones.flat] >= 0
    for start, length, kind, detail in curved(cones):
        yield in_dual_cone(kind, cp.reshape(z[start : start + length], (1, length), "C"), detail)


def in_dual_cone(kind: str, z: Any, detail: Any) -> Any:
    """A row of z for each cone, in the order of `Cones`."""
    if kind == "second-order":
        return cp.SOC(z[:, 0], z[:, 1:], axis=1)
    if kind == "exponential":
        return cp.ExpCone(z[:, 0] - z[:, 1], -z[:, 0], z[:, 2])
    if kind == "power":
        exponents = np.tile(detail, (z.shape[0], 1))
        return cp.PowConeND(z[:, :-1] / exponents, z[:, -1], exponents, axis=1)
    i, j = np.tril_indices(detail)
    places = np.zeros((detail, detail), int)
    places[i, j] = places[j, i] = np.arange(len(i))
    sizes = np.where(np.eye(detail), 1.0, np.sqrt(0.5))
    blocks = [cp.multiply(sizes, cp.reshape(row[places.ravel()], places.shape, "C")) for row in z]
    zero = np.zeros((detail, detail))
    return cp.bmat([[b if b is c else zero for c in blocks] for b in blocks]) >> 0
