"""`margins compare`, `margins explain` and `margins explore`."""

import warnings
from dataclasses import replace
from typing import Any

import margins.plot as plot
import margins.textbook as textbook
from margins._analysis import comparison
from margins._analysis.explanation import explanation
from margins._analysis.explanation.solved_problem import SolvedProblem
from margins._base.arrays import stored
from margins._base.errors import InputError, NotSeparableError, visible
from margins._base.files import replacing
from margins._base.formatting import aligned
from margins._base.lazy import require
from margins._cli import arguments
from margins._cli.data import Rows, note, table_options, training_rows
from margins._cli.new_rows import labelled, new_rows
from margins._cli.scores import Score, predict_and_score
from margins._kernels.kernels import Linear
from margins._learners.dataset import Dataset
from margins._model.model import Heading
from margins._selection.targets import CLASSIFICATION
from margins._selection.training import TrainingData
from margins._solution import Solution

# Beyond these, CVXPY's primal and dual take longer than someone at a terminal would wait.
_MOST_KERNEL_ROWS = 1500
_MOST_ENTRIES = 250_000
_TO_EXPLORE = [[1, 1], [2, 3], [3, 1], [0, 4], [5, 4], [4, 6], [7, 3], [7, 6]], [-1] * 4 + [1] * 4


class _CommandProblem:
    """The problem that the options describe, on the preprocessed rows."""

    def __init__(self, name: str, rows: Rows, options: Any, task: str = CLASSIFICATION) -> None:
        scale = (-1, 1) if options.scale else None
        given = {"scale": scale, "task": rows.task(task), **rows.column_options}
        data = TrainingData.read(rows.X, rows.y, **given)
        for line in data.remarks:
            note(line)
        data = data.for_kernels([None])  # w and b are shown, and they depend on the shift
        if data.targets.classes is not None and (k := len(data.targets.classes)) > 2:
            raise InputError(
                f"{name} has {k:,} labels, but this command takes only two. Use margins train."
            )
        self.rows, self.data, names = rows, data, data.columns.names
        X: Any = data.preprocessing.apply(data.columns)
        if data.preprocessing.affine and names and not "".join(names).isdigit():
            X = replace(Dataset.of(X, square=False), heading=Heading(names))
        targets, width = data.targets, data.preprocessing.features
        learner, _ = arguments.learner(options, targets.task, targets.unit, width)
        self.problem = learner.problem_on(X, targets, targets.used)
        self.title = f"{name}{', scaled' * bool(scale)}: {self.problem!r}"
        self.options = options

    def scores(self, solution: Solution) -> dict[str, str]:
        model = self.rows.model_for_files(self.data.model(solution))
        training = Score.of(model, self.rows.y, solution.predict(self.problem.X))
        found = {"training": training.line(model)}
        if path := self.options.test:
            rows = labelled(new_rows(path, model, self.options), path)
            found["test"] = str(predict_and_score(model, rows))
        return {f"{k} accuracy": text.removeprefix("accuracy ") for k, text in found.items()}


def _problem_of_file(options: Any, task: str = CLASSIFICATION) -> _CommandProblem:
    return _CommandProblem(options.file, training_rows(options), options, task)


def _has_file(options: Any) -> bool:
    if options.file is None and (options.test or table_options(options)):
        raise InputError("--test and the options about a table need a FILE to train on.")
    return options.file is not None


def compare(options: Any) -> None:
    """Print the primal's and the dual's answers, for a file or for two examples."""
    if _has_file(options):
        _compare(_problem_of_file(options))
        return
    from sklearn.datasets import load_breast_cancer

    example = textbook.example("li_hang_example_7_1")
    by_hand = arguments.parser().parse_args(["compare", "--hard"])
    print(f"A hand-worked example, whose answer is w = (1/2, 1/2) and b = -2.\n{example.source}.\n")
    _compare(_CommandProblem("Three points", Rows(example.problem.X, example.problem.y), by_hand))
    print("\n")
    options.scale = options.scale is not False
    _compare(
        _CommandProblem(
            "scikit-learn's breast cancer data", Rows(*load_breast_cancer(return_X_y=True)), options
        )
    )


def _compare(posed: _CommandProblem) -> None:
    problem = posed.problem
    linear = isinstance(problem.kernel, Linear)
    if (
        stored(problem.X) + sum(problem.X.shape) > _MOST_ENTRIES
        if linear
        else problem.X.shape[0] > _MOST_KERNEL_ROWS
    ):
        solution = problem.solve()
        lines = [*solution._summary(), *posed.scores(solution).items()]
        names = {"objective": "primal value", "dual bound": "dual value"}
        print(f"{posed.title}\n")
        print("This is too large for CVXPY to solve twice, so it was solved once. The optimum")
        print("lies between its primal and dual values.\n")
        print(aligned([(names.get(name, name), value) for name, value in lines], (0, 1), space=3))
        return
    primal, dual = problem.primal().solve(), problem.dual().solve()
    compared, left, right = comparison.compare(primal, dual), *map(posed.scores, (primal, dual))
    table = (*compared._table, *((name, left[name], right[name]) for name in left))
    print(f"{posed.title}\n\n{replace(compared, _table=table)}")


def explain(options: Any) -> None:
    """Print the worked solution, and save its picture."""
    figure = _figure(options.plot) if options.plot else None
    posed = _problem_of_file(options)
    problem = posed.problem
    try:
        solution = problem.solve()
    except NotSeparableError:
        if figure is not None and isinstance(problem.kernel, Linear) and problem.X.shape[1] <= 2:
            _save(plot.hulls(problem, ax=figure.subplots()), options.plot)
        raise
    if options.test:
        note(f"test accuracy {posed.scores(solution)['test accuracy']}")
    if figure is not None:
        draw = plot.boundary if problem.X.shape[1] <= 2 else plot.margins
        _save(draw(problem, solution, ax=figure.subplots()), options.plot)
    worked = explanation.explain_fit(SolvedProblem(problem, solution), may_choose=True)
    print(visible(worked.latex() if options.latex else str(worked)))


def explore(options: Any) -> None:
    """Open `plot.explore` on a file's rows, or on eight points."""
    if options.test:
        raise InputError("explore scores no rows. Drop --test, or use margins compare.")
    if _has_file(options):
        posed = _problem_of_file(options, CLASSIFICATION if options.hard else "auto")
    else:
        posed = _CommandProblem("Eight points", Rows(*_TO_EXPLORE), options)
    if plot.explore(posed.problem).canvas.required_interactive_framework is None:
        note("matplotlib has no window here. Use a desktop, with tkinter or PyQt installed.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non-interactive")
        require("matplotlib.pyplot", "plot").show()


def _save(ax: Any, path: str) -> None:
    with replacing(path) as stream:
        ax.figure.savefig(stream, format=arguments.suffix(path), dpi=150)


def _figure(path: str) -> Any:
    figure = require("matplotlib.figure", "plot").Figure(layout="constrained")
    if arguments.suffix(path) not in ("png", "pdf", "svg", "jpg", "jpeg", "eps"):
        raise InputError(
            f"--plot cannot tell a format from {path!r}. End it in .png, .pdf or .svg."
        )
    return figure
