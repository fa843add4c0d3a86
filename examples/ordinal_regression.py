"""
Ordinal regression
==================

The labels are ordered levels, from poor to great. We fit one score, and three thresholds that cut
it into the four levels. `mg.Ordinal` is the same problem, ready made.

Source: Chu and Keerthi, "Support vector ordinal regression" (2007), in its explicit form. The data
are synthetic.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import margins as mg

random, names = np.random.default_rng(0), np.array(["poor", "fair", "good", "great"])
X = random.uniform(0, 1, (800, 2))
level = np.digitize(X[:, 0] * X[:, 1] + 0.04 * random.standard_normal(800), [0.08, 0.25, 0.5])

theta = cp.Variable(3, name="θ")
f = mg.Function(kernel=mg.RBF(gamma=2), intercept=False, classes=names, thresholds=theta)
scores, has_above, has_below = f(X), level < 3, level > 0
too_high = cp.pos(1 + scores[has_above] - theta[level[has_above]])
too_low = cp.pos(1 - scores[has_below] + theta[level[has_below] - 1])
solution = mg.minimize(
    f.norm_squared / 2 + 10 * cp.sum(too_high) + 10 * cp.sum(too_low),
    order=cp.diff(theta) >= 0,
).solve()
print("thresholds", solution.values["θ"].round(2))
print(f"{np.mean(solution.predict(X) == names[level]):.1%} of the rows get their own level")

u, v = np.meshgrid(*[np.linspace(0, 1, 100)] * 2)
surface = solution.decision_function(np.column_stack([u.ravel(), v.ravel()])).reshape(u.shape)
figure, ax = plt.subplots(layout="constrained")
for k, name in enumerate(names):
    ax.plot(*X[level == k].T, ".", label=name)
ax.contour(u, v, surface, solution.values["θ"], colors="k", linestyles="solid")
ax.set(xlabel="x₁", ylabel="x₂", title="The three boundaries are contours of one function")
ax.legend(loc="lower left")
figure.savefig("ordinal_regression.png")
