"""General forms built by hand, and Clarabel's optimum of the same problems stated densely."""

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import margins as mg
from margins._driver.plan import solve_form
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._form.form import FunctionAtoms, general_form
from margins._kernels.gram import Gram


def solved(form, route=None, **settings):
    """(status, certified answer, steps)"""
    with Run(Settings(progress=False, **settings)).active() as run:
        certified = solve_form(form, None, run, route)
    return run.status(certified.certificate), certified, run.steps


def gram(X, gamma):
    """The linear kernel where gamma is None."""
    return Gram(mg.Linear() if gamma is None else mg.RBF(gamma=gamma), X, free_intercept=False)


def features(X, gamma):
    """Rows whose dot products are the kernel's values."""
    if gamma is None:
        return X
    values, vectors = np.linalg.eigh(np.exp(-gamma * cdist(X, X, "sqeuclidean")))
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, values > 1e-13]


def optimum(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return problem.value


def picks(points, n):
    """A row for each of these points, and an empty one for −1."""
    used = np.flatnonzero(points >= 0)
    return sparse.csr_array((np.ones(len(used)), (used, points[used])), (len(points), n))


def ranking(X, pairs, gamma, C=1.0):
    A, ones = picks(pairs[:, 0], len(X)) - picks(pairs[:, 1], len(X)), np.ones(len(pairs))
    return general_form([FunctionAtoms(gram(X, gamma), A)], -ones, 0 * ones, C * ones)


def ordinal(X, level, gamma, C=1.0):
    """A group for each threshold. The order of two of them is a null variable in either group."""
    top = level.max()
    above, below, order = np.flatnonzero(level > 0), np.flatnonzero(level < top), np.arange(top - 1)
    points = np.concatenate([above, below, np.full(2 * len(order), -1)])
    sign = np.repeat([1.0, -1.0, -1.0, 1.0], [len(above), len(below), len(order), len(order)])
    cap, n = np.where(points >= 0, C, np.inf), len(above) + len(below)
    return general_form(
        [FunctionAtoms(gram(X, gamma), picks(points, len(X)))],
        -sign * (points >= 0),
        np.minimum(sign * cap, 0),
        np.maximum(sign * cap, 0),
        group=np.concatenate([level[above] - 1, level[below], order + 1, order]),
        sums=np.zeros(top),
        E=picks(n + order, len(points)) + picks(n + len(order) + order, len(points)),
    )


def crammer_singer(X, label, gamma, C=1.0):
    """A group for each row. Class k's atom is φ(x) in the label's function less φ(x) in its own."""
    n, count = len(X), label.max() + 1
    row, own = np.divmod(np.arange(n * count), count)
    shared = gram(X, gamma)
    parts = [
        FunctionAtoms(
            shared, sparse.diags_array(1.0 * (label[row] == k) - (own == k)) @ picks(row, n)
        )
        for k in range(count)
    ]
    box = np.zeros(len(row)), np.full(len(row), np.inf)
    return general_form(parts, -1.0 * (own != label[row]), *box, group=row, sums=np.full(n, C))


def fair(X, y, protected, limit, gamma, C=1.0):
    """The hinge, where the mean scores inside and outside a set of rows differ by at most limit."""
    difference = protected / protected.sum() - ~protected / (~protected).sum()
    A = sparse.vstack([sparse.eye_array(len(X)), difference[None], -difference[None]])
    lo, hi = np.append(np.minimum(C * y, 0), [0, 0]), np.append(np.maximum(C * y, 0), [np.inf] * 2)
    group = np.append(np.zeros(len(X), int), [-1, -1])
    p = np.append(-y, [limit, limit])
    return general_form([FunctionAtoms(gram(X, gamma), A)], p, lo, hi, group=group, sums=[0])


def privileged(X, hidden, y, gamma, C=1.0, weight=1.0):
    """SVM+, in y∘α and δ ≥ 0. The slack's function has the coefficients (α + δ − C)/weight."""
    n, ones = len(X), np.ones(len(X))
    own = picks(np.append(np.arange(n), np.full(n + 1, -1)), n)
    slack = sparse.vstack([sparse.diags_array(1.0 * y), sparse.eye_array(n), -C * ones[None]])
    return general_form(
        [
            FunctionAtoms(gram(X, gamma), own),
            FunctionAtoms(gram(hidden, gamma), slack / np.sqrt(weight)),
        ],
        np.append(-y, np.zeros(n + 1)),
        np.concatenate([np.where(y > 0, 0, -np.inf), 0 * ones, [1]]),
        np.concatenate([np.where(y > 0, np.inf, 0), np.inf * ones, [1]]),
        group=np.append(np.zeros(n, int), np.full(n + 1, -1)),
        sums=[0],
        E=np.concatenate([y, ones, [0]])[None],
        e=[n * C],
    )


def random_form(seed, *, size=None, groups=None, equalities=None, linear=None):
    """(a feasible, bounded form with a bit of everything, a function that asks Clarabel)"""
    random = np.random.default_rng(seed)
    m = size or int(random.integers(5, 70))
    linear = random.random() < 0.4 if linear is None else linear
    parts, blocks = [], []
    for _ in range(random.integers(1, 3)):
        X = random.standard_normal((random.integers(3, min(m, 100)), random.integers(1, 6)))
        gamma = None if linear or random.random() < 0.2 else 10 ** random.uniform(-1, 0.5)
        A = picks(random.integers(-1, len(X), m), len(X)).toarray()
        if random.random() < 0.6:
            A *= random.standard_normal((m, 1))
            A -= picks(random.integers(-len(X), len(X), m), len(X)).toarray()
            A[random.integers(m)] = random.standard_normal(len(X)) / np.sqrt(len(X))
        parts.append(FunctionAtoms(gram(X, gamma), sparse.csr_array(A)))
        blocks.append(A @ features(X, gamma))
    atoms, C = np.hstack(blocks), 10 ** random.uniform(-1, 1.5)
    lo = C * random.choice([-1, -0.3, 0, 0, 0.5], m)
    hi = lo + C * random.choice([0, 1, 1, 1, 1, 1, 2], m)
    inside = lo + (hi - lo) * random.choice([0, 0.3, 0.6, 1], m)
    d = random.random(m) * (random.random(m) < random.choice([0, 0, 0.3, 1]))
    endless = random.random((2, m)) < random.choice([0, 0.1, 0.4])
    lo, hi = np.where(endless[0], -np.inf, lo), np.where(endless[1], np.inf, hi)
    count = random.choice([0, 1, 2, m // 3]) if groups is None else groups
    group = random.integers(-1 if not count or random.random() < 0.5 else 0, count, m)
    G = 1.0 * (group == np.arange(count)[:, None])
    rows = random.choice([0, 0, 1, 3]) if equalities is None else equalities
    E = random.standard_normal((rows, m)) * (random.random((rows, m)) < random.choice([0.1, 1]))
    # Some model meets the hard constraints, so that there is an optimum.
    levels = random.standard_normal(count) @ G + random.standard_normal(rows) @ E
    model = atoms @ random.standard_normal(atoms.shape[1]) + levels
    p = random.standard_normal(m)
    p = np.where(endless.any(axis=0), np.abs(p) * (1.0 * endless[1] - endless[0]) - model, p)
    constant, sums, e = random.choice([0, 5.0]), G @ inside, E @ inside
    form = general_form(
        parts, p, lo, hi, diagonal=d, group=group, sums=sums, E=E, e=e, constant=constant
    )

    def reference():
        z, low, high = cp.Variable(m), np.isfinite(lo), np.isfinite(hi)
        constraints = [z[low] >= lo[low], z[high] <= hi[high]]
        constraints += [sparse.csr_array(M) @ z == v for M, v in ((G, sums), (E, e)) if len(v)]
        value = cp.sum_squares(z @ atoms) / 2 + d @ z**2 / 2 + p @ z
        return constant - optimum(value, constraints)

    return form, reference
