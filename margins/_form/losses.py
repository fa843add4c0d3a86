"""Smooth convex losses ℓ(u) of one number, each with its conjugate ℓ*(v) = max over u of uv − ℓ(u).

A loss c·ℓ(u) in the primal gives the dual one multiplier α, which costs c·ℓ*(α/c). At the optimum
α = c·ℓ′(u).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from margins._base.arrays import Floats
from margins._base.lazy import cp


class Loss(ABC):
    """NumPy's warnings are off in these methods, and an overflow may give infinity."""

    slopes = (0.0, math.inf)
    """The least and the greatest ℓ′, between which ℓ* is defined."""
    vanishes = False
    """Whether ℓ′ is 0 on a whole ray, so that many rows are no support vectors."""

    @abstractmethod
    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """ℓ, ℓ′ and ℓ″. Outside its domain ℓ is infinite, and ℓ′ is the nearer of `slopes`."""

    @abstractmethod
    def argument(self, v: Floats) -> Floats:
        """The u at which ℓ′(u) = v. It is also the slope of ℓ*."""

    @abstractmethod
    def conjugate(self, v: Floats) -> Floats:
        """ℓ*(v)"""

    @abstractmethod
    def in_cvxpy(self, u: Any) -> Any:
        """ℓ(u), for each entry of a CVXPY expression."""

    @abstractmethod
    def conjugate_in_cvxpy(self, v: Any) -> Any:
        """ℓ*(v), for each entry of a CVXPY expression."""

    @abstractmethod
    def formula(self, v: str) -> tuple[float, str]:
        """ℓ*(v) as a number times a printed formula in the symbol v. A sum is in brackets."""


def _raised(v: str, power: float) -> str:
    base = f"({v})" if {"*", "′"} & set(v) else v
    return f"√{v}" if power == 0.5 else f"{base}^{{{power:g}}}".replace("-", "−")


def _x_log_x(x: Floats) -> Floats:
    return np.asarray(x * np.log(np.maximum(x, 1e-300)))


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + eᵘ)"""

    slopes = (0.0, 1.0)

    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        small = np.exp(-np.abs(u))
        larger = 1 / (1 + small)
        smaller = small * larger
        return (
            np.maximum(u, 0) + np.log1p(small),
            np.where(u > 0, larger, smaller),
            smaller * larger,
        )

    def argument(self, v: Floats) -> Floats:
        return np.asarray(np.log(v / (1 - v)))

    def conjugate(self, v: Floats) -> Floats:
        return np.asarray(_x_log_x(v) + (1 - v) * np.log1p(-np.minimum(v, 1 - 1e-16)))

    def in_cvxpy(self, u: Any) -> Any:
        return cp.logistic(u)

    def conjugate_in_cvxpy(self, v: Any) -> Any:
        return -cp.entr(v) - cp.entr(1 - v)

    def formula(self, v: str) -> tuple[float, str]:
        return 1.0, f"[{v} log {v} + (1 − {v}) log(1 − {v})]"


@dataclass(frozen=True)
class Exponential(Loss):
    """eᵘ"""

    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        return (np.exp(u),) * 3

    def argument(self, v: Floats) -> Floats:
        return np.log(v)

    def conjugate(self, v: Floats) -> Floats:
        return _x_log_x(v) - v

    def in_cvxpy(self, u: Any) -> Any:
        return cp.exp(u)

    def conjugate_in_cvxpy(self, v: Any) -> Any:
        return -cp.entr(v) - v

    def formula(self, v: str) -> tuple[float, str]:
        return 1.0, f"[{v} log {v} − {v}]"


@dataclass(frozen=True)
class NegativeEntropy(Loss):
    """u log u, for u ≥ 0"""

    slopes = (-math.inf, math.inf)

    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        x = np.maximum(u, 1e-300)
        slope = np.where(u < 0, -np.inf, np.log(x) + 1)
        return np.where(u < 0, np.inf, _x_log_x(x)), slope, 1 / x

    def argument(self, v: Floats) -> Floats:
        return np.exp(v - 1)

    conjugate = argument

    def in_cvxpy(self, u: Any) -> Any:
        return -cp.entr(u)

    def conjugate_in_cvxpy(self, v: Any) -> Any:
        return cp.exp(v - 1)

    def formula(self, v: str) -> tuple[float, str]:
        return 1.0, f"exp({v} − 1)"


@dataclass(frozen=True)
class NegativeLog(Loss):
    """−log(−u), for u < 0"""

    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        slope = 1 / (np.maximum(-u, 0.0) + 0.0)
        return np.log(slope), slope, slope**2

    def argument(self, v: Floats) -> Floats:
        return -1 / v

    def conjugate(self, v: Floats) -> Floats:
        return -1 - np.log(v)

    def in_cvxpy(self, u: Any) -> Any:
        return -cp.log(-u)

    def conjugate_in_cvxpy(self, v: Any) -> Any:
        return -1 - cp.log(v)

    def formula(self, v: str) -> tuple[float, str]:
        return -1.0, f"[1 + log {v}]"


@dataclass(frozen=True)
class Power(Loss):
    """max(u, 0)ᵖ, or |u|ᵖ if it is `symmetric`, for p > 1"""

    p: float
    symmetric: bool = False

    @property
    def vanishes(self) -> bool:  # type: ignore[override]
        return not self.symmetric

    @property
    def slopes(self) -> tuple[float, float]:  # type: ignore[override]
        return -math.inf if self.symmetric else 0.0, math.inf

    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        p, x = self.p, np.abs(u) if self.symmetric else np.maximum(u, 0.0)
        rate = x ** (p - 1)
        return x * rate, p * np.sign(u) * rate, p * (p - 1) * rate / np.maximum(x, 1e-300)

    def argument(self, v: Floats) -> Floats:
        return np.asarray(np.sign(v) * np.abs(v / self.p) ** (1 / (self.p - 1)))

    def conjugate(self, v: Floats) -> Floats:
        return np.asarray((self.p - 1) * np.abs(v / self.p) ** (self.p / (self.p - 1)))

    def in_cvxpy(self, u: Any) -> Any:
        return cp.power(cp.abs(u) if self.symmetric else cp.pos(u), self.p)

    def conjugate_in_cvxpy(self, v: Any) -> Any:
        return (self.p - 1) * cp.power(cp.abs(v / self.p), self.p / (self.p - 1))

    def formula(self, v: str) -> tuple[float, str]:
        power = self.p / (self.p - 1)
        return (self.p - 1) / self.p**power, _raised(f"|{v}|" if self.symmetric else v, power)


@dataclass(frozen=True)
class FractionalPower(Loss):
    """(−u)ᵖ for p < 0, or −(−u)ᵖ for 0 < p < 1, where u ≤ 0: as 1/x and −√x are in x = −u"""

    p: float

    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        p, x = self.p, np.maximum(-u, 0.0) + 0.0
        slope = abs(p) * x ** (p - 1)
        return np.where(u > 0, np.inf, -np.sign(p) * x**p), slope, (1 - p) * slope / x

    def argument(self, v: Floats) -> Floats:
        return np.asarray(-((v / abs(self.p)) ** (1 / (self.p - 1))))

    def conjugate(self, v: Floats) -> Floats:
        factor, power = self._conjugate
        return np.asarray(factor * v**power)

    def in_cvxpy(self, u: Any) -> Any:
        return -np.sign(self.p) * cp.power(-u, self.p)

    def conjugate_in_cvxpy(self, v: Any) -> Any:
        factor, power = self._conjugate
        return factor * cp.power(v, power)

    def formula(self, v: str) -> tuple[float, str]:
        factor, power = self._conjugate
        return factor, _raised(v, power)

    @property
    def _conjugate(self) -> tuple[float, float]:
        """ℓ*(v) is the first times v to the power of the second."""
        p = self.p
        return (1 - p) / p * abs(p) ** (1 / (1 - p)), p / (p - 1)
