"""The benchmark's rows: public sets from a folder, and generated ones."""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize

import margins as mg

PREPARATIONS = {
    "sparse": lambda X: X,
    "raw": lambda X: X.toarray(),
    "standardised": lambda X: StandardScaler().fit_transform(X.toarray()),
    "scaled": lambda X: MinMaxScaler((-1, 1)).fit_transform(X.toarray()),
}


def public(folder: Path, name: str, preparation: str, halved: bool = False):
    """The LIBSVM file of this name, anywhere under the folder. `halved` splits y at its median."""
    path = next(
        (p for p in folder.rglob(f"{name}*") if name in (p.name, p.stem) and p.suffix != ".t"), None
    )
    if path is None:
        raise FileNotFoundError(f"there is no file named {name} under {folder}")
    X, y = mg.read_libsvm(path)
    return PREPARATIONS[preparation](X), np.where(y > np.median(y), 1, -1) if halved else y


def gaussian(n: int, d: int = 20):
    """Standard normal rows, labelled by a hyperplane with noise."""
    random = np.random.default_rng(0)
    w, X = random.standard_normal(d), random.standard_normal((n, d))
    scores = X @ w / np.linalg.norm(w) + 0.5 * random.standard_normal(n)
    return X, np.where(scores > 0, 1, -1)


def waves(n: int, d: int = 8):
    """Standard normal rows, labelled by a curved boundary with noise."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n, d))
    scores = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * random.standard_normal(n)
    return X, np.where(scores > 0, 1, -1)


def zipf(n: int, d: int, entries: int = 60):
    """Rows of unit length, like documents: column j is drawn with a chance proportional to 1/j."""
    random = np.random.default_rng(0)
    columns = (d ** random.random(n * entries)).astype(np.int32) - 1
    starts = np.arange(0, n * entries + 1, entries, dtype=np.int32)
    X = sparse.csr_array((np.ones(n * entries), columns, starts), shape=(n, d))
    X.sum_duplicates()
    X = normalize(X)
    scores = X @ random.standard_normal(d)
    scores += 0.3 * scores.std() * random.standard_normal(n)
    return X, np.where(scores > np.median(scores), 1, -1)
