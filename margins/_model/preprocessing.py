"""From raw columns to the features that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base import inputs
from margins._base.arrays import Floats, Indices, Matrix, dense, shifted, squared_norms
from margins._base.errors import InputError, Report, warn
from margins._base.formatting import listed
from margins._base.lazy import cached_property
from margins._model.tfidf import Vocabulary
from margins._tables import calendar, times
from margins._tables.categories import MISSING
from margins._tables.columns import Columns, entries
from margins._tables.schema import Schema
from margins._tables.sources import table_of

_SPARSE_FEATURES = 8  # with more features than this for each raw column, most are zeros


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The numeric columns as (x − origin)·factor, a 0/1 feature for each category, then words."""

    categorical: Indices
    """Where the categorical columns stand in X, in increasing order."""
    categories: tuple[tuple[str, ...], ...]
    fill: Floats
    """For each numeric column, what replaces a missing value."""
    origin: Floats
    factor: Floats
    vocabularies: tuple[Vocabulary, ...] = ()
    """One for each text column."""
    times: tuple[int, ...] = ()
    """Where the numeric columns stand that hold dates or spans, which count in days."""
    spelled: bool = False
    """Whether categories are as training spelled them. Format 1 held "3.10" as "3.1"."""
    time_formats: tuple[str, ...] = ()
    """One for each of `times`. Format 2 had none, and took a date or a span in any."""
    left_out: tuple[int, ...] = ()
    """Where the training table had further columns, which rows without names may have too."""
    decimal_comma: bool = False
    """Whether the training file wrote 1.5 as 1,5."""
    calendar: tuple[int, ...] = ()
    calendar_parts: tuple[str, ...] = ()
    """The last of `categories` come from dates: for each, its column and its part, as "month"."""
    unseen: bool = False
    """Whether a last feature makes up the length that unknown categories and words leave out.

    Without it, a row of them lies at the origin, which is near every row and so looks normal.
    """

    def __post_init__(self) -> None:
        others = np.sort([*self.categorical.ravel(), *self.text, *self.times])
        if not (
            self.categorical.shape == (len(self.categories) - len(self.calendar),)
            and len(self.calendar) == len(self.calendar_parts)
            and {*self.calendar} <= {*self.times}
            and {*self.calendar_parts} <= calendar.PARTS.keys()
            and self.fill.shape == self.origin.shape == self.factor.shape == (self.fill.size,)
            and (np.diff(self.categorical) > 0).all()
            and (np.diff(others, prepend=-1, append=self.width) > 0).all()
            and (not self.unseen or self.categories or self.vocabularies)
            and len(self.time_formats) in (0, len(self.times))
            and (np.diff([-1, *self.left_out, self.width + len(self.left_out)]) > 0).all()
        ):
            raise InputError("the parts of the preprocessing do not fit together. Train again.")

    @property
    def width(self) -> int:
        """The number of columns that X must have."""
        return len(self.fill) + len(self.categorical) + len(self.vocabularies)

    @property
    def text(self) -> list[int]:
        """Where the text columns stand in X."""
        return [vocabulary.column for vocabulary in self.vocabularies]

    @property
    def numeric(self) -> Indices:
        """Where the numeric columns stand in X."""
        return self.schema.numeric

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "schema"}

    @cached_property
    def schema(self) -> Schema:
        """How to read the columns of new rows."""
        texts = {vocabulary.column: vocabulary.rule for vocabulary in self.vocabularies}
        formats = self.time_formats or (times.EITHER,) * len(self.times)
        timed = dict(zip(self.times, formats, strict=True))
        categorical = tuple(self.categorical.tolist())
        parts = tuple(zip(self.calendar, self.calendar_parts, strict=True))
        return Schema(
            self.width, categorical, texts, timed, self.left_out, self.decimal_comma, parts
        )

    @property
    def sources(self) -> Indices:
        """For each feature, where the column stands in X that it comes from."""
        words = [len(vocabulary.words) for vocabulary in self.vocabularies]
        counts = [*map(len, self.categories), *words]
        others = np.repeat([*self._categorized, *self.text], np.array(counts, np.intp))
        return np.array([*self.numeric, *others, *others[-1:].repeat(self.unseen)], np.intp)

    @property
    def _categorized(self) -> list[int]:
        """The column that each of `categories` comes from."""
        return [*self.categorical.tolist(), *self.calendar]

    @property
    def positional_names(self) -> tuple[str, ...]:
        """x0, x1 and so on, by where each column stood in the training table."""
        return tuple(
            f"x{j}" for j in range(self.width + len(self.left_out)) if j not in self.left_out
        )

    @property
    def features(self) -> int:
        """The number of columns that come out."""
        words = sum(len(vocabulary.words) for vocabulary in self.vocabularies)
        return len(self.fill) + sum(map(len, self.categories)) + words + self.unseen

    @property
    def affine(self) -> bool:
        """Whether X holds only numbers, each of which becomes one feature."""
        return not (self.categories or self.vocabularies or self.times)

    @property
    def plain(self) -> bool:
        """Whether rows with no missing value come out as they went in."""
        return self.affine and not (self.origin.any() or (self.factor != 1).any())

    def feature_names(self, names: Sequence[str]) -> tuple[str, ...]:
        """A name for each feature, such as `age`, `port=S` or `message:free`."""
        titles = [names[j] for j in self.categorical]
        titles += [f"{names[j]}.{part}" for j, part in self.schema.calendar]
        categories = zip(titles, self.categories, strict=True)
        return (
            *(names[j] for j in self.numeric),
            *(f"{title}={category}" for title, known in categories for category in known),
            *(f"{names[v.column]}:{word}" for v in self.vocabularies for word in v.words),
            *["(unseen values)"] * self.unseen,
        )

    def __call__(
        self, X: Any, names: tuple[str, ...] | None = None, report: Report = warn
    ) -> Matrix:
        """The features of each row of X, with a warning of what was missing or unknown."""
        table = table_of(X, flat_text=self.width == 1 and bool(self.vocabularies))
        if self.left_out and table.shape[1] == self.width + len(self.left_out):
            table = table.without_columns(self.left_out)
        require_width(table, self.width)
        columns = Columns.read(table.renamed(names), self.schema)
        self._report(columns, report)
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
        stays_dense = not is_sparse and self.features <= _SPARSE_FEATURES * self.width
        others = [
            _indicators(places, len(known), stays_dense)
            for known, places in zip(self.categories, self._places(columns), strict=True)
        ] + [each(columns.texts[each.column], shortened=self.unseen) for each in self.vocabularies]
        if self.unseen:
            missing = len(others) - sum(squared_norms(1.0 * block) for block in others)
            others.append(sparse.csr_array(np.sqrt(np.round(missing, 12) + 0.0)[:, None]))
        if others and stays_dense:
            numbers = np.hstack([numbers, *map(dense, others)])
        elif others:
            numbers = sparse.hstack([sparse.csr_array(numbers), *others], format="csr")
        return inputs.matrix(numbers, "X, once scaled,", copy=False)

    def _report(self, columns: Columns, report: Report) -> None:
        """Warn of every value that is not used as it stands."""
        used = self.factor != 0  # a column that was constant has no effect
        columns.report_gaps(columns.gaps * used, report)
        unseen = []
        for k, places in enumerate(self._places(columns)):
            if codes := columns.categories[k].codes[places < 0].tolist():
                texts = [columns.categories[k].names[code] for code in sorted(set(codes))]
                shown = listed(["missing" if text == MISSING else repr(text) for text in texts])
                unseen.append(f"{len(codes)} in {columns.title(self._categorized[k])} ({shown})")
        if unseen:
            report(
                "some categories were unseen in training, and match none of the known ones: "
                f"{listed(unseen)}."
            )

    def _places(self, columns: Columns) -> list[Indices]:
        """For each categorical column, each row's position among the known categories, or −1."""
        columns_at = zip(columns.categories, self.categories, self._categorized, strict=True)
        return [
            met.among(known, columns.title(j), exact=self.spelled) for met, known, j in columns_at
        ]


def _indicators(places: Indices, count: int, as_array: bool) -> Matrix:
    """A 1 at each row's place, if it has one."""
    if as_array:
        return places[:, None] == np.arange(count)
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, places[rows])), (len(places), count))


def require_width(rows: Matrix, width: int) -> None:
    """Refuse rows that are wider or narrower than those that a model was trained on."""
    if rows.shape[1] != width:
        raise InputError(
            f"X has {rows.shape[1]} columns, but the model was trained on {width}. Give it the "
            "same features (read_libsvm_files reads several files at one width)."
        )
