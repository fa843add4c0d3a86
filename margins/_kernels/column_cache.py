"""A solve's cache of columns of K, for where reading them is cheaper than computing them.

Each column has an account of the work that it would have saved, had it been kept. Once that covers
the price of keeping it, it is kept. So narrow rows keep nothing, and wide rows every column at
first sight. Columns cover only the rows that the solver still works on. No clock is consulted, so
the answer depends on the data alone.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._base.threads import watching
from margins._kernels.known_product import KnownProduct
from margins._kernels.storage import Storage, gathered, weighted_rows

# In the multiply-adds of `Storage.cost`, for each value:
_READ = 10  # reading a column from end to end
_WRITE = 20  # writing it over an old one
_FRESH = 100  # writing it to memory that the system has yet to supply
_GATHER = 100  # picking values out of it

_ROUND = 1024  # a product with more columns is no solver's round, and will not come again
_IDLE = 16  # products after which an unused column may give way to another
_BLOCK_COPIES = 4  # whoever asks for a block needs about this many times its size to work on it


class ColumnCache:
    """The memory that one solve has for kernel columns, which its Gram matrices share."""

    def __init__(self, memory: int) -> None:
        self._memory, self._reserved = memory, memory // 3
        self.show: Callable[[float | None], None] = lambda _: None
        """Is told what share of a long product is done, and None at its end."""
        self._matrices: dict[Any, CachedColumns] = {}
        self.products: dict[Any, KnownProduct] = {}
        """The last large product of each Gram matrix."""

    def over(self, storage: Storage, owner: Any, n: int) -> Storage:
        """The storage of an owner's n × n matrix, with the columns that are kept of it."""
        storage = storage.within(self._memory // 16)
        if storage.cost <= 4 * _READ:
            return storage
        if owner not in self._matrices:
            self._matrices[owner] = CachedColumns(storage, n, self)
        return self._matrices[owner].of(storage)

    @contextmanager
    def showing(self, values: int) -> Iterator[None]:
        """Show the progress of a product of so many kernel values."""
        done = 0

        def count(amount: int) -> None:
            nonlocal done
            before, done = done, done + amount
            if 100 * done // values > 100 * before // values:
                self.show(min(done / values, 1.0))

        with watching(count):
            yield
        self.show(None)

    def computes_once(self, storage: Storage, n: int) -> bool:
        """Whether every column of this matrix would be kept from its first use to the end."""
        return storage.cost > _FRESH and 8 * n * n <= self._memory - self._reserved

    @property
    def free(self) -> int:
        """In bytes."""
        return self._memory - self._reserved - sum(kept.touched for kept in self._matrices.values())

    def reserve(self, size: int) -> None:
        """Leave this many bytes to the solver from now on, beside those for its threads' work."""
        self._reserved = min(max(self._reserved, size + self._memory // 5), self._memory)
        if self.free < 0:
            self.clear()

    def clear(self) -> None:
        """Free every column."""
        self._matrices.clear()

    def close(self) -> None:
        """End the solve."""
        self.clear()
        self.products.clear()
        self.show = lambda _: None


class CachedColumns(Storage):
    """A symmetric matrix, with some of its columns held at some of its rows."""

    def __init__(self, source: Storage, n: int, cache: ColumnCache) -> None:
        self._source, self._n, self._cache = source, n, cache
        self._buffer = np.empty(0, np.uint8)
        self.touched = 0
        """Bytes of the buffer that were ever written. The system lends it no others."""
        self._cover(np.arange(n))

    def of(self, source: Storage) -> "CachedColumns":
        """The same, started afresh if the source has another precision."""
        if source.dtype != self._source.dtype:
            self._source = source
            self._cover(np.arange(self._n))
        return self

    def _cover(self, rows: Indices) -> None:
        """Forget every column, and hold the next ones at these rows."""
        self._rows, self._members = rows, np.empty(0, np.intp)  # the column in each slot
        self._places, self._slots = np.full((2, self._n), -1)
        self._places[rows] = np.arange(len(rows))
        self._saved, self._last_used, self._products = np.zeros(self._n), np.zeros(self._n), 0
        self._column_bytes = len(rows) * np.dtype(self._source.dtype).itemsize

    @property
    def _holds_all(self) -> bool:
        return self._cache.computes_once(self._source, self._n)

    @property
    def _values(self) -> Any:
        used = self._buffer[: len(self._members) * self._column_bytes]
        return used.view(self._source.dtype).reshape(-1, len(self._rows))

    def block(self, rows: Indices, columns: Indices) -> Any:
        if self._holds_all and len(rows) <= min(_ROUND, self._n - 1):  # a round's product follows
            self._keep(np.unique(rows[self._slots[rows] < 0]))
        missing, places = self._slots[rows] < 0, self._places[columns]
        mirrored = rows is columns and missing.mean() > 1 / 2  # then half of the values suffice
        if self._source.cost <= _GATHER or missing.all() or mirrored or (places < 0).any():
            values = self._source.block(rows, columns)
        else:
            values = gathered(self._values, np.maximum(self._slots[rows], 0), places)
            self._source.write(rows[missing], columns, values, np.flatnonzero(missing))
        self._cache.reserve(_BLOCK_COPIES * values.nbytes)
        return values

    def times(self, rows: Indices, columns: Indices, weights: Any) -> Floats:
        cost, in_a_round = self._source.cost, len(columns) <= _ROUND
        inside, whole = (self._places[rows] >= 0).all(), self._holds_all
        too_long = len(self._rows) > len(rows) * max(2, cost / _READ / 8)
        if in_a_round and len(rows) > _ROUND // 2 and ((too_long and not whole) or not inside):
            self._cover(np.unique(rows))
        elif not inside:
            return self._source.times(rows, columns, weights)
        if (gain := len(rows) * cost - len(self._rows) * _READ) <= 0:
            return self._source.times(rows, columns, weights)
        self._products += 1
        self._last_used[columns] = self._products
        if in_a_round or (whole and self.touched):
            missing = columns[self._slots[columns] < 0]
            self._saved[missing] += gain
            write = _WRITE if self._values.nbytes < self.touched else _FRESH
            price = len(self._rows) * (write + cost) - len(rows) * cost
            self._keep(missing[whole | (self._saved[missing] >= price)])
        held = self._slots[columns] >= 0
        result = self._source.times(rows, columns[~held], weights[~held])
        if held.any():
            sums = weighted_rows(self._values, self._slots[columns[held]], weights[held])
            result += sums[self._places[rows]]
        return result

    def _keep(self, columns: Indices) -> None:
        """Compute as many of these columns as there are slots for."""
        if not len(columns):
            return
        if not self.touched:
            self._buffer = np.empty(max(min(self._cache.free, 8 * self._n**2), 0), np.uint8)
        used, room = len(self._members), min(self.touched + self._cache.free, len(self._buffer))
        slots = np.arange(used, min(used + len(columns), room // self._column_bytes))
        if (short := len(columns) - len(slots)) > 0:
            last_used = self._last_used[self._members]
            idle = np.argsort(last_used)[:short]
            idle = idle[last_used[idle] < self._products - _IDLE]
            self._slots[self._members[idle]] = -1
            slots = np.concatenate([idle, slots])
        if not len(columns := columns[: len(slots)]):
            return
        self._members = np.concatenate([self._members, slots[slots >= used]])
        self._members[slots], self._slots[columns], self._saved[columns] = columns, slots, 0
        self.touched = max(self.touched, self._values.nbytes)
        self._source.write(columns, self._rows, self._values, slots)
