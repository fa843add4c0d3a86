"""Cutting free text into words."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from margins._base.arrays import Indices, Labels, Matrix
from margins._tables.categories import category_of
from margins._tables.table import Column

LETTERS, UNICODE = "letters", "unicode"
"""The rules. `LETTERS` is scikit-learn's, and that of the models of format 2."""

ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w")
"""An e-mail address. It is private, and under `UNICODE` gives no words."""

_UNSPACED = (
    "CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA",
    "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN",
)  # fmt: skip
_JOINERS = "\u200c\u200d"  # they stand within words in Persian and in the scripts of India


def splitter(texts: Iterable[str], rule: str) -> Callable[[str], list[str]]:
    """What gives the words of any of these texts: runs of two or more letters or digits.

    Under `UNICODE` a combining mark, such as a vowel sign, belongs to its word. A script without
    spaces gives each of its characters, and each pair of neighbours.
    """
    met = "".join(c for c in set().union(*texts) if not c.isascii()) if rule == UNICODE else ""
    marks = "".join(c for c in met if unicodedata.category(c) in ("Mn", "Mc") or c in _JOINERS)
    marks = "".join(c for c in marks if "VARIATION" not in unicodedata.name(c, ""))  # of an emoji
    unspaced = "".join(c for c in met if is_unspaced(c))
    word = re.compile(rf"\w[\w{marks}]+")
    if not unspaced:
        return word.findall
    character = re.compile(rf"[{unspaced}]" + f"[{marks}]*" * bool(marks))
    run = re.compile(rf"(?:{character.pattern})+")

    def words(text: str) -> list[str]:
        found = word.findall(run.sub(" ", text))
        for characters in map(character.findall, run.findall(text)):
            found += [*characters, *map(str.__add__, characters, characters[1:])]
        return found

    return words


def is_unspaced(character: str) -> bool:
    """Whether this is a letter of a script that puts no spaces between words."""
    return character.isalpha() and unicodedata.name(character, "").startswith(_UNSPACED)


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each row of a text column has each word."""

    words: Labels
    """In alphabetical order."""
    matrix: Matrix

    @staticmethod
    def of(column: Column, rule: str) -> "Counts":
        """Count the words, in lower case."""
        cells, codes = column.distinct
        texts = [category_of(cell).lower() for cell in cells]
        texts = [ADDRESS.sub(" ", t) if rule == UNICODE and "@" in t else t for t in texts]
        rows = list(map(splitter(texts, rule), texts))
        place = {word: k for k, word in enumerate(sorted(set().union(*rows)))}
        places = np.array([place[word] for row in rows for word in row], dtype=np.int32)
        starts = np.cumsum([0, *map(len, rows)])
        matrix = sparse.csr_array((np.ones(len(places)), places, starts), (len(rows), len(place)))
        matrix.sum_duplicates()
        return Counts(np.array(list(place), dtype=object), matrix[codes])

    def __getitem__(self, rows: Indices) -> "Counts":
        return Counts(self.words, self.matrix[rows])
