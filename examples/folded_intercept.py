"""
Why the intercept is not penalised
==================================

LIBLINEAR finds the intercept b by appending a constant feature to every row. That penalises b like
any other weight, and so pulls the boundary towards the origin. A larger constant weakens the pull.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import margins as mg
from margins import plot

iris = load_iris(as_frame=True)
X, y = iris.data.iloc[50:, 2:], iris.target_names[iris.target[50:]]
problem = mg.SoftMargin(X, y)
true = problem.solve()
print(f"free b:        w = {true.w.round(2)}, b = {true.b:.2f}")

figure, ax = plt.subplots(figsize=(8, 6), layout="constrained")
plot.boundary(problem, true, ax=ax)
lines, ends = [], np.array(ax.get_xlim())
for constant, style in ((1, "-."), (10, ":")):
    folded = mg.SoftMargin(X.assign(constant=constant), y, fit_intercept=False).solve()
    w, b = folded.w[:2], constant * folded.w[2]
    error = mg.error_rate(mg.LinearClassifier(w, b, classes=folded.model.classes), X, y)
    print(f"constant {constant:3}:  w = {w.round(2)}, b = {b:.2f}, training error {error:.0%}")
    lines += ax.plot(
        ends,
        -(w[0] * ends + b) / w[1],
        style,
        color="purple",
        label=f"b folded in, constant {constant}",
    )
figure.legend(handles=lines, loc="outside lower center", ncols=2)
figure.savefig("folded_intercept.png")
