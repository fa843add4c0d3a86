"""
Support vector clustering
=========================

The points lie on three rings with one centre. k-means cannot separate such rings, but support
vector clustering follows their shape, and finds the number of clusters by itself.
"""

import matplotlib.pyplot as plt
import numpy as np

import margins as mg

random = np.random.default_rng(0)
radius = np.repeat([1, 3, 5], [1000, 3000, 6000]) + 0.15 * random.standard_normal(10_000)
angle = random.uniform(0, 2 * np.pi, 10_000)
X = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])

clustering = mg.cluster(X, kernel=mg.RBF(gamma=2), nu=0.05)
print(clustering)
print("New points belong to", clustering.predict([[0, 1], [-5, 0], [2, 0]]))

figure, ax = plt.subplots(layout="constrained")
for label in np.unique(clustering.labels):
    style = {"label": f"cluster {label}"} if label >= 0 else {"label": "outlier", "color": "grey"}
    ax.scatter(*X[clustering.labels == label].T, s=3, **style)
ax.set(aspect="equal")
figure.legend(loc="outside right upper", markerscale=3)
figure.savefig("rings.png")
