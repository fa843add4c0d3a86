"""What is known of a file before it is read, from the user or from a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from margins._base.errors import InputError
from margins._base.formatting import listed
from margins._tables.cells import is_number
from margins._tables.names import key, position_of


@dataclass(frozen=True)
class Options:
    """How to read a file. What is None is guessed from the file."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    dropped: Sequence[str] = ()
    known: Sequence[str] = ()
    """Names that the header may have."""
    for_model: bool = False
    """Whether those are a model's columns, so that no other needs to be read."""
    values: frozenset[str] = frozenset()
    """A model's categories and classes, which mark a row as data."""
    decimal_comma: bool = False
    """Whether a model's training file had them."""

    @property
    def keys(self) -> set[str]:
        return set(map(key, (*self.known, *self.dropped)))

    @property
    def words(self) -> set[str]:
        """The keys of the known names, but for numbers, which may as well be values."""
        return {word for word in self.keys if not is_number(word)}

    def dropped_among(self, names: Sequence[str], path: str) -> list[int]:
        """Where the columns stand that are to be left out."""
        found = sorted({column_at(name, names, "--drop", path) for name in self.dropped})
        if len(found) == len(names):
            raise InputError(f"--drop leaves no column of {path}. Drop only some of them.")
        return found


def column_at(name: str, names: Sequence[str], option: str, path: str) -> int:
    """Where the column stands that an option names."""
    if (position := position_of(name, names)) is None:
        raise InputError(
            f"{option} names {name!r}, but {path} has the columns "
            f"{listed(list(map(repr, names)), 30)}. Name one of those."
        )
    return position
