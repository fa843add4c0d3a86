"""From a task and the arguments of `solve` to a route, and to the stages that it has."""

from collections.abc import Callable, Iterator
from typing import Any

from margins._base import inputs
from margins._base.errors import InputError
from margins._certificate.certificate import Certified
from margins._driver import aggregation, l1, multiplier_search, norm_search, small_forms
from margins._driver.aggregation import AggregatedTask
from margins._driver.form_task import FormTask
from margins._driver.iteration import in_numpy, iterate, until_stalled
from margins._driver.loop import Outcome, Stage, State, run_stages
from margins._driver.norm_search import NormTask
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._driver.textbook_task import TextbookTask
from margins._driver.written_tasks import ConicTask, DerivedTask
from margins._duality.derivation import Derivation
from margins._duality.derived_form import DerivedForm
from margins._form.form import Candidate, Form
from margins._form.l1 import L1Form
from margins._methods.dropping_equalities import WithoutEqualities
from margins._methods.tied_outputs import TiedOutputs
from margins._modelling.canonical import Canonical
from margins._native.fallback import avoids_compiler, standing_in
from margins._solution import Solution

ROUTES = ("auto", "osqp", "sparse", "working_set", "highs")

_OSQP_SIZE = 200, 100_000
"""Rows and entries. Beyond, the large routes are faster, loading their compiled code included."""
_CVXPY_ENTRIES = 1_000_000  # beyond, OSQP and Clarabel take seconds where a large route does not
_OSQP_BYTES_PER_ENTRY = 200  # CVXPY's and OSQP's copies of the matrix, and its factor


def solve(state: State) -> Any:
    """The best certified answer to the state's task. Its steps are left in the run."""
    return run_stages(state, plan(state))


def build_best(state: State, build: Callable[[Any], Solution]) -> Solution:
    """The solution that `build` makes of the best answer. After Ctrl-C, the run can make one."""
    try:
        return build(solve(state))
    except KeyboardInterrupt:
        state.run.best_solution = lambda: state.best and build(state.best)
        raise


def solve_form(
    form: Form, start: Candidate | None, run: Run, route: str | None = None
) -> Certified:
    """The best answer to a bare form, by default on the large route that suits it."""
    task = FormTask(form)
    best: Certified = solve(State(task, run, route or task.large_route, start))
    return best


def written_task(canonical: Canonical, tol: float) -> ConicTask | DerivedTask | NormTask:
    """The task of a user's primal: one with a form, wherever the problem has one."""
    for link in canonical.links:
        _require_own_origin(link.gram)
    if obstacle := canonical.obstacle():
        return ConicTask(canonical, obstacle)
    if canonical.penalty:
        return NormTask(canonical, tol)
    return DerivedTask(DerivedForm(Derivation(canonical), tol))


def _require_own_origin(gram: Any) -> None:
    if gram.free_intercept and not gram.linear and gram.definiteness.psd:
        uncentred = type(gram)(gram.kernel, gram.X, free_intercept=False)
        if not uncentred.definiteness.psd:
            raise InputError(
                f"{gram.kernel!r} is positive semidefinite only once it is centred, so w and b "
                "have no meaning of their own to edit. Add a constant to the kernel."
            )


def plan(state: State) -> Iterator[Stage]:
    """The stages, in the order in which they run. The loop asks for no more than it needs."""
    settings, solver = state.run.settings, None
    if isinstance(state.task, AggregatedTask):
        yield aggregation.by_centroids(state)
        if state.best is not None:
            return
        state.task = written_task(Canonical(state.task.program), settings.tol)
        state.route = choose_route(state.task, "auto", None, settings)
    if isinstance(state.task, NormTask):
        yield from _norm_plan(state, state.task)
        return
    task, route = state.task, state.route
    if route == "osqp":
        solver = state.choice.solver or task.default_solver
        state.route = solver.lower()
        yield task.by_solver(state, solver, state.choice)
        if not state.choice.finish:
            return
    if isinstance(task, ConicTask):
        if solver != "CLARABEL":
            yield task.by_solver(state, "CLARABEL")
        return
    form, route = task.form, task.large_route if solver else route
    if isinstance(form, L1Form):
        yield l1.hinge(state) if form.diagonal is None else l1.squared_hinge(state)
        return
    if isinstance(task, DerivedTask):
        yield task.infeasibility(state) if solver else multiplier_search.search(state, solve_form)
    if form.hard:
        yield _reduced(TiedOutputs, state, route)
    if form.E is not None:
        yield _reduced(WithoutEqualities, state, route)
    one_call = small_forms.supports(form, settings)
    compiled = bool(form.smooth) or not (
        avoids_compiler(form.size) if one_call else in_numpy(form, route, settings.memory)
    )
    if compiled and one_call:
        yield small_forms.in_one_call(state)
    attempts = iterate(state, route, compiled)
    attempts = attempts if compiled else _charged(attempts)
    clarabel = solver != "CLARABEL" and _suits_clarabel(task)
    yield until_stalled(attempts, state) if clarabel else attempts
    if isinstance(task, DerivedTask) and not solver:
        yield task.infeasibility(state)
    if clarabel:
        yield task.by_solver(state, "CLARABEL")
        yield attempts


def _norm_plan(state: State, task: NormTask) -> Iterator[Stage]:
    """The search and the cones, of which the route says which comes first."""
    conic, small = ConicTask(task.canonical, "it is small and uses norms"), state.route == "osqp"
    if small:
        state.task = conic
        yield from plan(state)
        if not state.choice.finish:
            return
    state.task = task
    route = task.first.large_route if small else state.route
    yield norm_search.search(state, solve_form, route)
    if not small and _suits_clarabel(task.first):
        state.task = conic
        yield from plan(state)


def _suits_clarabel(task: FormTask) -> bool:
    if not isinstance(task, TextbookTask | DerivedTask):
        return False
    return task.size[1] <= _CVXPY_ENTRIES and task.form.gram.definiteness.psd


def _reduced(kind: type[TiedOutputs | WithoutEqualities], state: State, route: str) -> Stage:
    if reduction := kind.of(state.task.form, state.start):
        found = solve_form(reduction.form, reduction.reduce(state.start), state.run, route)
        restored = reduction.restore(found.candidate, found.multipliers)
        yield Outcome(state.run.steps[-1].solver, 0, restored, kind.NOTE)


def _charged(stage: Stage) -> Stage:
    """The stage, whose time counts towards that after which the process compiles its loops."""
    while True:
        with standing_in():
            outcome = next(stage, None)
        if outcome is None:
            return
        yield outcome


def choose_route(task: Any, route: Any, warm_start: Any, settings: Settings) -> str:
    """The route to take. One that cannot honour an argument is passed over, or else refused."""
    route = inputs.choice(route, "route", ROUTES)
    if isinstance(task, AggregatedTask):
        return "aggregation"
    if isinstance(task, ConicTask):
        if route not in ("auto", "osqp") or warm_start is not None:
            refused = f"route {route!r}" if warm_start is None else "a warm_start"
            raise InputError(
                f"{refused} cannot be used, because this problem needs a general solver: "
                f"{task.obstacle}. Leave that argument out."
            )
        return "osqp"
    searched = isinstance(task, NormTask) and any(s.listed for s in task.penalty.spaces)
    task = task.first if isinstance(task, NormTask) else task
    form, large, (rows, entries) = task.form, task.large_route, task.size
    if not settings.allow_indefinite:
        form.gram.require_psd()
    if large == "highs" and warm_start is not None:
        raise InputError(
            "the L1 penalty with the hinge loss cannot take a warm_start, as an interior-point "
            "method solves it. Leave warm_start out, or use loss='squared_hinge'."
        )
    # Whoever solves a textbook's own primal or dual has asked for CVXPY.
    asked, too_large = (
        isinstance(task, TextbookTask),
        _OSQP_BYTES_PER_ENTRY * entries > settings.memory,
    )
    obstacle = (
        "take a warm_start" if warm_start is not None
        else "take a kernel that is not PSD" if not form.gram.definiteness.psd
        else "stay within memory" if too_large and not (asked and route == "osqp")
        else None
    )  # fmt: skip
    if route == "auto":
        small = rows <= _OSQP_SIZE[0] and entries <= _OSQP_SIZE[1] and not isinstance(form, L1Form)
        small = entries <= _CVXPY_ENTRIES if asked else small and not (form.smooth or searched)
        return "osqp" if small and obstacle is None and not settings.repeated else str(large)
    if route == "osqp" and obstacle is not None:
        raise InputError(f"route 'osqp' cannot {obstacle}. Use route {large!r}.")
    if route not in ("osqp", large) and (route != "working_set" or isinstance(form, L1Form)):
        needs = {
            "sparse": "the linear kernel, and not the L1 penalty with the hinge loss",
            "working_set": "the L2 penalty",
            "highs": "the L1 penalty with the hinge loss",
        }
        raise InputError(f"route {route!r} needs {needs[route]}. Use route {large!r} or 'auto'.")
    return str(route)
