"""The progress bar."""

import functools
import sys
import threading
from typing import Any

QUIET_SECONDS = 2.0


def progress_bar(progress: bool | None, **options: Any) -> Any:
    """A tqdm bar. With None it shows after two seconds, and only on a terminal or in a notebook."""
    watched = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()
    hidden = not watched if progress is None else not progress
    delay = options.pop("delay", 0 if progress else QUIET_SECONDS)
    return _bar_class()(disable=hidden, delay=delay, leave=bool(progress), **options)


@functools.cache
def _bar_class() -> Any:
    """tqdm's own lock would fix how multiprocessing starts, and its monitor is a lasting thread."""
    from tqdm import tqdm

    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar
