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
    """The soft margin with the kernel Σ θₖkₖ, where θ is learnt too, with θ ≥ 0 and ‖θ‖ₚ ≤ 1.

        minimise    ½ (Σₖ ‖wₖ‖^q)^(2/q) + Σᵢ Cᵢ max(0, 1 − yᵢ f(xᵢ)),   where q = 2p/(p + 1)

    and f(x) = Σₖ wₖ·φₖ(x) + b (Kloft, Brefeld, Sonnenburg and Zien, 2011). θ is the solution's
    `kernel_weights`. With p = 1 it drops kernels, and as p grows it tends to their plain sum.

    More than two classes have a function each, against the rest, and all share one θ. Cᵢ is C times
    the row's sample weight and its class weight.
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
