"""Lines of the form `number … index:value …`, which LIBSVM's data and model files share.

A block of lines is parsed at once with array operations, so a large file needs no compiler.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from margins._base.arrays import Floats, Indices, Matrix
from margins._base.errors import InputError
from margins._base.inputs import LARGEST_VALUE, MOST_FEATURES
from margins._base.text import shown
from margins._model.libsvm_rows import NumberedRows

LONGEST_LINE = 2**25
"""Characters. A line is parsed whole, which takes about thirty times its size in memory."""

_BLOCK = 2**18  # characters parsed at once: enough to hide NumPy's overhead, and stay in the cache
_MOST_DIGITS = 15  # whole numbers of this length are exact in float64
_IGNORED = re.compile(r"#.*|(?<=[ \t])qid:\d+")
_PADDING = re.compile(r"(?<=\d:) +(?=[^\s:]+(?:\s|$))")
_OTHER_SPACE = re.compile(r"[^\S\n]")
_NEWLINE, _SPACE, _COLON, _ZERO = b"\n :0"


@dataclass(frozen=True)
class Lines:
    """The leading numbers of each line, and its pairs with the indices that the file gives them."""

    heads: Floats
    counts: Indices
    indices: NDArray[np.int32]
    values: Floats

    @property
    def first_index(self) -> int:
        """0 where that index occurs, and otherwise 1."""
        return int(self.indices.min(initial=1))

    @property
    def last_index(self) -> int:
        """The largest index that occurs, or 0."""
        return int(self.indices.max(initial=0))

    def matrix(self, first_index: int, last_index: int) -> Matrix:
        """The pairs as a CSR array, with a column for each index of this range and at least one."""
        kind = np.int32 if len(self.values) < 2**31 else np.int64
        starts = np.concatenate([[0], np.cumsum(self.counts)]).astype(kind)
        shape = len(self.counts), max(1, last_index + 1 - first_index)
        X = NumberedRows((self.values.copy(), self.indices - first_index, starts), shape=shape)
        X.eliminate_zeros()
        X.first_index = first_index
        return X


def read(
    stream: IO[str], name: str, *, heads: int = 1, line: int = 1, ended: bool = False
) -> Lines:
    """The rest of the stream, which is at this `line`. Each line starts with `heads` numbers.

    With `ended`, a last line that lacks its end is refused.
    """
    blocks = [_Tokens("", name, line).parse(heads)]
    while text := stream.read(_BLOCK):
        rest = stream.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            line += text.count("\n")
            raise InputError(f"{name}, line {line} has more than {LONGEST_LINE:,} characters.")
        if ended and (rest or text).rpartition("\n")[2].strip():
            raise InputError(
                f"{name} is cut off inside its last line. Copy the whole file again, or if it was "
                "written by hand, end that line."
            )
        blocks.append(_Tokens(text + rest, name, line).parse(heads))
        line += text.count("\n") + 1
    return Lines(*map(np.concatenate, zip(*blocks, strict=True)))


class _Tokens:
    """Whole lines, cut into words at white space and colons."""

    def __init__(self, text: str, name: str, line: int) -> None:
        if "#" in text or "q" in text:
            text = _IGNORED.sub("", text)
        if not text.isascii():  # as pasted from a document
            text = _OTHER_SPACE.sub(" ", text).replace("−", "-").replace("\ufeff", "")
        if ": " in (text := text.replace("\t", " ")):  # as in columns of one width
            text = _PADDING.sub("", text)
        self.name, self.line = name, line
        self.text = f"\n{text}\n".encode()
        self.bytes = np.frombuffer(self.text, np.uint8)
        self.breaks = np.flatnonzero(self.bytes == _NEWLINE)
        inside = (self.bytes != _SPACE) & (self.bytes != _NEWLINE) & (self.bytes != _COLON)
        edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
        self.starts, self.ends = edges[::2], edges[1::2]

    def parse(self, heads: int) -> tuple[Any, ...]:
        """The fields of `Lines`."""
        is_index, is_value = self.bytes[self.ends] == _COLON, self.bytes[self.starts - 1] == _COLON
        index, value = np.flatnonzero(is_index), np.flatnonzero(is_value)
        if not len(index) == len(value) == self.text.count(b":") or np.any(index + 1 != value):
            stray = re.search(rb"[ \n:]:|:[ \n]", self.text)
            assert stray is not None
            raise self.fault(stray.start() + (stray[0][0] != _COLON), "is not index:value")

        words = np.diff(np.searchsorted(self.starts, self.breaks))
        words = words[words > 0]
        first = np.cumsum(words) - words
        short = self.starts[first[words < heads]]
        self.refuse(short, f"starts a line with fewer than {heads} numbers")
        head = (first[:, None] + np.arange(heads)).ravel()
        self.refuse(
            self.starts[head[is_index[head]]], "stands where a label or coefficient belongs"
        )

        numbers = self.whole_numbers()
        indices = numbers[index]
        self.refuse(
            self.starts[index[~(indices <= MOST_FEATURES)]],
            f"needs a whole number from 0 to {MOST_FEATURES:,} as its index",
        )
        self.fill_in(numbers)
        loose = is_index == is_value
        loose[head] = False
        self.refuse(self.starts[loose], "is not index:value")

        self.refuse_long_labels(head[np.abs(numbers[head]) >= 2**53], numbers)
        counts = (words - heads) // 2
        keys = np.repeat(np.arange(len(counts)) * (MOST_FEATURES + 1.0), counts) + indices
        if np.any(keys[1:] <= keys[:-1]):
            order = np.argsort(keys, kind="stable")
            indices, value = indices[order], value[order]
            repeats = np.sort(value[1:][np.diff(keys[order]) == 0])
            self.refuse(self.starts[repeats], "repeats an index of its line")
        return numbers[head].reshape(-1, heads), counts, indices.astype(np.int32), numbers[value]

    def whole_numbers(self) -> Floats:
        """The value of each word that is only digits, by Horner's rule; NaN for the others."""
        numbers = np.full(len(self.starts), np.nan)
        lengths = self.ends - self.starts
        for length in np.flatnonzero(np.bincount(lengths[lengths <= _MOST_DIGITS])):
            words = np.flatnonzero(lengths == length)
            starts = self.starts[words]
            total, worst = np.zeros(len(words)), np.zeros(len(words), np.uint8)
            for place in range(length):
                digits = self.bytes[place:][starts] - _ZERO
                np.maximum(worst, digits, out=worst)
                total *= 10
                total += digits
            numbers[words] = np.where(worst <= 9, total, np.nan)
        return numbers

    def fill_in(self, numbers: Floats) -> None:
        """Convert the other words one by one, which rounds each correctly."""
        rest = np.flatnonzero(np.isnan(numbers))
        text = self.text.replace(b"_", b"?")  # Python would read 1_0 as 10
        spans = zip(self.starts[rest].tolist(), self.ends[rest].tolist(), strict=True)
        words = [text[start:end] for start, end in spans]
        try:
            numbers[rest] = np.fromiter(map(float, words), np.float64, len(words))
        except ValueError:
            word = next(k for k, word in enumerate(words) if not _is_number(word))
            comma = ". Write decimals with a point" if b"," in words[word] else ""
            if comma and self.bytes[self.starts[rest[word]] - 1] != _COLON:
                comma += (
                    ", and give a row one label. For several, use a table with a column of tags"
                )
            raise self.fault(self.starts[rest[word]], f"is not a number{comma}") from None
        self.refuse(
            self.starts[~(np.abs(numbers) <= LARGEST_VALUE)],
            f"is not a finite number up to {LARGEST_VALUE:g}",
        )

    def refuse_long_labels(self, words: Indices, numbers: Floats) -> None:
        """Refuse a whole number that float64 rounds, as two such ids may become one class."""
        for k in words.tolist():
            digits = self.text[self.starts[k] : self.ends[k]].decode().lstrip("+-")
            if digits.isdigit() and digits.lstrip("0") != f"{abs(numbers[k]):.0f}":
                raise InputError(
                    f"in {self.name}, labels such as {shown(digits)} have too many digits for "
                    "float64. Number the classes from 1, or write a quantity as in 1.5e18."
                )

    def refuse(self, positions: Indices, reason: str) -> None:
        """Raise for the first of these positions, if there is one."""
        if len(positions):
            raise self.fault(positions[0], reason)

    def fault(self, position: int, reason: str) -> InputError:
        """An error that quotes the file from the space before this position to the next."""
        line = self.line + int(np.searchsorted(self.breaks, position)) - 1
        start = max(self.text.rfind(gap, 0, position) for gap in (b" ", b"\n")) + 1
        word = re.split(rb"[ \n]", self.text[start : start + 200])[0].decode(errors="replace")
        return InputError(
            f"{self.name}, line {line}: {shown(word)} {reason}. A line of data looks like "
            "'-1 3:0.5 7:2'; mend or remove this one."
        )


def _is_number(word: bytes) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def spelled(number: float) -> str:
    """The shortest text that reads back as this number: 1, not 1.0."""
    return repr(number if type(number) is int else float(number)).removesuffix(".0")


def lines(heads: Any, X: Matrix, first_index: int) -> Iterator[str]:
    """A line for each row. The first also names the first and last index, where no row does.

    A reader learns from those two where the columns begin and end.
    """
    X = sparse.csr_array(X)
    edges = {X.shape[1] - 1} if first_index else {0, X.shape[1] - 1}
    unnamed = {edge: 0.0 for edge in edges if edge not in X.indices}
    for head, (start, end) in zip(heads.tolist(), pairwise(X.indptr.tolist()), strict=True):
        pairs: Any = zip(X.indices[start:end].tolist(), X.data[start:end].tolist(), strict=True)
        if unnamed:
            pairs, unnamed = sorted([*pairs, *unnamed.items()]), {}
        words = [*map(spelled, head), *(f"{j + first_index}:{spelled(x)}" for j, x in pairs)]
        yield " ".join(words) + "\n"
