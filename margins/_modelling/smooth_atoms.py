"""Catching the smooth losses in a term of the objective, before CVXPY turns them into cones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Mask
from margins._base.lazy import cp
from margins._form import losses
from margins._form.losses import Loss
from margins._modelling.lazy import trees


@dataclass(frozen=True, eq=False)
class Caught:
    """The term has the variable `value` in place of ℓ(u), and `link` says that `argument` is u."""

    loss: Loss
    argument: Any
    value: Any
    link: Any

    def cones(self, priced: Mask) -> list[Any]:
        """ℓ(argument) ≤ value, for a conic solver. `priced` marks the entries that have a weight.

        Another entry's exponential could fall for ever at no cost, as if there were no minimiser.
        """
        if priced.all() or not isinstance(self.loss, losses.Logistic | losses.Exponential):
            return [self.loss.in_cvxpy(self.argument) <= self.value]
        argument, value = (cp.vec(each, order="F") for each in (self.argument, self.value))
        return [self.loss.in_cvxpy(argument[priced]) <= value[priced]] if priced.any() else []


class Catcher:
    """Rewrites one term. `constraints` are those of the domains, beside each loss's `link`."""

    def __init__(self) -> None:
        self.caught: list[Caught] = []
        self.constraints: list[Any] = []

    def rewritten(self, node: Any) -> Any:
        """The node without the smooth losses that only linear functions part from its root."""
        if not node.args or node.is_affine():
            return node
        if node.is_atom_affine():
            parts = [self.rewritten(part) for part in node.args]
            same = all(new is old for new, old in zip(parts, node.args, strict=True))
            return node if same else node.copy(parts)
        rule = getattr(self, f"_{trees.kind(node)}", None)
        found = None if rule is None else rule(node, *node.args)
        return node if found is None else found

    def _of(self, loss: Loss, u: Any) -> Any:
        argument, value = cp.Variable(u.shape), cp.Variable(u.shape)
        self.caught.append(Caught(loss, argument, value, u - argument == 0))
        return value

    # One rule for each of CVXPY's functions, under its name. None leaves the function to the cones.

    def _logistic(self, node: Any, x: Any) -> Any:
        return self._of(losses.Logistic(), x)

    def _exp(self, node: Any, x: Any) -> Any:
        return self._of(losses.Exponential(), x)

    def _log(self, node: Any, x: Any) -> Any:
        return -self._of(losses.NegativeLog(), -x)

    def _log1p(self, node: Any, x: Any) -> Any:
        return self._log(node, 1 + x)

    def _entr(self, node: Any, x: Any) -> Any:
        return -self._of(losses.NegativeEntropy(), x)

    def _rel_entr(self, node: Any, x: Any, y: Any) -> Any:
        """x log x − x log y, where one of the two is known."""
        x, y = (
            cp.broadcast_to(part, node.shape) if part.shape != node.shape else part
            for part in (x, y)
        )
        if y.is_constant() and np.min(y.value) > 0:
            return -self._entr(node, x) - cp.multiply(np.log(y.value), x)
        if x.is_constant() and np.min(x.value) >= 0:
            if not np.all(x.value):  # a loss of weight 0 does not keep its argument in its domain
                self.constraints.append(y >= 0)
            return -cp.entr(x).value - cp.multiply(x.value, self._log(node, y))
        return None

    def _kl_div(self, node: Any, x: Any, y: Any) -> Any:
        entropy = self._rel_entr(node, x, y)
        return None if entropy is None else entropy - x + y

    def _power(self, node: Any, x: Any) -> Any:
        p, name = float(node.p.value), trees.kind(x)
        if p in (0, 1, 2):
            return None
        if p < 1:
            return -np.sign(p) * self._of(losses.FractionalPower(p), -x)
        if name == "abs" and x.args[0].is_affine():
            return self._of(losses.Power(p, symmetric=True), x.args[0])
        pair = name == "maximum" and len(x.args) == 2 and x.args[0].shape == x.shape
        if pair and x.args[1].is_constant() and x.args[1].is_zero():
            return self._of(losses.Power(p), x.args[0])
        if x.is_nonneg():
            return self._of(losses.Power(p), x)
        if trees.has_domain(node):
            self.constraints.append(x >= 0)
            return self._of(losses.Power(p), x)
        return self._of(losses.Power(p, symmetric=True), x)

    def _log_sum_exp(self, node: Any, x: Any) -> Any:
        """It is the least, over t, of t + Σ exp(x − t) − 1. In the dual, t gives a sum to hold."""
        t = cp.Variable(node.shape)
        if node.axis is None:
            return t + cp.sum(self._exp(node, x - cp.sum(t))) - 1
        if x.ndim != 2:
            return None
        axis, flat = node.axis % 2, cp.vec(t, order="F")
        shared = cp.hstack([flat] * x.shape[1]) if axis else flat[np.arange(x.size) // x.shape[0]]
        each = self._exp(node, cp.vec(x, order="F") - shared)
        sums = cp.sum(cp.reshape(each, x.shape, order="F"), axis=axis, keepdims=node.keepdims)
        return t + sums - 1
