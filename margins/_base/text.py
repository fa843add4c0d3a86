"""Text files, which are compressed where the name ends in .gz, .bz2 or .xz."""

import bz2
import contextlib
import gzip
import lzma
import os
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from margins._base.files import FilePath, name_of, reading, replacing

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def _opener(name: str) -> Callable[..., Any] | None:
    return _OPENERS.get(os.path.splitext(name)[1].lower())


@contextlib.contextmanager
def opened(path: FilePath, encoding: str | None = None) -> Iterator[IO[str]]:
    """The file's text, with "\\n" at the end of each line. By default it is UTF-8."""
    with (
        reading(path, encoding) as name,
        (_opener(name) or open)(name, "rt", encoding=encoding or "utf-8-sig") as text,
    ):
        yield text


def write(path: FilePath, pieces: Iterable[str]) -> None:
    """Replace the file with the pieces of text, or leave it as it was."""
    opener = _opener(name_of(path))
    with (
        replacing(path) as raw,
        opener(raw, "wb") if opener else contextlib.nullcontext(raw) as out,
    ):
        for piece in pieces:
            out.write(piece.encode())


def shown(word: str) -> str:
    """A word from a file, short enough for a message."""
    return repr(word if len(word) <= 40 else word[:40] + "…")
