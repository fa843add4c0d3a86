"""Simplifying the Lagrange dual into the one that a person would write.

The Lagrange dual has a multiplier for every constraint, and an equality for every primal variable
but w. Those of slacks and epigraph variables have few members, and three rules remove them:

- An equality of two multipliers gives one in terms of the other, whose box it narrows.
- `slack_elimination`: multipliers that appear nowhere else give the rest a box and a cost.
- `maximum_elimination`: a maximum of several lines in one score leaves a variable for each kink.

Each step is a change of variables that keeps the optimum, and can be undone on both sides.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from margins._base.arrays import Mask
from margins._base.cancellation import NOISE, product
from margins._duality.maximum_elimination import eliminate_maxima
from margins._duality.slack_elimination import eliminate_slacks
from margins._duality.substitutions import (
    LEAST_LINKS,
    MOST_MEMBERS,
    Dual,
    Substitution,
    coupling,
    disjoint,
    mapping,
    members_of,
    normalised,
    substituted_linearly,
)

_MOST_ROUNDS = 20  # a long chain of equalities is better left to the solver


def simplified(
    dual: Dual, kept: Mask, pinned: Mask, named: Mask
) -> tuple[Dual, list[Substitution]]:
    """The simplest dual, and the steps to it.

    The equalities of the `kept` columns stay. Of the original multipliers, the `pinned` ones stay
    as they are, and the `named` ones keep their units where they stay.
    """
    steps: list[Substitution] = []
    shifted = np.zeros(len(pinned), bool)  # the multipliers whose elimination added to c
    for _ in range(_MOST_ROUNDS):
        count = len(steps)
        for rule in (_eliminate_pairs, eliminate_slacks, eliminate_maxima, _pivot_and_eliminate):
            free = ~kept[dual.column] & (np.diff(dual.B.indptr) <= MOST_MEMBERS)
            barred = pinned[dual.origin]
            # The other rules would copy a linking variable for each equality.
            if free.any() and rule is not _eliminate_pairs:
                barred |= np.bincount(dual.B.indices, minlength=len(dual.p)) >= LEAST_LINKS
            if dual.smooth:  # the multiplier of a smooth loss must stay one variable
                free &= abs(dual.B).sign() @ dual.is_smooth <= (rule is _eliminate_pairs)
            if barred.any():
                free &= abs(dual.B) @ barred == 0
            if free.any() and (taken := rule(dual, free, named[dual.origin])):
                before, (dual, step) = dual, taken
                if dual.c is not before.c:
                    in_w = (step.t != 0) & (np.diff(before.atoms.indptr) > 0)
                    entries = np.repeat(in_w, np.diff(step.M.indptr))
                    shifted[dual.origin[step.M.indices[entries]]] = True
                steps.append(step)
        if len(steps) == count:
            break
    dual, step = normalised(dual, (pinned | named)[dual.origin], shifted[dual.origin])
    return dual, [*steps, step]


def _eliminate_pairs(dual: Dual, free: Mask, named: Mask) -> tuple[Dual, Substitution] | None:
    if not (free := free & (np.diff(dual.B.indptr) == 2)).any():
        return None
    members = members_of(dual, free)
    ends = [members.weights * end[members.variables] for end in (dual.lo, dual.hi)]
    least, most = np.minimum(*ends).sum(axis=0), np.maximum(*ends).sum(axis=0)
    total, room = dual.r[members.equalities], NOISE * np.abs(dual.r[members.equalities])
    members = members.only((least <= total + room) & (most >= total - room))
    members = members.only(disjoint(members, len(dual.p)))
    if not len(members.equalities):
        return None
    worth = (coupling(dual) + named / 2)[members.variables]
    stays, goes = np.where(worth[1] > worth[0], members.variables[::-1], members.variables)
    own, other = np.where(worth[1] > worth[0], members.weights[::-1], members.weights)
    slope, t, left = np.ones(len(dual.p)), np.zeros(len(dual.p)), np.ones(len(dual.p), bool)
    slope[goes], t[goes], left[goes] = -own / other, dual.r[members.equalities] / other, False
    source, new = np.flatnonzero(left), np.cumsum(left) - 1
    new[goes] = new[stays]
    M = mapping(None, new, slope, dual)
    step = Substitution(dual, M, t, source, slope[source], t[source], members)
    return substituted_linearly(dual, step)


def _pivot_and_eliminate(dual: Dual, free: Mask, named: Mask) -> tuple[Dual, Substitution] | None:
    """Pivot a multiplier out of its long equality, so that it can be eliminated.

    That of |eᵢ| ≤ ε has no atom, but lies in the long equality of ε as well as in a short one. A
    multiple of the short one takes it out of the long one.
    """
    B, counts = sparse.csc_array(dual.B), np.diff(dual.B.indptr)
    j = np.flatnonzero((np.diff(B.indptr) == 2) & (np.diff(dual.atoms.indptr) == 0))
    entries = B.indptr[j] + np.arange(2)[:, None]
    short, long = np.take_along_axis(entries, np.argsort(counts[B.indices[entries]], axis=0), 0)
    able = free[B.indices[short]] & (counts[B.indices[long]] > MOST_MEMBERS)
    rows, first = np.unique(B.indices[short[able]], return_index=True)
    if not rows.size:
        return None
    short, long = short[able][first], long[able][first]
    ratios = sparse.csr_array(
        (B.data[long] / B.data[short], (B.indices[long], rows)), (len(free),) * 2
    )
    T, only = (
        sparse.eye_array(len(free), format="csr") - ratios,
        np.isin(np.arange(len(free)), rows),
    )
    taken = eliminate_slacks(replace(dual, B=product(T, dual.B), r=T @ dual.r), only, named)
    if taken is None or len(taken[0].r) != len(dual.r) - len(rows):
        return None
    return taken[0], replace(taken[1], before=dual)  # where the primal variables keep their meaning
