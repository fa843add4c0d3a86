"""Reading and writing files, so that a failure names the file and spoils nothing."""

import contextlib
import lzma
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TypeAlias

from margins._base.errors import InputError, MarginsError

FilePath: TypeAlias = str | os.PathLike[str]

_PREFIX, _SUFFIX = ".margins-", ".draft"


class FileError(MarginsError, OSError):
    """The system could not read or write a file."""


class NoSuchFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


def name_of(path: FilePath) -> str:
    """The path as a string."""
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"a path is needed here, but this is a {type(path).__name__}.")
    return os.fsdecode(path)


def _failure(action: str, name: str, error: Exception) -> FileError:
    kind = NoSuchFileError if isinstance(error, FileNotFoundError) else FileError
    return kind(f"cannot {action} {name}: {getattr(error, 'strerror', None) or error}.")


@contextlib.contextmanager
def reading(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Give the file's name, and turn a failure to read it into a `MarginsError`."""
    name = name_of(path)
    try:
        yield name
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text. Save it again as UTF-8, or for a table "
            "name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except MarginsError:
        raise
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise _failure("read", name, error) from error


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A stream whose content takes the file's place only once all of it is on the disk."""
    name = name_of(path)
    try:
        if os.path.exists(name) and not os.path.isfile(name):  # a device or a pipe stays in place
            with open(name, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(name)
        with _draft(os.path.dirname(target)) as draft:
            with open(draft, "xb") as stream:
                if os.path.exists(target):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, target)
    except OSError as error:
        raise _failure("write", name, error) from error


@contextlib.contextmanager
def _draft(folder: str) -> Iterator[str]:
    """A name for a new hidden file. Drafts that killed writers left behind are removed.

    A temporary file reserves the name, and its lock shows that the writer lives. It cannot be the
    draft itself, which must get the permissions of any new file.
    """
    for stale in Path(folder).glob(f"{_PREFIX}*{_SUFFIX}"):
        with contextlib.suppress(OSError), _locked(stale.with_suffix("")):
            stale.unlink()
            stale.with_suffix("").unlink()
    with NamedTemporaryFile(prefix=_PREFIX, dir=folder) as lock, contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # a file system with no locks lets nobody remove it
            stack.enter_context(_locked(lock.name))
        stack.callback(Path(lock.name + _SUFFIX).unlink, missing_ok=True)
        yield lock.name + _SUFFIX


@contextlib.contextmanager
def _locked(path: FilePath) -> Iterator[None]:
    """A lock that ends with its process. Windows needs none, as it keeps a file that is open."""
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
