"""The result of a search."""

import math
from dataclasses import dataclass
from typing import Any

from margins._base.tables import aligned
from margins._model.model import Model


class Table(tuple[dict[str, Any], ...]):
    """A row for each setting tried. `pandas.DataFrame(table)` takes it as it is."""

    def __repr__(self) -> str:
        rows = [["kernel", "C", "gamma", "score", "spread"]]
        for row in self:
            gamma = "" if row["gamma"] is None else f"{row['gamma']:g}"
            figures = [f"{row[name]:.4f}" for name in ("score", "spread")]
            figures = ["not certified", ""] if math.isnan(row["score"]) else figures
            rows.append([row["kernel"], f"{row['C']:g}", gamma, *figures])
        return aligned(rows)


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The best setting, how it and the others scored, and its model fitted to all rows."""

    model: Model
    solution: Any
    """The refit and its certificate. Its w and support vectors are in preprocessed coordinates."""
    best: dict[str, Any]
    """Its "kernel", "C" and "gamma", and for regression its "epsilon"."""
    score: float
    """Its mean over the folds. Being the best of many, it is a little optimistic."""
    spread: float
    """Its standard deviation across the folds."""
    scoring: str
    baseline: float
    """The score of always answering the commonest class, or the mean."""
    table: Table
    notes: tuple[str, ...]
    """What was chosen automatically and why, and what deserves a second look."""

    def __repr__(self) -> str:
        numbers = {k: v for k, v in self.best.items() if k != "kernel" and v is not None}
        setting = ", ".join([self.best["kernel"], *(f"{k} = {v:g}" for k, v in numbers.items())])
        constant = "mean" if self.model.classes is None else "commonest class"
        return "\n".join(
            [
                f"best of {len(self.table)} settings: {setting}",
                f"cross-validated {self.scoring}: {self.score:.4f} ± {self.spread:.4f}",
                f"baseline, always answering the {constant}: {self.baseline:.4f}",
                *self.notes,
            ]
        )
