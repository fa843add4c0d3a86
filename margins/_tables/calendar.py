"""The weekday, the month and the hour of a date, as categories."""

import numpy as np

from margins._base.arrays import Floats, Indices
from margins._tables.categories import MISSING, Categories

PARTS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "hour": tuple(f"{hour:02}" for hour in range(24)),
}
"""The name of each value of each part."""

_THURSDAY = 3  # the weekday of 1 January 1970


def parts_of(days: Floats) -> list[str]:
    """The parts that these dates have. Where all are at midnight, they have no hour."""
    return [part for part in PARTS if part != "hour" or _positions(days, part).any()]


def categories(days: Floats, part: str) -> Categories:
    """One part of dates that are given in days since 1970, with NaN for a missing one."""
    names = np.array([*PARTS[part], MISSING])
    met, codes = np.unique(
        names[np.where(np.isnan(days), -1, _positions(days, part))], return_inverse=True
    )
    return Categories(tuple(met.tolist()), codes, spelled=True)


def _positions(days: Floats, part: str) -> Indices:
    seconds = np.round(np.nan_to_num(days) * 86_400, 3).astype(np.int64)
    if part == "month":
        return seconds.astype("M8[s]").astype("M8[M]").astype(np.intp) % 12
    return seconds // 3600 % 24 if part == "hour" else (seconds // 86_400 + _THURSDAY) % 7
