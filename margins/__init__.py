"""Support vector machines that show their work.

Each learner is an optimization problem that you can read, edit and solve, and each answer carries
a certificate of how close to optimal it is.
"""

import importlib
from typing import Any

from margins._base.errors import MarginsError, MarginsWarning, NotSeparableError
from margins._base.kernels import RBF, Custom, Linear, Polynomial, Precomputed, Sigmoid
from margins._base.version import VERSION as __version__
from margins._formulation.formulation import Formulation
from margins._model.model import Model
from margins._problems.enclosing_ball import EnclosingBall
from margins._problems.hard_margin import HardMargin
from margins._problems.nu_margin import NuMargin
from margins._problems.nu_regression import NuRegression
from margins._problems.one_class import OneClass
from margins._problems.regression import Regression
from margins._problems.soft_margin import SoftMargin
from margins._solution import Solution

__all__ = [
    "RBF",
    "Custom",
    "EnclosingBall",
    "Formulation",
    "HardMargin",
    "Linear",
    "MarginsError",
    "MarginsWarning",
    "Model",
    "NotSeparableError",
    "NuMargin",
    "NuRegression",
    "OneClass",
    "Polynomial",
    "Precomputed",
    "Regression",
    "Sigmoid",
    "SoftMargin",
    "Solution",
    "__version__",
]

_ON_FIRST_USE = {
    "compare": "_analysis.comparison",
    "exact": "_analysis.exact",
    "verify": "_analysis.verification",
    "leave_one_out": "_analysis.leave_one_out",
    "explain": "_explanation.explanation",
    "Multiclass": "_multiclass",
    "cluster": "_clustering",
    "LinearClassifier": "_baselines",
    "random_linear_classifier": "_baselines",
    "error_rate": "_baselines",
    "evaluate": "_selection.evaluation",
    "cross_validate": "_selection.cross_validation",
    "tune": "_selection.tuning",
    "load": "_model.model",
    "read_libsvm": "_io.libsvm_data",
    "read_libsvm_files": "_io.libsvm_data",
    "write_libsvm": "_io.libsvm_data",
    "read_libsvm_model": "_io.libsvm_model",
    "write_libsvm_model": "_io.libsvm_model",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'margins' has no attribute {name!r}")
    return getattr(importlib.import_module(f"margins.{_ON_FIRST_USE[name]}"), name)
