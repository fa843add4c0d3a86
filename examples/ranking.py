"""
Learning to rank
================

Each row has a hidden score, and all that we see are comparisons of the form "this row beats that
one". A ranking SVM recovers the order. `mg.Ranking` is the same problem, ready made.

Source: Joachims, "Optimizing search engines using clickthrough data" (2002). The data are
synthetic.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import margins as mg

random = np.random.default_rng(0)
X = random.uniform(-2, 2, (600, 2))
hidden = np.sin(2 * X[:, 0]) - X[:, 1] ** 2 / 2
one, other = random.integers(300, size=(2, 900))  # only the first 300 rows are ever compared
wins = hidden[one] + 0.3 * random.standard_normal(900) > hidden[other]
winners, losers = np.where(wins, one, other), np.where(wins, other, one)

f = mg.Function(kernel=mg.RBF(gamma=0.5), intercept=False)
lead = f(X[winners]) - f(X[losers])
primal = mg.minimize(f.norm_squared / 2 + cp.sum(cp.pos(1 - lead)))
print(primal.dual())
scores = primal.solve().predict(X[300:])

agree = np.subtract.outer(scores, scores) * np.subtract.outer(hidden[300:], hidden[300:]) > 0
print(f"{agree.sum() / (300 * 299):.1%} of the pairs of new rows are put in the right order")
figure, ax = plt.subplots(layout="constrained")
ax.plot(hidden[300:], scores, ".")
ax.set(xlabel="hidden score", ylabel="f(x)", title="Rows that were never compared")
figure.savefig("ranking.png")
