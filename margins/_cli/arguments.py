"""The commands' options, and the learner that they describe."""

import argparse
import os
import time
from typing import Any, NoReturn

from margins._base import inputs
from margins._base.arrays import Labels
from margins._base.errors import InputError
from margins._base.version import VERSION
from margins._kernels import kernels
from margins._learners.hard_margin import HardMargin
from margins._learners.logistic import Logistic
from margins._learners.quantile import Quantile
from margins._selection.learners import BoundLearner
from margins._selection.scoring import NAMES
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


class _Once(argparse.Action):
    def __call__(self, parser: Any, options: Any, value: Any, name: Any = None) -> None:
        if getattr(options, self.dest) not in (None, value):
            parser.error(
                f"{name} is given twice, but a model predicts one column. Train one for each"
            )
        setattr(options, self.dest, value)


def parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    top = _Parser(prog="margins", description="Support vector machines that show their work.")
    top.add_argument("--version", action="version", version=f"margins {VERSION}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *, saved: bool = False) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        if saved:
            sub.add_argument("model", metavar="MODEL", help="a saved model, or one of LIBSVM's")
        return sub

    def fitting(name: str, summary: str, files: str | None = None) -> Any:
        sub = command(name, summary)
        _file_options(sub, files)
        _model_options(sub)
        return sub

    fitting("compare", "Solve the primal and the dual, and print them side by side.", "?")
    explain = fitting("explain", "Write out the solution, step by step.")
    explain.add_argument("--latex", action="store_true", help="print a LaTeX document")
    explain.add_argument("--plot", metavar="FILE", help="save a picture, such as margin.png")
    fitting("explore", "Open a window in which to move the rows and watch the margin.", "?")

    train = fitting("train", "Fit a model and save it.")
    train.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    train.add_argument("--tune", action="store_true", help="search for the kernel, C and gamma")
    limit = "stop then, with the best model so far"
    train.add_argument("--time-limit", type=number, metavar="SECONDS", help=limit)
    train.add_argument("--scoring", choices=NAMES, metavar="NAME", help="what --tune maximises")
    train.add_argument("--class-weight", metavar="WEIGHTS", help="'balanced', or as in yes=5,no=1")
    train.add_argument("--probability", action="store_true", help="fit probabilities too")
    tube = "the error that a regression leaves unpunished (a tenth of y's deviation)"
    train.add_argument("--epsilon", type=number, help=tube)
    level = "predict the value that this share of the targets lie below, such as 0.9"
    train.add_argument("--quantile", type=number, metavar="TAU", help=level)
    fewer = "keep at most so many support vectors, for a smaller and faster model"
    train.add_argument("--max-vectors", type=int, metavar="N", help=fewer)
    tasks = ("auto", "classification", "regression")
    train.add_argument("--task", choices=tasks, default="auto", help="by default, guessed from y")

    predict = command("predict", "Print a prediction for each row.", saved=True)
    _file_options(predict)
    predict.add_argument("--probability", action="store_true", help="add each class's probability")

    for sub in (train, predict):
        sub.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")

    command("inspect", "Print a model's features, weights and training.", saved=True)
    export = command("export", "Write a model in another program's format.", saved=True)
    export.add_argument("file", metavar="FILE", help="ending in .onnx, or in .libsvm")
    return top


def _file_options(sub: Any, files: str | None = None) -> None:
    kinds = "LIBSVM data, or a table in CSV, Excel, ARFF or Parquet"
    sub.add_argument("file", metavar="FILE", nargs=files, help=kinds)
    sub.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a table's first row names the columns (guessed)",
    )
    between = "what separates a table's cells, such as ';' or tab (guessed)"
    sub.add_argument("--separator", metavar="CHARACTER", help=between)
    mark = "what marks the decimals, '.' or ',' (as the numbers show)"
    sub.add_argument("--decimal", choices=(".", ","), metavar="MARK", help=mark)
    dates = "how dates are spelled, such as %%d/%%m/%%Y (as the dates show)"
    sub.add_argument("--date-format", type=_date_format, metavar="FORMAT", help=dates)
    sub.add_argument("--encoding", type=encoding, metavar="NAME", help="such as cp1252 (UTF-8)")
    sub.add_argument(
        "--sheet", metavar="NAME", help="the sheet of an Excel workbook (its only one)"
    )


def _model_options(sub: Any) -> None:
    target = "the column to predict (the last one)"
    sub.add_argument("--target", metavar="COLUMN", action=_Once, help=target)
    repeated = {
        "--drop": "leave out a column",
        "--text": "take a column as free text, with a feature for each word",
        "--categorical": "take a column as categories, just as they are spelled",
    }
    for name, meaning in repeated.items():
        told = f"{meaning}; may be repeated"
        sub.add_argument(name, metavar="COLUMN", action="append", default=[], help=told)
    sub.add_argument("--test", metavar="FILE", help="score the model on these rows")
    margin = sub.add_mutually_exclusive_group()
    margin.add_argument("-C", type=number, help="the price of slack (1, or y's deviation)")
    margin.add_argument("--hard", action="store_true", help="allow no slack")
    odds = "fit logistic regression, which gives probabilities"
    sub.add_argument("--logistic", action="store_true", help=odds)
    sub.add_argument("--kernel", type=_kernel_name, choices=_KERNEL_OPTIONS, help="(linear)")
    sub.add_argument("--gamma", type=number, help="the kernel's gamma (1 / features)")
    sub.add_argument("--degree", type=int, help="the polynomial's degree (3)")
    sub.add_argument("--coef0", type=number, help="the kernel's constant (0)")
    sub.add_argument(
        "--scale",
        action=argparse.BooleanOptionalAction,
        help="scale each feature to [-1, 1] (only for train, with --tune or a table)",
    )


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
    options: Any, classes: Labels | None, deviation: float, width: int
) -> tuple[BoundLearner, list[str]]:
    """The learner for rows of this many features, and a note on any arguments that it was given.

    A regression's C and ε, unless the options set them, suit the standard deviation of its target.
    """
    given = BoundLearner(HardMargin) if options.hard else BoundLearner.default(classes)
    if options.logistic:
        if options.hard:
            raise InputError("--logistic has no margin that could be --hard. Drop one of them.")
        given = BoundLearner(Logistic)
    if (tau := getattr(options, "quantile", None)) is not None:
        given = BoundLearner(Quantile, {"tau": tau})
    epsilon = getattr(options, "epsilon", None)
    given = given.having(kernel=kernel(options, width), C=options.C, epsilon=epsilon)
    if classes is not None:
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
