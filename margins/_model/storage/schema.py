"""The parts of a saved model, under the names that the format gives them.

A part is written as its kind and its fields, each by the codec for its annotation. So the kinds
here, and the names and types of their fields, are the format, and may not change.
"""

from dataclasses import fields
from functools import cache
from typing import Any, get_args, get_origin

from margins._base.errors import InputError
from margins._kernels import kernels
from margins._model import functions, rules
from margins._model.calibration import Calibration
from margins._model.preprocessing import Preprocessing
from margins._model.quantiles import Quantiles
from margins._model.record import TrainingRecord
from margins._model.storage.consistency import outputs
from margins._model.storage.values import CODECS, ArchiveFiles, Codec, expect, tuple_of
from margins._model.tfidf import Vocabulary

KINDS: dict[str, Any] = {
    "linear": kernels.Linear,
    "polynomial": kernels.Polynomial,
    "rbf": kernels.RBF,
    "sigmoid": kernels.Sigmoid,
    "sum": kernels.Sum,
    "product": kernels.Product,
    "multiple": kernels.Scaled,
    "constant": kernels.Constant,
    "power": kernels.Power,
    "columns": kernels.Restricted,
    "slice": kernels.Sliced,
    "hyperplane": functions.Hyperplane,
    "expansion": functions.Expansion,
    "precomputed": functions.Lookup,
    "ball": functions.Ball,
    "sign": rules.Sign,
    "value": rules.Value,
    "inside": rules.Inside,
    "vote": rules.Vote,
    "ranked_vote": rules.RankedVote,
    "largest": rules.Largest,
    "thresholds": rules.Thresholds,
    "each_label": rules.EachLabel,
    "tf_idf": Vocabulary,
    "scale_and_encode": Preprocessing,
    "platt": Calibration,
    "record": TrainingRecord,
    "quantiles": Quantiles,
}

# The version that added each. A new entry is written only where it differs from its default.
_NEW_KINDS = dict.fromkeys(("constant", "power", "columns", "slice", "thresholds", "record"), 2)
_NEW_KINDS |= dict.fromkeys(("each_label", "quantiles"), 3)
_NEW_ENTRIES = dict.fromkeys(("vocabularies", "times", "spelled", "threshold"), 2)
_NEW_ENTRIES |= dict.fromkeys(
    ("time_formats", "left_out", "decimal_comma", "rule", "class_weights", "softmax"), 3
)
_NEW_ENTRIES |= dict.fromkeys(("calendar", "calendar_parts", "unseen"), 3)


def _codec(annotation: Any) -> Codec:
    """How to write a field that has this annotation."""
    if annotation in CODECS:
        return CODECS[annotation]
    if get_origin(annotation) is tuple:
        return tuple_of(_codec(get_args(annotation)[0]))
    return _one_of({kind: cls for kind, cls in KINDS.items() if issubclass(cls, annotation)})


@cache
def _field_codecs(cls: Any) -> dict[str, Codec]:
    return {field.name: _codec(field.type) for field in fields(cls)}


def _one_of(kinds: dict[str, Any]) -> Codec:
    """The codec of a part that is of one of these kinds."""
    names = {cls: kind for kind, cls in kinds.items()}

    def encode(value: Any, files: ArchiveFiles) -> dict[str, Any]:
        cls: Any = type(value)
        if cls not in names:
            raise InputError(
                f"a model with a {cls.__name__} kernel cannot be saved, as a saved model holds no "
                "code. Use the built-in kernels, their sums and products, or Precomputed."
            )
        entries = {
            name: codec.encode(getattr(value, name), files)
            for name, codec in _field_codecs(cls).items()
            if name not in _NEW_ENTRIES or getattr(value, name) != getattr(cls, name)
        }
        files.needs(_NEW_KINDS.get(names[cls], 1), *(_NEW_ENTRIES.get(k, 1) for k in entries))
        return {"kind": names[cls], **entries}

    def decode(entry: Any, files: ArchiveFiles) -> Any:
        expect(entry["kind"] in kinds, "a part is of an unknown kind")
        cls, given = kinds[entry["kind"]], entry.keys() - {"kind"}
        codecs = _field_codecs(cls)
        complete = codecs.keys() - _NEW_ENTRIES.keys() <= given <= codecs.keys()
        expect(complete, f"a {entry['kind']} has the wrong entries")
        return cls(
            **{k: codec.decode(entry[k], files) for k, codec in codecs.items() if k in given}
        )

    return Codec(encode, decode)


# For each field of `Model`, its name in the format and its codec. None is left out.
_PARTS = {
    "_function": ("function", _codec(functions.Function)),
    "_rule": ("rule", _codec(rules.Rule)),
    "columns": ("columns", _codec(tuple[str, ...])),
    "_preprocessing": ("preprocessing", _codec(Preprocessing)),
    "_calibration": ("calibration", _codec(Calibration)),
    "_target": ("target", _codec(str)),
    "_first_index": ("first_index", _codec(int)),
    "_fixed_width": ("fixed_width", _codec(bool)),
    "training": ("training", _codec(TrainingRecord)),
    "compression_error": ("compression_error", _codec(float)),
    "_held_out": ("held_out", _codec(Quantiles)),
}


def encode(parts: dict[str, Any], files: ArchiveFiles) -> dict[str, Any]:
    """The description of a model. Its arrays go into `files`."""
    if isinstance(parts["_rule"], rules.Value) and outputs(parts["_function"]):
        files.needs(2)
    parts = parts | {"compression_error": parts["compression_error"] or None}
    if parts["_fixed_width"] or parts["compression_error"]:
        files.needs(3)
    given = [(*_PARTS[field], value) for field, value in parts.items() if value is not None]
    return {name: codec.encode(value, files) for name, codec, value in given}


def decode(description: dict[str, Any], files: ArchiveFiles) -> dict[str, Any]:
    """The fields of the model that is described."""
    names = {name for name, _ in _PARTS.values()}
    expect({"function", "rule"} <= description.keys() <= names, "it has the wrong entries")
    return {
        field: codec.decode(description[name], files)
        for field, (name, codec) in _PARTS.items()
        if name in description
    }
