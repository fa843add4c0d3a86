"""
Equal opportunity with a kernel
===============================

One feature reads too low for a minority, so a plain RBF classifier accepts fewer of the minority's
positive rows. We add the constraint that the positive rows of both groups score alike on average.

Source: Donini, Oneto, Ben-David, Shawe-Taylor and Pontil, "Empirical risk minimization under
fairness constraints" (2018). The data are synthetic.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import margins as mg

random, n = np.random.default_rng(0), 3000
y, minority = random.choice([-1, 1], n), random.random(n) < 0.25
X = random.standard_normal((n, 2))
X[:, 0] += np.where(minority, 0.7 * y - 0.7, 1.2 * y)  # the minority's first feature reads low
X[:, 1] += 0.8 * minority
groups = {"majority": (y > 0) & ~minority, "minority": (y > 0) & minority}

f = mg.Function(kernel=mg.RBF(gamma=0.3), classes=[-1, 1])
scores = f(X)
plain = mg.minimize(f.norm_squared / 2 + cp.sum(cp.pos(1 - cp.multiply(y, scores))))
difference = cp.mean(scores[groups["majority"]]) - cp.mean(scores[groups["minority"]])
fair = plain.subject_to(opportunity=cp.abs(difference) <= 0.05)
print(fair.dual())

figure, axes = plt.subplots(1, 2, figsize=(8, 3.5), sharey=True, layout="constrained")
for ax, (title, primal) in zip(axes, {"plain": plain, "fair": fair}.items(), strict=True):
    predicted = primal.solve().predict(X)
    found = [np.mean(predicted[rows] == 1) for rows in groups.values()]
    print(
        f"{title}: finds {found[0]:.0%} and {found[1]:.0%}, errs on {np.mean(predicted != y):.0%}"
    )
    ax.bar(list(groups), found)
    ax.set(title=f"{title}: {np.mean(predicted != y):.0%} errors", ylim=(0, 1))
axes[0].set_ylabel("share of deserving rows accepted")
figure.savefig("kernel_fairness.png")
