"""
The price of a fairness constraint
==================================

This classifier flags diabetes patients whose illness will progress. We add a constraint that limits
how far the mean scores of older and younger patients may differ. The constraint's multiplier is its
price: the rate at which the objective rises as the limit tightens.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

import margins as mg

X, progression = load_diabetes(return_X_y=True)
X, y, group = scale(X), progression > np.median(progression), X[:, 0] > 0

primal = mg.SoftMargin(X, y).primal()
means = primal.decision_function([X[group].mean(axis=0), X[~group].mean(axis=0)])
limit = cp.Parameter(nonneg=True)
fair = primal.subject_to(parity=cp.abs(means[0] - means[1]) <= limit)

scores = primal.solve().decision_function(X)
difference = abs(scores[group].mean() - scores[~group].mean())
figure, ax = plt.subplots(layout="constrained")
for limit.value in difference * np.linspace(0.05, 1.25, 7):
    solution = fair.solve()
    price, error = float(solution.multipliers["parity"]), mg.error_rate(solution, X, y)
    print(f"limit {limit.value:.2f}: price {price:5.2f}, training error {error:.1%}")
    step = difference * np.array([-0.07, 0.07])
    ax.plot(limit.value + step, solution.objective - price * step, color="C1")
    ax.plot(limit.value, solution.objective, "o", color="C0")
ax.set(xlabel="limit on the difference of mean scores", ylabel="objective")
ax.set_title("Each line has the slope that the multiplier gives")
figure.savefig("fairness.png")
