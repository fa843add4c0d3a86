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
    coefficients = np.zeros((len(X), *solution.dual_coef.shape[1:]), LONG)
    coefficients[solution.support] = solution.dual_coef
    others = {mg.Ranking: _ranking, mg.Ordinal: _ordinal, mg.CrammerSinger: _crammer_singer}
    if type(problem) in others:
        return others[type(problem)](problem, solution, X, problem.C * weight, coefficients)
    beta = np.sign(coefficients) * alpha
    assert np.array_equal(np.flatnonzero(alpha), solution.support)
    if isinstance(problem, mg.EnclosingBall):
        return _ball(problem, solution, X, weight, alpha)
    free_intercept = getattr(problem, "fit_intercept", not isinstance(problem, mg.OneClass))
    if free_intercept:
        # With a free tube, β is the difference of α and α*, which together sum to νCn.
        hidden = problem.nu * problem.C * weight.sum() if type(problem) is mg.NuRegression else 0
        assert abs(beta.sum()) <= 1e-9 * alpha.sum() + np.finfo(float).eps * hidden
        beta -= alpha * beta.sum() / (alpha.sum() or 1)
    if problem.kernel == mg.Linear():
        # Where Σβ = 0 any origin gives the same sum, and a near one keeps its digits.
        w, implied = solution.w.astype(LONG), beta @ (X - X[0] * free_intercept)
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
    if isinstance(problem, mg.Quantile):
        costs, error = problem.C * weight, problem.y - f
        within(costs * np.where(coefficients > 0, problem.tau, 1 - problem.tau))
        loss = costs @ np.maximum(problem.tau * error, (problem.tau - 1) * error)
        return norm / 2 + loss, beta @ problem.y - dual_norm / 2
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


def _function(problem, solution, X, coefficients, beta, origin=0):
    """The model's scores and ‖w‖², and ‖Σ βᵢφ(xᵢ)‖², for a learner with no intercept."""
    if problem.kernel == mg.Linear():
        w = solution.w.astype(LONG)
        return X @ w, np.square(w).sum(), np.square((X - origin).T @ beta).sum()
    K = gram(problem.kernel, X)
    scores = K @ coefficients
    return scores, (coefficients * scores).sum(), (beta * (K @ beta)).sum()


def _ranking(problem, solution, X, _, coefficients):
    """The pairs form a forest in which a row follows its parent, so β tells each pair's α."""
    beta, left, total = np.zeros_like(coefficients), coefficients.copy(), 0
    assert len(set(problem.pairs.max(axis=1))) == len(problem.pairs)
    for pair in sorted(problem.pairs.tolist(), key=max, reverse=True):
        alpha = left[pair[0]] if pair[0] > pair[1] else -left[pair[1]]
        change = np.array([1, -1]) * np.clip(alpha, 0, problem.C)
        left[pair] -= change
        beta[pair] += change
        total += change[0]
    f, norm, dual_norm = _function(problem, solution, X, coefficients, beta, X[0])
    loss = np.maximum(1 - f[problem.pairs[:, 0]] + f[problem.pairs[:, 1]], 0).sum()
    return norm / 2 + problem.C * loss, total - dual_norm / 2


def _ordinal(problem, solution, X, costs, coefficients):
    """β = α* − α. Each threshold's balance tells how much more the next level has of both."""
    theta, levels = solution.values["thresholds"].astype(LONG), np.unique(problem.y[costs > 0])
    order = np.concatenate([[0], solution.multipliers.get("order", []), [0]])
    size, total, below = abs(coefficients).sum() + order.sum(), 0, 0
    assert order.min() >= 0
    assert (abs(coefficients) <= costs * (1 + 1e-9)).all()
    for k, level in enumerate(levels):
        own, room = coefficients[problem.y == level], costs[problem.y == level].sum()
        above = below - order[k] + order[k - 1] if k else 0
        both, room = above - own.clip(0).sum(), (room - abs(own).sum()) * (0 < k < len(theta))
        assert -1e-8 * size <= both <= room + 1e-8 * size
        below = above - own.sum()
        total += above + below * (k < len(theta))
    beta = coefficients - abs(coefficients) * coefficients.sum() / (abs(coefficients).sum() or 1)
    f, norm, dual_norm = _function(problem, solution, X, coefficients, beta, X[0])
    assert (np.diff(theta) >= -1e-7 * (1 + abs(theta).max())).all()
    ends = np.concatenate([[-np.inf], theta, [np.inf]])
    place = np.searchsorted(levels, problem.y).clip(max=len(theta))
    loss = np.maximum(1 + f - ends[place + 1], 0) + np.maximum(1 - f + ends[place], 0)
    return norm / 2 + costs @ loss, total - dual_norm / 2


def _crammer_singer(problem, solution, X, costs, coefficients):
    """A row's βₖ is −αₖ for each other class, and Σ αₖ ≤ Cᵢ for its own."""
    own = problem.y[:, None] == np.unique(problem.y[costs > 0])
    alpha = np.maximum(-coefficients, 0) * ~own
    sums = alpha.sum(axis=1)
    assert (sums <= costs * (1 + 1e-9)).all()
    beta = own * sums[:, None] - alpha
    f, norm, dual_norm = _function(problem, solution, X, coefficients, beta)
    loss = (f + ~own).max(axis=1) - (f * own).sum(axis=1)
    return norm / 2 + costs @ loss, sums.sum() - dual_norm / 2


def gap(problem, solution):
    """The relative gap, recomputed."""
    primal, dual = bounds(problem, solution)
    return float((primal - dual) / (max(abs(primal), abs(dual)) or 1))
