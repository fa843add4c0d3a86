"""A command's output file replaces only an earlier output of its own kind, and never data."""

import os
from collections.abc import Callable
from typing import IO, NamedTuple

from margins._base.errors import InputError
from margins._base.files import reading
from margins._base.lazy import require
from margins._model.storage import has_description
from margins._report.page import GENERATOR


class FileFormat(NamedTuple):
    """What a message calls a kind of output, and a test of a file's content for it."""

    name: str
    recognises: Callable[[IO[bytes]], bool]


def _is_onnx(stream: IO[bytes]) -> bool:
    onnx, errors = require("onnx", "onnx"), require("google.protobuf.message", "onnx")
    try:
        return stream.read(1) == b"\x08" and bool(
            onnx.load(stream.name, "protobuf", False).graph.node
        )
    except errors.DecodeError:
        return False


SAVED_MODEL = FileFormat("a saved model", has_description)
LIBSVM_MODEL = FileFormat("a LIBSVM model", lambda stream: stream.read(9) == b"svm_type ")
REPORT = FileFormat("a report", lambda stream: GENERATOR.encode() in stream.read(1024))
ONNX_MODEL = FileFormat("an ONNX model", _is_onnx)


def check_output(path: str, kind: FileFormat, *sources: str | None) -> None:
    """Refuse a file that cannot or must not be written, before the work and not after."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"cannot write {path}. Give a file's name, in a folder that exists.")
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    for source in filter(None, sources):
        if os.path.exists(source) and os.path.samefile(path, source):
            raise InputError(f"the output would overwrite {source}. Give it another name.")
    with reading(path), open(path, "rb") as stream:
        if not kind.recognises(stream):
            raise InputError(
                f"the output would overwrite {path}, which is not {kind.name}. Give it another "
                "name, or remove that file first."
            )
