"""Saved models: a ZIP archive of `model.json` and the arrays that it names. Nothing in it is run.

docs/models.md describes the format. Every later release must read what this one writes.
"""

import json
import zipfile
from typing import IO, Any

from margins._base.errors import InputError
from margins._base.files import FilePath, reading, replacing
from margins._model.storage import schema
from margins._model.storage.consistency import check
from margins._model.storage.values import ArchiveFiles, DamageError, expect

FORMAT, VERSION = "margins model", 3
MOST_BYTES = 2**32
"""Of the whole archive, unpacked."""
MOST_DESCRIPTION_BYTES = 2**26

_DESCRIPTION = "model.json"
# What zipfile, json, NumPy and the model's own classes raise for content that makes no sense.
_MALFORMED = (zipfile.BadZipFile, ValueError, LookupError, TypeError, RuntimeError, OverflowError)


class _UnsupportedError(Exception):
    """A file that may well be whole, but that this release does not read."""


def write(path: FilePath, parts: dict[str, Any]) -> None:
    """Save the fields of a `Model`. A failure leaves an older file whole."""
    arrays = ArchiveFiles()
    entries = schema.encode(parts, arrays)
    description = {"format": FORMAT, "version": arrays.version, **entries}
    files = {_DESCRIPTION: json.dumps(description, indent=1, allow_nan=False).encode(), **arrays}
    if excess := _size_fault({name: len(content) for name, content in files.items()}):
        raise InputError(f"the model is too large to save: it {excess}.")
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)  # its date is fixed, so equal models give equal files
            member.external_attr = 0o644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read(path: FilePath) -> dict[str, Any]:
    """The fields of the `Model` in a file, checked to fit together."""
    with reading(path) as name, open(name, "rb") as stream:
        if not is_saved_model(stream):
            raise InputError(
                f"{name} is not a saved model. Give a file that Model.save wrote; for one of "
                "LIBSVM's, use read_libsvm_model."
            )
        try:
            return _parts(_unpacked(stream))
        except _UnsupportedError as refusal:
            raise InputError(f"{name} {refusal}.") from None
        except _MALFORMED as error:
            cause = error if isinstance(error, DamageError) else f"{type(error).__name__}: {error}"
            raise InputError(
                f"{name} is damaged or is not a saved model ({str(cause)[:200]}). Copy it again, "
                "or save the model again."
            ) from error


def is_saved_model(stream: IO[bytes]) -> bool:
    """Whether the file starts as a ZIP archive does."""
    return stream.read(2) == b"PK"


def has_description(stream: IO[bytes]) -> bool:
    """Whether the archive is one of ours, and not a workbook, say."""
    try:
        return _DESCRIPTION in zipfile.ZipFile(stream).namelist()
    except _MALFORMED:
        return False


def _size_fault(sizes: dict[str, int]) -> str | None:
    if (total := sum(sizes.values())) > MOST_BYTES:
        return f"unpacks to {total:,} bytes, and the limit is {MOST_BYTES:,}"
    if sizes[_DESCRIPTION] > MOST_DESCRIPTION_BYTES:
        return f"has names and labels beyond the limit of {MOST_DESCRIPTION_BYTES:,} bytes"
    return None


def _unpacked(stream: IO[bytes]) -> ArchiveFiles:
    with zipfile.ZipFile(stream) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        expect(_DESCRIPTION in sizes, f"it lacks {_DESCRIPTION}")
        if excess := _size_fault(sizes):
            raise _UnsupportedError(excess)
        files = ArchiveFiles()
        for name, size in sizes.items():
            # zipfile stops at the declared size only for these two methods.
            known = archive.getinfo(name).compress_type in (
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            )
            expect(known, "it uses an unknown compression")
            with archive.open(name) as member:
                files[name] = member.read(size + 1)
        return files


def _parts(files: ArchiveFiles) -> dict[str, Any]:
    description = json.loads(files.pop(_DESCRIPTION))
    named = isinstance(description, dict) and description.pop("format", None) == FORMAT
    expect(named, f"{_DESCRIPTION} does not name this format")
    version = description.pop("version", None)
    expect(type(version) is int and version >= 1, "it has no version")
    if version > VERSION:
        raise _UnsupportedError(
            f"has format version {version}, which is newer than the version {VERSION} that this "
            "release reads. Upgrade margins"
        )
    parts = schema.decode(description, files)
    check(parts)
    return parts
