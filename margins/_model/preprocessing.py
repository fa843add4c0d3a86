"""From raw columns to the features that a model was trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Matrix, shifted
from margins._base.errors import InputError, warn
from margins._base.tables import listed
from margins._model.columns import MISSING, Columns, cells, entries

_SPARSE_FEATURES = 8  # with more features than this for each raw column, most are zeros


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The numeric columns as (x − origin)·factor, then a 0/1 feature for each category."""

    categorical: Indices
    """Where the categorical columns stand in X, in increasing order."""
    categories: tuple[tuple[str, ...], ...]
    fill: Floats
    """For each numeric column, what replaces a missing value."""
    origin: Floats
    factor: Floats

    def __post_init__(self) -> None:
        if not (
            self.categorical.shape == (len(self.categories),)
            and self.fill.shape == self.origin.shape == self.factor.shape == (self.fill.size,)
            and (np.diff(self.categorical, prepend=-1, append=self.width) > 0).all()
        ):
            raise InputError("the parts of the preprocessing do not fit together. Train again.")

    @property
    def width(self) -> int:
        """The number of columns that X must have."""
        return len(self.fill) + len(self.categories)

    @property
    def features(self) -> int:
        """The number of columns that come out."""
        return len(self.fill) + sum(map(len, self.categories))

    @property
    def plain(self) -> bool:
        """Whether rows with no missing value come out as they went in."""
        return not (self.categories or self.origin.any() or (self.factor != 1).any())

    def __call__(self, X: Any, names: tuple[str, ...] | None = None) -> Matrix:
        """The features of each row of X, with a warning of what was missing or unknown."""
        table = cells(X)
        require_width(table, self.width)
        columns = Columns.read(table, self.categorical, names)
        self.report(columns)
        return self.apply(columns)

    def apply(self, columns: Columns) -> Matrix:
        """The features of each row. Sparse rows stay sparse."""
        numbers = columns.numbers.copy()
        is_sparse, values = sparse.issparse(numbers), entries(numbers)
        np.copyto(
            values, self.fill[numbers.indices] if is_sparse else self.fill, where=np.isnan(values)
        )
        numbers = shifted(numbers, self.origin)
        with np.errstate(over="ignore"):  # refused below
            numbers = (
                numbers @ sparse.diags_array(self.factor) if is_sparse else numbers * self.factor
            )
        if not self.categories:
            return inputs.matrix(numbers, "X, once scaled,", copy=False)
        blocks = [sparse.csr_array(numbers)]
        for known, places in zip(self.categories, self._places(columns), strict=True):
            rows = np.flatnonzero(places >= 0)
            ones = np.ones(len(rows)), (rows, places[rows])
            blocks.append(sparse.csr_array(ones, shape=(len(columns), len(known))))
        features = sparse.hstack(blocks, format="csr")
        if not is_sparse and self.features <= _SPARSE_FEATURES * self.width:
            features = features.toarray()
        return inputs.matrix(features, "X, once scaled,", copy=False)

    def report(self, columns: Columns) -> None:
        """Warn of every value that is not used as it stands."""
        report_gaps(columns)
        unseen = []
        for k, places in enumerate(self._places(columns)):
            if codes := columns.codes[k][places < 0].tolist():
                texts = [columns.categories[k][code] for code in sorted(set(codes))]
                shown = listed(["missing" if text == MISSING else repr(text) for text in texts])
                unseen.append(f"{len(codes)} in {columns.title(self.categorical[k])} ({shown})")
        if unseen:
            warn(
                f"categories unseen in training count as none of the known ones: {listed(unseen)}."
            )

    def _places(self, columns: Columns) -> list[Indices]:
        """For each categorical column, each row's position among the known categories, or −1."""
        places = []
        for known, met, codes in zip(
            self.categories, columns.categories, columns.codes, strict=True
        ):
            exact = {category: k for k, category in enumerate(known)}
            any_case = {category.casefold(): k for category, k in exact.items()}
            found = [exact.get(category, any_case.get(category.casefold(), -1)) for category in met]
            places.append(np.array(found)[codes])
        return places


def report_gaps(columns: Columns) -> None:
    """Warn of the numbers that are missing."""
    if gaps := columns.gaps():
        warn(f"missing numbers were filled with their column's training mean: {listed(gaps)}.")


def require_width(rows: Matrix, width: int) -> None:
    """Refuse rows that are wider or narrower than those that a model was trained on."""
    if rows.shape[1] != width:
        raise InputError(
            f"X has {rows.shape[1]} columns, but the model was trained on {width}. Give it the "
            "same features (read_libsvm_files reads several files at one width)."
        )
