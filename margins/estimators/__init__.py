"""scikit-learn's SVM estimators, with its parameters and attributes, solved and certified here.

Each also has `solution_`, with the certificate, and `model_`, which can be saved.
docs/migrating.md lists the differences.
"""

from margins.estimators._callables import OnFrames
from margins.estimators._linear import LinearSVC, LinearSVR
from margins.estimators._summary import SolutionSummary
from margins.estimators._svc import SVC, NuSVC
from margins.estimators._svr_and_one_class import SVR, NuSVR, OneClassSVM
from margins.estimators._wrappers import WRAPPERS, classifier, from_model, regressor
from margins.pickles import register

register(SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, *WRAPPERS)
register(OnFrames, SolutionSummary)

__all__ = [
    "SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM",
    "classifier", "from_model", "regressor",
]  # fmt: skip
