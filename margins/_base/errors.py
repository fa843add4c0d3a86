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
    """The base class of every error that margins raises.

    Examples
    --------
    >>> import margins as mg
    >>> try:
    ...     mg.SoftMargin([[0], [1]], [-1, 1], C=-1)
    ... except mg.MarginsError as error:
    ...     print(error)
    C is -1, but must be greater than 0.
    """

    def __str__(self) -> str:
        return visible(super().__str__())


class InputError(MarginsError, ValueError):
    """The data or an argument cannot be used. It is also a `ValueError`.

    Examples
    --------
    >>> import margins as mg
    >>> try:
    ...     mg.RBF()
    ... except mg.InputError as error:
    ...     print(error)
    RBF needs one of gamma and sigma, as in RBF(gamma=0.5).
    """


class AbsentError(MarginsError, AttributeError):
    """This kind of result has no such member, so `hasattr` is False."""


class SolverError(MarginsError):
    """A solver ended without an answer."""


class MissingExtraError(MarginsError, ImportError):
    """An optional package is not installed."""


class NotSeparableError(InputError):
    """No hyperplane separates the classes, so a hard margin does not exist. It is an `InputError`.

    Attributes
    ----------
    weights : array of shape (n,)
        The proof. The weights sum to 1 within each class, and the weighted means of the two classes
        coincide in feature space. Without an intercept they sum to 1 overall, and
        Σ weightᵢ·yᵢ·φ(xᵢ) = 0.

    Examples
    --------
    >>> import margins as mg
    >>> try:
    ...     mg.HardMargin([[0], [1], [2]], [1, -1, 1]).solve()
    ... except mg.NotSeparableError as error:
    ...     print(error.weights.round(3))
    [0.5 1.  0.5]
    """

    def __init__(self, message: str, weights: NDArray[np.float64]) -> None:
        super().__init__(message)
        self.weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.weights)


class MarginsWarning(UserWarning):
    """The class of every warning that margins issues.

    It says that an answer is not certified to be optimal, or that some input was not used as it
    stood.

    Examples
    --------
    This makes every such warning an error, within the block.

    >>> import margins as mg
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=mg.MarginsWarning):
    ...     print(mg.SoftMargin([[0], [2]], [-1, 1]).solve().status)
    optimal
    """


Report = Callable[[str], object]
"""Takes the text of a warning: `warn`, or something that keeps it for later."""


def warn(message: str) -> None:
    """Issue a `MarginsWarning` that points at the first caller outside the package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(visible(message), MarginsWarning, stacklevel=level)
