"""How a table lies in its file: the separator, the meaning of quotes, and the lines above it."""

import csv
from collections import Counter
from collections.abc import Sequence

import numpy as np

from margins._base.errors import InputError
from margins._tables.cells import is_number
from margins._tables.names import key

_SEPARATORS = ",;\t| "
_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_LEAST_EVENNESS = 0.5  # a separator that splits fewer lines alike is a part of the text


def checked_separator(separator: str) -> str:
    """One character, which may be given by its name, as a shell makes a tab hard to type."""
    character = _NAMES.get(separator.lower(), separator)
    if len(character) != 1 or character in '"\r\n':
        raise InputError(
            f"the separator is {separator!r}. Give one character, or one of {', '.join(_NAMES)}."
        )
    return character


def quoting(lines: Sequence[str], separator: str) -> int:
    """Whether quotes enclose values, as in CSV, or are text, as in a file of sentences.

    They are text only where the separators alone make the lines into rows.
    """
    counts = Counter(line.count(separator) for line in lines if line.strip())
    if not any('"' in line for line in lines) or max(counts) != counts.most_common(1)[0][0]:
        return csv.QUOTE_MINIMAL
    if separator == "\t" and len(counts) == 1 and max(counts):
        return csv.QUOTE_NONE
    try:
        for _ in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return csv.QUOTE_NONE
    return csv.QUOTE_MINIMAL


class _Split:
    """The first lines of a file, cut at one separator."""

    def __init__(self, lines: list[str], separator: str, known: set[str]) -> None:
        quotes = quoting(lines, separator)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quotes)  # type: ignore[arg-type]
        self.separator, self.known, self.rows, self.starts = separator, known, [], [0]
        for row in reader:
            self.rows.append([cell.strip().strip('"') for cell in row])
            self.starts.append(reader.line_num)
        counts = Counter(len(row) for row in self.rows if any(row))
        self.width = max(counts, key=lambda width: (counts[width], width), default=0)
        self.evenness = counts[self.width] / max(counts.total(), 1)
        self.headers = [k for k, row in enumerate(self.rows) if len(row) > 1 and self.is_named(k)]

    def is_named(self, k: int) -> bool:
        return not self.known.isdisjoint(map(key, self.rows[k]))

    @property
    def preference(self) -> tuple[bool, float, int]:
        # Decimal commas and spaces in text split lines too, but seldom evenly, and not the header.
        evenness = self.evenness * (self.width > 1) * (0.7 if self.separator == " " else 1.0)
        named = any(len(self.rows[k]) >= self.width - 1 for k in self.headers)
        return named and self.evenness >= _LEAST_EVENNESS, evenness, "_;\t|".find(self.separator)

    def first_row(self) -> int:
        return first_row(self.rows, self.width, self.known)


def is_remark(row: Sequence[str], width: int) -> bool:
    """Whether the line starts with "# ", and does not fill the columns as a row would."""
    marked = bool(row and f"{row[0]} ".startswith("# "))
    return marked and (len(row) != width or sum(map(bool, row)) <= width / 2)


def first_row(rows: Sequence[Sequence[str]], width: int, known: set[str]) -> int:
    """The header or the first row of data, below any titles and remarks."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = np.median([count for count in filled if count])

    def is_title(k: int) -> bool:
        if filled[k] and f"{rows[k][0]} ".startswith("# "):
            return is_remark(rows[k], width)
        words = not any(map(is_number, rows[k]))
        return not filled[k] or bool(words and filled[k] <= usual / 2)

    def is_named(k: int) -> bool:
        return len(rows[k]) >= max(width - 1, 2) and not known.isdisjoint(map(key, rows[k]))

    first = next((k for k in range(len(rows)) if not is_title(k)), 0)
    return next(filter(is_named, range(first, len(rows))), first)


def layout(lines: list[str], known: set[str], separator: str | None, name: str) -> tuple[str, int]:
    """The separator, and the number of lines above the table, from the first lines.

    `known` are the keys of names that the header may have.
    """
    splits = {each: _Split(lines, each, known) for each in separator or _SEPARATORS}
    split = max(splits.values(), key=lambda split: split.preference)
    if separator is None and splits["\t"].width == 1 and not split.preference[0]:
        uneven = split.evenness < _LEAST_EVENNESS and not (split.headers and split.separator != " ")
        if split.width <= 1 or uneven or splits["\t"].is_named(splits["\t"].first_row()):
            split = splits["\t"]  # one column, whose text may hold any other separator
    if not split.width:
        raise InputError(f"{name} has no rows. Give a file with at least one.")
    first = split.first_row()
    # R writes one name fewer than there are columns; any other longer line is a fault.
    if (fields := len(split.rows[first])) < split.width - 1:
        raise InputError(
            f"{name}, line {split.starts[first] + 1} has {fields} fields, but most lines have "
            f"{split.width}. Remove it if it is a title, give every column a name, or pass "
            f"--separator if it is not {split.separator!r}."
        )
    return split.separator, split.starts[first]
