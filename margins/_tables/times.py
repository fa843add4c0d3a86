"""Dates as days since 1970 in UTC, and spans of time in days, from typed cells or from text."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

from margins._base.arrays import Floats, Mask
from margins._base.errors import InputError
from margins._base.lazy import require
from margins._tables.cells import is_gap, text_of
from margins._tables.table import Kind, Table

DATE, SPAN, EITHER = "date", "span", ""
"""The format of a column of times: one of these, or how its dates are spelled, as in %d/%m/%Y."""

_DAY, _EPOCH = timedelta(days=1), datetime(1970, 1, 1, tzinfo=UTC)
_ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d")  # the ways to read 01/02/03
_PROGRAMS = (  # how web servers, C, SAS, Oracle and cameras write a moment
    "%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S%z", "%Y%m%dT%H%M%S",
    "%d%b%Y:%H:%M:%S", "%d%b%Y", "%d-%b-%y %I.%M.%S %p", "%Y:%m:%d %H:%M:%S",
)  # fmt: skip
_LATEST_SHORT_YEAR = 2040  # beside years before 2000, two digits may well mean a century earlier
_SAMPLE = 50  # cells that show whether a column of text may hold times
_FEW_CLOCKS = 8  # so few values such as 8:30 may as well be codes, or ratios such as 16:10

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_REST = r"((?:[T, ]+\d\d?(?::\d\d|\d{5}| ?[ap]m).{0,24})?)"  # the time of day, and its zone
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)[.日]?{_REST}", re.IGNORECASE)
_YEAR_MONTH = re.compile(r"(?P<y>\d{4})[-/](?P<m>\d\d)|(?P<M>\d\d?)/(?P<Y>\d{4})")
_DOUBTFUL = re.compile(
    rf"(?=\d+/|\d+\D+\d+\D+\d{{4}}|\d\d\D\d\d)(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{{4}}|\d\d){_REST}",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(rf"(\d\d?[- ]{_MONTH}[- ])(\d\d){_REST}", re.IGNORECASE)
_NTH = r"\d\d?(?:st|nd|rd|th|\.)?"
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )??(?:(?:{_NTH}[-/ ]?)?{_MONTH}[-/, ]*\d{{4}}|{_MONTH}[-/ ]{_NTH}[-/, ]+"
    rf"\d{{4}}|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?){_REST}",
    re.IGNORECASE,
)
_NAMED_ZONE = re.compile(r" ?(?:UTC|GMT)(?=[-+]\d)")  # after which pandas would reverse the sign
_LIKE_A_DATE = re.compile(
    rf"(?=.{{0,60}}$)(?=.*(?:19|20)\d\d).*\d\d?:\d\d:\d\d.*|{_MONTH}[- /]\d\d|\d\d[- /]{_MONTH}",
    re.IGNORECASE,
)
_TWELVE_HOURS = re.compile(r"(\d\d?)(:\d\d(?::\d\d)?) ?([ap])m", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d?:\d\d")
_SPAN = re.compile(
    r"(?:(-?\d{1,7}) days?,? ?\+?)?(?:(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?"
)


def days_of(cell: Any) -> float | None:
    """A typed date or span, or text in an ISO spelling or that of a span. Otherwise None."""
    found = _days_of_date(cell)
    return _days_of_span(cell) if found is None else found


def spelled(days: float, *, span: bool) -> str:
    """One spelling for each date or span."""
    since = timedelta(milliseconds=round(days * 86_400_000))
    text = str(since if span else (_EPOCH + since).replace(tzinfo=None))
    return text.removesuffix(" 00:00:00")


def is_span(cell: Any) -> bool:
    return _days_of_span(cell) is not None


def read(table: Table, j: int, format: str) -> tuple[Floats, Mask]:
    """The days of each row or NaN, and which rows hold something that is no time of this format."""
    column = table.column(j)
    if column.codes is None and column.kind in (Kind.DATE, Kind.SPAN):
        wrong = format != EITHER and (column.kind == Kind.SPAN) != (format == SPAN)
        since = (
            column.values - np.datetime64(0, "us") if column.kind == Kind.DATE else column.values
        )
        return since / np.timedelta64(1, "D"), ~column.missing & wrong
    cells, codes = column.distinct
    days = _days(cells, format if "%" in format or format == SPAN else _order(table, j))
    if format == EITHER:
        days = np.where(np.isnan(days), _days(cells, SPAN), days)
    return days[codes], (np.isnan(days) & [not is_gap(cell) for cell in cells])[codes]


def format_of(table: Table, j: int, date_format: str | None) -> str | None:
    """The format in which most of the column's different cells are times, if there is one."""
    if (kind := table.column(j).kind) in (Kind.DATE, Kind.SPAN):
        return SPAN if kind == Kind.SPAN else DATE
    cells = [cell for cell in table.column(j).distinct[0] if not is_gap(cell)]
    sample = cells[:: len(cells) // _SAMPLE + 1]

    def mostly(format: str) -> bool:
        return bool(2 * np.isfinite(_days(sample, format)).sum() > len(sample))

    if date_format and mostly(date_format):
        return date_format
    texts = list(map(text_of, cells))
    if all(map(_YEAR_MONTH.fullmatch, texts)) and np.isnan(_days(cells, DATE)).any():
        return None  # seasons, such as 2013-14
    if any(map(mostly, _ORDERS)):
        return _order(table, j)
    if format := next(filter(mostly, _PROGRAMS), None):
        return format
    if 2 * len(like := [c for c in sample if _LIKE_A_DATE.fullmatch(text_of(c))]) > len(sample):
        raise InputError(
            f"{table.title(j)} looks like dates, such as {like[0]!r}, in a spelling that does not "
            f"show how to read it. Give that in {table.option('date_format')}, or name the column "
            f"in {table.option('categorical')}."
        )
    short = [text for text in texts if _CLOCK.fullmatch(text)]
    if (len(short) == len(texts) <= _FEW_CLOCKS) or not mostly(SPAN):
        return None
    if short and any(text.count(":") == 2 for text in texts):
        raise InputError(
            f"{table.title(j)} has spans with and without seconds, so {short[0]!r} could be hours "
            "or minutes. Write each as in 0:45:00."
        )
    return SPAN


def require_century(table: Table, j: int, days: Floats) -> None:
    """Refuse years of two digits, such as those of births, that the usual rule would tear apart."""
    years = 1970 + days / 365.25
    if (years < 2000).any() and (late := years > _LATEST_SHORT_YEAR).any():
        cell = table.column(j).cells[row := int(late.argmax())]
        if isinstance(cell, str) and not re.search(r"\d{4}", cell):
            raise table.refusal(j, row, "whose year may be in either century. Give it four digits.")


def checked_format(date_format: Any) -> str | None:
    """None, or a format that `strptime` reads."""
    if date_format is None:
        return None
    with suppress(TypeError, ValueError, re.error):
        if "%" in date_format and datetime.strptime(_EPOCH.strftime(date_format), date_format):
            return str(date_format)
    raise InputError(
        f"the date format is {date_format!r}. Write it in strftime's codes, as in '%d/%m/%Y'."
    )


def _order(table: Table, j: int) -> str:
    """The one order of day, month and year that reads the most cells; `DATE` if none is needed."""
    cells, codes = table.column(j).distinct
    doubtful = [k for k, cell in enumerate(cells) if _DOUBTFUL.fullmatch(text_of(cell))]
    readings = {order: _days([cells[k] for k in doubtful], order) for order in _ORDERS}
    most = max(np.isfinite(days).sum() for days in readings.values())
    first, *rivals = (order for order in _ORDERS if np.isfinite(readings[order]).sum() == most)
    for rival in rivals:
        if (differ := np.abs(readings[first] - readings[rival]) > 0).any():
            raise table.refusal(
                j,
                int(np.argmax(codes == doubtful[differ.argmax()])),
                f"which could be a date in the order {first} or {rival}. Say which with "
                f"{table.option('date_format')}, or write each as in 2024-03-31.",
            )
    return DATE if rivals else first


def _days(cells: Sequence[Any], format: str) -> Floats:
    """NaN for a cell that is missing or cannot be read."""
    if format == SPAN:
        return np.array(list(map(_days_of_span, cells)), np.float64)
    plain = [_unambiguous(text_of(c), format) if isinstance(c, str | bytes) else c for c in cells]
    days = np.array(list(map(_days_of_date, plain)), np.float64)
    if rest := [k for k in np.flatnonzero(np.isnan(days)) if isinstance(plain[k], str)]:
        pandas = require("pandas", "tables")
        with warnings.catch_warnings(action="ignore"):  # of a zone that it does not know
            found = pandas.to_datetime(
                [plain[k] for k in rest], format="mixed", utc=True, errors="coerce"
            )
        days[rest] = found.to_numpy("M8[us]").view("m8[us]") / np.timedelta64(1, "D")
    return days


def _unambiguous(text: str, format: str) -> datetime | str | None:
    """The date, or a spelling of it that leaves pandas nothing to guess. None if it is no date."""
    with suppress(ValueError):
        if "%" in format:
            return datetime.strptime(text, format)
    text = _NAMED_ZONE.sub("", text)
    if found := _YEAR_FIRST.fullmatch(text):
        return _iso(*found.groups())
    if found := _YEAR_MONTH.fullmatch(text):
        return _iso(found["y"] or found["Y"], found["m"] or found["M"], "1", "")
    order = [code.lower() for code in re.findall("%([dmyY])", format)]
    if (found := _DOUBTFUL.fullmatch(text)) and sorted(order) == ["d", "m", "y"]:
        year, month, day = (found[1 + order.index(code)] for code in "ymd")
        return _iso(_full_year(year), month, day, found[4]) if len(year) > 1 else None
    if found := _SHORT_YEAR.fullmatch(text):
        return found[1] + _full_year(found[2]) + found[3]
    return text if _NAMED.fullmatch(text) else None


def _full_year(year: str) -> str:
    """As strptime reads two digits, whereas pandas would go by the year that it is now."""
    return year if len(year) == 4 else f"{19 if int(year) >= 69 else 20}{year}"


def _iso(year: str, month: str, day: str, rest: str) -> str | None:
    try:
        return date(int(year), int(month), int(day)).isoformat() + rest
    except ValueError:
        return None


def _days_of_date(cell: Any) -> float | None:
    if hasattr(cell, "to_timestamp"):  # pandas's period
        cell = cell.to_timestamp()
    if isinstance(cell, np.datetime64):
        return _days_of_span(cell - np.datetime64(0, "s"))
    if isinstance(cell, date) or (isinstance(cell, str) and cell[4:5] == cell[7:8] == "-"):
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(cell))
            return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _DAY
    return None


def _days_of_span(cell: Any) -> float | None:
    if isinstance(cell, np.timedelta64):
        return float(cell.astype("m8[us]") / np.timedelta64(1, "D"))
    if isinstance(cell, timedelta):
        return cell / _DAY
    cell = cell.replace(tzinfo=None).isoformat() if isinstance(cell, time) else cell
    if isinstance(cell, str) and (half := _TWELVE_HOURS.fullmatch(cell.strip())):
        cell = f"{int(half[1]) % 12 + 12 * (half[3] in 'pP')}{half[2]}"
    if not (isinstance(cell, str) and (found := _SPAN.fullmatch(cell.strip())) and found[0]):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return timedelta(days, seconds, minutes=minutes, hours=hours) / _DAY
