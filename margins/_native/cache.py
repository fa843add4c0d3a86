"""Machine code on disk, which is never stale and never needed.

numba's own cache renews a loop only when the loop's file changes, although the code also holds the
helpers and constants of other files. Here each entry is one file that starts with a checksum of
the code and of all those sources. An entry that is old, damaged or half written fails the same
test, and the loop is compiled again.
"""

import ast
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

    def __init__(
        self, folder: Path, function: Callable[..., Any], dumps: Callable[[Any], bytes]
    ) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__name__}"
        self._stamp, self._dumps = source_stamp(function), dumps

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
        variant = signature, _fields(signature), processor, sys.implementation.cache_tag
        return self._folder / f"{self._name}.{_digest(signature[0])}.{_digest(variant)}.nbc"


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _fields(kinds: Any) -> list[Any]:
    """The order of the fields in each record, which the name of a type leaves out."""
    tuples = [kind for kind in kinds if isinstance(kind, numba.types.BaseTuple)]
    return [(getattr(kind, "fields", ()), _fields(kind)) for kind in tuples]


def source_stamp(function: Callable[..., Any]) -> bytes:
    """A hash of numba's version, the function's file, and all that it imports from its package."""
    path = Path(function.__code__.co_filename)
    root = path.parents[function.__module__.count(".")]
    digests, waiting = {}, [path]
    while waiting:
        if (path := waiting.pop()) not in digests:
            digests[path], imported = _read(path, root)
            waiting += [p for p in imported if "_native" in path.parts + p.parts]
    return hashlib.sha256(repr((numba.__version__, sorted(digests.values()))).encode()).digest()


@functools.cache
def _read(path: Path, root: Path) -> tuple[str, list[Path]]:
    """A file's hash and its imports under `root`, as they were when this process first met it."""
    source, names = path.read_bytes(), []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
    package = path.relative_to(root).parts[0]
    files = [root / f"{name.replace('.', '/')}.py" for name in names if name.startswith(package)]
    return hashlib.sha256(source).hexdigest(), [file for file in files if file.is_file()]
