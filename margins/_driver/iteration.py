"""The stage of the large routes: which methods to try, when to finish, and when to give up."""

import math
from dataclasses import replace

import numpy as np

from margins._certificate.certificate import Certified
from margins._driver import large_start
from margins._driver.loop import Outcome, Stage, State
from margins._driver.settings import POLISHED_ROWS
from margins._form.form import Candidate, Form
from margins._methods.equalities import with_equalities
from margins._methods.finish.active_set import ALL_VARIABLES, finish
from margins._methods.merging import Merging
from margins._methods.method import Attempt, Budget, Method
from margins._methods.smooth.method import smooth_newton, supports
from margins._methods.smooth.quadratic_models import with_smooth_costs
from margins._native.fallback import SMALL

CHEAP_FINISH = 3e8
"""Operations for the finish of an answer that is already good enough: some tens of milliseconds."""
LONG_FINISH = 3e10
"""Operations for the finish where a method has stalled: a few seconds."""

_ROUNDING = 1e-14  # a gap at which Newton's method has landed on the optimum of a smooth problem
_MOST_ATTEMPTS = 40
_UNDECIDED_ATTEMPTS = 6  # for a hard margin while no iterate separates the classes
_DROWNED = 1e-2  # rounding in the scores, against p, at which no constraint can be seen to hold
_LEAST_PROGRESS = 0.01  # the share of the gap that an attempt must close to earn another


def iterate(state: State, route: str, compiled: bool) -> Stage:
    """Run a method and finish its answer, again and again while that narrows the gap.

    A method that stalls makes way for the route's next one.
    """
    form, run = state.task.form.using(state.run.cache), state.run
    merging = Merging(form if form.smooth else form.boxed)
    methods = (
        _smooth_methods(form, route)
        if form.smooth
        else _quadratic_methods(merging.form, route, compiled)
    )
    candidate, target, before = merging.reduce(state.start), run.settings.tol / 2, None
    if large_start.pays(merging.form, candidate):
        candidate = (yield from large_start.large_start(state, merging, methods[0][1])) or candidate
        if run.expired() and state.best is not None:
            return
    polish = run.settings.polish and form.gram.n <= POLISHED_ROWS
    for count in range(1, _MOST_ATTEMPTS + 1):
        name, method = methods[0]
        attempt = method(merging.form, candidate, target, run)
        if not np.isfinite(attempt.candidate.beta).all():  # it ran off: go on from where it began
            attempt = replace(attempt, candidate=candidate, gap=math.inf)
        candidate, reached = attempt.candidate, attempt.gap <= target
        note = "" if reached else "time limit" if run.expired() else "stalled"
        if note == "stalled" and len(methods) > 1:
            if form.hard:  # certifying it may show that it stalled because there is no optimum
                yield Outcome(name, attempt.iterations, merging.restore(candidate), note)
            else:
                run.record(name, attempt.iterations, attempt.objective, attempt.gap, note)
            methods = methods[1:]
            continue
        # The finish can take a small or linear form to an optimum of exactly 0, but no other.
        fading = not reached and route == "working_set" and form.size > ALL_VARIABLES
        fading = fading and merging.form.fades(candidate.beta, attempt.objective / form.scale)
        work = LONG_FINISH if (not reached or count > 2) and not fading else CHEAP_FINISH * polish
        work, ended = (
            0 if form.smooth or (reached and _is_exact(form, attempt)) else work,
            run.clock(),
        )
        finished = finish(merging.form, candidate, work, run.memory, run.expired)
        run.check_kernel(merging.form, candidate, attempt.iterations)
        last, iterations = finished or (candidate, attempt.iterations)
        if finished:
            run.record(name, attempt.iterations, attempt.objective, attempt.gap, note, ended=ended)
        solver, remark = ("active set", "") if finished else (name, note)
        yield Outcome(solver, iterations, merging.restore(last), remark, stalled=not reached)
        certified = state.latest
        if finished and reached:  # the finish raises the dual, but may leave a worse primal
            yield Outcome(name, 0, merging.restore(candidate), "its answer before the finish")
        if run.expired() or fading or _hopeless(form, certified, before, count):
            return
        candidate, before = merging.reduce(certified.candidate), certified
        target /= 4 if reached else 1


def until_stalled(attempts: Stage, state: State) -> Stage:
    """The attempts up to the first that stalls with a hard constraint unmet. More can follow."""
    for outcome in attempts:
        yield outcome
        if outcome.stalled and math.isinf(state.best.certificate.primal):
            return


def in_numpy(form: Form, route: str, memory: int) -> bool:
    """Whether the form is small, and the loops of the route's first method are not compiled yet."""
    if form.size > SMALL:
        return False
    from margins._methods.kernel.numpy_smo import stands_in

    return stands_in(form, _methods(form, route, True)[0][0], memory)


def _smooth_methods(form: Form, route: str) -> list[tuple[str, Method]]:
    def on_model(model: Form, start: Candidate, target: float, budget: Budget) -> Attempt:
        compiled, steps = not in_numpy(model, route, budget.memory), 0
        for _, method in _quadratic_methods(model, route, compiled):
            attempt = method(model, start, target, budget)
            if np.isfinite(attempt.candidate.beta).all():
                start, steps = attempt.candidate, steps + attempt.iterations
            if attempt.gap <= target or budget.expired():
                break
        work = CHEAP_FINISH if model.size <= ALL_VARIABLES or attempt.gap > target else 0
        finished = finish(model, start, work, budget.memory, budget.expired)
        return replace(attempt, candidate=finished[0] if finished else start, iterations=steps)

    direct: list[tuple[str, Method]] = [("Newton", smooth_newton)] * supports(form)
    return [*direct, ("quadratic models", with_smooth_costs(on_model))]


def _quadratic_methods(form: Form, route: str, compiled: bool) -> list[tuple[str, Method]]:
    methods = _methods(form, route, compiled)
    return methods if form.E is None else [(name, with_equalities(m)) for name, m in methods]


def _methods(form: Form, route: str, compiled: bool) -> list[tuple[str, Method]]:
    """The route's methods, cheapest first. They load numba, so they are imported here."""
    if not compiled:
        from margins._methods.kernel.numpy_smo import NAME, plain_smo

        return [(NAME, plain_smo)]
    if route == "working_set":
        from margins._methods.kernel.working_set import working_set

        return [("working set", working_set)]
    from margins._methods.linear.choice import linear_methods

    return linear_methods(form)


def _is_exact(form: Form, attempt: Attempt) -> bool:
    """Whether nothing is left for the finish to do."""
    return attempt.gap <= _ROUNDING and form.d.min() > 0


def _hopeless(form: Form, now: Certified, before: Certified | None, attempts: int) -> bool:
    """Whether another attempt would be wasted."""
    new = now.certificate
    if math.isinf(new.primal):
        # Where the dual rises without end, β soon grows until rounding drowns the scores.
        noise = form.score_error(now.candidate.beta, now.candidate.w).max()
        return attempts >= _UNDECIDED_ATTEMPTS or 0 < np.abs(form.p).max() < noise / _DROWNED
    if not new.gap > new.resolution:
        return True
    if before is None:
        return False
    old = before.certificate
    closed = max(new.dual - old.dual, old.primal - new.primal)
    return not closed > _LEAST_PROGRESS * (new.primal - new.dual)
