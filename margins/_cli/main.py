"""The `margins` command. Results go to stdout; scores, progress and errors go to stderr."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from margins._base.errors import MarginsError, MarginsWarning
from margins._cli import arguments, saved, showing, training
from margins._cli.data import note
from margins._distributed.passes import connected

_COMMANDS = {
    "compare": showing.compare,
    "explain": showing.explain,
    "explore": showing.explore,
    "train": training.train,
    "predict": saved.predict,
    "report": saved.report,
    "inspect": saved.inspect,
    "export": saved.export,
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports these signals


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # as in a file name
    options = arguments.parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", MarginsWarning)
            warnings.showwarning = _show_warning
            with connected(getattr(options, "scheduler", None)) as options.client:
                _COMMANDS[options.command](options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _failed("interrupted.", _INTERRUPTED)
    except MarginsError as error:
        return _failed(str(error))
    except MemoryError:
        return _failed("out of memory. Use fewer rows or features.")
    except OSError as error:
        # What is left in the buffer would fail again when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        return _failed(f"cannot write the output: {error.strerror}.")
    return 0


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    note(f"margins: warning: {message}")


def _failed(message: str, status: int = 1) -> int:
    note(f"margins: {' '.join(message.splitlines())}")
    return status
