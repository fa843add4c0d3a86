"""Errors and warnings. A message gives the cause, then the remedy."""

import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# All but tabs and line feeds, and the marks that reverse the direction of what follows.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """The text with its control characters written out, so that no terminal obeys them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class MarginsError(Exception):
    """The base of every error that margins raises."""

    def __str__(self) -> str:
        return visible(super().__str__())


class InputError(MarginsError, ValueError):
    """The data or an argument cannot be used."""


class AbsentError(MarginsError, AttributeError):
    """This kind of result has no such member, so `hasattr` is False."""


class SolverError(MarginsError):
    """A solver ended without an answer."""


class MissingExtraError(MarginsError, ImportError):
    """An optional package is not installed."""


class NotSeparableError(InputError):
    """No hyperplane separates the classes, and `weights` is the proof.

    There is one weight per row. They sum to 1 within each class, and the two weighted means
    coincide in feature space. Without an intercept they sum to 1 overall, and
    Σ weightᵢ·yᵢ·φ(xᵢ) = 0.
    """

    def __init__(self, message: str, weights: NDArray[np.float64]) -> None:
        super().__init__(message)
        self.weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.weights)


class MarginsWarning(UserWarning):
    """An answer is not certified optimal, or the input was not used as it stood."""


Report = Callable[[str], object]
"""Takes the text of a warning: `warn`, or something that keeps it for later."""


def warn(message: str) -> None:
    """Issue a `MarginsWarning` that points at the first caller outside the package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(visible(message), MarginsWarning, stacklevel=level)
