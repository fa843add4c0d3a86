"""What made a model, as plain data that a saved file can hold."""

import math
import numbers
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margins._kernels.kernels import Kernel

Setting = bool | int | float | str


@dataclass(frozen=True)
class TrainingRecord:
    """What made a model."""

    learner: str
    """The name of the learner, such as "SoftMargin"."""
    settings: dict[str, Setting]
    """The learner's arguments. One that is no number, such as the kernel, is given as text."""
    rows: int
    """The number of training rows."""
    status: str
    """The status of the solve, such as "optimal"."""
    gap: float | None
    """The certified gap, the largest where there are subproblems. None where there is none."""
    score: float | None = None
    """The cross-validated score, where a search chose the settings."""
    scoring: str | None = None
    """What that score measures."""

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        gap = "" if self.gap is None else f", gap {self.gap:.1e}"
        score = "" if self.score is None else f"; cross-validated {self.scoring} {self.score:.4g}"
        return f"{self.learner}({settings}) on {self.rows:,} rows: {self.status}{gap}{score}"


def training_record(
    learner: str, settings: Mapping[str, Any], rows: int, status: str, gap: float
) -> TrainingRecord:
    """The record of a solve."""
    return TrainingRecord(learner, plain_settings(settings), int(rows), status, _finite(gap))


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Setting]:
    """Arguments as numbers and text. The data, and any that is None, are left out."""
    return {
        name: plain_setting(value)
        for name, value in settings.items()
        if value is not None and name not in ("X", "y")
    }


def scored(record: TrainingRecord | None, score: float, scoring: str) -> TrainingRecord | None:
    """The record with the cross-validated score of its settings."""
    return record and replace(record, score=_finite(score), scoring=scoring)


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def plain_setting(value: Any) -> Setting:
    """One argument as a number or as text."""
    if isinstance(value, str | bool | np.bool_):
        return str(value) if isinstance(value, str) else bool(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if getattr(value, "shape", ()):  # a value for each row is data, which a model does not keep
        return f"<{' × '.join(map(str, value.shape))} values>"
    parts = value if isinstance(value, list | tuple) else [value]
    return repr(value) if all(isinstance(part, Kernel) for part in parts) else reprlib.repr(value)
