"""What is compared with what, on which rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import ordinary
import outputs
import own
import sides
import smooth
from datasets import clusters, gaussian, public, sampled, waves, zipf

RBF = {"margins": sides.margins_classifier, "LIBSVM": sides.libsvm}
if find_spec("sklearnex"):
    RBF["oneDAL"] = sides.onedal
LINEAR = {"margins": sides.margins_classifier, "LIBLINEAR": sides.liblinear}
REGRESSION = {"margins": sides.margins_regression, "LIBSVM": sides.libsvm_regression}
ESTIMATOR = {"margins": sides.margins_estimator, "LIBSVM": sides.libsvm}
NAMED = {"margins": sides.margins_named, "scikit-learn": sides.sklearn_named}
SEARCH = {"margins": sides.margins_search, "GridSearchCV": sides.grid_search}
DUAL = {"margins": sides.margins_dual, "plain CVXPY": sides.plain_dual}
SIGNS = {"margins": sides.margins_signs, "Clarabel": sides.clarabel_signs}


@dataclass(frozen=True)
class Workload:
    suite: str
    name: str
    rows: Callable
    sides: dict[str, Callable]
    settings: dict = field(default_factory=dict)
    scored: bool = False
    """Whether the peers solve the same single problem, so that they have a gap too."""


def every(folder: Path | None, seed: int, draws: int) -> list[Workload]:
    """With no folder, small generated sets stand for the public ones."""
    drawn = dict(ordinary.drawn(seed, number) for number in range(draws))
    named = list(ordinary.named(seed).items())
    generated = {"ordinary": named[:11], "awkward": named[11:], "draw": drawn.items()}
    return (full(folder) if folder else quick()) + [
        Workload(suite, name, rows, NAMED, settings)
        for suite, cases in generated.items()
        for name, (rows, settings) in cases
    ]


def full(folder: Path) -> list[Workload]:
    """The workloads on large data."""

    def on(suite, name, preparation, compared, halved=False, scored=True, **settings):
        rows = partial(public, folder, name, preparation, halved)
        return Workload(suite, name + " halves" * halved, rows, compared, settings, scored)

    def linear(suite, name, *rows):
        return Workload(suite, name, partial(*rows), LINEAR, {"C": 1}, True)

    wide, unit = partial(clusters, 0, 22_000, 40, n_informative=15, flip_y=0.05), {"C": 1}
    alone = {"margins": sides.margins_signs}
    magic = partial(public, folder, "magic04", "standardised")
    texts = {name: partial(public, folder, name, "sparse") for name in ("rt-polarity", "imdb")}
    return [
        on("rbf", "magic04", "standardised", RBF, C=10, gamma=0.1),
        on("rbf", "a9a", "sparse", RBF, C=1, gamma=0.05),
        on("rbf", "cod-rna", "raw", RBF, C=1, gamma=0.125),
        on("rbf", "w8a", "sparse", RBF, C=8, gamma=0.05),
        on("rbf", "skin_nonskin", "standardised", RBF, C=1, gamma=1),
        Workload("kernel", "clusters 22,000 × 40", wide, RBF, {"C": 3, "gamma": 0.01}, True),
        on("kernel", "letter", "scaled", RBF, halved=True, C=8, gamma=1),
        on("kernel", "casp", "standardised", REGRESSION, scored=False, C=10, gamma=0.5, epsilon=1),
        on("classes", "letter", "scaled", ESTIMATOR, scored=False, C=8, gamma=1),
        on("classes", "pendigits", "scaled", ESTIMATOR, scored=False, C=8, gamma=0.25),
        on("small", "vehicle", "scaled", ESTIMATOR, scored=False, C=8, gamma=1),
        on("small", "heart_scale", "raw", ESTIMATOR, C=1, gamma=1 / 13),
        on("small", "leu", "raw", LINEAR, C=1),
        on("tall", "cod-rna", "raw", LINEAR, C=1),
        on("tall", "skin_nonskin", "standardised", LINEAR, C=1),
        on("tall", "magic04", "raw", LINEAR, C=1),
        on("tall", "casp", "standardised", LINEAR, halved=True, C=1),
        linear("tall", "Gaussian 1,000,000 × 20", gaussian, 10**6),
        *(
            on("sparse", name, "sparse", LINEAR, C=1)
            for name in ("a9a", "w8a", "rt-polarity", "imdb")
        ),
        linear("sparse", "Zipf 300,000 × 1,000,000", zipf, 300_000, 10**6),
        on("grid", "svmguide1", "scaled", SEARCH, scored=False),
        Workload("edits", "dual, 2,000 rows", partial(waves, 2000), DUAL, {"C": 1, "gamma": 0.125}),
        Workload("edits", "signs, 100,000 × 20", partial(gaussian, 10**5), SIGNS, unit),
        Workload("edits", "signs, 1,000,000 × 20", partial(gaussian, 10**6), alone, unit),
        *written(magic, 2000, 10**6),
        *with_outputs(magic, 4000),
        *with_smooth_losses(magic, texts, 10**6, 200_000),
    ]


def quick() -> list[Workload]:
    """Small generated sets in their place, which need no folder."""
    rbf, unit, text = {"C": 1, "gamma": 0.125}, {"C": 1}, partial(zipf, 10_000, 50_000)
    return [
        Workload("rbf", "waves 8,000 × 8", partial(waves, 8000), RBF, rbf, True),
        Workload("small", "waves 270 × 8", partial(waves, 270), ESTIMATOR, rbf, True),
        Workload("tall", "Gaussian 30,000 × 20", partial(gaussian, 30_000), LINEAR, unit, True),
        Workload("sparse", "Zipf 10,000 × 50,000", text, LINEAR, unit, True),
        Workload("edits", "signs, 5,000 × 20", partial(gaussian, 5000), SIGNS, unit),
        *written(rows := partial(clusters, 0, 4000, 10), 300, 30_000),
        *with_outputs(rows, 1000),
        *with_smooth_losses(rows, {"Zipf 10,000 × 50,000": text}, 30_000, 8000),
    ]


def written(rows: Callable, few: int, many: int) -> list[Workload]:
    """A user's own problems: on all the rows, on a few of them, and linear on many."""
    rbf, built_in = {"C": 1, "gamma": 0.1}, {"SoftMargin": sides.margins_classifier}
    large, small, sample = [], [], partial(sampled, rows, few)
    for name, statement in own.STATEMENTS.items():
        ours = {"margins": partial(own.margins_own, statement)}
        peer = built_in if name == "hinge" else {"LIBSVM": sides.libsvm}
        large.append(Workload("own", name, rows, ours | peer, rbf, name == "hinge"))
        peer = {"Clarabel": partial(own.clarabel, statement)}
        small.append(Workload("own-cvxpy", name, sample, ours | peer, rbf, True))
    tall = partial(gaussian, many)
    for name, by_hand in {"`Quantile`": False, "quantile by hand": True}.items():
        linear = {"margins": partial(own.margins_linear_quantile, by_hand=by_hand)} | built_in
        large.append(Workload("own", f"{name}, linear, {many:,} × 20", tall, linear, {"C": 1}))
    return [*large, *small]


def with_outputs(rows: Callable, few: int) -> list[Workload]:
    """Several outputs against the plain hinge: with a kernel on a few rows, and linear on all."""
    hinge, found = {"plain hinge": partial(own.margins_own, own.hinge)}, []
    rbf = partial(sampled, rows, few), {"C": 1, "gamma": 0.1}
    for kernel, (chosen, settings) in {"RBF": rbf, "linear": (rows, {"C": 1})}.items():
        for name, (statement, count) in outputs.STATEMENTS.items():
            compared = {"margins": partial(outputs.margins_outputs, statement)} | hinge
            title = f"{name}, {count} outputs, {kernel}"
            found.append(Workload("outputs", title, chosen, compared, settings))
    return found


def with_smooth_losses(rows: Callable, texts: dict, tall: int, many: int) -> list[Workload]:
    """Written problems against LIBSVM's plain classifier, and `Logistic` against scikit-learn."""
    rbf, ours, found = {"C": 1, "gamma": 0.1}, {"margins": smooth.margins_logistic}, []
    for name, statement in smooth.STATEMENTS.items():
        compared = {"margins": partial(smooth.margins_smooth, statement), "LIBSVM": sides.libsvm}
        found.append(Workload("smooth", name, rows, compared, rbf))
    linear = {f"Gaussian {tall:,} × 30": (partial(gaussian, tall, 30), ["newton-cholesky"])}
    linear |= {name: (text, ["newton-cg", "liblinear"]) for name, text in texts.items()}
    for name, (chosen, solvers) in linear.items():
        peers = {solver: partial(smooth.sklearn_logistic, solver) for solver in ("lbfgs", *solvers)}
        found.append(Workload("smooth", f"`Logistic`, {name}", chosen, ours | peers, {"C": 1}))
    title = f"`Logistic`, RBF, waves {many:,} × 8"
    return [*found, Workload("smooth", title, partial(waves, many), ours, rbf)]
