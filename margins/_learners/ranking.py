"""Learning to rank from pairs."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from margins._base import inputs
from margins._base.arrays import frozen
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._formulation import Formulation, minimize
from margins._learners.dataset import Dataset
from margins._learners.learner import Learner


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Learner):
    """The ranking SVM, which learns a score from pairs of a better row and a worse one.

        minimise    ½‖w‖² + C Σ max(0, 1 − f(xᵢ) + f(xⱼ)),   where f(x) = w·φ(x)

    The sum runs over the pairs (i, j). The solution's `predict` gives the score f(x).

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    pairs : array of shape (m, 2)
        Row numbers of X, from 0. A pair (i, j) says that row i should score above row j.
    kernel : Kernel, default Linear()
        The kernel, whose feature map is φ.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.

    Examples
    --------
    >>> import margins as mg
    >>> solution = mg.Ranking([[1], [2], [4]], pairs=[(1, 0), (2, 1)], C=10).solve()
    >>> print(solution.predict([[3], [5]]).round(3))
    [3. 5.]
    """

    pairs: Any
    _: KW_ONLY
    C: float = 1.0

    _free_intercept = False

    def _check_arguments(self) -> None:
        self._set(C=inputs.number(self.C, "C", above=0))

    def _check_against_rows(self) -> None:
        pairs = inputs.as_array(self.pairs, "pairs")
        if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
            raise InputError(
                f"pairs has shape {pairs.shape}. Give one or more rows (i, j), where row i of X "
                "should score above row j."
            )
        if pairs.dtype.kind not in "iuf" or not np.isin(pairs, np.arange(self._n)).all():
            raise InputError(f"pairs must hold row numbers of X, from 0 to {self._n - 1}.")
        self._set(pairs=frozen(pairs.astype(np.intp)))

    def _stated(self) -> Formulation:
        f = self._function(intercept=False)
        scores, (above, below) = f(self.X), self.pairs.T
        loss = cp.pos(1 - scores[above] + scores[below])
        return minimize(f.norm_squared / 2 + self.C * cp.sum(loss))

    def without_rows(self, rows: Any) -> Self:
        """The same problem without some rows, and without the pairs that they are in.

        Parameters
        ----------
        rows : int, list of ints, or mask
            The rows to leave out, counted from 0. The remaining pairs are renumbered.

        Examples
        --------
        >>> import margins as mg
        >>> print(mg.Ranking([[1], [2], [4]], [(1, 0), (2, 1)]).without_rows(0).pairs)
        [[1 0]]
        """
        kept = Dataset.of(np.arange(self._n)[:, None], square=False).without(rows).X.ravel()
        pairs = np.searchsorted(kept, self.pairs[np.isin(self.pairs, kept).all(axis=1)])
        return self.replace(X=self._data.without(rows), pairs=pairs)
