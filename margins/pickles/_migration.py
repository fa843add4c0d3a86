"""Opens the pickles of the first two releases, which name private classes and have no version.

`old_names.json` lists those classes by the module that each was in. It is stored data, like the
pickles, and does not change when a module moves. A class's name there is its tag.
"""

import importlib
import json
import sys
from collections.abc import Callable
from functools import cache, partial, reduce
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from margins._base.arrays import stack
from margins._driver.result import Report
from margins._kernels.kernels import Linear, Precomputed
from margins._learners.multiclass.answers import FIGURES, Parts, without_vectors
from margins._learners.multiclass.solution import tabulated
from margins._learners.multiclass.subproblems import Subproblems
from margins._learners.soft_margin import SoftMargin
from margins._model.model import Heading

State: TypeAlias = dict[str, Any]

_OLD_NAMES = json.loads(Path(__file__).with_name("old_names.json").read_bytes())


def open_old_pickles(tagged: dict[str, Any]) -> None:
    """Let pickle find these classes under their old names, and upgrade their fields as it loads."""
    for module, names in _OLD_NAMES["stored"].items():
        for name in tagged.keys() & names:
            vars(_module(module)).setdefault(name, tagged[name])
    for tag in tagged.keys() & _UPGRADES:
        _upgrade_on_load(tagged[tag], _UPGRADES[tag])


def open_old_partitioned_pickles() -> None:
    """The same for a solution on Dask's rows, whose classes load numba and so wait for a pickle."""

    def find(names: list[str], name: str) -> Any:
        if name not in names:
            raise AttributeError(name)
        return _partitioned()[name]

    for module, names in _OLD_NAMES["partitioned"].items():
        vars(_module(module))["__getattr__"] = partial(find, names)


@cache
def _partitioned() -> dict[str, Any]:
    from margins._certificate.partitions import Verdict
    from margins._distributed.blocks import Blocks
    from margins._learners.multiclass import partitioned
    from margins._learners.partitioned import fitting, solution, survey, task
    from margins._methods.linear.sifting_passes import Band, Hyperplane, ReducedAnswer

    _upgrade_on_load(ReducedAnswer, lambda old: {"band": old.pop("sieve", None)} | old)
    _upgrade_on_load(partitioned._Solutions, _partitioned_solutions)
    same = Verdict, Blocks, partitioned._Solutions, partitioned._SpreadSolution, survey.Survey
    kept = {each.__name__: each for each in (*same, solution._members, task.Reader, task.Task)}
    renamed = {"Answer": ReducedAnswer, "Plane": Hyperplane, "Sieve": Band}
    return kept | renamed | {"Fit": fitting.PartitionedFit, "solution_of": _solution_on_partitions}


def _partitioned_solutions(state: State) -> State:
    if "_figures" in state:
        return state
    figures = np.zeros(len(state["_makers"]), FIGURES)
    figures["status"] = [maker.args[2] for maker in state["_makers"].values()]
    return state | {"_figures": figures}


def _solution_on_partitions(fit: Any, survey: Any, status: Any, *facts: Any) -> Any:
    from margins._learners.partitioned.partitions import Partitions
    from margins._learners.partitioned.solution import solution_of

    steps, history, columns, settings = facts
    report = Report(status, fit.verdict.certificate, "sparse", steps, history)
    rows = SimpleNamespace(survey=survey, heading=Heading(columns))
    rows.arrays = lambda jobs: Partitions.arrays(rows, jobs)  # type: ignore[arg-type]
    return solution_of(fit, rows, fit.task.without_data._own_arguments | settings, report)


def _module(name: str) -> ModuleType:
    """The module of this name, or an empty one in its place if it has gone."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        _module(name.rpartition(".")[0])  # pickle imports the package first
        return sys.modules.setdefault(name, ModuleType(name))


def _upgrade_on_load(kind: Any, upgrade: Callable[[State], State]) -> None:
    """An old pickle hands its fields straight to the class, so the upgrade is attached to that."""
    fill = getattr(kind, "__setstate__", lambda self, state: self.__dict__.update(state))
    kind.__setstate__ = lambda self, state: fill(self, upgrade(state))


# Each upgrade takes the fields of any format, and gives those of the present one. It need not add
# a field of a dataclass that has a plain default.


def _solutions(state: State) -> State:
    """Both releases held the columns' names alone, and the first a whole solution for each part."""
    if "_heading" in state:
        return state
    parts = state["_parts"]
    parts = _gathered(parts, state["_n"]) if isinstance(parts, dict) else parts
    return {"_parts": parts, "_heading": Heading(state["_columns"])}


class OldPart:
    """One subproblem of the first release: its `rows` and its `solution`."""


def _gathered(parts: dict[Any, Any], n: int) -> Parts:
    """The first release's subproblems of n rows, each of which has its own support vectors."""
    paired = isinstance(next(iter(parts)), tuple)
    labels = list(dict.fromkeys(k for key in parts for k in key) if paired else parts)
    codes = np.full(n, len(labels))
    for code, label in enumerate(labels if paired else ()):
        codes[reduce(np.intersect1d, [p.rows for key, p in parts.items() if label in key])] = code
    solutions = [part.solution for part in parts.values()]
    rows = np.concatenate([part.rows[part.solution.support] for part in parts.values()])
    places = np.zeros(n, np.intp)  # only the support vectors among the rows of X are read
    places[rows] = np.arange(len(rows))
    kernel, vectors = solutions[0].model.kernel, [s.support_vectors for s in solutions]
    X = np.empty((n, 0)) if kernel == Precomputed() else stack(vectors)[places]
    gram: Any = SimpleNamespace(n=n, kernel=kernel, linear=kernel == Linear())
    # Only a batch's answers need the learner, and there is no batch.
    subproblems = Subproblems(np.array(labels, object), codes, None, paired, SoftMargin, {})
    return Parts.of(
        subproblems, X, gram, None, [], dict(enumerate(map(without_vectors, solutions)))
    )


def _linear_estimator(state: State) -> State:
    """The first release had no `warm_start`, and held attributes that are now computed."""
    if "warm_start" in state:
        return state
    kept = {name: value for name, value in state.items() if name not in ("model_", "n_iter_")}
    return kept | {"warm_start": False}


def _kernel_estimator(state: State) -> State:
    """The same, where all of LIBSVM's attributes now follow from the model and the solution."""
    if "warm_start" in state or "model_" not in state:
        return _linear_estimator(state)
    model, table, state = (state["model_"], tabulated(state["solution_"]), _linear_estimator(state))
    factors = 1 / np.where(table.figures["band"] == 0, 1.0, table.figures["band"])
    if model.classes is None and (size := abs(table.coefficients).sum()):
        factors = np.array([abs(state["dual_coef_"]).sum() / size])
    state |= {"_model": model, "_kernel": model.kernel, "_factors": factors}
    state["_sparse"] = sparse.issparse(state.pop("support_vectors_"))
    if "classes_" in state:
        state["_classes"] = state.pop("classes_")
    computed = "coef_", "dual_coef_", "intercept_", "n_support_", "offset_", "support_"
    return {name: value for name, value in state.items() if name not in computed}


_UPGRADES: dict[str, Callable[[State], State]] = {
    "Solution": lambda state: {"_others": {}} | state,
    "Training": lambda state: {"settings": {}} | state,
    "Batch": lambda state: {"late": np.zeros_like(state["solved"]), "solvers": ()} | state,
    "Solutions": _solutions,
    **dict.fromkeys(("LinearSVC", "LinearSVR"), _linear_estimator),
    **dict.fromkeys(("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"), _kernel_estimator),
}
