"""
Guessing against optimizing
===========================

The simplest way to train a linear classifier is to guess k hyperplanes and keep the best. We
compare its cross-validated accuracy with that of the hyperplane that has the widest margin.
"""

from functools import partial

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import margins as mg

X, y = load_breast_cancer(return_X_y=True)
X, counts = scale(X), [1, 3, 10, 30, 100, 300, 1000]

guessed = [mg.cross_validate(partial(mg.random_linear_classifier, k=k), X, y) for k in counts]
widest = mg.cross_validate(lambda X, y: mg.SoftMargin(X, y, C=0.1).solve(), X, y)
print(f"best of {counts[-1]} guesses: {guessed[-1]}\nmaximum margin: {widest}")

figure, ax = plt.subplots(layout="constrained")
ax.errorbar(
    counts, [g.score for g in guessed], [g.spread for g in guessed], label="best of k guesses"
)
ax.axhline(widest.score, color="C1", label="maximum margin")
ax.set(xscale="log", xlabel="k", ylabel="cross-validated accuracy")
ax.legend()
figure.savefig("random_search.png")
