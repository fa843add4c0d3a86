"""
Quantile regression
===================

We fit the curves that 10%, 50% and 90% of the points lie below. The outer two make a band that
holds 80% of the points, and widens where they are noisier. `mg.Quantile` is the same problem, ready
made.

Source: Takeuchi, Le, Sears and Smola, "Nonparametric quantile estimation" (2006). The data are
synthetic.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import margins as mg


def quantile(X, y, *, tau, C=10.0):
    f = mg.Function(kernel=mg.RBF(gamma=0.5))
    error = y - f(X)
    loss = cp.maximum(tau * error, (tau - 1) * error)
    return mg.minimize(f.norm_squared / 2 + C * cp.sum(loss))


random = np.random.default_rng(0)
X = random.uniform(0, 8, (1500, 1))
y = np.sin(X[:, 0]) + (0.1 + X[:, 0] / 12) * random.standard_normal(len(X))
print(quantile(X, y, tau=0.9).dual())

grid = np.linspace(0, 8, 200)[:, None]
figure, ax = plt.subplots(layout="constrained")
ax.plot(X, y, ".", color="0.75", markersize=3)
for tau in (0.9, 0.5, 0.1):
    solution = quantile(X, y, tau=tau).solve()
    print(f"tau {tau}: {np.mean(y < solution.predict(X)):.1%} of the points lie below")
    ax.plot(grid, solution.predict(grid), label=f"τ = {tau}")
ax.set(xlabel="x", ylabel="y", title="The band widens with the noise")
ax.legend()
figure.savefig("quantile_bands.png")
