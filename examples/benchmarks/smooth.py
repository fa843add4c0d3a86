"""Problems with smooth losses and with norms, each timed from its first expression.

A statement takes the kernel, the rows and labels of ±1, and returns (objective, constraints).
"""

import cvxpy as cp
import numpy as np
from sklearn.linear_model import LogisticRegression

import margins as mg


def logistic(kernel, X, y):
    f = mg.Function(kernel)
    return f.norm_squared / 2 + cp.sum(cp.logistic(-cp.multiply(y, f(X)))), {}


def multinomial(kernel, X, y):
    """Three classes: the positive one is split by the sign of the first column."""
    own = np.eye(3)[np.where(y > 0, np.where(X[:, 0] > 0, 2, 1), 0)]
    f = mg.Function(kernel, outputs=3, intercept=False)
    scores = f(X)
    loss = cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(own, scores), axis=1)
    return f.norm_squared / 2 + cp.sum(loss), {}


def poisson(kernel, X, y):
    """Counts that grow with the label and the first column."""
    f, counts = mg.Function(kernel), np.exp(y / 2 + np.tanh(X[:, 0])).round()
    rates = f(X)
    return f.norm_squared / 2 + cp.sum(cp.exp(rates) - cp.multiply(counts, rates)), {}


def _hinge(f, X, y):
    return cp.sum(cp.pos(1 - cp.multiply(y, f(X))))


def bounded_norm(kernel, X, y):
    f = mg.Function(kernel)
    return _hinge(f, X, y), {"radius": f.norm_squared <= len(X) / 40}


def unsquared_norm(kernel, X, y):
    f = mg.Function(kernel)
    return len(X) ** 0.5 / 4 * f.norm + _hinge(f, X, y), {}


def multiple_kernels(kernel, X, y):
    """One kernel on all the columns, and one on each half of them."""
    middle, d = X.shape[1] // 2, X.shape[1]
    f = mg.Function([kernel, kernel.on(range(middle)), kernel.on(range(middle, d))])
    return cp.square(cp.sum(f.norms)) / 2 + _hinge(f, X, y), {}


def distance_weighted(kernel, X, y):
    """The inverse of each row's margin, which a slack may add to."""
    f, slack = mg.Function(kernel), cp.Variable(len(X), nonneg=True)
    loss = cp.inv_pos(cp.multiply(y, f(X)) + slack) / 4 + slack
    return f.norm_squared / 2 + cp.sum(loss), {}


def exponential(kernel, X, y):
    f = mg.Function(kernel)
    return f.norm_squared / 2 + cp.sum(cp.exp(-cp.multiply(y, f(X)))), {}


def power(kernel, X, y):
    """Between the hinge and its square."""
    f = mg.Function(kernel)
    return f.norm_squared / 2 + cp.sum(cp.power(cp.pos(1 - cp.multiply(y, f(X))), 1.5)), {}


STATEMENTS = {
    "logistic": logistic,
    "multinomial": multinomial,
    "Poisson": poisson,
    "bounded norm": bounded_norm,
    "unsquared norm": unsquared_norm,
    "multiple kernels": multiple_kernels,
    "distance-weighted": distance_weighted,
    "exponential": exponential,
    "power 1.5": power,
}


def margins_smooth(statement, X, y, C, gamma):
    """C is the yardstick's. Each statement has its own weights."""
    objective, named = statement(mg.RBF(gamma=gamma), X, np.where(y > y.min(), 1, -1))
    return mg.minimize(objective, **named).solve(progress=False)


def margins_logistic(X, y, C, gamma=None):
    kernel = mg.Linear() if gamma is None else mg.RBF(gamma=gamma)
    return mg.Logistic(X, y, C=C, kernel=kernel).solve(progress=False)


def sklearn_logistic(solver, X, y, C):
    return LogisticRegression(C=C, solver=solver, tol=1e-6, max_iter=10_000).fit(X, y)
