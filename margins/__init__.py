"""Support vector machines that show their work.

Each learner is an optimization problem that you can read, edit and solve, and each answer carries
a certificate of how close to optimal it is.

Examples
--------
>>> import margins as mg
>>> solution = mg.HardMargin([[0, 0], [2, 2], [3, 3]], ["no", "yes", "yes"]).solve()
>>> solution.status, solution.support.tolist()
('optimal', [0, 1])
>>> solution.predict([[0, 1], [2, 3]]).tolist()
['no', 'yes']
"""

from margins import pickles
from margins._analysis.comparison import compare
from margins._analysis.exact import exact
from margins._analysis.explanation.explanation import explain
from margins._analysis.leave_one_out import leave_one_out
from margins._analysis.path.path import path
from margins._analysis.verification import verify
from margins._base.errors import InputError, MarginsError, MarginsWarning, NotSeparableError
from margins._base.version import VERSION as __version__
from margins._formulation import Formulation, minimize
from margins._io.libsvm_data import read_libsvm, read_libsvm_files, write_libsvm
from margins._io.libsvm_model import read_libsvm_model, write_libsvm_model
from margins._kernels.kernels import (
    RBF,
    Custom,
    Kernel,
    Linear,
    Mapped,
    Polynomial,
    Precomputed,
    Sigmoid,
)
from margins._learners.baselines import LinearClassifier, random_linear_classifier
from margins._learners.clustering import cluster
from margins._learners.enclosing_ball import EnclosingBall
from margins._learners.hard_margin import HardMargin
from margins._learners.joint import CrammerSinger, Ordinal
from margins._learners.logistic import Logistic
from margins._learners.multiclass import Multiclass
from margins._learners.multiple_kernel import MultipleKernel
from margins._learners.nu_margin import NuMargin
from margins._learners.nu_regression import NuRegression
from margins._learners.one_class import OneClass
from margins._learners.quantile import Quantile
from margins._learners.ranking import Ranking
from margins._learners.regression import Regression
from margins._learners.soft_margin import SoftMargin
from margins._model.model import Model, load
from margins._modelling.function import Function
from margins._report import report
from margins._selection.cross_validation import cross_validate
from margins._selection.evaluation import error_rate, evaluate
from margins._selection.tuning import tune
from margins._solution import Solution

# A Multiclass solution holds the class of its learner, and so may an estimator.
pickles.register(HardMargin, SoftMargin, NuMargin, Multiclass, CrammerSinger, Ordinal)
pickles.register(Regression, NuRegression, Quantile, Ranking, Logistic, MultipleKernel)

__all__ = [
    "RBF",
    "CrammerSinger",
    "Custom",
    "EnclosingBall",
    "Formulation",
    "Function",
    "HardMargin",
    "InputError",
    "Kernel",
    "Linear",
    "LinearClassifier",
    "Logistic",
    "Mapped",
    "MarginsError",
    "MarginsWarning",
    "Model",
    "Multiclass",
    "MultipleKernel",
    "NotSeparableError",
    "NuMargin",
    "NuRegression",
    "OneClass",
    "Ordinal",
    "Polynomial",
    "Precomputed",
    "Quantile",
    "Ranking",
    "Regression",
    "Sigmoid",
    "SoftMargin",
    "Solution",
    "__version__",
    "cluster",
    "compare",
    "cross_validate",
    "error_rate",
    "evaluate",
    "exact",
    "explain",
    "leave_one_out",
    "load",
    "minimize",
    "path",
    "random_linear_classifier",
    "read_libsvm",
    "read_libsvm_files",
    "read_libsvm_model",
    "report",
    "tune",
    "verify",
    "write_libsvm",
    "write_libsvm_model",
]  # fmt: skip
