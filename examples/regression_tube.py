"""
Support vector regression
=========================

We predict a wine's proline content from its alcohol. Errors within ε of the curve cost nothing, so
only the rows on or outside that tube shape it. On the left we choose ε, and on the right
`NuRegression` finds it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import margins as mg
from margins import plot

wine = load_wine(as_frame=True).data
X, y, kernel = wine[["alcohol"]], wine["proline"], mg.RBF(gamma=0.5)

figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
given = mg.Regression(X, y, kernel=kernel, C=500, epsilon=150)
found = mg.NuRegression(X, y, kernel=kernel, C=500, nu=0.1)  # ν chooses the width
for ax, problem in zip(axes, (given, found), strict=True):
    solution = problem.solve()
    print(f"{problem}: {len(solution.support)} support vectors")
    plot.boundary(problem, solution, ax=ax)
print(f"With at most a tenth of the wines outside, ε is {solution.values['epsilon']:.0f}.")
figure.savefig("regression_tube.png")
