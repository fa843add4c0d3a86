"""The result of a search, and its account of what was tried."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from margins._base.errors import warn
from margins._base.formatting import aligned, html_table, printable
from margins._model.conventions import is_multi_label
from margins._model.model import Model
from margins._model.record import plain_setting, scored
from margins._selection.grid import GridPoint
from margins._selection.learners import FOLD_GAP, REMEDY
from margins._selection.scoring import LOG_LOSS
from margins._selection.search import Round, Search
from margins._selection.training import Trained

MADE_UP = "share of made-up rows flagged"
"""The score of a novelty model."""

_COLUMNS = ("kernel", "C", "gamma", "scale", "rows", "score", "spread")


def _shown(value: Any) -> str:
    value = plain_setting(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


class Table(tuple[dict[str, Any], ...]):
    """A dict for each setting that `tune` tried. `pandas.DataFrame(table)` takes it as it is.

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> mg.tune(X, y, kernel="linear", C=[1, 10], folds=3, refine=False).table
    kernel   C  gamma   score  spread
    linear   1         1.0000  0.0000
    linear  10         1.0000  0.0000
    """

    def __repr__(self) -> str:
        return aligned(self._cells())

    def _repr_html_(self) -> str:
        heading, *rows = self._cells()
        return html_table(heading, rows)

    def _cells(self) -> list[list[str]]:
        varied = [name for name in ("scale", "rows") if len({row.get(name) for row in self}) > 1]
        varied = [*(name for name in (self[0] if self else ()) if name not in _COLUMNS), *varied]
        rows = [["kernel", "C", "gamma", *varied, "score", "spread"]]
        for row in self:
            C, gamma = ("" if row[name] is None else f"{row[name]:g}" for name in ("C", "gamma"))
            figures = [f"{row[name]:.4f}" for name in ("score", "spread")]
            figures = ["not certified", ""] if math.isnan(row["score"]) else figures
            more = [_shown(row.get(name, "")) for name in varied]
            rows.append([row["kernel"], C, gamma, *more, *figures])
        return rows


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The result of `tune`: the best setting, its model, and how every setting scored.

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> tuned = mg.tune(X, y, kernel="linear", C=[1, 10], folds=3, refine=False)
    >>> tuned.best, tuned.scoring, tuned.score, tuned.baseline
    ({'kernel': 'linear', 'C': 1.0, 'gamma': None}, 'accuracy', 1.0, 0.5)
    """

    model: Model
    """The best setting's model, fitted to all rows. It takes raw rows."""
    solution: Any
    """That fit with its certificate. Its w and support vectors are those of the scaled features."""
    best: dict[str, Any]
    """The "kernel", "C" and "gamma", and any `parameters`, "epsilon", "nu" or "scale"."""
    score: float
    """Its mean score over the folds. Being the best of many, it is a little optimistic."""
    spread: float
    """Its standard deviation across the folds."""
    scoring: str
    """The name of the score."""
    baseline: float
    """The score of always answering the commonest class, or the mean."""
    table: Table
    """Each setting with its score on the most "rows" that it was tried on."""
    notes: tuple[str, ...]
    """What was chosen automatically and why, and what deserves a second look."""
    _one_fold: bool = False

    def __repr__(self) -> str:
        lines = [f"{name}: {value}" for name, value in self._summary()]
        return printable("\n".join([*lines, *self.notes]))

    def _repr_html_(self) -> str:
        every = f"<details><summary>Every setting</summary>{self.table._repr_html_()}</details>"
        return html_table(None, self._summary(), range(2), self.notes) + every

    def _summary(self) -> list[tuple[str, str]]:
        hidden = ("kernel", "scale", *(name for name in ("C", "gamma") if self.best[name] is None))
        numbers = [f"{k} = {_shown(v)}" for k, v in self.best.items() if k not in hidden]
        constant = "the commonest label" if is_multi_label(self.model) else "the commonest class"
        constant = "a constant" if self.model.classes is None else constant
        constant = {"r2": "the mean", LOG_LOSS: "the classes' shares"}.get(self.scoring, constant)
        baseline = (
            "flagging at random" if self.scoring == MADE_UP else f"always answering {constant}"
        )
        spread = " on one fold" if self._one_fold else f" ± {self.spread:.4f}"
        return [
            (f"best of {len(self.table)} settings", ", ".join([self.best["kernel"], *numbers])),
            (f"cross-validated {self.scoring}", f"{self.score:.4f}{spread}"),
            (f"baseline, {baseline}", f"{self.baseline:.4f}"),
        ]


def outcome(
    search: Search, last: Round, best: GridPoint, refit: Trained, notes: list[str], edges: list[str]
) -> Tuned:
    """The result where `best` won the round `last`. `edges` are as `Grid.edges` gives them."""
    data, scorer, scores = search.study.data, search.study.scorer, last.scores[best]
    score, baseline = float(scores.mean()), scorer.baseline(last.folds.values())
    notes = [*data.notes, *notes, *scorer.notes, *_search_notes(search, last, refit.rows)]
    if data.threshold:
        notes.append(data.threshold.note(refit.model, data.targets))
    if refit.constant and score > baseline:
        score = baseline
        notes.append(
            "The fit to all rows gives every row the same answer (w = 0), though some folds did "
            "not. So its score is the baseline's."
        )
    if best.line.standard:
        notes.append("The numeric columns are standardised, and not scaled to [-1, 1].")
    if score <= baseline:
        advice = " If a class is rare, try class_weight='balanced' and scoring='balanced_accuracy'."
        notes.append("No setting beats the baseline." + advice * (data.targets.classes is not None))
    elif edges:
        verb = "lies" if len(edges) == 1 else "lie"
        notes.append(
            f"The best {' and '.join(edges)} {verb} at the edge of the grid, so a wider one may do "
            "better."
        )
    record, errors = refit.model.training, last.error_quantiles(best, data.targets)
    model = replace(refit.model, training=scored(record, score, scorer.name), _held_out=errors)
    tube = {k: v for k, v in search.study.learner.arguments.items() if k == "epsilon"}
    absent = {} if search.study.learner.takes("C") else {"C": None}
    table = Table(row | absent for row in _table(search.rounds))
    figures = score, float(scores.std()), scorer.name, baseline, table
    setting = best.described() | absent | tube | dict(best.line.variant.arguments)
    return Tuned(model, refit.solution, setting, *figures, tuple(notes), len(scores) == 1)


def _search_notes(search: Search, last: Round, fitted: int) -> Iterator[str]:
    """What was tried on how many rows, unless that is everything on all of them."""
    n, rows = len((targets := search.study.data.targets).used), targets.entries
    if len(search.rounds) > 1:
        rounds = [r for r in search.rounds if r.scores]
        tried = [f"{len(r.scores)} on {'all ' * r.on_all_rows}{r.rows:,} {rows}" for r in rounds]
        yield f"Settings tried: {', then '.join(tried)}."
    if search.cut_short:
        yield "The time limit ended the search."
    if not last.on_all_rows:
        yield f"The score comes from a fit to only {last.rows:,} {rows}, tested on others."
    elif len(last.folds) < len(search.folds):
        yield f"The score comes from {len(last.folds)} of the {len(search.folds)} folds."
    if fitted < n:
        yield f"The time limit allowed a final fit to {fitted:,} of the {n:,} {rows}."


def _table(rounds: list[Round]) -> list[dict[str, Any]]:
    latest = {point: (r.rows, scores) for r in rounds for point, scores in r.scores.items()}
    rows = [
        point.described() | {"score": float(s.mean()), "spread": float(s.std()), "rows": count}
        for point, (count, s) in latest.items()
    ]
    if failed := sum(math.isnan(row["score"]) for row in rows):
        warn(
            f"{failed} of {len(rows)} settings were passed over, because a fold could not be "
            f"certified to a gap of {FOLD_GAP:g}. Their score in the table is NaN. {REMEDY}"
        )
    return sorted(rows, key=lambda row: (row["kernel"], row["C"], row["gamma"] or 0))
