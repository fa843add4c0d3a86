"""Small fits of every kind, for a process with an empty compile cache."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

import margins as mg
from margins import estimators as e
from margins._cli.main import main
from margins._native import fallback

random = np.random.default_rng(0)
X = random.standard_normal((300, 10))
target = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * random.standard_normal(300)
y, classes = target > 0, np.argsort(np.argsort(target)) // 60
wide = sparse.random_array((300, 500), density=0.05, rng=random, format="csr")
rbf = mg.RBF(gamma=0.1)


FITS = {
    "rbf": lambda: mg.SoftMargin(X, y, kernel=rbf).solve(),
    "precomputed": lambda: mg.SoftMargin(rbf(X), y, kernel=mg.Precomputed()).solve(),
    "unscaled": lambda: mg.SoftMargin(X * 10.0 ** np.linspace(-2, 4, 10), y, C=100).solve(),
    "hard": lambda: mg.HardMargin(wide, y).solve(),
    "regression": lambda: mg.Regression(X, target, kernel=rbf).solve(),
    "classes": lambda: mg.Multiclass(X, classes, kernel=rbf).solve(),
    "ordinal": lambda: mg.Ordinal(X[:210], classes[:210], kernel=rbf).solve(),
    "sigmoid": lambda: e.SVC(kernel="sigmoid").fit(X, classes),
    "l1": lambda: e.LinearSVC(penalty="l1").fit(wide, y),
}
for name, fit in FITS.items():
    fallback.allowance = 60.0  # each is the first fit of a process, however slow the machine
    solution = getattr(fitted := fit(), "solution_", fitted)
    assert solution.status == ("stationary" if name == "sigmoid" else "optimal"), name
    fitted.predict({"hard": wide, "l1": wide, "precomputed": rbf(X)}.get(name, X))

with tempfile.TemporaryDirectory() as folder:
    np.savetxt(data := str(Path(folder, "rows.csv")), np.c_[X, y], delimiter=",")
    assert not main(["train", data, "-o", str(Path(folder, "model"))])
