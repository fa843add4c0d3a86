"""Novelty detection: a one-class machine whose γ and boundary are chosen without any labels.

`OneClass` leaves a share ν of its own rows outside, but more of new rows, since each training row
draws the region towards itself. So the boundary is moved to the ν-quantile of held-out scores. A γ
is judged by how many made-up rows then fall outside, which a tight region makes many.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Matrix, frozen
from margins._base.errors import InputError
from margins._driver.settings import Settings
from margins._kernels.kernels import RBF
from margins._learners.one_class import OneClass
from margins._model.model import Model
from margins._model.preprocessing import Preprocessing
from margins._model.quantiles import Quantiles
from margins._model.rules import Inside
from margins._selection.folds import Fold, sample
from margins._selection.grid import Grid
from margins._selection.learners import BoundLearner, OutOfTime, solve_before
from margins._selection.strategies import default_gamma
from margins._selection.training import Trained, TrainingData
from margins._selection.tuned import MADE_UP, Table, Tuned

DEFAULT_NU = 0.05

_SUPPORT = 1000  # vectors, or half the rows: no row then counts enough to make itself look normal
_SEARCHED_ROWS = 2000
_TESTED = 5000  # rows, at least, whose scores place the boundary
_FACTORS = (2, 4, 1, 8, 16, 32, 64, 0.5, 0.25)  # of 1/variance: the values of γ, likeliest first
_CLEAR_GAIN = 0.03  # in the share of made-up rows flagged, to prefer a less likely γ
_BLUR = 0.3  # standard deviations of noise, which lets made-up rows fall into a column's gaps
_SOLVER_ERROR = 1e-4  # of b. Copies of a row on the boundary must not be parted by it


@dataclass(frozen=True, eq=False)
class _Trial:
    """What fits with one γ gave on rows that they had not seen."""

    gamma: float
    quantiles: Quantiles
    """Of f − b at normal rows. b holds what a row adds to its own score, which varies with n."""
    caught: Floats
    """For each fold, the share of made-up rows that is flagged."""
    sound: bool
    """Whether a row far from all others is flagged, even if it is a training row."""

    @property
    def described(self) -> dict[str, Any]:
        figures = {"score": float(self.caught.mean()), "spread": float(self.caught.std())}
        return {"kernel": "rbf", "C": None, "gamma": self.gamma, **figures}


@dataclass(frozen=True, eq=False)
class _Detection:
    data: TrainingData
    folds: list[Fold]
    nu: float
    settings: Settings

    def learner(self, gamma: float, n: int) -> BoundLearner:
        """For a fit to n rows, or to its folds."""
        nu = max(self.nu, min(float(f"{_SUPPORT / n:.2g}"), 0.5))
        return BoundLearner(OneClass, {"kernel": RBF(gamma=gamma), "nu": nu})

    def trial(self, gamma: float, rows: Indices, deadline: float) -> _Trial:
        data, learner = self.data, self.learner(gamma, len(rows))
        tested, scores, made_up, floors = list[Indices](), [], [], []
        for fold in self.folds:
            train, test = (part[np.isin(part, rows)] for part in fold)
            if len(train) and len(test) and sum(map(len, tested)) < _TESTED:
                X, new = data.features(steps := data.preprocessing_of(train), None, train, test)
                problem = learner.problem_on(X, data.targets, train)
                model = solve_before(deadline, problem, self.settings).model
                tested.append(test)
                scores.append(model.decision_function(new) - (1 - _SOLVER_ERROR) * model.b)
                unlike = _made_up(new[:_SEARCHED_ROWS], steps)
                made_up.append(model.decision_function(unlike) - model.b)
                floors.append(_floor(model))
        weights = data.targets.weights[np.concatenate(tested)]
        quantiles = Quantiles.of_scores(np.concatenate(scores), weights, self.nu)
        boundary = quantiles.at(self.nu)
        caught = np.array([np.mean(each < boundary) for each in made_up])
        return _Trial(gamma, quantiles, caught, bool(boundary >= np.mean(floors)))

    def fit(self, trial: _Trial, rows: Indices, deadline: float) -> Trained:
        """The fit to these rows, moved so that f = 0 on the boundary."""
        learner = self.learner(trial.gamma, len(rows))
        fit = self.data.fit(learner, self.settings, None, rows, deadline)
        model, quantiles = fit.model, trial.quantiles
        boundary = max(float(quantiles.at(self.nu)), _floor(model))
        function: Any = model._function
        record = model.training
        moved = replace(
            model,
            _function=replace(function, b=frozen(np.array(-boundary))),
            _rule=Inside(0.0),
            _held_out=replace(quantiles, values=frozen(quantiles.values - boundary)),
            training=record and replace(record, settings=record.settings | {"flagged": self.nu}),
        )
        return replace(fit, model=moved)


def tuned_for_novelty(
    data: TrainingData, folds: list[Fold], grid: Grid, nu: Any, settings: Settings, deadline: float
) -> Tuned:
    """Choose γ on a sample, then fit to all rows, or to as many as the deadline allows."""
    nu = DEFAULT_NU if nu is None else inputs.number(nu, "nu")
    if not 0 < nu < 1:
        raise InputError(f"nu is {nu:g}. Give the share of normal rows to flag, such as 0.05.")
    gammas = [each.gamma for each in grid.kernels if isinstance(each, RBF)]
    if len(gammas) < len(grid.kernels):
        raise InputError(
            "novelty detection needs the RBF kernel, under which a row far from all others scores "
            "low. Leave out the kernel, or for another one use OneClass or EnclosingBall."
        )
    if grid.free_gamma:
        gammas += (default_gamma(data) * np.array(_FACTORS)).tolist()
    detection, used = _Detection(data, folds, nu, settings), data.targets.used
    rows = sample(data.targets, used, _SEARCHED_ROWS)
    trials, notes = [detection.trial(gammas[0], rows, math.inf)], list(data.notes)
    with suppress(OutOfTime):
        for gamma in gammas[1:]:
            if not (grid.free_gamma and any(t.gamma < gamma and not t.sound for t in trials)):
                trials.append(detection.trial(gamma, rows, deadline))
    usable = [trial for trial in trials if trial.sound] or [min(trials, key=lambda t: t.gamma)]
    top = max(trial.caught.mean() for trial in usable)
    best = next(trial for trial in usable if trial.caught.mean() >= top - _CLEAR_GAIN)
    fit, searched = detection.fit(best, rows, math.inf), len(rows)
    with suppress(OutOfTime):
        while fit.rows < len(used):
            rows = used if deadline == math.inf else sample(data.targets, used, 4 * fit.rows)
            fit = detection.fit(detection.trial(best.gamma, rows, deadline), rows, deadline)
    if fit.rows < len(used):
        notes.append(f"The time limit allowed a fit to {fit.rows:,} of the {len(used):,} rows.")
    notes.append(f"About {100 * nu:g}% of new rows like these will be flagged, with the label -1.")
    if fit.rows * nu < 1 or not best.sound:
        notes[-1] = (
            f"More than {100 * nu:g}% of new rows like these may be flagged, as these are too few "
            "or too scattered to show where that share ends. Give more rows, or a larger nu."
        )
    table = Table(t.described | {"rows": searched} for t in sorted(trials, key=lambda t: t.gamma))
    setting = {"kernel": "rbf", "C": None, "gamma": best.gamma, "nu": nu}
    figures = best.described["score"], best.described["spread"], MADE_UP, nu, table
    return Tuned(fit.model, fit.solution, setting, *figures, tuple(notes))


def _floor(model: Model) -> float:
    """A little more than f − b at a training row that is far from all the others."""
    return float(min(1.25 * np.max(model.dual_coef), -model.b))


def _made_up(X: Matrix, steps: Preprocessing) -> Matrix:
    """Rows that take each column from another row of X, and blur its numbers."""
    random, (n, width) = np.random.default_rng(0), X.shape
    X, turns = X[random.permutation(n)], random.integers(0, n, steps.width)[steps.sources]
    if sparse.issparse(X):
        X = X.tocoo()
        return sparse.csr_array((X.data, ((X.row + turns[X.col]) % n, X.col)), shape=X.shape)
    noise = _BLUR * X.std(axis=0) * (np.arange(width) < len(steps.fill))
    mixed = np.take_along_axis(X, (np.arange(n)[:, None] + turns) % n, axis=0)
    return mixed + noise * random.standard_normal(X.shape)
