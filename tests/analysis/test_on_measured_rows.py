"""Every learner and kernel, on random real data, through all that shows or keeps an answer."""

import contextlib
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel

import margins as mg
from margins import plot

KERNELS = {
    "linear": mg.Linear(),
    "polynomial": mg.Polynomial(2, gamma=0.7, coef0=1.3),
    "rbf": mg.RBF(gamma=0.8),
    "sigmoid": mg.Sigmoid(gamma=0.3),
    "precomputed": mg.Precomputed(),
    "custom": mg.Custom(laplacian_kernel),
    "mapped": mg.Mapped(lambda x: [*x, x[0] * x[-1]]),
    "arithmetic": (mg.Linear() + 1) ** 2 + 0.5 * mg.Linear().on([0]),
}
# Each takes the rows, a measured quantity t, and a kernel.
LEARNERS = {
    "hard": lambda X, t, **k: mg.HardMargin(X, t > 0, **k),
    "soft": lambda X, t, **k: mg.SoftMargin(X, np.where(t > 0, "a", "b"), C=2.7, **k),
    "weighted": lambda X, t, **k: mg.SoftMargin(X, t > 0, sample_weight=t**2, **k),
    "squared": lambda X, t, **k: mg.SoftMargin(X, t > 0, loss="squared_hinge", **k),
    "l1": lambda X, t, **k: mg.SoftMargin(X, t > 0, penalty="l1", C=3.1),
    "no intercept": lambda X, t, **k: mg.SoftMargin(X, t > 0, fit_intercept=False, **k),
    "one label": lambda X, t, **k: mg.SoftMargin(X, 0 * t - 1, fit_intercept=False, **k),
    "nu": lambda X, t, **k: mg.NuMargin(X, t > 0, nu=0.6, **k),
    "regression": lambda X, t, **k: mg.Regression(X, t, **k),
    "nu regression": lambda X, t, **k: mg.NuRegression(X, t, **k),
    "quantile": lambda X, t, **k: mg.Quantile(X, t, tau=0.8, **k),
    "one class": lambda X, t, **k: mg.OneClass(X, **k),
    "ball": lambda X, t, **k: mg.EnclosingBall(X, **k),
    "ranking": lambda X, t, **k: mg.Ranking(X, np.argwhere(t[:, None] > t)[::3], **k),
    "ordinal": lambda X, t, **k: mg.Ordinal(X, t.argsort().argsort() * 3 // len(t), **k),
    "crammer singer": lambda X, t, **k: mg.CrammerSinger(X, t.argsort().argsort() % 3, **k),
}
# Each learner meets the linear kernel and one other, and each kernel two learners or more.
OTHERS = list(KERNELS)[1:]
CASES = [
    (learner, kernel, seed)
    for seed, learner in enumerate(LEARNERS)
    for kernel in ("linear", OTHERS[seed % 7])
]


def measured(learner, kernel, seed):
    random = np.random.default_rng([seed, list(KERNELS).index(kernel)])
    n, d = random.choice([4, 7, 12, 40]), random.choice([1, 2, 2, 5])
    X = random.standard_normal((n, d)) + random.uniform(0, 2, d)
    t = X[:, 0] + (0 if learner == "hard" else 0.5) * random.standard_normal(n)
    rows = laplacian_kernel(X) if kernel == "precomputed" else X
    rows = sparse.csr_array(rows) if kernel in ("linear", "rbf") and seed % 3 == 0 else rows
    return LEARNERS[learner](rows, t - np.median(t), kernel=KERNELS[kernel])


@pytest.mark.parametrize(("learner", "kernel", "seed"), CASES)
def test_an_answer_is_shown_checked_and_kept_or_refused_in_words(learner, kernel, seed, tmp_path):
    warnings.simplefilter("ignore", mg.MarginsWarning)
    problem = measured(learner, kernel, seed)
    solution = problem.solve(allow_indefinite=kernel == "sigmoid")
    text = mg.explain(problem, solution)
    assert all((str(text), text.latex(), text._repr_markdown_()))
    if kernel != "sigmoid":
        assert "optimal." in str(text)[-20:]
        assert mg.verify(problem, solution).ok
        assert mg.compare(problem.primal().solve(), solution).agree
    if problem.X.shape[1] <= 2:
        assert plot.boundary(problem, solution, ax=Figure().subplots()).has_data()
    if problem.kernel in (KERNELS["custom"], KERNELS["mapped"]):
        with pytest.raises(mg.MarginsError, match="saved"):
            solution.model.save(tmp_path / "model")
    else:
        solution.model.save(tmp_path / "model")
        f = mg.load(tmp_path / "model").decision_function(problem.X)
        assert_allclose(f, solution.decision_function(problem.X), rtol=0, atol=0)

    # What only some learners and kernels have.
    guess = np.random.default_rng(seed).standard_normal(problem.X.shape[1])
    for call in [
        lambda: mg.verify(problem, w=guess, b=0.3),
        lambda: mg.verify(problem, alpha=solution.alpha.round(2), decimals=2),
        lambda: mg.verify(problem, support=[0, 1], margin=0.4),
        lambda: mg.exact(problem) if problem.X.shape[0] < 10 else None,
        lambda: mg.leave_one_out(problem) if problem.X.shape[0] < 10 else None,
        lambda: plot.path(mg.path(problem), ax=Figure().subplots()),
        lambda: plot.margins(problem, solution, ax=Figure().subplots()),
        lambda: plot.hulls(problem, ax=Figure().subplots()),
        lambda: plot.convergence(solution, ax=Figure().subplots()),
    ]:
        with contextlib.suppress(mg.MarginsError):
            repr(call())
