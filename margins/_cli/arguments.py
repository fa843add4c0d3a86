"""The commands' options, and the learner that they describe."""

import argparse
import os
import time
from typing import Any, NoReturn

from margins._base import inputs
from margins._base.errors import InputError
from margins._base.version import VERSION
from margins._kernels import kernels
from margins._learners.hard_margin import HardMargin
from margins._learners.logistic import Logistic
from margins._learners.quantile import Quantile
from margins._selection.learners import BoundLearner
from margins._selection.scoring import NAMES
from margins._selection.targets import REGRESSION, TASKS
from margins._selection.thresholds import Threshold
from margins._tables.times import checked_format

_KERNEL_OPTIONS = {
    "linear": (),
    "polynomial": ("gamma", "degree", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A later release may add an option, which would make an abbreviation ambiguous.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    top = _Parser(prog="margins", description="Support vector machines that show their work.")
    top.add_argument("--version", action="version", version=f"margins {VERSION}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *, saved: bool = False) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        if saved:
            sub.add_argument(
                "model", metavar="MODEL", help="a file that train wrote, or a LIBSVM model"
            )
        return sub

    def fitting(name: str, summary: str, files: str | None = None) -> Any:
        sub = command(name, summary)
        _file_options(sub, files)
        _model_options(sub)
        return sub

    fitting("compare", "Solve the primal and the dual problem, and print them side by side.", "?")
    explain = fitting("explain", "Write out the solution of a small problem, step by step.")
    explain.add_argument("--latex", action="store_true", help="print a LaTeX document")
    explain.add_argument("--plot", metavar="FILE", help="save a picture, such as margin.png")
    fitting("explore", "Open a window in which to move the rows and watch the margin.", "?")

    train = fitting("train", "Fit a model, score it on held-out rows, and save it.")
    train.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    _training_options(train)

    predict = command("predict", "Print a prediction for each row.", saved=True)
    _file_options(predict)
    _prediction_options(predict.add_argument_group("what to print, in columns parted by tabs"))

    for sub in (train, predict):
        sub.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")

    report = command("report", "Write a web page on how well a model predicts a file.", saved=True)
    _file_options(report)
    report.add_argument("-o", "--output", metavar="PAGE", required=True, help="such as report.html")
    answers = "the column of right answers (default: the one that the model was trained on)"
    report.add_argument("--target", metavar="COLUMN", help=answers)

    command("inspect", "Print a model's features, weights and training.", saved=True)
    export = command("export", "Write a model in another program's format.", saved=True)
    export.add_argument("file", metavar="FILE", help="a name ending in .onnx or in .libsvm")
    return top


def _file_options(sub: Any, files: str | None = None) -> None:
    kinds = "a table in CSV, Excel, ARFF or Parquet, or data in LIBSVM's format"
    sub.add_argument("file", metavar="FILE", nargs=files, help=kinds)
    add = sub.add_argument_group("reading a table").add_argument
    header = "whether the first row names the columns (default: guessed)"
    add("--header", action=argparse.BooleanOptionalAction, help=header)
    between = "what separates the cells, such as ';' or tab (default: guessed)"
    add("--separator", metavar="CHARACTER", help=between)
    mark = "the decimal mark, '.' or ',' (default: as the numbers show)"
    add("--decimal", choices=(".", ","), metavar="MARK", help=mark)
    dates = "how dates are spelled, such as %%d/%%m/%%Y (default: as the dates show)"
    add("--date-format", type=_date_format, metavar="FORMAT", help=dates)
    text = "the file's text encoding, such as cp1252 (default: UTF-8)"
    add("--encoding", type=encoding, metavar="NAME", help=text)
    add("--sheet", metavar="NAME", help="the sheet to read, in an Excel workbook that has several")


def _model_options(sub: Any) -> None:
    add = sub.add_argument_group("the columns").add_argument
    repeated = {
        "--target": "the column to predict (default: the last one). In train, repeat it for "
        "several labels in a row, each with a column of yes or no",
        "--drop": "leave out a column; may be repeated",
        "--text": "take a column as free text, with a feature for each word; may be repeated",
        "--categorical": "take a column as categories, just as they are spelled; may be repeated",
    }
    for name, meaning in repeated.items():
        add(name, metavar="COLUMN", action="append", default=[], help=meaning)
    scaled = "scale each feature to [-1, 1] (default: only in train, for a table or with --tune)"
    add("--scale", action=argparse.BooleanOptionalAction, help=scaled)
    sub.add_argument("--test", metavar="FILE", help="also score the model on the rows of this file")
    add = (model := sub.add_argument_group("the model")).add_argument
    margin = model.add_mutually_exclusive_group()
    price = (
        "the price of a training error (default: 1, or a regression target's standard deviation)"
    )
    margin.add_argument("-C", type=number, help=price)
    margin.add_argument(
        "--hard", action="store_true", help="a hard margin: allow no training error"
    )
    add("--logistic", action="store_true", help="fit logistic regression, with probabilities")
    shape = "the shape of the boundary: linear is flat, the others curve (default: linear)"
    add("--kernel", type=_kernel_name, choices=_KERNEL_OPTIONS, help=shape)
    add("--gamma", type=number, help="how sharply the kernel bends (default: 1 / features)")
    add("--degree", type=int, help="the polynomial kernel's degree (default: 3)")
    add("--coef0", type=number, help="the constant in a polynomial or sigmoid kernel (default: 0)")


def _training_options(train: Any) -> None:
    add = train.add_argument_group("what to predict").add_argument
    task = (
        "classes, a quantity, several tags in a row, or with no target which rows are anomalies "
        "(default: guessed from the target)"
    )
    add("--task", choices=TASKS, default="auto", help=task)
    flagged = "with --task novelty, the share of normal rows to flag (default: 0.05)"
    add("--nu", type=number, metavar="SHARE", help=flagged)
    add("--probability", action="store_true", help="give a classifier probabilities")
    threshold = (
        "for two classes, when to predict the second: above a probability such as 0.2, where a "
        "score such as f1 is best, or where costs such as miss=10,false_alarm=1 are least"
    )
    add("--threshold", type=_threshold, metavar="RULE", help=threshold)
    weights = "how much each class counts: 'balanced', or as in yes=5,no=1"
    add("--class-weight", metavar="WEIGHTS", help=weights)
    tube = "the error that a regression ignores (default: 0.1 of the target's standard deviation)"
    add("--epsilon", type=number, help=tube)
    level = "predict the value that this share of the targets lie below, such as 0.9"
    add("--quantile", type=number, metavar="TAU", help=level)
    parts = "let each date also give its weekday, month and hour as categories"
    add("--calendar", action="store_true", default=None, help=parts)
    fewer = "keep at most so many support vectors, for a smaller and faster model"
    add("--max-vectors", type=int, metavar="N", help=fewer)
    add = train.add_argument_group("tuning and held-out scores").add_argument
    add("--tune", action="store_true", help="search for the best kernel, C and gamma")
    add(
        "--scoring",
        choices=NAMES,
        metavar="NAME",
        help=f"what --tune maximises: {', '.join(NAMES)}",
    )
    together = "hold out the rows that share a value of this column together, such as a patient's"
    add("--groups", metavar="COLUMN", help=together)
    later = "a column of dates or numbers: always hold out rows later than those trained on"
    add("--order", metavar="COLUMN", help=later)
    limit = "stop after so many seconds, with the best model so far"
    add("--time-limit", type=number, metavar="SECONDS", help=limit)


def _prediction_options(group: Any) -> None:
    add = group.add_argument
    copied = "start each line with this column of FILE, such as an id; may be repeated"
    add("--keep", metavar="COLUMN", action="append", default=[], help=copied)
    add("--probability", action="store_true", help="add each class's probability")
    add("--score", action="store_true", help="add the score f(x), by which rows can be ranked")
    ends = "add the ends of a regression's prediction interval with this coverage, such as 0.9"
    add("--interval", type=number, metavar="COVERAGE", help=ends)
    above = "predict the second of two classes above this probability (default: the model's own)"
    add("--threshold", type=number, metavar="PROBABILITY", help=above)


def _threshold(text: str) -> Any:
    """A probability, costs or the name of a score, as `tune` takes them and checks them."""
    if "=" in text:
        pairs = (entry.partition("=") for entry in text.split(","))
        return {name.strip().replace("-", "_"): cost for name, _, cost in pairs}
    try:
        return number(text)
    except ValueError:
        return text


def number(text: str) -> float:
    """A decimal, or a fraction such as 1/2. argparse shows this function's name in its error."""
    return inputs.number(text, "it") if "/" in text else float(text)


def encoding(name: str) -> str:
    """A name that Python knows. argparse shows this function's name in its error."""
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(name) from None
    return name


def _date_format(text: str) -> str | None:
    try:
        return checked_format(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None


def _kernel_name(name: str) -> str:
    return "polynomial" if name.lower() == "poly" else name.lower()


def suffix(path: str) -> str:
    """What follows the last dot of a file's name, in lower case."""
    return os.path.splitext(path)[1][1:].lower()


def kernel(options: Any, width: int) -> kernels.Kernel:
    """The kernel for rows of this many features."""
    name = options.kernel or "linear"
    for option in ("gamma", "degree", "coef0"):
        if getattr(options, option) is not None and option not in _KERNEL_OPTIONS[name]:
            raise InputError(f"the {name} kernel has no --{option}. Drop it, or give a --kernel.")
    gamma, coef0 = 1 / width if options.gamma is None else options.gamma, options.coef0 or 0.0
    if name == "polynomial":
        return kernels.Polynomial(3 if options.degree is None else options.degree, gamma, coef0)
    if name == "linear":
        return kernels.Linear()
    return kernels.RBF(gamma=gamma) if name == "rbf" else kernels.Sigmoid(gamma, coef0)


def learner(
    options: Any, task: str, deviation: float, width: int, threshold: Threshold | None = None
) -> tuple[BoundLearner, list[str]]:
    """The learner for rows of this many features, and a note on any arguments that it was given.

    A regression's C and ε, unless the options set them, suit the standard deviation of its target.
    """
    given = BoundLearner(HardMargin) if options.hard else BoundLearner.default(task, threshold)
    if options.logistic:
        if options.hard:
            raise InputError("--logistic and --hard are two different models. Drop one of them.")
        given = BoundLearner(Logistic)
    if (tau := getattr(options, "quantile", None)) is not None:
        given = BoundLearner(Quantile, {"tau": tau})
    epsilon = getattr(options, "epsilon", None)
    given = given.having(kernel=kernel(options, width), C=options.C, epsilon=epsilon)
    if task != REGRESSION:
        return given, []
    unit = float(f"{deviation:.2g}")
    found = given.having(C=given.arguments.get("C", unit)).with_epsilon(unit)
    values = [f"{k} = {v:g}" for k, v in found.arguments.items() if k not in given.arguments]
    return found, [f"Chose {' and '.join(values)} to suit the target's scale."] * bool(values)


def time_left(options: Any) -> float | None:
    """What is left of --time-limit. Reading counts, but must leave some time to fit."""
    limit: float | None = options.time_limit
    return limit and max(options.deadline - time.time(), limit / 2)


def class_weight(text: str | None, labels: list[Any]) -> Any:
    """None, "balanced", or a weight for each label that the text names."""
    if text in (None, "balanced"):
        return text
    weights = {}
    for entry in str(text).split(","):
        label, _, weight = map(str.strip, entry.rpartition("="))
        try:
            weights[label if isinstance(labels[0], str) else float(label)] = float(weight)
        except ValueError:
            raise InputError(
                f"--class-weight has {entry!r}. Give 'balanced', or LABEL=WEIGHT,… for labels such "
                f"as {labels[0]}."
            ) from None
    return weights
