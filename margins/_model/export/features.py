"""The preprocessing, as ONNX operators."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from margins._model.export.graph import Tensor, refusal
from margins._model.preprocessing import Preprocessing
from margins._tables.categories import MISSING, by_value, places
from margins._tables.cells import GAPS, number_of
from margins._tables.table import title


def preprocessed(
    sources: Sequence[Tensor], preprocessing: Preprocessing, names: tuple[str, ...] | None
) -> Tensor:
    """The features, from one matrix or from an input for each column."""
    for j in preprocessing.text:
        raise refusal(f"the free text in {title(j, names)}", "Train without that column")
    for j in preprocessing.times:
        raise refusal(f"the times in {title(j, names)}", "Convert them to numbers before training")
    blocks = []
    numeric = [
        source.cast() for j, source in enumerate(sources) if j not in preprocessing.categorical
    ]
    if numeric:
        x = numeric[0].beside(*numeric[1:])
        filled = x.then("IsNaN").then("Where", preprocessing.fill, x)
        blocks.append((filled - preprocessing.origin) * preprocessing.factor)
    for k, j in enumerate(preprocessing.categorical):
        blocks.append(_indicators(sources[j], preprocessing, k).cast())
    if preprocessing.unseen:
        first, *others = blocks[-(count := len(preprocessing.categorical)) :]
        blocks.append((count - first.beside(*others).sum()).then("Sqrt"))
    return blocks[0].beside(*blocks[1:])


def are_numbers(categories: tuple[str, ...]) -> bool:
    """Whether a float32 input can name each of the categories."""
    if any(
        number_of(category) is None or by_value(category) != category for category in categories
    ):
        return False
    with np.errstate(over="ignore"):
        return len(np.unique(_numbers(categories))) == len(categories)


def _numbers(categories: tuple[str, ...]) -> Any:
    return np.array([category or "nan" for category in categories], dtype=np.float32)


def _indicators(source: Tensor, preprocessing: Preprocessing, k: int) -> Tensor:
    """Whether each row is in each category of the k-th categorical column."""
    known = preprocessing.categories[k]
    if are_numbers(known):
        missing = source.then("IsNaN").then("And", np.array(known) == MISSING)
        return source.then("Equal", _numbers(known)).then("Or", missing)
    # ONNX compares strings exactly, so it is given the usual other spellings beforehand.
    usual = {*known, *GAPS, "NaN", "NaT", "true", "false"}
    usual |= {f"{category}.0" for category in known if category.isdigit()}
    usual = {form(text) for text in usual for form in (str, str.lower, str.upper, str.title)}
    texts = sorted(usual | {unicodedata.normalize("NFD", text) for text in usual})
    position = source.then(
        "LabelEncoder",
        keys_strings=texts,
        values_int64s=places(known, texts, exact=preprocessing.spelled).tolist(),
        default_int64=-1,
    )
    return position.then("Equal", np.arange(len(known), dtype=np.int64))
