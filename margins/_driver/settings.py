"""The checked arguments of a solve."""

import math
from dataclasses import dataclass
from typing import Any

from margins._base import inputs
from margins._distributed.passes import checked_client

DEFAULT_MEMORY = 2**30
LEAST_MEMORY = 2**20

POLISHED_ROWS = 10_000
"""With more rows, an answer that is good enough gets no finish, as that is no longer cheap."""


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-6
    time_limit: float = math.inf
    threads: int | None = None
    memory: int = DEFAULT_MEMORY
    progress: bool | None = None
    allow_indefinite: bool = False
    allow_zero: bool = False
    """Whether an optimum of w = 0, which has no boundary, gets a warning in place of an error."""
    polish: bool = True
    """Whether to finish an answer that is already within `tol`, where that is cheap."""
    kernel_rows: bool = True
    """Whether `support_vectors` holds the rows of a precomputed matrix, or no columns."""
    client: Any = None
    """The Dask client whose workers share the work."""
    repeated: bool = False
    """Whether it is one of many fits, which repay loading the large routes at any size."""

    @staticmethod
    def checked(
        *,
        tol: Any = 1e-6,
        time_limit: Any = None,
        threads: Any = None,
        memory: Any = None,
        progress: Any = None,
        allow_indefinite: Any = False,
        client: Any = None,
    ) -> "Settings":
        unlimited = time_limit is None or (isinstance(time_limit, float) and time_limit == math.inf)
        memory = DEFAULT_MEMORY if memory is None else memory
        return Settings(
            tol=inputs.number(tol, "tol", above=0, most=1),
            time_limit=math.inf if unlimited else inputs.number(time_limit, "time_limit", above=0),
            threads=None if threads is None else inputs.whole(threads, "threads"),
            memory=int(inputs.number(memory, "memory, in bytes,", least=LEAST_MEMORY)),
            progress=None if progress is None else inputs.flag(progress, "progress"),
            allow_indefinite=inputs.flag(allow_indefinite, "allow_indefinite"),
            client=checked_client(client),
        )
