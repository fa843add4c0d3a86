"""LIBSVM's data files: a line for each row, such as `-1 3:0.5 7:2`."""

import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from margins._base import inputs, text
from margins._base.arrays import Floats, Matrix
from margins._base.errors import InputError
from margins._base.files import FilePath, name_of
from margins._io import sparse_lines
from margins._model.libsvm_rows import first_index_of

_LABEL = r"([^\s,;]+|-?\d+(,\s?-?\d+)+)\s+(qid:\d+\s+)?"
_STARTS_WITH_A_PAIR = re.compile(rf"{_LABEL}-?\d+:|\d+:\S+\s+\d+:")
_ONLY_PAIRS = re.compile(rf"{_LABEL}(\d+:\s*[-+.\deE]+(\s+|$))+|[-+.\deE]*")
_NUMBER_THEN_PAIRS = re.compile(r"[-+.,\deE]+(\s+(qid|\d+):\s*\S+)+$")
_CLOCK = re.compile(r"\b[012]?\d(:[0-5]\d){1,2}\b")


def has_pairs(path: FilePath) -> bool:
    """Whether the file's first lines are LIBSVM's, even if faulty, and not those of a table.

    A table's `mon 8:30 busy` starts as `-1 8:30 9:2` does, so what could be a clock proves nothing.
    """
    with text.opened(path) as stream:
        lines = [line.partition("#")[0].strip() for line in stream.read(2**16).split("\n")]
    whole = list(filter(None, lines[:-1]))
    if len(whole) > 1 and len({x.count("\t") for x in whole}) == 1 and "\t" in whole[0]:
        return all(_NUMBER_THEN_PAIRS.match(x) for x in whole[:2])  # or it is a column of ratios
    proofs = [bool(_STARTS_WITH_A_PAIR.match(x)) and ":" in _CLOCK.sub("", x) for x in lines]
    others = [
        x for x, ok in zip(lines, proofs, strict=True) if not (ok or _ONLY_PAIRS.fullmatch(x))
    ]
    return len(others) <= sum(proofs)


def has_queries(path: FilePath) -> bool:
    """Whether the first lines have a `qid:`, as in the files for ranking."""
    with text.opened(path) as stream:
        return bool(re.search(r"^[^#\n]*[ \t]qid:\d", stream.read(2**16), re.MULTILINE))


def read_libsvm(path: FilePath) -> tuple[Matrix, Floats]:
    """Read a data file in LIBSVM's format, also known as svmlight.

    Indices count from 1, unless the file uses index 0. To read training and test rows alike, use
    `read_libsvm_files`.

    Parameters
    ----------
    path : str or path
        A file of lines such as `-1 3:0.5 7:2`. It may be compressed as .gz, .bz2 or .xz.

    Returns
    -------
    X : sparse CSR array
        The rows.
    y : array
        Their labels.

    Examples
    --------
    >>> import margins as mg
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mg.write_libsvm([[0.5, 0], [0, 2]], [1, -1], f"{folder}/rows")
    ...     X, y = mg.read_libsvm(f"{folder}/rows")
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0], [0.0, 2.0]], [1.0, -1.0])
    """
    return read_libsvm_files([path])[0]


def read_libsvm_files(paths: Iterable[FilePath]) -> list[tuple[Matrix, Floats]]:
    """Read several LIBSVM data files, so that a column is the same feature in each.

    Parameters
    ----------
    paths : list of str or path
        The files, such as one for training and one for testing.

    Returns
    -------
    list of (X, y)
        As from `read_libsvm`, all with the same first index and the same width.

    Examples
    --------
    >>> import margins as mg
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mg.write_libsvm([[1, 0], [0, 2]], [1, -1], train := f"{folder}/train")
    ...     mg.write_libsvm([[0, 0, 7]], [1], test := f"{folder}/test")
    ...     (X, y), (X_test, y_test) = mg.read_libsvm_files([train, test])
    >>> X.shape, X_test.shape
    ((2, 3), (1, 3))
    """
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        raise InputError("read_libsvm_files takes a list of paths. For one, use read_libsvm.")
    files = [read_lines(path) for path in paths]
    first = min((file.first_index for file in files), default=1)
    last = max((file.last_index for file in files), default=0)
    return [(file.matrix(first, last), file.heads[:, 0]) for file in files]


def read_lines(path: FilePath) -> sparse_lines.Lines:
    """A data file, with its indices as they stand."""
    with text.opened(path) as stream:
        lines = sparse_lines.read(stream, name_of(path))
    if not len(lines.heads):
        raise InputError(f"{name_of(path)} has no rows. Give a file with at least one.")
    return lines


def write_libsvm(X: Any, y: Any, path: FilePath) -> None:
    """Write a data file in LIBSVM's format, from which `read_libsvm` gets exactly the same values.

    Indices count from 1, unless the rows were read from a file that counts from 0.

    Parameters
    ----------
    X : array or sparse matrix
        The rows.
    y : array
        A number for each row.
    path : str or path
        A name that ends in .gz, .bz2 or .xz is compressed. A failure leaves an older file whole.

    Examples
    --------
    >>> import margins as mg
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mg.write_libsvm([[0.5, 0], [0, 2]], [1, -1], path := pathlib.Path(folder, "rows"))
    ...     path.read_text().splitlines()
    ['1 1:0.5', '-1 2:2']
    """
    rows = inputs.matrix(X, copy=False)
    given, labels = inputs.per_row(y, "y", rows.shape[0]), inputs.vector(y, "y", rows.shape[0])
    if given.dtype.kind != "f" and len(set(given.tolist())) > len(np.unique(labels)):
        raise InputError(
            "some labels in y have so many digits that LIBSVM's format would make them one number "
            "in float64. Number the classes from 1."
        )
    labels = given if given.dtype.kind in "iu" else labels
    text.write(
        path, sparse_lines.lines(labels[:, None], rows, first_index=int(first_index_of(X) != 0))
    )
