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
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class CheckedCache(FunctionCache):  # type: ignore[misc]
    """The cache of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(Path(self.cache_path), function)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process a compilation, and no more
            super().save_overload(signature, code)


def holds(dispatcher: Any) -> bool:
    """Whether the disk has current code for this loop, for some types of arguments."""
    cache = dispatcher._cache
    return isinstance(cache, CheckedCache) and cache._cache_file.any()


class _Entries:
    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__name__}"
        self._stamp = source_stamp(function)

    def load(self, key: Any) -> Any:
        code = self._code(self._path(key))
        return code and pickle.loads(code)

    def any(self) -> bool:
        return any(map(self._code, self._folder.glob(f"{self._name}.*.nbc")))

    def _code(self, path: Path) -> bytes | None:
        with suppress(OSError):
            checksum, _, code = path.read_bytes().partition(b"\n")
            if checksum == self._checksum(code):
                return code
        return None

    def save(self, key: Any, data: Any) -> None:
        code = dumps(data)
        self._path(key).write_bytes(self._checksum(code) + b"\n" + code)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).hexdigest().encode()

    def _path(self, key: Any) -> Path:
        """A file for each choice of argument types, processor and Python."""
        signature, processor, _ = key
        variant = repr((signature, _fields(signature), processor, sys.implementation.cache_tag))
        return (
            self._folder / f"{self._name}.{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"
        )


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
