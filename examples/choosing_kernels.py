"""
Multiple kernel learning
========================

The classes form rings in two of the four columns, and the other two columns are noise. We offer one
RBF kernel for each pair of columns, and `MultipleKernel` learns how much of each to use. With p = 1
nearly all the weight goes to the right pair. With p = ∞ every kernel has the same weight.

Source: Kloft, Brefeld, Sonnenburg and Zien, "lp-norm multiple kernel learning" (2011). The data are
synthetic.
"""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

import margins as mg

random = np.random.default_rng(0)
X = random.standard_normal((2200, 4))
y = np.hypot(X[:, 0], X[:, 2]) + random.normal(0, 0.1, len(X)) > 1.2  # columns 1 and 3 are noise
train, test = slice(200), slice(200, None)

pairs = list(combinations(range(4), 2))
kernels = [mg.RBF(gamma=1).on(pair) for pair in pairs]

figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for ax, p in zip(axes, (1, 2, np.inf), strict=True):
    solution = mg.MultipleKernel(X[train], y[train], kernels, C=1, p=p).solve()
    error = mg.error_rate(solution, X[test], y[test])
    print(f"p = {p}: weights {solution.kernel_weights.round(2)}, test error {error:.1%}")
    ax.bar([f"{i}, {j}" for i, j in pairs], solution.kernel_weights)
    ax.set(title=f"p = {p}: {error:.1%} test error", xlabel="the kernel's columns")
axes[0].set_ylabel("the kernel's weight θ")
figure.savefig("choosing_kernels.png", dpi=80)
