"""Weka's ARFF: a line for each column's name and type, then the rows. Only ? is missing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from margins._base.errors import InputError
from margins._tables.table import Column, Kind, Table

_WORD = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")
_JAVA_CODE = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
# The codes of Java's SimpleDateFormat, as strptime has them. The longest that matches counts.
_DATE_CODES = {
    "y": "%Y", "yy": "%y", "yyy": "%Y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j",
    "E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p",
    "Z": "%z", "X": "%z", "z": "%Z", "%": "%%",
}  # fmt: skip


@dataclass(frozen=True)
class _Attribute:
    kind: Kind
    read: Callable[[str], Any]
    """Gives the value of a cell, or raises a ValueError or a KeyError."""
    declared: str
    zero: str = "0"
    """The cell that a sparse row leaves out."""


def is_arff(lines: Sequence[str]) -> bool:
    """Whether the first line that is no remark declares a relation or an attribute."""
    first = next((line for line in lines if line.strip()[:1] not in ("", "%")), "")
    return bool(re.match(r"\s*@(relation|attribute)\s", first, re.IGNORECASE))


def read(lines: Sequence[str], path: str) -> Table:
    """The table, with the types that the file declares."""
    attributes: dict[str, _Attribute] = {}
    rows, in_data = {}, False
    for number, line in enumerate(lines, 1):
        words = [word for word in _WORD.findall(line) if word[0] != "%"]
        where = f"{path}, line {number}"
        if words and in_data:
            rows[number] = _row(words, [each.zero for each in attributes.values()], where)
        elif words and words[0].lower() == "@attribute":
            if len(words) < 3 or _plain(words[1]) in attributes:
                raise InputError(f"{where}: give this ARFF attribute its own name and a type.")
            attributes[_plain(words[1])] = _attribute(words[2:], where)
        elif words:
            in_data = words[0].lower() == "@data"
    columns = tuple(Column.of_cells(cells) for cells in zip(*rows.values(), strict=True))
    raw = Table(columns, tuple(attributes), path, np.array(list(rows)))
    typed = (_typed(raw, j, each) for j, each in enumerate(attributes.values()) if rows)
    return replace(raw, content=tuple(typed))


def _attribute(words: list[str], where: str) -> _Attribute:
    if (name := words[0].lower()) == "{" and len(words) > 2:
        texts = [_plain(word) for word in words[1:] if word != "}"]
        whole = all(map(_WHOLE.fullmatch, texts))  # ARFF cannot tell the class 1 from "1"
        values = {text: int(text) if whole else text for text in texts}
        return _Attribute(Kind.CATEGORY, values.__getitem__, "one of its declared values", words[1])
    if name in ("numeric", "real", "integer"):
        return _Attribute(Kind.NUMBER, float, "a number")
    if name == "string":
        return _Attribute(Kind.TEXT, str, "text", "?")
    if name != "date":
        raise InputError(f"{where}: this ARFF attribute has the type {name}. Give it a plain one.")
    if len(words) == 1:
        return _Attribute(Kind.DATE, datetime.fromisoformat, "a date in ISO's format", "?")
    pattern = " ".join(map(_plain, words[1:]))
    format = _JAVA_CODE.sub(lambda found: _date_code(found[0], where), pattern)
    return _Attribute(Kind.DATE, lambda text: datetime.strptime(text, format), f"as {pattern}", "?")


def _date_code(code: str, where: str) -> str:
    if code[0] == "'":
        return code[1:-1].replace("%", "%%") or "'"
    if not (known := [each for each in _DATE_CODES if code.startswith(each)]):
        raise InputError(f"{where}: an ARFF date with {code!r} cannot be read. Use yyyy-MM-dd.")
    return _DATE_CODES[max(known, key=len)]


def _typed(raw: Table, j: int, attribute: _Attribute) -> Column:
    cells, codes = raw.column(j).distinct
    values = []
    for k, cell in enumerate(cells):
        try:
            values.append(None if cell == "?" else attribute.read(_plain(cell)))
        except (ValueError, KeyError, re.error):
            reason = f"which is not {attribute.declared}. Correct it, or its ARFF attribute."
            raise raw.refusal(j, int(np.argmax(codes == k)), reason) from None
    if attribute.kind == Kind.NUMBER:
        return Column(Kind.NUMBER, np.array(values, np.float64)[codes])
    return Column.of_codes(values, codes, attribute.kind)


def _row(words: list[str], row: list[str], where: str) -> list[str]:
    """`1, red` names every value, and `{1 red}` the places and values that differ from `row`."""
    places, values = words[1:-1:2], words[2:-1:2]
    if words[0] != "{" and len(words) == len(row):
        return words
    if words[0] + words[-1] == "{}" and len(places) == len(values):
        given = dict(zip(places, values, strict=True))
        row = [given.pop(str(place), value) for place, value in enumerate(row)]
        if not given:
            return row
    raise InputError(
        f"{where} does not have a value for each of the {len(row)} ARFF attributes. Put quotes "
        "around a value with spaces, and leave out any weight."
    )


def _plain(word: str) -> str:
    if len(word) < 2 or word[0] not in "'\"" or word[-1] != word[0]:
        return word
    return re.sub(
        r"\\(.)", lambda found: " " if found[1] in "nrt" else found[1], word[1:-1]
    ).strip()
