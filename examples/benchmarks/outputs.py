"""Problems with several outputs or functions, each timed from its first expression.

A statement takes the kernel, the rows and C, and returns (objective, constraints). `STATEMENTS`
also has the number of outputs of each.
"""

import cvxpy as cp
import numpy as np

import margins as mg

CLASSES = 4
QUANTILES = np.array([0.1, 0.5, 0.9])


def classes_of(X, y):
    """An indicator for each class: the two labels, each split at the first column's median."""
    return np.eye(CLASSES)[2 * (y > y.min()) + (X[:, 0] > np.median(X[:, 0]))]


def crammer_singer(kernel, X, y, C):
    own, f = classes_of(X, y), mg.Function(kernel, outputs=CLASSES, intercept=False)
    scores = f(X)
    loss = cp.max(scores + 1 - own, axis=1) - cp.sum(cp.multiply(own, scores), axis=1)
    return f.norm_squared / 2 + C * cp.sum(loss), {}


def weston_watkins(kernel, X, y, C):
    own, f = classes_of(X, y), mg.Function(kernel, outputs=CLASSES)
    scores = f(X)
    lead = cp.sum(cp.multiply(own, scores), axis=1, keepdims=True) - scores
    return f.norm_squared / 2 + C * cp.sum(cp.pos(1 - lead[own == 0])), {}


def lee_lin_wahba(kernel, X, y, C):
    own, f = classes_of(X, y), mg.Function(kernel, outputs=CLASSES)
    scores = f(X)
    loss = cp.sum(cp.multiply(1 - own, cp.pos(scores + 1 / (CLASSES - 1))))
    return f.norm_squared / 2 + C * loss, {"zero_sum": cp.sum(scores, axis=1) == 0}


def privileged(kernel, X, y, C):
    """SVM+, where the slack is a function of the columns that the classifier does not see."""
    f, g, half = mg.Function(kernel), mg.Function(kernel, name="g"), X.shape[1] // 2
    margin, slack = cp.multiply(np.where(y > y.min(), 1, -1), f(X[:, :half])), g(X[:, half:])
    objective = f.norm_squared / 2 + g.norm_squared / 2 + C * cp.sum(slack)
    return objective, {"margin": margin >= 1 - slack, "nonnegative": slack >= 0}


def quantiles(kernel, X, y, C):
    """Of the first column, from the others. They may not cross at any row."""
    f = mg.Function(kernel, outputs=len(QUANTILES))
    scores, tau = f(X[:, 1:]), np.tile(QUANTILES, (len(X), 1))
    error = X[:, :1] - scores
    loss = cp.sum(cp.maximum(cp.multiply(tau, error), cp.multiply(tau - 1, error)))
    return f.norm_squared / 2 + C * loss, {"order": scores[:, :-1] <= scores[:, 1:]}


STATEMENTS = {
    "Crammer–Singer": (crammer_singer, CLASSES),
    "Weston–Watkins": (weston_watkins, CLASSES),
    "Lee–Lin–Wahba": (lee_lin_wahba, CLASSES),
    "SVM+": (privileged, 2),
    "quantiles in order": (quantiles, len(QUANTILES)),
}


def margins_outputs(statement, X, y, C, gamma=None, **limits):
    objective, named = statement(mg.Linear() if gamma is None else mg.RBF(gamma=gamma), X, y, C)
    return mg.minimize(objective, **named).solve(**limits, progress=False)
