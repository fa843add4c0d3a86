"""How models, solutions, tuned results and fitted estimators are pickled.

Such a pickle names `margins.pickles.restore` and no other part of margins, so classes are free to
move. Each object in it has the format's version, a tag for its class, and its fields. Arrays and
the user's own objects are left to the pickler, so joblib and cloudpickle treat them as usual.

The tags and the names of the fields are the format. Once it is released, a change to them needs a
new `_VERSION` and an upgrade in `_migration.py`.
"""

import copyreg
import importlib
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from margins._base.arrays import Labels
from margins._base.errors import InputError
from margins._base.inputs import Rational
from margins._certificate.certificate import Certificate
from margins._kernels.kernels import Custom, Mapped, Precomputed
from margins._kernels.matrices import Definiteness
from margins._learners.baselines import LinearClassifier
from margins._learners.clustering import Clustering
from margins._learners.multiclass.answers import Batch, Parts
from margins._learners.multiclass.solution import MulticlassSolution, Solutions
from margins._learners.multiclass.subproblems import Subproblems
from margins._learners.nu_margin import CappedNuMargin
from margins._learners.problem import Problem
from margins._model.libsvm_rows import NumberedRows
from margins._model.model import Heading, Model
from margins._model.storage.schema import KINDS
from margins._selection.tuned import Table, Tuned
from margins._solution import Named, Solution, Step, Training
from margins.pickles import _migration

__all__ = ["restore"]

_VERSION = 3  # the pickles of the first two releases have none
_BY_TAG: dict[str, Any] = {}
_TAGS: dict[type, str] = {}


def restore(version: int, tag: str, *details: Any) -> Any:
    """What a pickle calls to make an object, whose fields it then fills in.

    Only `version` is sure to keep its meaning in later formats, so it is checked first.
    """
    if version > _VERSION:
        raise InputError(
            f"this pickle has format version {version}, which is newer than the version "
            f"{_VERSION} that this release reads. Upgrade margins."
        )
    if tag not in _BY_TAG:
        importlib.import_module("margins.estimators")  # which registers its classes
    kind, (learners, *arguments) = _BY_TAG[tag], details
    if arguments:
        return kind(*arguments)
    empty = kind.__new__(kind)
    vars(empty).update({name: _BY_TAG[learner] for name, learner in learners.items()})
    return empty


def _reduce(value: Any) -> tuple[Any, ...]:
    """An object, as `__reduce__` would give it."""
    kind = type(value)
    call = _VERSION, _TAGS[kind]
    if kind is Rational or kind is Table:  # a float and a tuple, which cannot be filled in later
        return restore, (*call, {}, value.exact if kind is Rational else tuple(value))
    if is_dataclass(kind):  # whatever else it holds is a cache
        state = {field.name: getattr(value, field.name) for field in fields(kind)}
    else:
        state = dict(value.__getstate__())
    if kind is Solution:
        state = _compressed(state)
    # pickle would write a class with the name of its module, so a learner goes by its tag.
    learners = {k: _TAGS[v] for k, v in state.items() if isinstance(v, type) and v in _TAGS}
    return restore, (*call, learners), {k: v for k, v in state.items() if k not in learners}


class _Compressed:
    """Pickles as its array, in less room."""

    def __init__(self, array: Labels) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        data = zlib.compress(self.array.tobytes(), 1)
        return restore, (_VERSION, "array", {}, data, self.array.dtype, self.array.shape)


def _decompressed(data: bytes, dtype: Any, shape: tuple[int, ...]) -> Labels:
    return np.frombuffer(zlib.decompress(data), dtype).reshape(shape)


def _compressed(state: dict[str, Any]) -> dict[str, Any]:
    """A solution's fields, with its numbers for each row compressed, as most are 0 or C.

    Each array is still there once, so those that the model shares stay as they are.
    """
    training = state["_training"]
    made: dict[int, _Compressed] = {}
    kept = state["_w"], state["dual_coef"], state["support_vectors"], training.scores

    def compress(named: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: made.setdefault(id(value), _Compressed(value))
            if isinstance(value, np.ndarray) and all(value is not each for each in kept)
            else value
            for name, value in named.items()
        }

    return compress(state) | {
        "multipliers": Named(compress(state["multipliers"])),
        "values": Named(compress(state["values"])),
        "_training": replace(training, **compress(vars(training))),
    }


def register(*classes: type, **renamed: type) -> None:
    """Give each class its name as its tag. One that was renamed keeps its tag as `Old=New`."""
    tagged = {kind.__name__: kind for kind in classes} | renamed
    for tag, kind in tagged.items():
        _BY_TAG[tag], _TAGS[kind] = kind, tag
        if not issubclass(kind, Problem):  # a learner is stored as a class. A problem has no format
            copyreg.pickle(kind, _reduce)  # for just this class, and not a user's subclass of it
    _migration.open_old_pickles(tagged)


_BY_TAG["array"] = _decompressed
register(Model, Heading, *KINDS.values(), Precomputed, Custom, Mapped, Rational, NumberedRows)
register(Solution, Certificate, Named, Step, Training, Tuned, Table, Clustering, LinearClassifier)
register(MulticlassSolution, Solutions, Parts, Batch, Subproblems, Definiteness, CappedNuMargin)
_migration.open_old_pickles({"_unpacked": _decompressed, "Part": _migration.OldPart})
_migration.open_old_partitioned_pickles()
