"""The routes for large problems: which methods to try, when to finish, and when to give up."""

import math
from dataclasses import replace

import numpy as np

from margins._certificate.certificate import Certified, Judge, best_of, certify
from margins._form.form import Candidate, EmptyFormError, Form
from margins._kernels.gram import Gram
from margins._solve.run import Run
from margins._solvers.equalities import with_equalities
from margins._solvers.finish.active_set import ALL_VARIABLES, finish
from margins._solvers.merging import Merged
from margins._solvers.method import Method

CHEAP_FINISH = 3e8
"""Operations for the finish of an answer that is already good enough: some tens of milliseconds."""
LONG_FINISH = 3e10
"""Operations for the finish where a method has stalled: a few seconds."""

POLISHED_ROWS = 10_000
"""With more rows, an answer that is good enough gets no finish, as that is no longer cheap."""

_ROUNDING = 1e-14  # a gap at which Newton's method has landed on the optimum of a smooth problem
_MOST_ATTEMPTS = 40
_UNDECIDED_ATTEMPTS = 6  # for a hard margin while no iterate separates the classes
_DROWNED = 1e-2  # rounding in the scores, against p, at which no constraint can be seen to hold
_LEAST_PROGRESS = 0.01  # the share of the gap that an attempt must close to earn another


def large_route(gram: Gram) -> str:
    """The route that suits this kernel."""
    return "sparse" if gram.linear else "working_set"


def _methods(dual: Form, route: str) -> list[tuple[str, Method]]:
    """The route's methods, cheapest first. They load numba, so they are imported here."""
    if route == "working_set":
        from margins._solvers.kernel.working_set import working_set

        return [("working set", working_set)]
    from margins._solvers.linear.choice import linear_methods

    return linear_methods(dual)


def cold_start(dual: Form) -> Candidate:
    """The feasible point with the fewest support vectors. Raises `EmptyFormError` if none is."""
    beta = np.zeros(dual.size)
    if not (any(dual.sums) or dual.e.any()) and dual.lo.max() <= 0 <= dual.hi.min():
        return Candidate(beta)
    beta = dual.feasible(beta)
    if (dual.lo > dual.hi).any() or not dual.admits(beta):
        raise EmptyFormError(
            "the problem is unbounded or infeasible: its dual has no feasible point."
        )
    return Candidate(beta)


def solve_large(
    dual: Form, route: str, start: Candidate, run: Run, judge: Judge = certify, patient: bool = True
) -> Certified:
    """The best answer that the route finds from a feasible start. Its steps are left in `run`.

    Unless it is `patient`, it stops when its last method stalls with a hard constraint unmet.
    """
    from margins._solvers.kernel.uncompiled import or_plain  # loads numba

    best = None
    merged = Merged(dual.boxed)
    methods = _methods(merged.form, route)
    candidate, target, last = merged.contract(start), run.settings.tol / 2, None
    polish = run.settings.polish and dual.gram.n <= POLISHED_ROWS
    for count in range(1, _MOST_ATTEMPTS + 1):
        name, method = methods[0]
        method = or_plain(method)
        method = method if dual.E is None else with_equalities(method)
        attempt = method(merged.form, candidate, target, run)
        if not np.isfinite(attempt.candidate.beta).all():  # it ran off: go on from where it began
            attempt = replace(attempt, candidate=candidate, gap=math.inf)
        candidate, iterations = attempt.candidate, attempt.iterations
        name, reached = attempt.stand_in or name, attempt.gap <= target
        note = "" if reached else "time limit" if run.expired() else "stalled"
        if note == "stalled" and len(methods) > 1 and not attempt.stand_in:
            if dual.hard:  # the judge may find that it stalled because there is no optimum
                best = best_of(best, judge(dual, merged.expand(candidate)))
            run.record(name, iterations, attempt.objective, attempt.gap, note)
            methods = methods[1:]
            continue
        # The finish can take a small or linear form to an optimum of exactly 0, but no other.
        fading = not reached and route == "working_set" and dual.size > ALL_VARIABLES
        fading = fading and merged.form.fades(candidate.beta, attempt.objective / dual.scale)
        work = LONG_FINISH if (not reached or count > 2) and not fading else CHEAP_FINISH * polish
        if reached and attempt.gap <= _ROUNDING and dual.d.min() > 0:  # nothing is left to finish
            work = 0
        stages = [(name, candidate, iterations, note)]
        ended = run.clock()
        if finished := finish(merged.form, candidate, work, run.settings.memory, run.expired):
            run.record(name, iterations, attempt.objective, attempt.gap, note, ended=ended)
            stages.insert(0, ("active set", *finished, ""))
        name, candidate, iterations, note = stages[0]
        certified = run.close(judge(dual, merged.expand(candidate)), name, iterations, note)
        best = best_of(best, certified)
        if finished and reached and not run.proves(best):
            # The finish raises the dual, but cut short it may leave a worse primal.
            name, candidate, _, _ = stages[1]
            earlier = judge(dual, merged.expand(candidate))
            best = best_of(best, run.close(earlier, name, 0, "its answer before the finish"))
        if run.proves(best) or run.expired() or fading or _hopeless(dual, certified, last, count):
            break
        if not (patient or reached) and math.isinf(best.certificate.primal):
            break
        candidate, last = merged.contract(certified.candidate), certified
        target /= 4 if reached else 1
    assert best is not None
    return best


def _hopeless(dual: Form, now: Certified, before: Certified | None, attempts: int) -> bool:
    """Whether another attempt would be wasted."""
    new = now.certificate
    if math.isinf(new.primal):
        # Where the dual rises without end, β soon grows until rounding drowns the scores.
        noise = dual.score_error(now.candidate.beta, now.candidate.w).max()
        return attempts >= _UNDECIDED_ATTEMPTS or 0 < np.abs(dual.p).max() < noise / _DROWNED
    if not new.gap > new.resolution:
        return True
    if before is None:
        return False
    old = before.certificate
    closed = max(new.dual - old.dual, old.primal - new.primal)
    return not closed > _LEAST_PROGRESS * (new.primal - new.dual)
