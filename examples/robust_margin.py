"""
A robust margin for uncertain rows
==================================

Suppose that row i may have been measured wrongly, by a distance of up to rᵢ. We replace the margin
constraint by one that holds even at the row's worst position:

    yᵢ (w·xᵢ + b) − rᵢ‖w‖ ≥ 1 − ξᵢ
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import margins as mg
from margins import plot

iris = load_iris()
X, y = iris.data[:100, :2], np.where(iris.target[:100] == 1, 1, -1)
radius = np.where(y > 0, 0.3, 0.05)  # suppose that one species was measured less carefully

problem = mg.SoftMargin(X, y, C=10)
primal = problem.primal()
w, slack = primal.variables["w"], primal.variables["slack"]
worst = cp.multiply(y, primal.decision_function(X)) - radius * cp.norm(w)
robust = primal.subject_to(margin=worst >= 1 - slack)

figure, axes = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
for ax, name, solution in zip(
    axes, ("plain", "robust"), (primal.solve(), robust.solve()), strict=True
):
    at_risk = np.sum(y * solution.distance(X) < radius)
    print(f"{name}: {at_risk} flowers could cross the boundary ({solution.status})")
    plot.boundary(problem, solution, ax=ax)
figure.savefig("robust_margin.png")
