"""A Dask array or frame as a list of blocks of rows, and lazy arrays that are made from them."""

import math
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from margins._base.errors import InputError

_UNORDERED = re.compile(r"diskshuffle|(shuffle|hash-join)-transfer")


def is_collection(values: Any) -> bool:
    """Whether this is a Dask array, frame or series. Asking does not import Dask."""
    return all(hasattr(type(values), name) for name in ("__dask_graph__", "to_delayed", "ndim"))


@dataclass(frozen=True, eq=False)
class Blocks:
    """The tasks that make each partition."""

    graph: dict[Any, Any]
    keys: list[Any]
    lengths: list[Any]
    """The rows in each partition, or NaN."""

    @staticmethod
    def of(collection: Any) -> "Blocks":
        """The partitions as the caller numbers them.

        The graph is not optimised: that merges the partitions of a frame by how many columns it
        has, which would part X from y, and read their common source twice.
        """
        from dask.optimization import cull

        if is_array := hasattr(type(collection), "chunks"):
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        delayed = collection.to_delayed(optimize_graph=False)
        delayed = list(delayed.flat) if is_array else delayed
        keys = [block.key for block in delayed]
        lengths = list(collection.chunks[0]) if is_array else [math.nan] * len(keys)
        graph = cull(dict(delayed[0].dask), keys)[0]
        # A slice passes whole partitions on under an alias, which an array's optimiser would lose.
        aliases = {key: task for key, task in graph.items() if type(task).__name__ == "Alias"}
        return Blocks(
            graph | {k: (_same, *a.dependencies) for k, a in aliases.items()}, keys, lengths
        )

    @staticmethod
    def cut(values: Any, lengths: Sequence[int]) -> "Blocks":
        """An array that is in memory, in blocks of these lengths."""
        return _named({}, np.split(values, np.cumsum(lengths)[:-1]), lengths, "values")

    @staticmethod
    def made(makers: Sequence[Callable[[], Any]]) -> "Blocks":
        """What these functions return."""
        return _named({}, [(make,) for make in makers], [math.nan] * len(makers), "read")

    @property
    def measured(self) -> bool:
        """Whether every length is known."""
        return not math.isnan(sum(self.lengths))

    @property
    def shuffles(self) -> frozenset[str]:
        """The steps that take in rows as they happen to arrive: on disk, or between workers."""
        names = {str(key[0] if isinstance(key, tuple) else key) for key in self.graph}
        return frozenset(filter(_UNORDERED.match, names))

    def recut(self, lengths: Sequence[int]) -> "Blocks":
        """The same rows in blocks of other lengths. Its own must be known."""
        if self.lengths == list(lengths):
            return self
        ends, tasks = np.cumsum(self.lengths), []
        for end, length in zip(np.cumsum(lengths).tolist(), lengths, strict=True):
            first, last = np.searchsorted(ends, [end - length + bool(length), end])
            start = end - length - int(ends[first]) + self.lengths[first]
            tasks.append((partial(_sliced, start, length), *self.keys[first : last + 1]))
        return _named(self.graph, tasks, lengths, "recut")

    def array(self, dtype: Any, trailing: tuple[int, ...] = ()) -> Any:
        """The blocks, which must come from `mapped`, as a Dask array."""
        from dask.array import Array

        name, zeros = f"{self.keys[0][0]}-array", (0,) * len(trailing)
        graph = self.graph | {(name, k, *zeros): key for k, key in enumerate(self.keys)}
        chunks = tuple(self.lengths), *((size,) for size in trailing)
        return Array(graph, name, chunks, meta=np.empty((0, *zeros), dtype))


def mapped(
    jobs: Sequence[Callable[..., Any]], sources: Sequence[Blocks], lengths: Any = None
) -> Blocks:
    """Lazily, each job of its own partition of every source."""
    graph = {key: task for source in sources for key, task in source.graph.items()}
    tasks = list(zip(jobs, *(source.keys for source in sources), strict=True))
    return _named(graph, tasks, sources[0].lengths if lengths is None else lengths, "rows")


def _named(graph: dict[Any, Any], tasks: list[Any], lengths: Any, title: str) -> Blocks:
    name = f"margins-{title}-{uuid.uuid4().hex}"
    keys = [(name, k) for k in range(len(tasks))]
    return Blocks(graph | dict(zip(keys, tasks, strict=True)), keys, list(lengths))


def _same(block: Any) -> Any:
    return block


def _sliced(start: int, length: int, *blocks: Any) -> Any:
    filled = [np.asanyarray(block) for block in blocks if len(block)]
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, filled)) else np.concatenate
    return join(filled)[start : start + length] if filled else np.empty(0)


def located(number: int | None, job: Callable[..., Any], *blocks: Any) -> Any:
    """The job's result, or its objection with the partition's number."""
    try:
        return job(*blocks)
    except InputError as error:
        if number is None:
            raise
        raise InputError(f"in partition {number}, {error}") from None


def row_by_row(function: Callable[[Any], Any], X: Any, empty: Any) -> Any:
    """The function of a collection's rows, as a Dask array. `empty` is its value for no rows."""
    blocks = Blocks.of(X)
    job = partial(_unless_empty, function, empty)
    jobs = [partial(located, k, job) for k in range(len(blocks.keys))]
    return mapped(jobs, [blocks]).array(empty.dtype, empty.shape[1:])


def _unless_empty(function: Callable[[Any], Any], empty: Any, block: Any) -> Any:
    return function(block) if block.shape[0] else empty


def computed(*groups: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The lazy arrays among each group's values, computed together."""
    import dask

    return list(dask.compute(*({k: v for k, v in g.items() if is_collection(v)} for g in groups)))
