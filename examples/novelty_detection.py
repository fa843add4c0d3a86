"""
Anomaly detection on handwritten digits
=======================================

A one-class SVM learns what a handwritten 3 looks like, from 3s alone. It then flags the other
digits as anomalies. This task is also called novelty detection.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import margins as mg

X, digit = load_digits(return_X_y=True)
threes, others = X[digit == 3] / 16, X[digit != 3] / 16
solution = mg.OneClass(threes[::2], kernel=mg.RBF(gamma=0.1), nu=0.05).solve()

figure, ax = plt.subplots(layout="constrained")
for name, rows in (("unseen 3s", threes[1::2]), ("other digits", others)):
    label = f"{name}: {(solution.predict(rows) < 0).mean():.0%} flagged"
    print(label)
    ax.hist(solution.decision_function(rows), bins=25, density=True, alpha=0.6, label=label)
ax.axvline(0, color="black")
ax.set(xlabel="f(x); below 0 is new", ylabel="density")
ax.legend()
figure.savefig("novelty_detection.png")
