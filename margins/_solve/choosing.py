"""From the arguments of `solve` to a route."""

from dataclasses import replace
from functools import partial
from typing import Any

from margins._base import inputs
from margins._base.arrays import stored
from margins._base.errors import InputError
from margins._certificate.certificate import Certified, Judge, certify
from margins._form.form import Candidate, Form
from margins._form.l1 import L1Form
from margins._solve import routes
from margins._solve.l1 import solve_l1
from margins._solve.run import Run
from margins._solve.settings import Settings
from margins._solve.whole import is_plain, whole_or
from margins._solvers.untying import Untied

ROUTES = ("auto", "osqp", "sparse", "working_set", "highs")
_OSQP_ROWS = 200  # beyond this the large routes are faster, loading their compiled code included
_OSQP_ENTRIES = 100_000
_OSQP_BYTES_PER_ENTRY = 200  # CVXPY's and OSQP's copies of the matrix, and its factor


def direct_route(dual: Form) -> str:
    """The route for this problem that does not go through CVXPY."""
    linear_program = isinstance(dual, L1Form) and dual.diagonal is None
    return "highs" if linear_program else routes.large_route(dual.gram)


def choose_route(
    dual: Form, route: Any, warm_start: Any, settings: Settings, size: tuple[int, int] | None = None
) -> str:
    """The route to take. One that cannot honour an argument is passed over, or else refused.

    `size` has the rows and the entries that CVXPY would hold, where the form does not tell.
    """
    gram, direct = dual.gram, direct_route(dual)
    route = inputs.choice(route, "route", ROUTES)
    if not settings.allow_indefinite:
        gram.require_psd()
    entries = stored(gram.X) + sum(gram.X.shape) if gram.linear else gram.n**2
    rows, entries = size or (gram.n, entries)
    obstacle = (
        "take a warm_start" if warm_start is not None
        else "take a kernel that is not PSD" if not gram.definiteness.psd
        else "stay within memory" if _OSQP_BYTES_PER_ENTRY * entries > settings.memory
        else None
    )  # fmt: skip
    if direct == "highs" and warm_start is not None:
        raise InputError(
            "the L1 penalty with the hinge loss cannot take a warm_start, as an interior-point "
            "method solves it. Leave warm_start out, or use loss='squared_hinge'."
        )
    if route == "auto":
        small = rows <= _OSQP_ROWS and entries <= _OSQP_ENTRIES and not isinstance(dual, L1Form)
        return "osqp" if small and obstacle is None and not settings.repeated else direct
    if route == "osqp" and obstacle is not None:
        raise InputError(f"route 'osqp' cannot {obstacle}. Use route {direct!r}.")
    if route not in ("osqp", direct) and (route != "working_set" or isinstance(dual, L1Form)):
        needs = {
            "sparse": "the linear kernel, and not the L1 penalty with the hinge loss",
            "working_set": "the L2 penalty",
            "highs": "the L1 penalty with the hinge loss",
        }
        raise InputError(f"route {route!r} needs {needs[route]}. Use route {direct!r} or 'auto'.")
    return str(route)


def solve_on(
    route: str, dual: Form, start: Candidate, run: Run, judge: Judge = certify, patient: bool = True
) -> Certified:
    """Run a route that does not go through CVXPY, after any shortcut that the form allows."""
    if isinstance(dual, L1Form):
        return solve_l1(dual, start, run)
    large = partial(routes.solve_large, dual, route, run=run, judge=judge, patient=patient)

    def confirmed(found: Candidate) -> Certified:
        certified = judge(dual, found)
        run.amend(objective=certified.certificate.dual, gap=certified.certificate.gap)
        if run.proves(certified) or run.expired():
            return certified
        return large(replace(certified.candidate, prices=None))

    def adopted(whole: Certified) -> Certified:
        return whole if judge is certify and is_plain(dual) else confirmed(whole.candidate)

    if untied := Untied.of(dual, start):
        inner = solve_on(route, untied.form, untied.start, run)
        run.amend(note="without the constraints that speak of no function")
        return confirmed(untied.expand(inner.candidate, inner.multipliers))
    return whole_or(partial(large, start), dual, start, run, adopted)
