"""The two ways to find the best setting: a whole grid, and a race on growing samples."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from margins._base.arrays import squared_norms
from margins._base.errors import SolverError
from margins._kernels.kernels import RBF
from margins._selection.folds import LEAST_SAMPLE
from margins._selection.grid import Grid, GridLine, GridPoint, Paths
from margins._selection.learners import REMEDY
from margins._selection.search import Round, Search
from margins._selection.training import TrainingData

GRID_ROWS = 4000
"""With more rows, settings are raced unless the caller gave a grid."""

_TIE = 1e-12  # scores this close differ only by the order of a sum
_TESTED = 1500  # rows, at least, in a round on samples
_FINALLY_TESTED = 5000  # rows, which give the winner's accuracy to within 0.7%
_GROWTH = 3  # of the sample from round to round, as the candidates thin out by the same factor
_LAST_SHARE = 0.5  # of a fold's training rows, in the last round
_ROWS_PER_CLASS = 20  # on average, in the first sample
_STEP = 4.0  # between values of C, and between the first values of γ
_FIRST_GAMMAS = (0, 1, -1, 2, -2)  # in steps from the γ that suits the features' spread
_FIRST_CS = range(-1, 6)  # in steps from the unit of y
_NEXT_CS = range(-1, 3)  # in steps from a line's best C on the last sample

Winner = tuple[GridPoint, Round]


def whole_grid(search: Search, grid: Grid, *, refine: bool, time_limited: bool) -> Winner:
    """Cross-validate every point, then a finer grid around the best.

    With `time_limited`, a small sample comes first. It orders the work, and gives an early answer.
    """
    paths, winner = grid.paths, None
    if time_limited:
        usual = default_gamma(search.study.data)
        order = sorted(paths, key=lambda line: abs(math.log((line.gamma or usual) / usual)))
        pilot = search.begin(_least_sample(search), _TESTED)
        search.add({line: paths[line] for line in order}, "a sample", stop_early=True)
        leaders = _ranking(search, pilot)
        winner = leaders[0], pilot
        paths = {point.line: paths[point.line] for point in leaders} | paths
    whole = search.begin()
    search.add(paths, "coarse grid" if refine else "grid")
    if search.cut_short and winner and winner[0] not in whole.means:
        return winner
    if refine and not search.cut_short:
        search.add(grid.around(_best(whole)), "fine grid")
    return _best(whole), whole


def race(search: Search, grid: Grid, *, refine: bool, free_scale: bool, every_fold: bool) -> Winner:
    """Successive halving: try many kernels on a sample, and the best third on thrice the rows.

    The best γ and C drift as the sample grows, so each round also tries the leader's neighbours.
    """

    def Cs_near(C: float, steps: Iterable[int]) -> tuple[float, ...]:
        return grid.given_Cs or tuple(C * _STEP**step for step in steps)

    lines = _first_lines(search.study.data, grid, free_scale)
    paths: Paths = dict.fromkeys(lines, Cs_near(grid.unit, _FIRST_CS))
    winner: Winner | None = None
    for size in _sample_sizes(search):
        latest = search.begin(size, _TESTED)
        search.add(paths, f"racing on {latest.rows:,} rows", stop_early=True)
        if search.cut_short and winner and winner[0] not in latest.means:
            return winner
        leaders = _ranking(search, latest)
        winner = leaders[0], latest
        if search.cut_short:
            return winner
        kept = leaders[: math.ceil(len(leaders) / _GROWTH)]
        # A small sample flatters the linear kernel, so the best RBF kernel stays in the race.
        rbf = next((point for point in leaders if point.line.gamma), None)
        paths = {point.line: Cs_near(point.C, _NEXT_CS) for point in (*kept, rbf) if point}
        if rbf and rbf.line.gamma and grid.free_gamma:
            for factor in (2, 1 / 2) if refine else (_STEP, 1 / _STEP):
                line = rbf.line.with_gamma(factor * rbf.line.gamma)
                paths.setdefault(line, paths[rbf.line])
    assert winner is not None
    best = winner[0]
    if grid.free_gamma and best.line.gamma and not grid.given_Cs:
        # The best of many equals is only the luckiest, so it must clearly beat the usual setting.
        usual = GridPoint(lines[0]._replace(variant=best.line.variant), grid.unit)
        search.add({usual.line: (usual.C,)}, "trying the usual setting")
        tested, means = sum(len(test) for _, test in latest.folds.values()), latest.means
        if usual in means and not search.study.scorer.beats(means[best], means[usual], tested):
            best = usual
    whole = search.begin(None, math.inf if every_fold else _FINALLY_TESTED)
    search.add({best.line: (best.C,)}, "cross-validating the winner")
    return best, whole if whole.means else latest


def _certified(latest: Round) -> dict[GridPoint, float]:
    if not (means := latest.means):
        raise SolverError(f"no setting could be solved and certified on every fold. {REMEDY}")
    return means


def _best(latest: Round) -> GridPoint:
    """The point with the best mean, or the simplest of those that tie."""
    top = max((means := _certified(latest)).values())
    tied = [point for point, mean in means.items() if mean >= top - _TIE * abs(top)]
    return min(tied, key=lambda point: point.complexity)


def _ranking(search: Search, latest: Round) -> list[GridPoint]:
    """Each line's point with the best penalised score, the best of them first."""
    penalised, means = search.study.scorer.penalised, _certified(latest)
    order = sorted(means, key=lambda point: (-penalised(means[point], point.C), point.complexity))
    leaders: dict[GridLine, GridPoint] = {}
    for point in order:
        leaders.setdefault(point.line, point)
    return list(leaders.values())


def _first_lines(data: TrainingData, grid: Grid, free_scale: bool) -> list[GridLine]:
    """The lines of the first round. The likeliest come first, in case time runs out."""
    scalings = (True, False) if free_scale and grid.free_gamma else (False,)
    usual = {s: default_gamma(replace(data, standard=s)) for s in scalings if grid.free_gamma}
    rbf = [GridLine(RBF(gamma=usual[s] * _STEP**k), s) for k in _FIRST_GAMMAS for s in usual]
    fixed = [GridLine(k, s) for k in grid.kernels for s in scalings]
    return grid.in_each_variant([*rbf[:2], *fixed, *rbf[2:]])


def default_gamma(data: TrainingData) -> float:
    """1 over the features' total variance, to three digits."""
    (X,) = data.features(data.preprocessing, None, data.targets.used)
    mean = np.asarray(X.mean(axis=0)).ravel()
    variance = float(squared_norms(X).mean() - mean @ mean)
    return float(f"{1 / variance:.3g}") if variance > 0 else 1.0


def _least_sample(search: Search) -> int:
    classes = search.study.data.targets.classes
    return max(LEAST_SAMPLE, 0 if classes is None else _ROWS_PER_CLASS * len(classes))


def _sample_sizes(search: Search) -> list[int]:
    least = _least_sample(search)
    sizes = [max(int(_LAST_SHARE * max(len(fold.train) for fold in search.folds)), least)]
    while sizes[0] // _GROWTH >= least:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes
