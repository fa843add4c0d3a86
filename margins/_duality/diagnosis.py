"""Problems that have no answer: finding the proof, and naming the parts that it involves."""

from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Mask, stored
from margins._base.cancellation import NOISE, without_noise
from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._base.linear_program import linear_program
from margins._duality.derivation import Derivation
from margins._duality.substitutions import Dual
from margins._kernels.kernels import map_width
from margins._modelling.canonical import Canonical, Link
from margins._notation.expression_text import Notation
from margins._notation.formula import to_text

EARLY_ENTRIES = 300_000
"""A larger test of the hard constraints waits for a failed solve."""

_RESIDUAL = 1e-7  # relative; the data must move less than this for a ray to be exact
_SAMPLED = 5  # times fewer entries than are allowed, as a sample often proves nothing
_VANISHED = 1e-5  # of a loss's slope, which may be on its way to 0
_FEW_RAYS = 100
_MOST_FEATURES = 2000  # a kernel with a wider map counts as one that can take any values


class InfeasibleError(InputError):
    """Nothing meets the constraints."""


class UnboundedError(InputError):
    """The objective has no lowest value."""


def infeasible(canonical: Canonical, ray: Floats, domain: bool = False) -> InfeasibleError:
    """The error for multipliers that prove that the rows conflict, perhaps with a loss's domain."""
    owners = np.unique(canonical.owner[np.flatnonzero(ray)])
    names = [
        canonical.sources[k].name for k in owners if k >= 0 and not canonical.sources[k].is_term
    ]
    names += ["the domain of a loss"] * domain
    names += ["the variables' own bounds"] * (-1 in owners or not names)
    return InfeasibleError(
        f"the problem is infeasible: nothing meets {listed(names)}{' together' * (len(names) > 1)}"
        ". Loosen a constraint, give it slack, or drop it with subject_to(name=None)."
    )


def unbounded(canonical: Canonical, ray: Floats) -> UnboundedError:
    """The error for a direction of the variables in which the objective falls without end."""
    notation = Notation(canonical.program.spaces)
    leaves = {v.id: v for value in canonical.program.variables.values() for v in value.variables()}
    moving = {key: leaf for key, leaf in leaves.items() if ray[canonical.columns(leaf)].any()}
    names = [to_text(notation.term(leaf)) for leaf in moving.values()]
    unknowns = {s: canonical.program.for_cvxpy(s.original).variables() for s in canonical.sources}
    touched = [source for source, own in unknowns.items() if any(v.id in moving for v in own)]
    idle = [source.name for source in touched if not source.is_term]
    terms = [to_text(notation.term(source.original)) for source in touched if source.is_term]
    return UnboundedError(
        "the problem is unbounded: the objective falls without end as "
        f"{listed(names) or 'a variable'} move{'s' * (len(names) < 2)}"
        f"{f', in {listed(terms)}' * bool(terms)}"
        f"{f', and {listed(idle)} cannot stop that' * bool(idle)}. Add a constraint or a penalty "
        "that stops it."
    )


def raise_if_infeasible(
    derivation: Derivation, seconds: float, most_entries: float, suspicion: Floats | None = None
) -> None:
    """Look for the shortest ray along which the dual rises without end, and w stays as it is.

    Where there are too many multipliers to test, a conflict among some is still a conflict: among
    a sample, or for a second look among those with the highest `suspicion`.
    """
    dual = derivation.dual
    up, down = (np.flatnonzero(_hard(dual, side)) for side in (1, -1))
    rays = sparse.eye_array(len(dual.p), format="csc")
    rays = sparse.hstack([rays[:, up], -rays[:, down]], format="csr")
    signs = (dual.B @ rays).sign()  # an equality that all rays move one way allows none of them
    rays = rays[:, (np.abs(signs.sum(axis=1)) == abs(signs).sum(axis=1)) @ abs(signs) == 0]
    links = derivation.canonical.links
    row = max(stored(link.gram.X) / link.gram.n if link.gram.linear else 1 for link in links)
    sizes = np.diff(dual.atoms.indptr) @ abs(rays)
    if (entries := sizes.sum() * row) > most_entries and len(sizes) > _FEW_RAYS:
        count = int(rays.shape[1] * most_entries / entries / _SAMPLED)
        if suspicion is None:
            count *= count > max(link.gram.X.shape[1] for link in links)  # fewer seldom conflict
            suspicion = np.random.default_rng(0).standard_normal(len(dual.p))
        rays = rays[:, np.argsort(-suspicion @ rays)[:count]]
    elif suspicion is not None:
        return
    if not ((gains := -dual.p @ rays) > 0).any():
        return
    atoms = sparse.csr_array(dual.atoms.T @ rays)
    blocks = [dual.B @ rays, *(b for link in links for b in _in_w(link, atoms))]
    if (effects := sparse.vstack(blocks, format="csr")).nnz > most_entries:
        return
    sizes = abs(effects).max(axis=1).toarray().ravel()
    effects = sparse.diags_array(1 / sizes[sizes > 0]) @ effects[sizes > 0]
    equalities = sparse.vstack([effects, sparse.csr_array(gains[None] / np.abs(gains).max())])
    sides = np.append(np.zeros(effects.shape[0]), 1.0)
    found = linear_program(np.ones(len(gains)), seconds, A_eq=equalities, b_eq=sides).x
    if found is None or (np.abs(effects @ found) > _RESIDUAL * (abs(effects) @ found)).any():
        return
    if gains @ found > _RESIDUAL * (np.abs(gains) @ found):
        far = 1e12 * (rays @ found) / found.max()
        ray = np.abs(derivation.lift(2 * far) - derivation.lift(far))
        domain = bool(far[dual.is_smooth].any())
        raise infeasible(derivation.canonical, ray * (ray > 1e-9 * ray.max()), domain)


def _hard(dual: Dual, side: int) -> Mask:
    """The multipliers that can grow to this side at a cost less than linear.

    They are those of hard constraints, and of losses whose domain ends at 0.
    """
    hard = np.isinf(dual.hi if side > 0 else dual.lo) & (dual.d == 0)
    for cost in dual.smooth:
        with np.errstate(all="ignore"):
            hard[cost.places] &= cost.loss.argument(side * cost.scale * np.inf) == 0
    return np.asarray(hard)


def raise_unless_attained(dual: Dual, z: Floats, thorough: bool, seconds: float) -> None:
    """Look for a ray of the unpenalised variables along which a smooth loss falls for ever.

    Far along it, the multipliers z that it moves are near the ends of their boxes. Unless it is
    `thorough`, the search is made only if that is so of all the multipliers of some one variable.
    """
    toward, endless = 1.0 * (z >= dual.hi) - (z <= dual.lo), np.zeros(len(z), bool)
    for cost in dual.smooth:
        for side, end in zip((-1, 1), cost.loss.slopes, strict=True):
            with np.errstate(all="ignore"):
                if np.isfinite(end) and np.isinf(cost.loss.argument(np.array(end))):
                    near = cost.variables[np.abs(cost.slope_at(z) - end) < _VANISHED]
                    toward[near] = side * np.sign(cost.scale[cost.variables.searchsorted(near)])
                    endless[near] = True
    B, inside = dual.B, (toward == 0) & (dual.lo < dual.hi)
    if not (len(dual.r) and endless.any() and (thorough or not (abs(B) @ inside).all())):
        return
    gains = sparse.csr_array(-B.T * toward[:, None])  # of each residual, toward its end
    fall = sparse.csr_array(gains[endless].sum(axis=0)[None])
    sides = np.append(np.zeros(np.count_nonzero(inside)), 1.0)
    equal = {"A_eq": sparse.vstack([B.T.tocsr()[inside], fall]), "b_eq": sides}
    below = {"A_ub": -gains, "b_ub": np.zeros(len(z)), "bounds": (None, None)}
    if (ray := linear_program(np.zeros(len(dual.r)), seconds, **equal, **below).x) is None:
        return
    moved = without_noise(-ray @ B, 1e3 * np.abs(ray) @ abs(B))
    terms = np.where(moved > 0, dual.hi, np.where(moved < 0, dual.lo, 0.0)) * moved
    if (
        terms.sum() + dual.r @ ray
        <= NOISE * (np.abs(terms).sum() + np.abs(dual.r * ray).sum())
        < np.inf
    ):
        raise no_minimiser()


def no_minimiser() -> UnboundedError:
    """The error for an objective that nears its least value, which no point has."""
    return UnboundedError(
        "the problem has no minimiser: the loss of some rows falls for ever as the unpenalised "
        "weights or intercepts grow, as it does where they separate the classes, or where a class "
        "has no rows. Add a penalty such as f.norm_squared, or a bound, or leave that class out."
    )


def _in_w(link: Link, atoms: Any) -> list[Any]:
    """For each output, a matrix that takes a ray to 0 if it leaves w alone."""
    points, entries = link.split(np.arange(atoms.shape[0]))
    gram, kernel = link.gram, link.space.kernel
    used = np.flatnonzero(np.diff(atoms.indptr)[points].any(axis=1))
    if gram.linear:
        features = sparse.csr_array(gram.X[used])
    elif used.size and (map_width(kernel, gram.X[:1]) or np.inf) <= _MOST_FEATURES:
        features = sparse.csr_array(kernel.feature_map(gram.X[used]))
    else:  # each distinct point has a direction of its own
        features = sparse.eye_array(gram.n, format="csr")[gram.first_equal_row[used]]
    moved = [features.T @ atoms[column[used]] for column in points.T]
    return [m + atoms[e] for m, e in zip(moved, entries.T, strict=True)] if gram.linear else moved


def explain_empty(derivation: Derivation, seconds: float) -> UnboundedError:
    """For a dual with no feasible point: the prices of its least violation are the primal's ray."""
    dual, k = derivation.dual, len(derivation.dual.r)
    equalities = sparse.hstack([dual.B, sparse.eye_array(k), -sparse.eye_array(k)])
    box = np.column_stack(
        [np.append(dual.lo, np.zeros(2 * k)), np.append(dual.hi, [np.inf] * 2 * k)]
    )
    costs = np.append(np.zeros(len(dual.p)), np.ones(2 * k))
    found = linear_program(costs, seconds, A_eq=equalities, b_eq=dual.r, bounds=box)
    prices = found.eqlin.marginals
    ray = np.zeros(len(derivation.canonical.conic.q))
    ray[dual.column] = 1.0 if prices is None else np.abs(prices) > _RESIDUAL
    return unbounded(derivation.canonical, ray)
