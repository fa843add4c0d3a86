"""
Non-negative weights
====================

A larger measurement of a tumour should never count as evidence that it is benign. We add the
constraint w ≥ 0, and its multipliers tell us for which feature that costs the most.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import margins as mg

data = load_breast_cancer()
X, X_test, y, y_test = train_test_split(data.data, data.target == 0, random_state=0)
X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))

primal = mg.SoftMargin(X, y).primal()
plain = primal.solve()
signed = primal.subject_to(signs=primal.variables["w"] >= 0).solve()

figure, ax = plt.subplots(figsize=(7, 7), layout="constrained")
for offset, name, solution in ((-0.2, "plain", plain), (0.2, "w ≥ 0", signed)):
    label = f"{name}: test error {mg.error_rate(solution, X_test, y_test):.1%}"
    print(f"{label}, objective {solution.objective:.3f}")
    ax.barh(np.arange(30) + offset, solution.w, height=0.4, label=label)
print("The dearest sign is that of", data.feature_names[signed.multipliers["signs"].argmax()])
ax.set_yticks(range(30), data.feature_names)
ax.set(xlabel="weight towards malignant")
figure.legend(loc="outside upper center", ncols=2)
figure.savefig("sign_constraints.png")
