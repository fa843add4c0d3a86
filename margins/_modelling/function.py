"""An unknown function, to write a problem with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margins._base import inputs
from margins._base.arrays import Labels, frozen
from margins._base.errors import AbsentError, InputError
from margins._base.lazy import cp
from margins._kernels.kernels import Kernel, Linear, Precomputed, checked_kernel
from margins._modelling.lazy import trees, unsized
from margins._modelling.space import Space

_LINEAR = Linear()


class Function:
    """An unknown function f(x) = w·φ(x) + b, with which to write a problem for `minimize`.

    `f(X)` is a CVXPY expression with an entry for each row of X. Any rows will do, in any number of
    calls.

    Parameters
    ----------
    kernel : Kernel or list of Kernel, default Linear()
        The kernel, whose feature map is φ. With a list, f(x) = Σ wₖ·φₖ(x) + b.
    intercept : bool, default True
        Whether to learn b. Otherwise b = 0.
    outputs : int, optional
        How many functions share the kernel. `f(X)` then has a column for each.
    classes : list of labels, optional
        The labels that the model predicts. With two, it predicts the second where f(x) > 0. With
        `outputs`, it predicts the one whose output is largest. Without them it predicts f(x).
    thresholds : cvxpy.Variable, optional
        A variable with one entry fewer than `classes`. The model predicts `classes[k]`, where k
        thresholds lie below f(x).
    name : str, default "f"
        Where a problem has several functions, each needs its own name. The one named "f" predicts.

    Examples
    --------
    >>> import margins as mg
    >>> import cvxpy as cp
    >>> f = mg.Function(classes=["no", "yes"])
    >>> hinge = cp.pos(1 - cp.multiply([-1, 1], f([[0], [2]])))
    >>> print(mg.minimize(f.norm_squared / 2 + cp.sum(hinge)).solve().predict([[-1], [3]]))
    ['no' 'yes']
    """

    def __init__(
        self,
        kernel: Kernel | Sequence[Kernel] = _LINEAR,
        intercept: bool = True,
        outputs: int | None = None,
        classes: Any = None,
        thresholds: Any = None,
        name: str = "f",
    ) -> None:
        outputs = None if outputs is None else inputs.whole(outputs, "outputs")
        if not (isinstance(name, str) and name):
            raise InputError(f"name is {name!r}. Give a short text, such as 'g'.")
        labels = _checked_classes(classes, outputs, thresholds)
        intercept = inputs.flag(intercept, "intercept")
        self._space = Space(_checked_kernels(kernel), intercept, outputs, labels, thresholds, name)

    def __call__(self, X: Any) -> Any:
        """f at each row: shape (n,), or (n, outputs). Any rows will do, in any number of calls."""
        if X is None or isinstance(X, cp.Expression):
            raise InputError(
                f"{self._space.name} takes rows of numbers, but was given {X!r}. Pass an array."
            )
        return self._space.at(X)

    @property
    def norm_squared(self) -> Any:
        """‖w‖², summed over the outputs and the kernels."""
        return cp.sum_squares(self._space.w)

    @property
    def norm(self) -> Any:
        """‖w‖, the root of `norm_squared`."""
        return trees.Norms(self._space.w, None)

    @property
    def norms(self) -> Any:
        """The vector of the ‖wₖ‖, with an entry for each kernel."""
        return trees.Norms(self._space.w, len(self._space.kernels))

    @property
    def b(self) -> Any:
        """The intercept, which is 0 for a function that has none."""
        space = self._space
        return cp.Constant(np.zeros(space.w.shape[1:])) if space.b is None else space.b

    @property
    def w(self) -> Any:
        """The weights, for the linear kernel: shape (d,), or (d, outputs).

        The first f(X) tells d. Call it before CVXPY's functions combine w with an array.
        """
        if not self._space.linear:
            raise AbsentError(
                f"with {self._space.kernel!r}, w is not a vector with an entry for each column, "
                "as it is with the linear kernel. Use norm or norm_squared, or constrain the "
                "function's values."
            )
        if self._space.first is None:
            self._space.w.used_early = True
            unsized.explain_shape_errors()
        return self._space.w

    def __repr__(self) -> str:
        return f"<Function {self._space.name} with {self._space.kernel!r}>"


def space_of(function: Function) -> Space:
    """What stands behind a function."""
    return function._space


def _checked_kernels(kernel: Any) -> Kernel | tuple[Kernel, ...]:
    if not isinstance(kernel, list | tuple):
        return checked_kernel(kernel)
    kernels = tuple(map(checked_kernel, kernel))
    if not kernels or Precomputed() in kernels:
        raise InputError(
            f"kernel is {kernel!r}. Give a list of one or more kernels, such as [Linear(), "
            "RBF(gamma=1)]. Precomputed cannot be among them: use Custom(function)."
        )
    return kernels


def _checked_classes(classes: Any, outputs: int | None, thresholds: Any) -> Labels | None:
    if thresholds is not None and not (isinstance(thresholds, cp.Expression) and outputs is None):
        raise InputError(
            "thresholds must be a CVXPY variable, and the function must have a single output. "
            "Pass cp.Variable(len(classes) - 1), and leave outputs out."
        )
    if classes is None:
        if thresholds is not None:
            raise InputError(
                "thresholds need the classes that they separate. Pass the classes too, lowest "
                "first."
            )
        return None
    given = inputs.as_array(classes, "classes")
    distinct, codes = inputs.labels(classes, given.size)
    needed = outputs or (2 if thresholds is None else thresholds.size + 1)
    if not len(distinct) == len(codes) == needed:
        raise InputError(
            f"classes has {len(codes)} labels, {len(distinct)} of them distinct, but {needed} "
            "distinct ones are needed: two, or one for each output, or one more than there are "
            "thresholds. Pass np.unique(y), and for more than two set outputs or thresholds."
        )
    return frozen(distinct[codes])
