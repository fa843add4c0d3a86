"""Multiple-kernel learning."""

import math
import operator
from dataclasses import KW_ONLY, dataclass, field
from functools import reduce
from typing import Any

from margins._base import inputs
from margins._base.errors import InputError
from margins._base.lazy import cp
from margins._formulation import Formulation, minimize
from margins._kernels.kernels import Kernel, Precomputed, checked_kernel
from margins._learners.joint import JointClassifier


@dataclass(frozen=True, eq=False, repr=False)
class MultipleKernel(JointClassifier):
    """Multiple-kernel learning: a soft margin that learns how much of each kernel to use.

    Its kernel is Σ θₖkₖ, with θ ≥ 0 and ‖θ‖ₚ ≤ 1 (Kloft, Brefeld, Sonnenburg and Zien, 2011):

        minimise    ½ (Σₖ ‖wₖ‖^q)^(2/q) + Σᵢ Cᵢ max(0, 1 − yᵢ f(xᵢ)),   where q = 2p/(p + 1)

    Here f(x) = Σₖ wₖ·φₖ(x) + b, and Cᵢ is C times the row's sample weight and its class weight. The
    solution has θ as `kernel_weights`. More than two classes have a function each, against the
    rest, and all share one θ.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    y : array of shape (n,)
        The label of each row, from two or more classes.
    kernels : list of Kernel
        The kernels to choose among, whose values should be of a like size. None is `Precomputed`.
    C : float, default 1.0
        The price of the loss. A larger C fits the training rows more closely.
    sample_weight : array of shape (n,), optional
        The weight of each row. A weight of 2 counts the row twice, and 0 leaves it out.
    fit_intercept : bool, default True
        Whether to learn b. Otherwise b = 0.
    class_weight : dict or "balanced", optional
        A weight for each label. "balanced" gives every class the same total weight.
    p : float, default 1.0
        At least 1. With p = 1 useless kernels get the weight 0, and as p grows to `numpy.inf` the
        result tends to the plain sum of the kernels.

    Examples
    --------
    >>> import margins as mg
    >>> X, y = [[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]
    >>> each_column = [mg.Linear().on([0]), mg.Linear().on([1])]
    >>> print(mg.MultipleKernel(X, y, each_column, C=0.1).solve().kernel_weights.round(2))
    [1. 0.]
    """

    kernels: Any
    _: KW_ONLY
    p: float = 1.0
    kernel: Kernel = field(init=False)
    """The sum of the `kernels`."""

    _free_intercept = False  # the parts of a sum of kernels keep their own origins

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not isinstance(self.kernels, list | tuple) or not self.kernels:
            raise InputError(
                f"kernels is {self.kernels!r}. Give a list of one or more, such as [Linear(), "
                "RBF(gamma=1)]."
            )
        kernels = tuple(map(checked_kernel, self.kernels))
        if Precomputed() in kernels:
            raise InputError("Precomputed cannot be among the kernels. Use Custom(function).")
        endless = isinstance(self.p, float) and self.p == math.inf
        p = self.p if endless else inputs.number(self.p, "p", least=1)
        self._set(kernels=kernels, kernel=reduce(operator.add, kernels), p=p)

    def _stated(self) -> Formulation:
        f = self._function(self.kernels, **self._declaration)
        hinge = cp.pos(1 - cp.multiply(self._targets, f(self.X)))
        loss = hinge if self._one_function else cp.sum(hinge, axis=1)
        q = 2 / (1 + 1 / self.p)
        size = cp.sum(f.norms) if q == 1 else cp.pnorm(f.norms, q, approx=False)
        return minimize(cp.square(size) / 2 + self._costs @ loss)
