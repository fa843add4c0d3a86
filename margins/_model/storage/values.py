"""How each type of value is written into a model's description, and checked on the way back."""

import math
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Labels, Matrix, frozen
from margins._base.errors import InputError
from margins._model.record import Setting

_MOST_LABEL_CHARACTERS = 2**26  # NumPy pads every label to the length of the longest
_NUMERIC_LABELS = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)")
_TIME_LABELS = re.compile(r"(datetime|timedelta)64\[[A-Za-z]{1,2}\]")
# The other labels are written as text: the type of one, how to write it and how to read it.
_WRITTEN_LABELS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "text": (str, str, str),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "integer": (int, str, int),
    "decimal": (Decimal, str, Decimal),
    "date": (date, date.isoformat, date.fromisoformat),
}


class ArchiveFiles(dict[str, bytes]):
    """The files of the archive. Reading an array removes it, so that none can be counted twice."""

    version = 1
    """While writing: the oldest version of the format that holds everything so far."""

    def needs(self, *versions: int) -> None:
        self.version = max(self.version, *versions)


class DamageError(ValueError):
    """What is wrong with a saved model."""


def expect(condition: Any, otherwise: str) -> None:
    """Raise a `DamageError` unless the condition holds."""
    if not condition:
        raise DamageError(otherwise)


class Codec(NamedTuple):
    """From a value to plain JSON data, and back."""

    encode: Callable[[Any, ArchiveFiles], Any]
    decode: Callable[[Any, ArchiveFiles], Any]


def _scalar(kind: type, *accepted: type) -> Codec:
    def decode(value: Any, files: ArchiveFiles) -> Any:
        expect(type(value) in (kind, *accepted), f"a value is not of type {kind.__name__}")
        expect(kind is str or math.isfinite(value), "a number is not finite")
        return kind(value)

    return Codec(lambda value, files: kind(value), decode)


NUMBER, WHOLE, TEXT = _scalar(float, int), _scalar(int), _scalar(str)


def _decode_settings(entry: Any, files: ArchiveFiles) -> dict[str, Any]:
    plain = isinstance(entry, dict) and {*map(type, entry.values())} <= {bool, int, float, str}
    expect(plain, "a setting is neither a number nor text")
    return dict(entry)


def _optional(codec: Codec) -> Codec:
    """A value, or None."""
    return Codec(
        lambda value, files: None if value is None else codec.encode(value, files),
        lambda entry, files: None if entry is None else codec.decode(entry, files),
    )


def tuple_of(item: Codec) -> Codec:
    """A tuple, written as a list."""

    def decode(values: Any, files: ArchiveFiles) -> tuple[Any, ...]:
        expect(isinstance(values, list), "a list is missing")
        return tuple(item.decode(value, files) for value in values)

    return Codec(lambda values, files: [item.encode(value, files) for value in values], decode)


def _array(dtype: str) -> Codec:
    def encode(array: Any, files: ArchiveFiles) -> dict[str, Any]:
        if not np.isfinite(array).all():
            raise InputError("the model holds NaN or infinity. Scale the data, and train again.")
        name = f"arrays/{len(files)}"
        files[name] = np.asarray(array, dtype).tobytes()
        return {"file": name, "shape": list(np.shape(array))}

    def decode(entry: Any, files: ArchiveFiles) -> Any:
        shape = tuple_of(WHOLE).decode(entry["shape"], files)
        expect(len(shape) <= 2 and min(shape, default=0) >= 0, "an array has no valid shape")
        array = np.frombuffer(files.pop(entry["file"]), dtype).reshape(shape)
        expect(np.isfinite(array).all(), "an array holds NaN or infinity")
        return frozen(array.astype(dtype[1:], copy=False))

    return Codec(encode, decode)


FLOATS, INDICES = _array("<f8"), _array("<i8")
_CSR = {"values": FLOATS, "columns": INDICES, "row_starts": INDICES}


def _encode_matrix(X: Any, files: ArchiveFiles) -> Any:
    if not sparse.issparse(X):
        return FLOATS.encode(X, files)
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    arrays = zip(_CSR.items(), (X.data, X.indices, X.indptr), strict=True)
    entries = {key: codec.encode(array, files) for (key, codec), array in arrays}
    return {"shape": [int(size) for size in X.shape], **entries}


def _decode_matrix(entry: Any, files: ArchiveFiles) -> Any:
    if "file" in entry:
        return FLOATS.decode(entry, files)
    height, width = tuple_of(WHOLE).decode(entry["shape"], files)
    values, columns, starts = (codec.decode(entry[key], files) for key, codec in _CSR.items())
    # SciPy's compiled loops trust these, so a wrong one would read outside the arrays.
    expect(
        starts.shape == (height + 1,)
        and values.shape == columns.shape == (starts[-1],)
        and starts[0] == 0
        and (starts[1:] >= starts[:-1]).all()
        and ((columns >= 0) & (columns < width)).all(),
        "a sparse matrix has an index out of range",
    )
    kind = np.int32 if max(len(values), width) < 2**31 else np.int64
    X = sparse.csr_array((values, columns.astype(kind), starts.astype(kind)), shape=(height, width))
    expect(X.has_canonical_format, "a sparse matrix has columns out of order")
    return frozen(X)


def _encode_labels(labels: Labels, files: ArchiveFiles) -> dict[str, Any]:
    kind, values = labels.dtype.name, labels.tolist()
    if len(labels) < 2 or not np.array_equal(labels, np.unique(labels)):
        files.needs(2)  # version 1 has two labels or more, in increasing order
    if _NUMERIC_LABELS.fullmatch(kind):
        return {"type": kind, "values": values}
    if _TIME_LABELS.fullmatch(kind):
        return {"type": kind, "values": labels.astype(np.int64).tolist()}
    for kind, (python_type, written, _) in _WRITTEN_LABELS.items():
        if all(type(label) is python_type for label in values):
            return {"type": kind, "values": [written(label) for label in values]}
    raise InputError(
        f"a saved model cannot hold labels such as {values[0]!r}. Train it on labels that are "
        "numbers, text or dates, as y.astype(str) gives."
    )


def _decode_labels(entry: Any, files: ArchiveFiles) -> Labels:
    kind, values = TEXT.decode(entry["type"], files), entry["values"]
    if kind in _WRITTEN_LABELS:
        texts = tuple_of(TEXT).decode(values, files)
        expect(len(texts) * max(map(len, texts)) <= _MOST_LABEL_CHARACTERS, "a label is too long")
        try:
            labels = np.array([_WRITTEN_LABELS[kind][2](text) for text in texts], dtype=object)
            labels = (
                labels.astype(_WRITTEN_LABELS[kind][0]) if kind in ("text", "bytes") else labels
            )
            distinct = len(np.unique(labels))
        except InvalidOperation:
            raise DamageError("a label is not a decimal number") from None
    else:
        known = _NUMERIC_LABELS.fullmatch(kind) or _TIME_LABELS.fullmatch(kind)
        expect(known, "the labels have an unknown type")
        with np.errstate(over="ignore"):
            labels = np.array(values, dtype=kind)
        same = _encode_labels(labels, files)["values"] == values
        expect(same and labels.ndim == 1 and np.isfinite(labels).all(), "a label has a wrong type")
        distinct = len(np.unique(labels))
    expect(distinct == len(labels) > 0, "there is no label, or one occurs twice")
    return frozen(labels)


CODECS: dict[Any, Codec] = {
    float: NUMBER,
    int: WHOLE,
    str: TEXT,
    bool: _scalar(bool),
    float | None: _optional(NUMBER),
    str | None: _optional(TEXT),
    dict[str, Setting]: Codec(lambda settings, files: dict(settings), _decode_settings),
    Floats: FLOATS,
    Indices: INDICES,
    Labels: Codec(_encode_labels, _decode_labels),
    Matrix: Codec(_encode_matrix, _decode_matrix),
}
"""By the annotation of a field."""
