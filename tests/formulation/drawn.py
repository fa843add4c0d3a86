"""Random problems, stated twice: with `mg.Function`, and in plain CVXPY on a dense factor of K.

`python -m tests.formulation.drawn 10000` checks that many, and prints how they ended. With
`smooth` before the number, they have smooth losses and penalties on norms.
"""

import sys
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel

import margins as mg

KERNELS = {
    "linear": (mg.Linear(), linear_kernel),
    "rbf": (mg.RBF(gamma=0.7), lambda X: rbf_kernel(X, gamma=0.7)),
    "square": (
        mg.Polynomial(2, gamma=0.5, coef0=1),
        lambda X: polynomial_kernel(X, degree=2, gamma=0.5, coef0=1),
    ),
}


class Plain:
    """What `mg.Function` stands for, with none of margins' code."""

    def __init__(self, kernel, points, intercept=True, outputs=None):
        self.points, each = points, (outputs,) * bool(outputs)
        self.features = [_features(name, points) for name in kernel.split("+")]
        self.parts = [cp.Variable((features.shape[1], *each)) for features in self.features]
        self.w, self.b = (
            self.parts[0],
            cp.Variable(each) if intercept else cp.Constant(np.zeros(each)),
        )
        self.norm_squared = sum(map(cp.sum_squares, self.parts))
        self.norms = cp.hstack([cp.pnorm(cp.vec(w, order="F"), 2) for w in self.parts])
        self.norm = cp.pnorm(self.norms, 2)

    def __call__(self, X):
        rows = [np.flatnonzero((self.points == x).all(axis=1))[0] for x in X]
        scores = sum(F[rows] @ w for F, w in zip(self.features, self.parts, strict=True))
        return scores + (cp.vstack([self.b] * len(X)) if self.b.shape else self.b)


def _features(kernel, points):
    if kernel == "linear":
        return points
    values, vectors = np.linalg.eigh(KERNELS[kernel][1](points))
    kept = values > 1e-13 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


def kernel_named(name):
    return [KERNELS[part][0] for part in name.split("+")] if "+" in name else KERNELS[name][0]


def slack_for(excess, name):
    slack = cp.Variable(excess.shape)
    return slack, {name: slack >= excess, f"{name}_sign": slack >= 0}


def two_slacks(e, costs, k):
    up, down = cp.Variable(e.shape, nonneg=True), cp.Variable(e.shape, nonneg=True)
    return costs @ (k * up + (1 - k) * down), {"split": e == up - down}


def slack_loss(power):
    def loss(m, costs, k):
        slack, constraints = slack_for(1 - m, "margin")
        return costs @ slack**power if power > 1 else costs @ slack, constraints

    return loss


def tube_slack(e, costs, k):
    slack = cp.Variable(e.shape, nonneg=True)
    return costs @ slack, {"above": e <= k + slack, "below": -e <= k + slack}


def worst(e, costs, k):
    top = cp.Variable()
    return costs.sum() * top, {"within": cp.abs(e) <= top}


def own_tube(e, costs, k):
    width, slack = cp.Variable(nonneg=True), cp.Variable(e.shape, nonneg=True)
    return costs @ slack + k * costs.sum() * width, {"within": cp.abs(e) <= width + slack}


def bounded_by(m, costs, k):
    slack = cp.Variable(m.shape)
    return costs @ slack, {"loss": slack >= cp.pos(1 - m)}


def nu(m, costs, k):
    rho = cp.Variable(nonneg=True)
    return costs @ cp.pos(rho - m) - k / 2 * costs.sum() * rho, {}


ON_MARGINS = [
    lambda m, costs, k: (costs @ cp.pos(1 - m), {}),
    lambda m, costs, k: (cp.sum(cp.multiply(costs, cp.maximum(0, 1 - m))), {}),
    lambda m, costs, k: (costs @ cp.neg(m - 1), {}),
    lambda m, costs, k: (costs @ (cp.abs(1 - m) + 1 - m) / 2, {}),
    lambda m, costs, k: (costs @ cp.maximum(0, 1 - m, 1 - (1 + 4 * k) * m), {}),
    lambda m, costs, k: (costs.mean() * cp.sum_squares(cp.pos(1 - m)), {}),
    lambda m, costs, k: (costs @ cp.square(cp.pos(1 - m)), {}),
    lambda m, costs, k: (costs @ cp.huber(cp.pos(1 - m), k), {}),
    lambda m, costs, k: (costs.mean() * cp.sum_largest(cp.pos(1 - m), 3), {}),
    lambda m, costs, k: (-costs @ cp.minimum(m, 1), {}),
    lambda m, costs, k: (0, {"hard": m >= 1}),
    slack_loss(1),
    slack_loss(2),
    nu,
    bounded_by,
    lambda m, costs, k: (costs @ cp.maximum(0, k - m, 1 - m, -3 * m, 1 - 2 * m), {}),
]
ON_ERRORS = [
    lambda e, costs, k: (costs @ cp.abs(e), {}),
    lambda e, costs, k: (costs.mean() * cp.norm1(e), {}),
    lambda e, costs, k: (costs @ cp.pos(cp.abs(e) - k), {}),
    lambda e, costs, k: (costs @ (cp.pos(e - k) + cp.pos(-e - k)), {}),
    lambda e, costs, k: (costs @ cp.maximum(k * e, (k - 1) * e), {}),
    lambda e, costs, k: (costs @ (k * cp.pos(e) + (1 - k) * cp.neg(e)), {}),
    lambda e, costs, k: (costs @ cp.huber(e, k), {}),
    lambda e, costs, k: (costs.mean() * cp.sum_squares(e), {}),
    lambda e, costs, k: (costs.mean() * cp.sum_squares(cp.pos(cp.abs(e) - k)), {}),
    lambda e, costs, k: (costs @ (k * cp.square(cp.pos(e)) + cp.square(cp.neg(e))), {}),
    lambda e, costs, k: (costs.sum() * cp.norm_inf(e), {}),
    two_slacks,
    tube_slack,
    worst,
    own_tube,
    lambda e, costs, k: (costs @ cp.maximum(k * e, -e, 2 * e - 1, -3 * e - k), {}),
]


def discrimination(m, costs, k):
    slack = cp.Variable(m.shape, nonneg=True)
    return cp.sum(cp.power(m + slack, -2 * k if k > 0.2 else -1)) + (costs + 0.1) @ slack, {}


def powered_slack(m, costs, k):
    slack, constraints = slack_for(1 - m, "margin")
    return costs @ cp.power(slack, 1.5), constraints


def tallies(e):
    return np.arange(e.size) % 4 * 1.0


SMOOTH_ON_MARGINS = [
    lambda m, costs, k: (costs @ cp.logistic(-m), {}),
    lambda m, costs, k: (cp.sum(cp.multiply(costs, cp.logistic(1 - m / k))) * k, {}),
    lambda m, costs, k: (costs @ cp.exp(-m), {}),
    lambda m, costs, k: (costs @ cp.power(cp.pos(1 - m), 1.5 if k < 0.4 else 3), {}),
    lambda m, costs, k: (costs @ cp.logistic(cp.maximum(-m, -2 * m)), {}),
    lambda m, costs, k: (costs @ cp.log_sum_exp(cp.vstack([-m, 1 - 2 * m, 0 * m]), axis=0), {}),
    lambda m, costs, k: (costs.sum() * cp.log_sum_exp(-m), {}),
    discrimination,
    powered_slack,
]
SMOOTH_ON_ERRORS = [
    lambda e, costs, k: (costs @ cp.exp(e) - (costs * tallies(e)) @ e, {}),
    lambda e, costs, k: (costs @ (cp.logistic(e) + cp.logistic(-e)), {}),
    lambda e, costs, k: (costs @ cp.power(cp.abs(e), 1.25 if k < 0.4 else 3), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(e**4), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(e - cp.log(e + 4) + 5), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(cp.kl_div(tallies(e) + k, e + 4)), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(cp.kl_div(e + 4, tallies(e) + k)), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(cp.rel_entr(tallies(e), e + 4) + e + 9), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(5 - cp.entr(e + 4) - e), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(e / 4 - cp.sqrt(e + 4) + 3), {}),
    lambda e, costs, k: (costs.mean() * cp.sum(cp.inv_pos(e + 4) - cp.log1p(3 - e) + 3), {}),
]
PENALTIES = [
    lambda f, k: (k * f.norm, {}),
    lambda f, k: (0, {"ball": f.norm_squared <= 4 * k}),
    lambda f, k: (0, {"ball": f.norm <= 2 * k}),
    lambda f, k: (f.norm_squared / 2, {"ball": f.norm <= 2 * k}),
    lambda f, k: (f.norm_squared * k + k * cp.sum(f.norms), {}),
    lambda f, k: (cp.square(cp.sum(f.norms)) / 2, {}),
    lambda f, k: (cp.square(cp.pnorm(f.norms, 4 / 3)) / 2, {}),
    lambda f, k: (k * cp.sum(f.norms), {}),
    lambda f, k: (0, {"budget": cp.sum(f.norms) <= 2 * k}),
    lambda f, k: (f.norm_squared * k, {"each": f.norms <= k}),
    lambda f, k: (k * cp.power(f.norm, 3), {}),
]


class Drawn:
    """The data of one problem. `stated` makes the same choices for either kind of function.

    A `smooth` one has smooth losses, or a penalty on norms, or both.
    """

    def __init__(self, seed, smooth=False):
        random, self.seed, self.smooth = np.random.default_rng([seed, 0]), seed, smooth
        n, d = random.integers(5, 26), random.integers(2, 5)
        self.kernel = random.choice(list(KERNELS))
        points = random.standard_normal((n + 3, d))
        if random.random() < 0.25:  # whole numbers, with repeats and ties
            points = points.round()
        if self.kernel == "linear":
            points = points * random.choice([0.1, 1, 1, 10]) + random.choice([0, 0, 0, 30])
        self.points, self.X, self.new = points, points[:n], points[n:]
        centred = (self.X - self.X.mean(axis=0)) / (self.X.std() or 1)
        self.t = centred @ random.standard_normal(d) + 0.5 * random.standard_normal(n)
        self.y = np.where(self.t > np.median(self.t), 1.0, -1.0)
        self.costs = 10 ** random.uniform(-1.5, 1.5) * np.ones(n)
        if random.random() < 0.3:
            self.costs *= random.permutation(np.arange(n) % 3)
        self.normed, self.curved = (
            [(0, 1), (0, 1), (1, 0), (1, 1)][random.integers(4)] if smooth else (0, 0)
        )
        if self.normed and random.random() < 0.4 and np.abs(points).max() < 10:
            self.kernel = random.choice(["linear+rbf", "rbf+square+linear"])

    def stated(self, function):
        """The objective and the constraints. `function(kernel, points, …)` makes an unknown."""
        random, n = np.random.default_rng([self.seed, 1]), len(self.X)
        kind = random.choice(7, p=[0.33, 0.33, 0.1, 0.06, 0.06, 0.06, 0.06])
        k, outputs = random.choice([0.1, 0.3, 0.5, 0.9]), 3 if kind == 5 else None
        f = function(self.kernel, self.points, random.random() < 0.8, outputs, "f")
        scores, objective = f(self.X), random.choice([0.5, 0.5, 1, 3]) * f.norm_squared
        constraints, level = {}, np.argsort(np.argsort(self.t)) * 3 // n
        if self.normed:
            objective, constraints = PENALTIES[random.integers(len(PENALTIES))](f, k)

        def add(losses, values, costs=self.costs):
            nonlocal objective
            if self.curved and (kind != 2 or random.random() < 0.7):
                losses = SMOOTH_ON_MARGINS if losses is ON_MARGINS else SMOOTH_ON_ERRORS
            loss, named = losses[random.integers(len(losses))](values, costs, k)
            objective += loss
            constraints.update({f"{name}_{len(constraints)}": c for name, c in named.items()})

        if kind in (0, 2):
            add(ON_MARGINS, cp.multiply(self.y, scores))
        if kind in (1, 2):
            add(ON_ERRORS, self.t - scores)
        if kind == 3:  # ranking
            i, j = random.integers(n, size=(2, n))
            add(ON_MARGINS, cp.multiply(np.sign(self.t[i] - self.t[j]), scores[i] - scores[j]))
        if kind == 4:  # ordinal
            theta, low, high = cp.Variable(2), level < 2, level > 0
            add(ON_MARGINS, theta[level[low]] - scores[low], self.costs[low] + 0.01)
            add(ON_MARGINS, scores[high] - theta[level[high] - 1], self.costs[high] + 0.01)
            constraints["order"] = theta[0] <= theta[1]
        if kind == 5:  # several outputs
            own = np.eye(3)[level]
            top = (cp.log_sum_exp if self.curved else cp.max)(scores + 1 - own, axis=1)
            constraints |= {"sum": cp.sum(f.b) == 0} if f.b.variables() else {}
            return objective + self.costs @ (
                top - cp.sum(cp.multiply(own, scores), axis=1)
            ), constraints
        if kind == 6:  # a second function gives the slack
            g = function("rbf", self.t[:, None], True, None, "g")
            slack = g(self.t[:, None])
            objective += k * g.norm_squared + self.costs @ slack
            constraints |= {"margin": cp.multiply(self.y, scores) >= 1 - slack, "sign": slack >= 0}
        for count in range(random.choice(4, p=[0.35, 0.35, 0.2, 0.1])):
            extra = self._extras(f, scores, k)
            extra = extra[random.integers(len(extra))]()
            if isinstance(extra, cp.Constraint):
                constraints[f"extra_{count}"] = extra
            else:
                objective += extra
        return objective, constraints

    def _extras(self, f, scores, k):
        odd = np.arange(len(self.X)) % 2 == 1
        difference = cp.sum(scores[odd]) / odd.sum() - cp.sum(scores[~odd]) / (~odd).sum()
        extras = [
            lambda: cp.abs(difference) <= k / 10,
            lambda: difference == 0,
            lambda: 5 * cp.abs(difference),
            lambda: 5 * cp.square(difference),
            lambda: f(self.new) >= k,
            lambda: f(self.new[:1]) == -k,
            lambda: cp.diff(f(self.new)) >= 0,
            lambda: cp.max(scores) <= 1,
            lambda: cp.sum(cp.pos(-scores)) <= 3 * k,
            lambda: cp.sum_squares(cp.diff(scores)) * k,
            lambda: cp.square(f.b) * k,
            lambda: cp.sum(scores) * k / 50,
        ]
        linear = [
            lambda: f.w >= 0,
            lambda: cp.abs(f.w) <= k,
            lambda: cp.norm1(f.w) <= k,
            lambda: k * cp.norm1(f.w),
            lambda: f.w[0] == 2 * f.w[1],
            lambda: cp.sum_squares(f.w - k),
        ]
        return extras + linear * int(self.kernel == "linear")

    def formulation(self):
        objective, constraints = self.stated(
            lambda kernel, _, intercept, outputs, name: mg.Function(
                kernel_named(kernel), intercept, outputs, name=name
            )
        )
        return mg.minimize(objective, **constraints)

    def reference(self):
        """Clarabel's status and optimum on the plain statement."""
        objective, constraints = self.stated(lambda *arguments: Plain(*arguments[:-1]))
        found = by_clarabel(problem := cp.Problem(cp.Minimize(objective), [*constraints.values()]))
        values = [v.value for v in problem.variables() if v.value is not None]
        self.farthest = max((np.abs(value).max() for value in values), default=0)
        return found


def by_clarabel(problem, tol=1e-10):
    try:
        problem.solve("CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
    except cp.SolverError:
        return "failed", None
    if problem.status == "optimal_inaccurate" and tol < 1e-8:  # as is common in exponential cones
        return by_clarabel(problem, 1e-8)
    # Rounding may leave the point just outside an entropy's domain, where its value is infinite.
    outside = problem.status == "optimal" and np.isinf(problem.value)
    return problem.status, problem.solution.opt_val if outside else problem.value


def outcomes(seed, smooth=False):
    """How each way of solving this problem ended. It raises where one is wrong."""
    drawn = Drawn(seed, smooth)
    status, optimum = drawn.reference()
    if status not in ("optimal", "infeasible", "unbounded"):
        return ["no reference"]
    primal, ended = drawn.formulation(), []
    large = (
        "sparse" if drawn.kernel == "linear" and "w_g" not in primal.variables else "working_set"
    )
    for route in ("auto", large)[: 1 if drawn.curved else 2]:  # a smooth loss takes the large one
        try:
            solution = primal.solve(route=route, time_limit=5 if smooth else 20)
        except mg.MarginsError as error:
            if "no minimiser" in str(error) and smooth:  # Clarabel stops far along the ray
                assert status == "unbounded" or drawn.farthest > 8, f"seed {seed}: it has one"
                ended.append("no minimiser")
                continue
            if status == "optimal":
                raise
            ended.append(status if status in str(error) else f"{status}, but: {str(error)[:40]}")
            continue
        ended.append(solution.status if status == "optimal" else f"{status}, but {solution.status}")
        if status == "optimal" and abs(optimum) < 1e-8:
            ended[-1] = "optimum of 0"  # no relative gap can be proved
        if solution.status == "optimal":
            assert status == "optimal", f"seed {seed}, {route}: the problem is {status}"
            error = abs(solution.objective - optimum)
            assert error <= 1.1e-6 * abs(optimum) + 1e-8, f"seed {seed}, {route}: off by {error}"
    if status == "optimal":
        dual_status, bound = by_clarabel(primal.dual().cvxpy_problem)
        if dual_status not in ("optimal_inaccurate", "failed"):
            assert abs(bound - optimum) <= 1e-6 * abs(optimum) + 1e-7, f"seed {seed}: the dual"
    return ended


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", category=RuntimeWarning, module="margins")
    counts = Counter()
    smooth = "smooth" in sys.argv
    for seed in range(*map(int, sys.argv[1 + smooth :])):
        try:
            ended = outcomes(seed, smooth)
        except Exception as fault:
            ended = [f"FAULT {type(fault).__name__}: {str(fault)[:200]}"]
        counts.update(ended)
        if set(ended) - {"optimal", "infeasible", "unbounded", "optimum of 0", "no reference"}:
            print(seed, ended, flush=True)
    print(dict(counts))
