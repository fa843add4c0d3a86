"""What a model knows of the raw rows that it takes, and of the files that they come in."""

from dataclasses import replace
from typing import NamedTuple

from margins._model.functions import Lookup
from margins._model.model import Heading, Model
from margins._model.preprocessing import Preprocessing
from margins._model.rules import EachLabel, Inside
from margins._tables.schema import Schema
from margins._tables.times import SPAN


class Layout(NamedTuple):
    """How to read a file of new rows."""

    schema: Schema
    target: str | None
    """The name of a table's column of answers."""
    first_index: int | None
    """The index that LIBSVM's files give to the first column."""
    values: frozenset[str]
    """The categories and classes."""
    precomputed: bool
    label_columns: tuple[str, ...]
    """For a multi-label model with no `target`, the names of its columns of answers."""


def layout(model: Model) -> Layout:
    steps, classes = model._preprocessing, () if model.classes is None else model.classes
    by_column = isinstance(model._rule, EachLabel) and model._target is None
    classes, label_columns = ((), tuple(map(str, classes))) if by_column else (classes, ())
    values = frozenset(map(str, classes)).union(*steps.categories if steps else ())
    schema = steps.schema if steps else Schema(model._width)
    precomputed = isinstance(model._function, Lookup)
    return Layout(schema, model._target, model._first_index, values, precomputed, label_columns)


def for_files(model: Model, target: str | None, first_index: int | None) -> Model:
    """The model, for files like the one that it was trained on."""
    return replace(model, _target=target, _first_index=first_index, _fixed_width=None)


def with_target(model: Model, target: str) -> Model:
    """The model, for tables that have its answers in this column."""
    return replace(model, _target=target)


def for_raw_rows(model: Model, heading: Heading, steps: Preprocessing) -> Model:
    """A model of preprocessed rows, for rows as they were before."""
    return heading.given_to(replace(model, _preprocessing=steps))


def with_date_format(model: Model, date_format: str) -> Model:
    """The model, for rows that spell its dates in this way."""
    if not (steps := model._preprocessing):
        return model
    formats = (each if each == SPAN else date_format for each in steps.schema.times.values())
    return replace(model, _preprocessing=replace(steps, time_formats=tuple(formats)))


def has_probabilities(model: Model) -> bool:
    """Whether `predict_proba` works: for a calibrated classifier, or a tuned novelty model."""
    if isinstance(model._rule, Inside):
        return model._held_out is not None
    return model._calibration is not None and model.classes is not None
