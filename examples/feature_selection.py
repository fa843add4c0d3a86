"""
Feature selection with the L1 penalty
=====================================

The L1 penalty sets weights to exactly 0, as the lasso does. As C grows, the measurements of a
tumour enter the model one after another. The plot names the first five.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import margins as mg

data = load_breast_cancer()
X, X_test, y, y_test = train_test_split(data.data, data.target == 0, random_state=0)
X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))

problem, costs = mg.SoftMargin(X, y, penalty="l1"), np.geomspace(0.004, 0.4, 15)
solutions = [problem.replace(C=C).solve() for C in costs]
for C, solution in zip(costs[::2], solutions[::2], strict=True):
    error = mg.error_rate(solution, X_test, y_test)
    print(f"C = {C:.3f}: {np.count_nonzero(solution.w):2} features, test error {error:.1%}")

weights = np.array([solution.w for solution in solutions])
first = np.argsort(-np.count_nonzero(weights, axis=0), kind="stable")[:5]
figure, ax = plt.subplots(layout="constrained")
ax.plot(costs, weights, color="lightgrey")
ax.plot(costs, weights[:, first], label=data.feature_names[first])
ax.set(xscale="log", xlabel="C", ylabel="weight")
ax.legend()
figure.savefig("feature_selection.png")
