"""Newton's system for a form with smooth costs, on the features F of its atoms.

A step z in w and ν in the multipliers of Cβ = c moves each variable's score by t = Fz + Cᵀν. The
variables answer with g − h∘t, and the step is the one for which

    Fᵀ(g − h∘t) = w + z,      C(g − h∘t) = c

The multipliers of the groups are eliminated, and conjugate gradients find the rest.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats
from margins._form.form import Form
from margins._methods.algebra import conjugate_gradients
from margins._methods.method import Budget
from margins._methods.smooth.features import Features

_MOST_STEPS = 200
_STALE = 4  # steps of conjugate gradients, beyond which the next system gets a new preconditioner
_SLOW = 15  # steps, beyond which later systems get the dearer preconditioner for several outputs


class Step(NamedTuple):
    z: Floats
    multipliers: Floats
    """For the groups, and then for E."""
    scores: Floats
    """Fz"""
    answer: Floats
    """g − h∘t"""


class NewtonSystem:
    def __init__(self, form: Form, features: Features, budget: Budget) -> None:
        self.form, self.features, self.budget = form, features, budget
        self._steps, self._apart = _MOST_STEPS, False

    @property
    def h(self) -> Floats:
        """Each variable's curvature, dβ/dr."""
        return self._h

    @h.setter
    def h(self, h: Floats) -> None:
        form, self._h = self.form, h
        self._totals = np.maximum(form.groups.sum(h), 1e-300)
        self._prices = np.empty(0) if form.E is None else form.E.power(2) @ h + 1e-300

    def prepare(self) -> None:
        """Before the solves with a new h: renew the preconditioner, if it has served badly."""
        if self._steps > _STALE:
            form, means = self.form, None
            if any(block.A is not None for block in self.features.blocks):
                G = form.equalities[0][: len(form.sums)]
                means = sparse.csr_array(G * self.h / np.sqrt(self._totals)[:, None])
            self._inverse = self.features.preconditioner(self.h, means, self._apart)
        self._steps = 0

    def price_of(self, missing: Floats) -> float:
        """About what it costs the dual to make up for c − Cβ."""
        return float(missing @ (missing / np.append(self._totals, self._prices))) / 2

    def solve(
        self, g: Floats, c: Floats, w: Floats | float, reduction: float, implied: Any = None
    ) -> Step:
        """`reduction` is that of the squared residual. `implied` is Fᵀ of the balanced g."""
        form, features, count = self.form, self.features, len(self.form.sums)
        cut, self._steps, last = features.width, 0, list[Floats]()

        def residual(answer: Floats, known: Any = None) -> Floats:
            implied = features.transposed_times(answer) if known is None else known.copy()
            return implied if form.E is None else np.append(implied, form.E @ answer)

        def times(x: Floats) -> Floats:
            self._steps += 1
            last[:] = x, features.times(x[:cut])
            moved = self.h * (last[1] + form.priced(x[cut:]))
            product = residual(self.balanced(moved, 0.0)[0])
            product[:cut] += x[:cut]
            return product

        def precondition(b: Floats) -> Floats:
            return np.append(self._inverse(b[:cut]), b[cut:] / self._prices)

        b = residual(self.balanced(g, c[:count])[0], implied)
        b[:cut] -= w
        b[cut:] -= c[count:]
        x = conjugate_gradients(times, b, precondition, reduction, _MOST_STEPS, self.budget)
        self._apart |= self._steps > _SLOW
        if self._steps == 1 and 0 < (square := last[0] @ last[0]) < np.inf:
            scores = last[1] * (x @ last[0] / square)  # x is a multiple of the one direction
        else:
            scores = features.times(x[:cut])
        answer, multipliers = self.balanced(g - self.h * (scores + form.priced(x[cut:])), c[:count])
        return Step(x[:cut], np.append(multipliers, x[cut:]), scores, answer)

    def balanced(self, values: Floats, sums: Floats | float) -> tuple[Floats, Floats]:
        """values − h∘λ with the λ that gives each group this sum, and that λ."""
        if not self.form.sums:
            return values, np.empty(0)
        multipliers = (self.form.groups.sum(values) - sums) / self._totals
        return values - self.h * self.form.per_variable(multipliers), multipliers
