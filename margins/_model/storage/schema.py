"""The parts of a saved model, under the names that the format gives them.

The names here are the format: a class may be renamed, but these strings may not change.
"""

from typing import Any, TypeAlias

from margins._base.errors import InputError
from margins._kernels import kernels
from margins._model import functions, rules
from margins._model.calibration import Calibration
from margins._model.preprocessing import Preprocessing
from margins._model.record import TrainingRecord
from margins._model.storage.consistency import outputs
from margins._model.storage.values import (
    FLAG,
    FLOATS,
    INDICES,
    LABELS,
    MATRIX,
    NUMBER,
    SETTINGS,
    TEXT,
    WHOLE,
    Codec,
    Members,
    expect,
    optional,
    tuple_of,
)
from margins._model.words import Vocabulary

_Kinds: TypeAlias = dict[str, tuple[Any, dict[str, Codec]]]
"""For each name in the format, the class and how to write each of its fields."""

# The version that added each. A new entry is written only where it differs from its default.
_NEW_KINDS = dict.fromkeys(("constant", "power", "columns", "slice", "thresholds", "record"), 2)
_NEW_ENTRIES = dict.fromkeys(("vocabularies", "times", "spelled", "threshold"), 2)
_NEW_ENTRIES |= dict.fromkeys(
    ("time_formats", "left_out", "decimal_comma", "rule", "class_weights"), 3
)


def _one_of(kinds: _Kinds) -> Codec:
    def encode(value: Any, members: Members) -> dict[str, Any]:
        for kind, (cls, codecs) in kinds.items():
            if type(value) is cls:
                entries = {
                    name: codec.encode(getattr(value, name), members)
                    for name, codec in codecs.items()
                    if name not in _NEW_ENTRIES or getattr(value, name) != getattr(cls, name)
                }
                members.needs(_NEW_KINDS.get(kind, 1), *(_NEW_ENTRIES.get(k, 1) for k in entries))
                return {"kind": kind, **entries}
        raise InputError(
            f"a model with a {type(value).__name__} kernel cannot be saved, as a saved model holds "
            "no code. Use the built-in kernels, their sums and products, or Precomputed."
        )

    def decode(entry: Any, members: Members) -> Any:
        expect(entry["kind"] in kinds, "a part is of an unknown kind")
        cls, codecs = kinds[entry["kind"]]
        complete = codecs.keys() - _NEW_ENTRIES.keys() <= entry.keys() - {"kind"} <= codecs.keys()
        expect(complete, f"a {entry['kind']} has the wrong entries")
        return cls(
            **{k: codec.decode(entry[k], members) for k, codec in codecs.items() if k in entry}
        )

    return Codec(encode, decode)


_KERNELS: _Kinds = {}
_KERNEL = _one_of(_KERNELS)  # filled afterwards, as kernels hold kernels
_KERNELS.update(
    linear=(kernels.Linear, {}),
    polynomial=(kernels.Polynomial, {"degree": WHOLE, "gamma": NUMBER, "coef0": NUMBER}),
    rbf=(kernels.RBF, {"gamma": NUMBER}),
    sigmoid=(kernels.Sigmoid, {"gamma": NUMBER, "coef0": NUMBER}),
    sum=(kernels.Sum, {"left": _KERNEL, "right": _KERNEL}),
    product=(kernels.Product, {"left": _KERNEL, "right": _KERNEL}),
    multiple=(kernels.Scaled, {"factor": NUMBER, "kernel": _KERNEL}),
    constant=(kernels.Constant, {"value": NUMBER}),
    power=(kernels.Power, {"kernel": _KERNEL, "degree": WHOLE}),
    columns=(kernels.Restricted, {"kernel": _KERNEL, "columns": tuple_of(WHOLE)}),
    slice=(kernels.Sliced, {"kernel": _KERNEL, "columns": tuple_of(WHOLE)}),
)
_AFFINE: _Kinds = {
    "hyperplane": (functions.Hyperplane, {"w": FLOATS, "b": FLOATS}),
    "expansion": (
        functions.Expansion,
        {"kernel": _KERNEL, "vectors": MATRIX, "coefficients": MATRIX, "b": FLOATS},
    ),
}
_FUNCTIONS: _Kinds = {
    **_AFFINE,
    "precomputed": (
        functions.Lookup,
        {"width": WHOLE, "support": INDICES, "coefficients": MATRIX, "b": FLOATS},
    ),
    "ball": (functions.Ball, {"kernel": _KERNEL, "affine": _one_of(_AFFINE)}),
}
_RULES: _Kinds = {
    "sign": (rules.Sign, {"classes": LABELS}),
    "value": (rules.Value, {}),
    "inside": (rules.Inside, {"tolerance": NUMBER}),
    "vote": (rules.Vote, {"classes": LABELS}),
    "ranked_vote": (rules.RankedVote, {"classes": LABELS, "order": INDICES}),
    "largest": (rules.Largest, {"classes": LABELS}),
    "thresholds": (rules.Thresholds, {"classes": LABELS, "thresholds": FLOATS}),
}
_VOCABULARY: _Kinds = {
    "tf_idf": (Vocabulary, {"column": WHOLE, "words": tuple_of(TEXT), "idf": FLOATS, "rule": TEXT})
}
_PREPROCESSING: _Kinds = {
    "scale_and_encode": (
        Preprocessing,
        {
            "categorical": INDICES,
            "categories": tuple_of(tuple_of(TEXT)),
            "fill": FLOATS,
            "origin": FLOATS,
            "factor": FLOATS,
            "vocabularies": tuple_of(_one_of(_VOCABULARY)),
            "times": tuple_of(WHOLE),
            "spelled": FLAG,
            "time_formats": tuple_of(TEXT),
            "left_out": tuple_of(WHOLE),
            "decimal_comma": FLAG,
        },
    )
}
_CALIBRATION: _Kinds = {
    "platt": (
        Calibration,
        {"slope": FLOATS, "offset": FLOATS, "threshold": NUMBER, "class_weights": tuple_of(NUMBER)},
    )
}
_TRAINING: _Kinds = {
    "record": (
        TrainingRecord,
        {
            "learner": TEXT,
            "settings": SETTINGS,
            "rows": WHOLE,
            "status": TEXT,
            "gap": optional(NUMBER),
            "score": optional(NUMBER),
            "scoring": optional(TEXT),
        },
    )
}

_ALL = _KERNELS | _FUNCTIONS | _RULES | _VOCABULARY | _PREPROCESSING | _CALIBRATION | _TRAINING
MODEL_CLASSES = [cls for cls, _ in _ALL.values()]

# For each field of `Model`, its name in the format and how to write it. None is left out.
_PARTS = {
    "_function": ("function", _one_of(_FUNCTIONS)),
    "_rule": ("rule", _one_of(_RULES)),
    "columns": ("columns", tuple_of(TEXT)),
    "_preprocessing": ("preprocessing", _one_of(_PREPROCESSING)),
    "_calibration": ("calibration", _one_of(_CALIBRATION)),
    "_target": ("target", TEXT),
    "_first_index": ("first_index", WHOLE),
    "_fixed_width": ("fixed_width", FLAG),
    "training": ("training", _one_of(_TRAINING)),
}


def encode(parts: dict[str, Any], members: Members) -> dict[str, Any]:
    """The description of a model. Its arrays go into `members`."""
    if isinstance(parts["_rule"], rules.Value) and outputs(parts["_function"]):
        members.needs(2)
    if parts["_fixed_width"]:
        members.needs(3)
    given = [(*_PARTS[field], value) for field, value in parts.items() if value is not None]
    return {name: codec.encode(value, members) for name, codec, value in given}


def decode(description: dict[str, Any], members: Members) -> dict[str, Any]:
    """The fields of the model that is described."""
    names = {name for name, _ in _PARTS.values()}
    expect({"function", "rule"} <= description.keys() <= names, "it has the wrong entries")
    return {
        field: codec.decode(description[name], members)
        for field, (name, codec) in _PARTS.items()
        if name in description
    }
