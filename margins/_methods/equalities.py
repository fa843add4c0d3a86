"""The equalities Eβ = e, for methods that know only boxes and groups: the method of multipliers.

With prices μ, the objective gains μᵀ(Eβ − e) + ½ Σᵢ ρᵢ(Eβ − e)ᵢ². That is again a form, in which
each atom has the extra linear features √ρE. After it is solved, μ moves by ρ(Eβ − e).
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, dense, frozen
from margins._form.form import Candidate, Form
from margins._kernels.combined import FunctionAtoms, combine
from margins._kernels.gram import Gram
from margins._kernels.kernels import Linear
from margins._methods.method import Attempt, Budget, Method
from margins._native.fallback import call_or_interpret

_FIRST_STRENGTH = 1.0  # more meets the equalities in fewer rounds, each of them harder
_MOST_STRENGTH = 1e4
_FIRST_GAP = 1e-2
_ROUNDS = 40


class Penalised:
    """A reduction: the equalities as a penalty, `strength` times as curved as a typical atom."""

    def __init__(self, form: Form, strength: float) -> None:
        self.original, self.strength, E = form, strength, form.E
        curvature = np.abs(form.by_variable(form.gram.diagonal)) + form.d
        typical = float(np.median(curvature[curvature > 0])) if curvature.any() else 1.0
        squares = E.power(2).sum(axis=1) / np.maximum(np.diff(E.indptr), 1)
        self.rho: Floats = strength * typical / np.where(squares > 0, squares, 1.0)
        self.features = (sparse.diags_array(np.sqrt(self.rho)) @ E).T.tocsr()
        full = 4 * E.nnz >= E.shape[0] * E.shape[1]
        extra = Gram(
            Linear(), frozen(dense(self.features) if full else self.features), free_intercept=False
        )
        n, used = form.size, 1.0 * (np.diff(self.features.indptr) > 0)
        own = sparse.csr_array((np.ones(n), form.rows, np.arange(n + 1)), (n, form.gram.n))
        penalty = FunctionAtoms(extra, sparse.diags_array(used))
        gram, rows = combine([FunctionAtoms(form.gram, own), penalty])
        self._form = replace(form, gram=gram, rows=rows, E=None, e=np.empty(0))

    def reduce(self, start: Candidate) -> tuple[Form, Candidate]:
        """The form without equalities, at the start's prices, and the start for that form."""
        form, extra = self.original, start.beta @ self.features
        prices = self._prices(start)
        constant = form.constant + form.scale * float(form.e @ (prices - self.rho * form.e / 2))
        p = form.p + (prices - self.rho * form.e) @ form.E
        w = None if start.w is None else np.append(start.w, extra)
        scores = None if start.scores is None else start.scores + self.features @ extra
        inner = replace(start, w=w, scores=scores, prices=None)
        return replace(self._form, p=p, constant=constant), inner

    def restore(self, start: Candidate, found: Candidate) -> Candidate:
        """What was found from that start, in the original's terms and with the next prices."""
        form, beta = self.original, found.beta
        w = None if found.w is None else found.w[: -len(self.rho)]
        # A linear solver's own w is nearer to the optimum than the one that its β implies.
        extra = beta @ self.features if found.w is None else found.w[-len(self.rho) :]
        scores = None if found.scores is None else found.scores - self.features @ extra
        prices = self._prices(start) + np.sqrt(self.rho) * extra - self.rho * form.e
        return replace(found, w=w, scores=scores, prices=prices)

    def drift(self, start: Candidate, end: Candidate) -> float:
        """How far the change of prices moves a residual, against the size of its other terms."""
        form, prices = self.original, self._prices(end)
        size = max(np.abs(form.p).mean(), np.abs(prices @ form.E).max(), 1e-300)
        return float(np.abs((prices - self._prices(start)) @ form.E).max() / size)

    def _prices(self, candidate: Candidate) -> Floats:
        return np.zeros(len(self.rho)) if candidate.prices is None else candidate.prices


def with_equalities(method: Method) -> Method:
    """The same method, for a form with equalities."""

    def solve(form: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
        penalised, iterations, last = Penalised(form, _FIRST_STRENGTH), 0, np.inf
        goal = max(target / 2, _FIRST_GAP if start.prices is None else 0.0)
        for count in range(1, _ROUNDS + 1):
            attempt = method(*penalised.reduce(start), goal, budget)
            end = penalised.restore(start, attempt.candidate)
            drift, iterations = penalised.drift(start, end), iterations + attempt.iterations
            stopped = attempt.gap > max(goal, target) or budget.expired() or count == _ROUNDS
            if stopped or goal <= target / 2:
                answer = _projected(form, end, iterations)
                if stopped or answer.gap <= target:
                    break
            if drift > max(last / 4, goal) and penalised.strength < _MOST_STRENGTH:
                penalised = Penalised(form, 10 * penalised.strength)
            goal = min(max(min(goal, drift) / 10, target / 2), goal / 2 if drift < goal else goal)
            start, last = end, drift
        return answer

    return solve


def _projected(form: Form, found: Candidate, iterations: int) -> Attempt:
    """The attempt at the nearest point that meets the equalities."""
    from margins._native import kkt

    beta, w = form.feasible(found.beta), found.w
    scores = form.scores(found.beta, w) if found.scores is None else found.scores
    if w is None:
        scores = scores + form.scores(beta - found.beta)
        norm_squared, excess = float(beta @ scores), 0.0
    else:
        implied = form.weights(beta)
        norm_squared, excess = float(implied @ implied), float((w - implied) @ (w - implied)) / 2
    objective = form.offset - norm_squared / 2 - float(beta @ (form.p + form.d * beta / 2))
    pull, levels = np.empty(form.size), np.empty(len(form.sums) + 1)
    priced = scores + form.priced(found.prices)
    call_or_interpret(form.size, kkt.fill_neg_grad, form.terms, beta, priced, pull, levels)
    excess += call_or_interpret(form.size, kkt.gap_and_violation, form.terms, beta, pull)[0]
    gap = kkt.relative_gap(excess, objective)
    return Attempt(
        replace(found, beta=beta, scores=scores), iterations, form.scale * objective, gap
    )
