"""The report's sections, and the page that holds them."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Floats, Indices
from margins._base.errors import InputError, visible
from margins._base.files import FilePath, replacing
from margins._base.formatting import html_table
from margins._distributed.gathering import gathered
from margins._model.calibration import EVEN
from margins._model.conventions import is_multi_label, is_region
from margins._model.description import facts, heaviest_features
from margins._model.functions import Hyperplane, Lookup
from margins._model.model import Model
from margins._report import charts, objectives
from margins._report.importance import importance
from margins._selection.evaluation import RegressionFigures, figures_of, ranked, truth_of
from margins._selection.metrics import ClassCounts, ranking_score
from margins._selection.predictors import Answers, model_of
from margins._selection.scoring import Pinball
from margins._tables.sources import with_named_columns

GENERATOR = '<meta name="generator" content="margins report">'
"""By which an earlier report is told from any other page."""

_SHOWN_COLUMNS = 15
_COVERAGE = 0.9
_HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">{GENERATOR}
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 58em;
  margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }}
h2 {{ margin-top: 1.8em; border-bottom: 1px solid #ddd }}
section {{ overflow-x: auto }}
table {{ border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25em .8em; border-bottom: 1px solid #e4e4e4; vertical-align: top }}
figure {{ display: inline-block; width: 27em; max-width: 100%; margin: .5em 1em .5em 0;
  vertical-align: top }}
img {{ width: 100% }}
figcaption {{ color: #555; font-size: .9em }}
pre, .caution {{ background: #f5f5f5; padding: .8em; white-space: pre-wrap }}
.caution {{ background: #fff3d6 }}
.bar {{ height: 1em; margin-top: .25em; background: {charts.COLOURS[0]};
  print-color-adjust: exact }}
</style>"""
_MEANINGS = {
    "accuracy": "the share of rows that got the right answer",
    "balanced accuracy": "the same, if every class were equally common",
    "ROC AUC": "how often a row of a class scores above a row of another; 1 is perfect",
    "average precision": "how pure the top of the ranking is; 1 is perfect",
    "log loss": "how wrong the probabilities are; lower is better",
    "micro F1": "the balance of precision and recall over all labels; 1 is perfect",
    "macro F1": "the same for each label, averaged",
    "rows wholly right": "the share of rows that got all their labels and no other",
    "root mean squared error": "the typical error, in which large ones count more",
    "mean absolute error": "the average size of an error",
    "R²": "the share of the variation that the model explains; 1 is perfect",
    "pinball loss": "the error of a quantile; lower is better",
}


def report(model: Any, X: Any, y: Any, path: FilePath, *, title: str = "Model report") -> None:
    """Write one web page on how well a model predicts these rows. It needs no network to open.

    The page has the scores beside those of a constant answer, the confusion table or the residuals,
    ROC and calibration curves, the columns that matter most, the certificate, and the problem that
    was solved. Its pictures need matplotlib, from the extra `plot`.

    Parameters
    ----------
    model : Model, solution, or result of `tune`
        The model to judge.
    X : array, data frame or list of dicts
        Rows that the model was not trained on.
    y : array or series
        Their right answers, as for `evaluate`. For a novelty model it may be None.
    path : str or path
        The HTML file to write.
    title : str
        The heading of the page.

    Examples
    --------
    >>> import margins as mg
    >>> import pathlib, tempfile
    >>> solution = mg.SoftMargin([[0], [1], [4], [5]], ["no", "no", "yes", "yes"]).solve()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     mg.report(solution, [[1], [2], [3], [6]], ["no", "yes", "yes", "yes"], path)
    ...     print("75.00%" in path.read_text("utf-8"))
    True
    """
    if (own := model_of(model)) is None:
        raise InputError(f"report needs a model or a solution of margins, but got {model!r}.")
    if y is None and not is_region(own):
        raise InputError("y is None, but a report compares predictions with answers. Give those.")
    X, y = gathered(X, y)
    f = own.decision_function(X := with_named_columns(X))
    page = _Page(own, X, y, f, Answers.of_decision(own, f))
    parts = [_HEAD, f"<title>{_text(title)}</title></head><body><h1>{_text(title)}</h1>"]
    for heading, content in page.sections().items():
        parts += [f"<section><h2>{heading}</h2>", *content, "</section>"] if content else []
    with replacing(path) as stream:
        stream.write("\n".join([*parts, "</body></html>\n"]).encode(errors="backslashreplace"))


def _text(value: object) -> str:
    return html.escape(visible(str(value)))


def _figure(image: str, caption: str) -> str:
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


@dataclass(frozen=True, eq=False)
class _Page:
    """Each method gives the HTML of one section."""

    model: Model
    X: Any
    y: Any
    f: Floats
    answers: Answers

    def sections(self) -> dict[str, list[str]]:
        found = {"Unusual rows": self.flagged()} if is_region(self.model) else {}
        if self.y is not None:
            figures = figures_of(self.model, self.answers, self.y)
            found["How well it predicts"] = self.scores(figures._lines())
            if isinstance(figures, RegressionFigures):
                found["Its errors"] = self.errors()
            else:
                found["Its mistakes"] = self.mistakes(figures._table())
                found["Ranking and probabilities"] = self.curves()
        found["The columns that matter most"] = self.columns()
        found["The certificate"] = self.certificate()
        found["The problem that was solved"] = self.problem()
        return {heading: list(parts) for heading, parts in found.items()}

    def flagged(self) -> Iterator[str]:
        n, count = len(self.f), int(np.sum(self.answers.predicted < 0))
        yield f"<p>The model flags {count:,} of these {n:,} rows as unusual ({count / n:.1%}).</p>"
        caption = "Rows to the left of the line are flagged. The lower, the more unusual."
        yield _figure(charts.histogram(self.f, "Scores", "score f(x)"), caption)

    def scores(self, lines: list[tuple[str, str, str]]) -> Iterator[str]:
        yield (
            f"<p>These scores are of {len(self.f):,} rows whose answers are known. The baseline "
            "gives every row the same answer, so a useful model does clearly better.</p>"
        )
        if self.model.training and self.model.training.rows == len(self.f):
            yield (
                '<p class="caution">The model was trained on just as many rows. If they are the '
                "same ones, these scores flatter it: use rows that it has not seen.</p>"
            )
        if (threshold := self.model._threshold) != EVEN:
            yield (
                f"<p>The model predicts {_text(np.asarray(self.model.classes)[1])} above a "
                f"probability of {threshold:.3g}, and not 0.5. That gives up some "
                "accuracy, to make fewer of the mistakes that matter more.</p>"
            )
        rows = [(*line, _MEANINGS.get(line[0], "")) for line in lines]
        yield html_table(("", "model", "baseline", "meaning"), rows, (0, 3))

    def mistakes(self, table: list[list[Any]]) -> Iterator[str]:
        heading, *rows = table
        confusion = " The columns “as …” are the confusion table: what the model took them for."
        yield (
            "<p>Each line is about the rows that truly have one label. <i>Recall</i> is the share "
            "of them that the model found, <i>precision</i> is the share of its answers with that "
            "label that were right, and <i>f1</i> combines "
            f"both.{confusion * (len(heading) > 5)}</p>"
        )
        yield html_table(heading, rows)

    def curves(self) -> Iterator[str]:
        if self.answers.classes is None:
            return
        places, actual, scores = ranked(self.answers, truth := truth_of(self.answers, self.y))
        if not len(places):
            yield "<p>Curves need rows of two classes, and for more classes probabilities.</p>"
            return
        shown = np.sort(np.argsort(-actual.sum(axis=0), kind="stable")[: len(charts.COLOURS)])
        keys = zip(truth.labels[places[shown]].tolist(), charts.COLOURS, strict=False)
        legend = " &ensp; ".join(f'<span style="color:{c}">■</span> {_text(k)}' for k, c in keys)
        which = f"the {len(shown)} commonest labels" if len(shown) < len(places) else "the label"
        yield f"<p>The curves show how well the model finds {which}: &ensp; {legend}</p>"
        actual, scores = actual[:, shown], scores[:, shown]
        caption = "Each point is one threshold. The top left is perfect, and the dashes are luck."
        yield _figure(charts.roc(actual, scores), caption)
        caption = "A lower threshold finds more of the rows, and raises more false alarms."
        yield _figure(charts.precision_and_recall(actual, scores), caption)
        if (p := self.answers.probabilities) is not None:
            caption = "Along the dashes, a probability of 0.8 comes true eight times in ten."
            yield _figure(charts.calibration(actual, p[:, places[shown]]), caption)
        elif not is_region(self.model):
            yield "<p>There is no calibration curve, as the model has no probabilities.</p>"

    def errors(self) -> Iterator[str]:
        errors, radius = inputs.vector(self.y, "y", len(self.f)) - self.f, None
        if (table := self.model._held_out) is not None and table.levels[-1] >= _COVERAGE:
            radius = float(table.at(_COVERAGE))
            yield (
                f"<p>The model's {_COVERAGE:.0%} prediction interval is the prediction ± "
                f"{radius:.4g}. It holds {np.mean(np.abs(errors) <= radius):.1%} of these "
                "answers.</p>"
            )
        band = "" if radius is None else " The band is the prediction interval."
        caption = f"A curve or a funnel shows what the model has missed.{band}"
        yield _figure(charts.residuals(self.f, errors, radius), caption)
        caption = "To the right of the line, the prediction was too low."
        yield _figure(charts.histogram(errors, "Errors", "actual value − prediction"), caption)

    def columns(self) -> Iterator[str]:
        if isinstance(self.model._function, Lookup):
            return
        effect, score = self._measure()
        losses, untried = importance(self.model, self.X, score)
        yield (
            "<p>Each column was shuffled among the rows, which takes away what it says. The "
            f"figure is {effect}. Columns that say the same stand in for each other, so each "
            "counts less.</p>"
        )
        top = max(*losses.values(), np.finfo(float).tiny)
        digits = int(np.clip(2 - np.floor(np.log10(top)), 0, 6))
        yield "<table>"
        for name, loss in list(losses.items())[:_SHOWN_COLUMNS]:
            bar = f'<div class="bar" style="width:{20 * max(loss, 0) / top:.2f}em"></div>'
            figure = f'<td style="text-align:right">{round(loss, digits) + 0:.{digits}f}</td>'
            yield f"<tr><td>{_text(name)}</td>{figure}<td>{bar}</td></tr>"
        yield "</table>"
        if untried:
            yield f"<p>{untried:,} columns that vary less with the score were not tried.</p>"
        if isinstance(self.model._function, Hyperplane):
            yield f"<pre>{_text(heaviest_features(self.model))}</pre>"

    def _measure(self) -> tuple[str, Any]:
        """What shuffling a column is judged by, in words and as a score of f at some rows."""
        model, answers = self.model, self.answers
        if is_region(model):
            return "how far the scores then moved", lambda rows, f: -np.abs(f - self.f[rows]).mean()
        if answers.classes is None:
            y = inputs.vector(self.y, "y", len(self.f))
            if pinball := Pinball.of(model):
                return "how far the pinball loss then rose", lambda rows, f: pinball(y[rows], f)
            return (
                "how far the mean absolute error then rose",
                lambda rows, f: -np.abs(y[rows] - f).mean(),
            )
        truth = truth_of(answers, self.y)
        has = truth.matrix[:, : len(answers.classes)]

        def auc(rows: Indices, f: Floats) -> float:
            _, actual, scores = ranked(Answers.of_decision(model, f), truth[rows])
            return float(
                np.nan_to_num(ranking_score("roc_auc", actual, scores, np.ones(len(rows))))
            )

        def f1(rows: Indices, f: Floats) -> float:
            given = model._predictions(f)
            given = given if is_multi_label(model) else given[:, None] == answers.classes
            return float(ClassCounts.of_labels(has[rows], given, np.ones(len(rows))).pooled.f1[0])

        if self.f.ndim == 1 and answers.scores is not None and len(ranked(answers, truth)[0]):
            return "how far the ROC AUC then fell", auc
        return f"how far the {'micro F1' if is_multi_label(model) else 'accuracy'} then fell", f1

    def certificate(self) -> Iterator[str]:
        if (record := self.model.training) is None:
            yield "<p>The model was imported or is of an old format, and has no certificate.</p>"
            return
        proved = record.status == "optimal"
        verdict = (
            "Training was <b>proved optimal</b>"
            if proved
            else "Training was <b>not</b> proved optimal"
        )
        gap = "" if record.gap is None else f"{max(record.gap, 0):.1e}"
        yield (
            f"<p>{verdict}. The <i>gap</i> bounds how much better, as a share, any other model "
            "could do on the problem below. It shows whether the solver finished its work, and "
            "says nothing about new rows.</p>"
        )
        rows = [("status", record.status), ("gap", gap), ("training rows", f"{record.rows:,}")]
        if record.score is not None:
            rows.append((f"held-out {record.scoring} in training", f"{record.score:.4f}"))
        yield html_table(None, [row for row in rows if row[1]], (0, 1))
        if self.model.compression_error:
            yield "<p>The certificate is that of the full model, before it was compressed.</p>"

    def problem(self) -> Iterator[str]:
        rows = [(name, fact) for name, fact in facts(self.model).items() if name != "trained"]
        if record := self.model.training:
            if formula := objectives.objective(record):
                yield f"<pre>{formula}</pre><p>{objectives.legend(record)}</p>"
            settings = [
                (k, f"{v:.6g}" if isinstance(v, float) else str(v))
                for k, v in record.settings.items()
                if k != "kernel"
            ]
            rows = [("learner", record.learner), *settings, *rows]
        yield html_table(None, rows, (0, 1))
