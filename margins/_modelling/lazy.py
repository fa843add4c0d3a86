"""The modules that load CVXPY, and so are themselves loaded on first need."""

from typing import TYPE_CHECKING

from margins._base.lazy import OnDemand

__all__ = ["trees", "unsized"]

if TYPE_CHECKING:
    from margins._modelling import trees, unsized
else:
    trees = OnDemand("margins._modelling.trees")
    unsized = OnDemand("margins._modelling.unsized")
