"""Machine code on disk, which is never stale and never needed.

numba's own cache renews a loop only when the loop's file changes, although the code also holds the
helpers and constants of other files. Here each entry is one file that starts with a checksum of
the code and of this whole package. An entry that is old, damaged or half written fails the same
test, and the loop is compiled again.
"""

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba


class CacheFiles:
    """The entries of one function. numba calls `load` and `save`."""

    def __init__(self, folder: Path, function: Callable[..., Any], dumps: Any) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__name__}"
        self._stamp = source_stamp(
            Path(__file__).parent, Path(function.__code__.co_filename).parent
        )
        self._dumps = dumps

    def load(self, key: Any) -> Any:
        code = self._code(self._path(key))
        return code and pickle.loads(code)

    def save(self, key: Any, data: Any) -> None:
        code = self._dumps(data)
        self._path(key).write_bytes(self._checksum(code) + b"\n" + code)

    def holds(self, first: Any = None) -> bool:
        """Whether some entry is current, for this type of the first argument if one is given."""
        pattern = f"{self._name}.{'*' if first is None else _digest(first)}.*.nbc"
        return any(map(self._code, self._folder.glob(pattern)))

    def _code(self, path: Path) -> bytes | None:
        with suppress(OSError):
            checksum, _, code = path.read_bytes().partition(b"\n")
            if checksum == self._checksum(code):
                return code
        return None

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).hexdigest().encode()

    def _path(self, key: Any) -> Path:
        """A file for each choice of argument types, processor and Python."""
        signature, processor, _ = key
        variant = signature, processor, sys.implementation.cache_tag
        return self._folder / f"{self._name}.{_digest(signature[0])}.{_digest(variant)}.nbc"


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


@functools.cache
def source_stamp(*folders: Path) -> bytes:
    """A hash of numba's version and these sources, as they were when this process met them."""
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"\0".join([numba.__version__.encode(), *sources])).digest()
