"""Free text as tf-idf features, with the weights of scikit-learn's `TfidfVectorizer`."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Matrix, squared_norms
from margins._base.errors import InputError
from margins._base.lazy import cached_property
from margins._tables.words import LETTERS, UNICODE, Counts


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A feature for each word: its count times its idf, with each row then scaled to length 1."""

    column: int
    """Where the text stands in X."""
    words: tuple[str, ...]
    idf: Floats
    """The inverse document frequency, which is larger for a word that fewer rows have."""
    rule: str = LETTERS
    """What counts as a word."""

    def __post_init__(self) -> None:
        fits = self.idf.shape == (len(self.words),) and self.rule in (LETTERS, UNICODE)
        if not fits or not (self.idf >= 1).all():
            raise InputError("the parts of the vocabulary do not fit together. Train again.")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: k for k, word in enumerate(self.words)}

    def __call__(self, counts: Counts, *, shortened: bool = False) -> Matrix:
        """The features of each row. Words that training never met are passed over.

        If rows are to be `shortened`, such words keep their part of the length, as the rarest do.
        """
        places = np.array([self._places.get(word, -1) for word in counts.words], dtype=np.intp)
        known = np.flatnonzero(places >= 0)
        weights = self.idf[places[known]], (known, places[known])
        features = counts.matrix @ sparse.csr_array(weights, (len(places), len(self.words)))
        squares = squared_norms(features)
        if shortened:
            squares += counts.matrix.power(2) @ (places < 0) * self.idf.max(initial=1) ** 2
        features.data /= np.repeat(np.sqrt(squares), np.diff(features.indptr))
        return features
