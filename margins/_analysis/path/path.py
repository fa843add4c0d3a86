"""The solution path: its pieces, and the answer at any C."""

import math
from dataclasses import dataclass
from typing import Any

from margins._analysis.exact import checked
from margins._analysis.exact.data import RationalData
from margins._analysis.path import formulas
from margins._analysis.path.basis import Basis, ExactBasis, FloatBasis
from margins._analysis.path.pieces import Pieces
from margins._analysis.path.sweep import Sweep
from margins._base import inputs
from margins._base.errors import InputError, SolverError
from margins._base.formatting import printable
from margins._base.threads import limit_threads
from margins._learners.view import View
from margins._notation.document import Explanation
from margins._notation.formula import number

MOST_ROWS = 5000
"""The path keeps the kernel matrix, and has a few breakpoints for each row."""
MOST_EXACT_ROWS = 100


@dataclass(frozen=True, repr=False)
class Event:
    """What happens at a breakpoint of a path. For regression, the margin is the edge of the tube.

    Attributes
    ----------
    C : float or Fraction
        The breakpoint.
    reach : tuple of int
        The rows that are on the margin just above this C, and not just below it.
    leave : tuple of int
        The rows that are on the margin just below this C, and not just above it.
    """

    C: Any
    reach: tuple[int, ...]
    leave: tuple[int, ...]

    def __repr__(self) -> str:
        return printable(f"C = {number(self.C)}: {formulas.told(self.reach, self.leave)}")


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The solution of a problem for every C. `path` returns one.

    Print it, or show it in a notebook, for the formulas between the breakpoints. With more than 30
    rows it lists the first events.

    Attributes
    ----------
    breakpoints : tuple
        The values of C, increasing, at which w changes its slope.
    events : tuple of Event
        For each breakpoint, the rows that reach and leave the margin there.
    """

    breakpoints: tuple[Any, ...]
    events: tuple[Event, ...]
    _pieces: Pieces

    def at(self, C: Any) -> Any:
        """The certified `Solution` at one C, or on an exact path what `exact` returns.

        Parameters
        ----------
        C : float, Fraction or str
            Any positive price of slack, such as 0.5 or "1/8".

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.path(mg.SoftMargin([[0], [2]], [-1, 1])).at(0.1).w.round(3))
        [0.2]
        """
        pieces = self._pieces
        view = View(pieces.view.problem.replace(C=C))
        if pieces.exact:
            return checked(RationalData(view), pieces.beta(inputs.fraction(view.argument("C"))))
        return view.solved_from(pieces.beta(view.argument("C")), "path")

    def latex(self, *, document: bool = True) -> str:
        """The path as LaTeX.

        Parameters
        ----------
        document : bool, default True
            Whether to give a whole file for pdfLaTeX. Otherwise it is the body alone, which needs
            the packages amsmath and graphicx.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.path(mg.SoftMargin([[0], [2]], [-1, 1])).latex(document=False))
        The path of SoftMargin on 2 rows has 1 breakpoint.
        ...
        """
        return self._document().latex(document=document)

    def __repr__(self) -> str:
        return repr(self._document())

    def _repr_markdown_(self) -> str:
        return self._document()._repr_markdown_()

    def _document(self) -> Explanation:
        return Explanation(tuple(formulas.elements(self._pieces)))


def path(problem: Any, exact: bool = False) -> Path:
    """Solve a problem for every C at once, which gives its regularisation path.

    α and w are piecewise linear in C (Hastie, Rosset, Tibshirani and Zhu, 2004). They turn only at
    breakpoints, where a row reaches or leaves the margin.

    Parameters
    ----------
    problem : SoftMargin, Regression or Quantile
        It may have up to 5,000 rows, and its own C plays no part. A `SoftMargin` must have the
        hinge loss and the L2 penalty.
    exact : bool, default False
        Whether to work in fractions, which takes up to 100 rows.

    Returns
    -------
    Path
        It has `breakpoints`, `events`, `at(C)` and `latex()`.

    Examples
    --------
    >>> import margins as mg
    >>> path = mg.path(mg.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]), exact=True)
    >>> path.events
    (C = 1/4: rows 0, 2 reach the margin,)
    >>> print(*path.at("1/8").w)
    1/4 1/4
    """
    view, exact = View.of(problem), inputs.flag(exact, "exact")
    priced = view.argument("C") is not None and not view.l1 and view.form.diagonal is None
    if not priced or tuple(view.form.sums) not in ((), (0.0,)):
        raise InputError(
            f"the solution of {problem!r} is not piecewise linear in a C alone. Use SoftMargin "
            "with the hinge loss and the L2 penalty, Regression or Quantile."
        )
    if view.n > (most := MOST_EXACT_ROWS if exact else MOST_ROWS):
        raise InputError(
            f"{'an exact' if exact else 'a'} path takes up to {most:,} rows, and this problem has "
            f"{view.n:,}. Use {'exact=False' if exact else 'a sample, or tune'}."
        )
    with limit_threads(None):
        pieces = _swept(View(problem.replace(C=1)), exact)
    return Path(tuple(pieces.starts[1:]), tuple(Event(*e) for e in pieces.events), pieces)


def pieces_of(given: Any) -> Pieces:
    """The pieces of a user's argument, or an error that says what to pass."""
    if not isinstance(given, Path):
        raise InputError(f"this needs a path, not a {type(given).__name__}. Pass mg.path(problem).")
    return given._pieces


def _swept(view: View, exact: bool) -> Pieces:
    form = view.form
    basis: Basis
    if exact:
        data = RationalData(view)
        data.warn_of_rounding()
        basis, p, lo, hi = ExactBasis(data.K, form.rows, view.intercept), data.p, data.lo, data.hi
    else:
        K = view.gram_matrix()
        if view.intercept:  # φ measured from its mean gives the same β, and keeps more digits
            means = K.mean(axis=0)
            K -= means - means.mean()
            K -= means[:, None]
        basis, p, lo, hi = FloatBasis(K, form.rows, view.intercept), form.p, form.lo, form.hi
    sweep = Sweep(basis, p, lo, hi)
    sweep.settle_ties()
    pieces = Pieces(view, exact, lo + hi, sweep)
    if not pieces.starts or (exact and pieces.end < math.inf):
        raise SolverError("the path could not be followed. Scale the features, or use solve().")
    return pieces
