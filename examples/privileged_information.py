"""
Privileged information (SVM+)
=============================

Sometimes more is known about the training rows than will be known about new ones. SVM+ fits a
second function g to that privileged information, and uses it in place of the slack variables. Here
the labels are noisy, and the privileged information is each row's hinge loss under the true
boundary.

Source: Vapnik and Vashist, "A new learning paradigm: learning using privileged information" (2009).
The data are synthetic.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import margins as mg

random, D = np.random.default_rng(0), 10
truth = np.ones(D) / np.sqrt(D)


def draw(n):
    X = random.standard_normal((n, D))
    y = np.sign(X @ truth + 0.7 * random.standard_normal(n))
    return X, y, np.maximum(1 - y * (X @ truth), 0)[:, None]


def svm_plus(X, y, privileged, C=1.0, gamma=0.01):
    f, g = mg.Function(classes=[-1, 1]), mg.Function(name="g")
    slack = g(privileged)
    return mg.minimize(
        f.norm_squared / 2 + gamma * g.norm_squared / 2 + C * cp.sum(slack),
        margin=cp.multiply(y, f(X)) >= 1 - slack,
        nonnegative_slack=slack >= 0,
    )


print(svm_plus(*draw(40)).dual())
X_test, y_test, _ = draw(5000)
sizes, errors = [20, 40, 80], {"SVM": [], "SVM+": []}
for X, y, privileged in (draw(n) for n in sizes for _ in range(5)):
    for name, problem in {"SVM": mg.SoftMargin(X, y), "SVM+": svm_plus(X, y, privileged)}.items():
        errors[name].append(mg.error_rate(problem.solve(), X_test, y_test))

figure, ax = plt.subplots(layout="constrained")
for name, found in errors.items():
    means = np.reshape(found, (len(sizes), -1)).mean(axis=1)
    print(name, means.round(3))
    ax.plot(sizes, means, "o-", label=name)
ax.set(xlabel="training rows", ylabel="test error, mean of five draws", xticks=sizes)
ax.legend()
figure.savefig("privileged_information.png")
