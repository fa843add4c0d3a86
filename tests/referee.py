"""The primal and dual values of any learner, from their definitions, in extended precision.

It reads only the public parts of a problem and a solution, and shares no code with the package.
"""

import numpy as np
from scipy import sparse

import margins as mg

LONG = np.longdouble


def gram(kernel, X):
    if isinstance(kernel, mg.RBF):
        return np.exp(-LONG(kernel.gamma) * np.square(X[:, None] - X).sum(axis=2))
    if isinstance(kernel, mg.Polynomial):
        return (LONG(kernel.gamma) * (X @ X.T) + kernel.coef0) ** kernel.degree
    assert kernel == mg.Linear()
    return X @ X.T


def weights(problem):
    given = getattr(problem, "sample_weight", None)
    assert getattr(problem, "class_weight", None) is None
    return np.ones(problem.X.shape[0], LONG) if given is None else given.astype(LONG)


def bounds(problem, solution):
    """(P, D). Fails unless the solution's α is feasible, as only then is D a lower bound."""
    X = (problem.X.toarray() if sparse.issparse(problem.X) else problem.X).astype(LONG)
    weight, alpha = weights(problem), solution.alpha.astype(LONG)
    coefficients = np.zeros(len(X), LONG)
    coefficients[solution.support] = solution.dual_coef
    beta = np.sign(coefficients) * alpha
    assert np.array_equal(np.flatnonzero(alpha), solution.support)
    if isinstance(problem, mg.EnclosingBall):
        return _ball(problem, solution, X, weight, alpha)
    balanced = getattr(problem, "fit_intercept", not isinstance(problem, mg.OneClass))
    if balanced:
        assert abs(beta.sum()) <= 1e-9 * alpha.sum()
        beta -= alpha * beta.sum() / (alpha.sum() or 1)
    if problem.kernel == mg.Linear():
        # Where Σβ = 0 any origin gives the same sum, and a near one keeps its digits.
        w, implied = solution.w.astype(LONG), beta @ (X - X[0] * balanced)
        f, norm, dual_norm = X @ w + solution.b, w @ w, implied @ implied
    else:
        K = gram(problem.kernel, X)
        f, norm = K @ coefficients + solution.b, coefficients @ K @ coefficients
        dual_norm = beta @ K @ beta

    def within(caps):
        assert (alpha <= caps * (1 + 1e-12)).all()
        return caps

    if isinstance(problem, mg.OneClass):
        caps = within(weight / (problem.nu * weight.sum()))
        assert abs(beta.sum() - 1) <= 1e-9
        return norm / 2 + solution.b + caps @ np.maximum(-f, 0), -dual_norm / 2
    if isinstance(problem, mg.Regression | mg.NuRegression):
        costs, free_tube = within(problem.C * weight), isinstance(problem, mg.NuRegression)
        epsilon = solution.values["epsilon"] if free_tube else problem.epsilon
        primal = norm / 2 + costs @ np.maximum(abs(problem.y - f) - epsilon, 0)
        dual = beta @ problem.y - dual_norm / 2
        if not free_tube:
            return primal, dual - epsilon * alpha.sum()
        assert alpha.sum() <= problem.nu * costs.sum() * (1 + 1e-9)
        return primal + problem.nu * costs.sum() * epsilon, dual

    y = np.where(problem.y == problem.y.max(), 1, -1)
    assert (y * coefficients >= 0).all()
    if isinstance(problem, mg.HardMargin):
        assert (y * f).min() > 1 - 1e-6
        return norm / 2 / min((y * f).min(), 1) ** 2, alpha.sum() - dual_norm / 2
    if isinstance(problem, mg.NuMargin):
        costs, rho = within(weight / weight.sum()), solution.values["rho"]
        assert alpha.sum() >= problem.nu * (1 - 1e-9)
        return norm / 2 - problem.nu * rho + costs @ np.maximum(rho - y * f, 0), -dual_norm / 2
    costs, slack, penalty = problem.C * weight, np.maximum(1 - y * f, 0), norm / 2
    if problem.penalty == "l1":
        penalty, dual_norm, alpha = abs(w).sum(), 0, alpha / max(abs(implied).max(), 1)
    if problem.loss == "hinge":
        return penalty + within(costs) @ slack, alpha.sum() - dual_norm / 2
    assert not alpha[costs == 0].any()
    spent = (alpha[costs > 0] ** 2 / costs[costs > 0]).sum() / 4
    return penalty + costs @ slack**2, alpha.sum() - dual_norm / 2 - spent


def _ball(problem, solution, X, weight, alpha):
    caps = weight / (problem.nu * weight.sum())
    assert (alpha <= caps * (1 + 1e-12)).all()
    assert abs(alpha.sum() - 1) <= 1e-9
    alpha = alpha / alpha.sum()
    K = gram(problem.kernel, X - alpha @ X if problem.kernel == mg.Linear() else X)
    distances = K.diagonal() - 2 * K @ alpha + alpha @ K @ alpha
    radius = solution.values["radius_squared"]
    return radius + caps @ np.maximum(distances - radius, 0), alpha @ distances


def gap(problem, solution):
    """The relative gap, recomputed."""
    primal, dual = bounds(problem, solution)
    return float((primal - dual) / (max(abs(primal), abs(dual)) or 1))
