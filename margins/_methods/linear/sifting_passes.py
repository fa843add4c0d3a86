"""Sifting's passes over one partition of the variables, which may live in another process.

Nothing here keeps any state, so a pass that is lost can be run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from margins._base.arrays import Floats, Indices, Matrix, dense, stack, taken
from margins._form.form import Candidate, Form
from margins._kernels.gram import Gram
from margins._kernels.kernels import Linear
from margins._methods.linear.newton_system import add_outer
from margins._native import kkt
from margins._native import sifting_loops as loops
from margins._native.rows import arrays


class Variables(NamedTuple):
    """Some variables, each with its own copy of its row."""

    X: Matrix
    p: Floats
    lo: Floats
    hi: Floats
    d: Floats
    slot: Indices

    @staticmethod
    def of(part: Form, variables: Indices, stands: Floats | float = 1.0) -> "Variables":
        """These variables, each of which `stands` for so many like it."""
        every: tuple[Any, ...] = part.terms[:6]
        rows, p, lo, hi, d, slot = (values[variables] for values in every)
        return Variables(taken(part.gram.X, rows), p, stands * lo, stands * hi, d / stands, slot)


def joined(pieces: Sequence[Variables], like: Form) -> Form:
    """The form over these pieces, with the sums of `like` as nearly as their boxes allow."""
    rows, *others = zip(*pieces, strict=True)
    (p, lo, hi, d, slot), groups = map(np.concatenate, others), len(like.sums)
    sums = np.clip(like.sums, *(np.bincount(slot, end, groups + 1)[:groups] for end in (lo, hi)))
    return Form(
        gram=Gram(
            Linear(), stack(list(rows)), free_intercept=False
        ),  # the rows are centred already
        rows=np.arange(len(p)),
        p=p,
        lo=lo,
        hi=hi,
        group=np.where(slot < groups, slot, -1),
        sums=tuple(sums.tolist()),
        diagonal=d if d.any() else None,
        scale=like.scale,
        constant=like.constant,
    )


class Hyperplane(NamedTuple):
    """A model: w, and λ for each slot."""

    w: Floats
    multipliers: Floats

    @staticmethod
    def of(form: Form, found: Candidate) -> "Hyperplane":
        assert found.w is not None
        multipliers = np.empty(len(form.sums) + 1)
        kkt.fill_neg_grad(form.terms, found.beta, found.scores, np.empty(form.size), multipliers)
        return Hyperplane(found.w, multipliers)


def draw(part: Form, share: float, seed: int) -> tuple[Variables, Floats]:
    """A sample, and how many variables each one stands for."""
    uniform = np.random.default_rng(seed).random(int(share * part.size) + 2)
    loops.draw(part.terms, float(share), uniform, stands := np.empty(part.size))
    chosen = np.flatnonzero(stands > 0)
    return Variables.of(part, chosen, stands[chosen]), stands[chosen]


@dataclass(frozen=True, eq=False)
class Band:
    """The band is within `width` of the anchor's margin. The other variables fall into cells.

    A cell is a slot, a side of each cut, and the side on which the anchor puts the variable.
    """

    anchor: Hyperplane
    width: float
    cuts: tuple[Hyperplane, ...] = ()
    errors: tuple[Hyperplane, ...] = ()
    """Changes of the anchor, all about as likely. A row that they move more counts as nearer."""

    @property
    def cells(self) -> int:
        return 3 * len(self.anchor.multipliers) << len(self.cuts)

    @property
    def planes(self) -> loops.Hyperplanes:
        w, multipliers = zip(self.anchor, *self.cuts, *self.errors, strict=True)
        return loops.Hyperplanes(np.array(w), np.array(multipliers), len(self.cuts))

    def locate(self, part: Form) -> tuple[Floats, Floats]:
        """The bound at which the anchor puts each variable, or else 0, and its distance."""
        bounds, distances = np.empty((2, part.size))
        loops.locate(arrays(part.gram.X), part.terms, self.planes, bounds, distances)
        return bounds, distances


class Summary(NamedTuple):
    """Sums over variables outside the band. Those of several parts add up."""

    table: Floats
    """For each cell: Σ a·x, then Σ a·p, Σ d·a², Σ a and the number of amounts a that are not 0."""
    moments: Floats
    """The lower triangle of Σ (x, p)(x, p)ᵀ/d over those between their bounds."""


def centroids(table: Floats, slots: int) -> tuple[Indices, Variables]:
    """The cells that hold anything, and for each a variable that moves all its members together."""
    cells = np.flatnonzero(table[:, -1] > 0)
    total = table[cells, -2]
    X, p, d = table[cells, :-4] / total[:, None], table[cells, -4] / total, table[cells, -3]
    lo, hi = np.minimum(total, 0.0), np.maximum(total, 0.0)
    lo[cells % 3 == 1], hi[cells % 3 == 1] = -np.inf, np.inf
    return cells, Variables(X, p, lo, hi, np.maximum(d, 0) / total**2, cells * slots // len(table))


class PassResult(NamedTuple):
    """What one pass over a partition returns."""

    members: Indices
    """The variables that join the band."""
    piece: Variables
    summary: Summary
    excess: float = 0.0
    """What the variables outside the band add to P − D."""


def gather(part: Form, band: Band, members: Indices) -> PassResult:
    """The band's new members, and the summary of all the variables outside it."""
    X, width, marks = part.gram.X, part.gram.X.shape[1], np.zeros(part.size, np.uint8)
    marks[members], table = loops.MEMBER, np.zeros((band.cells, width + 4))
    loops.gather(arrays(X), part.terms, band.planes, band.width, marks, table)
    new, free = (np.flatnonzero(marks == mark) for mark in (loops.JOINS, loops.BETWEEN))
    moments = np.zeros((1, 1) if part.diagonal is None else (width + 1, width + 1))
    if len(free):
        rows = np.column_stack([dense(X[part.rows[free]]), part.p[free]])
        add_outer(rows, np.arange(len(free)), 1 / part.d[free], moments)
    return PassResult(new, Variables.of(part, new), Summary(table, moments))


@dataclass(frozen=True, eq=False)
class ReducedAnswer:
    """The reduced problem's answer, as it concerns one partition."""

    plane: Hyperplane
    band: Band
    fractions: Floats
    """How much of its total each cell takes."""
    members: Indices
    values: Floats
    """β for the members."""

    def spread(self, part: Form, beta: Floats | None = None) -> tuple[Floats, Floats]:
        """β, in the array given if any, and what each variable outside the band adds to P − D."""
        X, excess = arrays(part.gram.X), np.empty(part.size)
        beta = np.empty(part.size) if beta is None else beta
        planes, plane = self.band.planes, Band(self.plane, 0.0).planes
        loops.spread(X, part.terms, planes, self.fractions, plane, beta, excess)
        beta[self.members], excess[self.members] = self.values, 0
        return beta, excess
