"""The lines that open a model file of LIBSVM or LIBLINEAR: a keyword, then its values."""

from typing import IO

import numpy as np

from margins._base import inputs, text
from margins._base.arrays import Floats, Indices, frozen
from margins._base.errors import InputError
from margins._io import sparse_lines

LARGEST_LABEL = 2**31 - 1  # their labels are C integers
_KEYWORDS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
    *("solver_type", "nr_feature", "bias"),
)


class Header:
    """Everything before the line "SV", or LIBLINEAR's "w"."""

    def __init__(self, stream: IO[str], name: str) -> None:
        self.name, self.length = name, 0
        self.entries: dict[str, tuple[int, list[str]]] = {}
        while line := stream.readline(sparse_lines.LONGEST_LINE):
            self.length += 1
            key, *words = line.split() or [""]
            if key == self._last_line and not words:
                return
            if key in self.entries or key not in (*_KEYWORDS, ""):
                raise InputError(
                    f"{name}, line {self.length}: {text.shown(key)} is out of place in a LIBSVM "
                    "model. Give a file that svm-train, LIBLINEAR or write_libsvm_model wrote."
                )
            if key:
                self.entries[key] = self.length, words
        raise InputError(
            f"{name} ends before the line {self._last_line!r}. Give a whole model file."
        )

    @property
    def is_liblinear(self) -> bool:
        return "solver_type" in self.entries

    @property
    def _last_line(self) -> str:
        return "w" if self.is_liblinear else "SV"

    def body(self, stream: IO[str], heads: int) -> sparse_lines.Lines:
        """The lines that follow. Both programs end each one, so one with no end was cut off."""
        return sparse_lines.read(stream, self.name, heads=heads, line=self.length + 1, ended=True)

    def labels(self) -> tuple[Indices, Indices]:
        """The labels in increasing order, and the place among them of each in the file's order."""
        k = int(self.wholes("nr_class", 1, least=1)[0])
        labels = self.wholes("label", k, least=-LARGEST_LABEL)
        classes, order = map(frozen, np.unique(labels, return_inverse=True))
        if len(classes) < k:
            raise self.fault("label", "names a label twice")
        return classes, order

    def word(self, key: str, options: tuple[str, ...]) -> str:
        word = self._words(key, 1)[0]
        if word not in options:
            raise self.fault(key, f"is not one of {', '.join(options)}")
        return word

    def numbers(self, key: str, count: int) -> Floats:
        words = self._words(key, count)
        try:
            return inputs.floats(words, key)
        except InputError:
            raise self.fault(key, "needs finite numbers") from None

    def wholes(self, key: str, count: int, least: int = 0) -> Indices:
        numbers = self.numbers(key, count)
        if ((numbers < least) | (numbers > LARGEST_LABEL) | (numbers % 1 != 0)).any():
            raise self.fault(key, f"needs whole numbers from {least} to {LARGEST_LABEL}")
        return numbers.astype(np.intp)

    def _words(self, key: str, count: int) -> list[str]:
        if key not in self.entries:
            raise InputError(f"{self.name} has no line '{key}'. Give a whole model file.")
        if len(words := self.entries[key][1]) != count:
            raise self.fault(key, f"has {len(words)} values in place of {count}")
        return words

    def fault(self, key: str, reason: str) -> InputError:
        return InputError(
            f"{self.name}, line {self.entries[key][0]}: {key} {reason}. Copy the file again, or "
            "train the model again."
        )
