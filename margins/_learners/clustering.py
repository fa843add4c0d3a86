"""Support vector clustering (Ben-Hur, Horn, Siegelmann and Vapnik, 2001).

The smallest ball in feature space maps back to a region of the data space, whose connected parts
are the clusters. Two points are joined where the segment between them stays inside. Only near
neighbours are tried, and then the closest pairs between the parts that those leave.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margins._base.arrays import Floats, Indices, Mask, Matrix, dense, frozen, squared_norms
from margins._base.threads import limit_threads, parallel_map, spans
from margins._kernels.kernels import Kernel
from margins._learners.enclosing_ball import EnclosingBall
from margins._model.model import checked_rows
from margins._solution import Solution

_NEIGHBOURS = 40
_NEW_NEIGHBOURS = 10  # for a new point
_ROUNDS = (2, 6, 16, _NEIGHBOURS)  # a later round tries only the pairs that are not joined yet
_SAMPLED_ROWS = 700  # rows among which every pair in different clusters is a candidate
_PAIRS_PER_LINK = 10
_MOST_LINKS = 30_000
_HALVINGS = 4  # a segment is tested at 15 points, at most
_FINE_ENOUGH = 0.05  # of the ball's radius: halving a shorter piece in feature space finds nothing
_TREE_FEATURES = 12  # with more, a k-d tree is slower than taking every distance


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """The clusters that `cluster` found.

    Attributes
    ----------
    labels : array of shape (n,)
        The cluster of each row, numbered from 0 with the largest first. An outlier has −1.
    solution : Solution
        The enclosing ball, with its certificate.
    """

    labels: Indices
    solution: Solution
    _members: Matrix
    """The rows that are no outliers."""

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.labels.max()) + 1

    @property
    def outliers(self) -> Indices:
        """The rows outside the region, which are at most a share ν."""
        return np.flatnonzero(self.labels < 0)

    def predict(self, X: Any) -> Indices:
        """The cluster of each new row, or −1 for a row that belongs to none.

        A row belongs to the cluster of the nearest training row that it is joined to.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (m, d)
            Rows with the same columns as the training rows.

        Examples
        --------
        >>> import margins as mg
        >>> found = mg.cluster([[0], [0.3], [0.6], [5], [5.4]], kernel=mg.RBF(gamma=1))
        >>> print(found.predict([[5.2], [2.5]]))
        [ 1 -1]
        """
        model, members = self.solution.model, self._members
        rows = checked_rows(X, model._width, model.columns)
        rows = sparse.csr_array(rows) if sparse.issparse(members) else dense(rows)
        labels, known = np.full(rows.shape[0], -1), self.labels[self.labels >= 0]
        waiting = np.flatnonzero(model.predict(rows) > 0)
        if len(waiting) and len(known):
            with limit_threads(None):
                for nearest in _neighbours(rows[waiting], members, _NEW_NEIGHBOURS).T:
                    left = labels[waiting] < 0
                    joined = _joined(self.solution, rows, waiting[left], members, nearest[left])
                    labels[waiting[left][joined]] = known[nearest[left][joined]]
        return labels

    def __repr__(self) -> str:
        sizes = np.bincount(self.labels[self.labels >= 0])[:10].tolist()
        outliers = len(self.outliers)
        return f"<Clustering: {self.n_clusters} clusters of sizes {sizes}, {outliers} outliers>"


def cluster(X: Any, *, kernel: Kernel, nu: float = 0.1) -> Clustering:
    """Group the rows by support vector clustering, which finds clusters of any shape.

    An `EnclosingBall` gives a region that holds all but a share ν of the rows, and each connected
    part of the region is a cluster (Ben-Hur, Horn, Siegelmann and Vapnik, 2001).

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        The training rows. `SoftMargin` lists the types that are accepted.
    kernel : Kernel
        Use an `RBF` kernel. A larger gamma gives more clusters.
    nu : float, default 0.1
        At most this share of the rows are outliers. A larger ν parts clusters that touch.

    Returns
    -------
    Clustering
        It has `labels`, `n_clusters`, `outliers`, `solution` and `predict`.

    Examples
    --------
    >>> import margins as mg
    >>> print(mg.cluster([[0], [0.3], [0.6], [5], [5.4]], kernel=mg.RBF(gamma=1)).labels)
    [0 0 0 1 1]
    """
    problem = EnclosingBall(X, kernel=kernel, nu=nu)
    solution = problem.solve()
    inside = np.flatnonzero(solution.predict(problem.X) > 0)
    members, labels = frozen(problem.X[inside]), np.full(problem._n, -1)
    if len(inside):
        with limit_threads(None):
            clusters = _clusters(solution, members)
        labels[inside] = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters]
    return Clustering(frozen(labels), solution, members)


def _clusters(solution: Solution, X: Matrix) -> Indices:
    from scipy.sparse.csgraph import connected_components

    clusters = np.arange(X.shape[0])

    def merged(i: Indices, j: Indices) -> Indices:
        i, j = np.unique(np.sort([i, j], axis=0)[:, clusters[i] != clusters[j]], axis=1)
        joined, count = _joined(solution, X, i, X, j), clusters.max() + 1
        links = np.ones(joined.sum()), (clusters[i[joined]], clusters[j[joined]])
        graph = sparse.csr_array(links, (count, count))
        return np.asarray(connected_components(graph)[1][clusters])

    neighbours = _neighbours(X, X, _NEIGHBOURS)
    for start, end in zip((0, *_ROUNDS), _ROUNDS, strict=False):
        near = neighbours[:, start:end]
        clusters = merged(np.repeat(np.arange(len(near)), near.shape[1]), near.ravel())
    return merged(*_closest_pairs(X, clusters))


def _closest_pairs(X: Matrix, clusters: Indices) -> tuple[Indices, Indices]:
    """The shortest pairs between each two clusters, in a sample that covers all the clusters."""
    shuffled = np.random.default_rng(0).permutation(len(clusters))
    covering = shuffled[np.argsort(_ranks(clusters[shuffled]), kind="stable")]
    sample = np.sort(covering[:_SAMPLED_ROWS])
    first, second = np.nonzero(clusters[sample, None] < clusters[sample])
    order = np.argsort(_distances(X[sample], X[sample])[first, second], kind="stable")
    i, j = sample[first[order]], sample[second[order]]
    links = clusters[i] * len(clusters) + clusters[j]
    kept = np.flatnonzero(_ranks(links) < _PAIRS_PER_LINK)[:_MOST_LINKS]
    return i[kept], j[kept]


def _ranks(keys: Indices) -> Indices:
    """For each entry, how many earlier ones have its key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def _distances(A: Matrix, B: Matrix) -> Floats:
    if not sparse.issparse(B):
        A, B = A - B[0], B - B[0]
    return np.asarray(squared_norms(A)[:, None] + squared_norms(B) - 2 * dense(A @ B.T))


def _neighbours(A: Matrix, B: Matrix, count: int) -> Indices:
    """For each row of A, the nearest rows of B, in order."""
    count = min(count, B.shape[0])
    if B.shape[1] <= _TREE_FEATURES:
        from scipy.spatial import KDTree

        return np.asarray(KDTree(dense(B)).query(dense(A), range(1, count + 1))[1])

    def nearest(span: slice) -> Indices:
        distances = _distances(A[span], B)
        chosen = np.argpartition(distances, count - 1)[:, :count]
        return np.take_along_axis(chosen, np.take_along_axis(distances, chosen, 1).argsort(), 1)

    return np.vstack(parallel_map(nearest, spans(A.shape[0], 2**22 // B.shape[0])))


def _joined(solution: Solution, A: Matrix, i: Indices, B: Matrix, j: Indices) -> Mask:
    """Whether each segment from A[i] to B[j] stays inside. The middle is tested first."""
    joined, kernel = np.ones(len(i), dtype=bool), solution._training.kernel
    fine = _FINE_ENOUGH**2 * solution.values["radius_squared"]
    for span in spans(len(i), 64 * (2**16 // A.shape[1] + 1)):
        starts, ends, inside = A[i[span]], B[j[span]], joined[span]
        lengths = kernel._diagonal(starts) + kernel._diagonal(ends)
        for s in spans(len(lengths), 64):
            lengths[s] -= 2 * kernel._matrix(starts[s], ends[s]).diagonal()
        for depth in range(1, _HALVINGS + 1):
            for share in np.arange(1, 2**depth, 2) / 2**depth:
                left = np.flatnonzero(inside & (lengths > fine * 4 ** (depth - 1) * (depth > 1)))
                if left.size:
                    points = starts[left] + share * (ends[left] - starts[left])
                    inside[left] = solution.predict(points) > 0
    return joined
