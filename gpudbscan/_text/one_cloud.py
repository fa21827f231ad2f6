"""Telling one cluster from several.

Any cloud of points can be cut into parts that score well, so scores cannot tell. As in SigClust
(Liu et al., 2008), the points are compared with one Gaussian cloud of the same covariance. What
is compared is the *bottlenecks* of their neighbour graphs: places where few links join large parts.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from .matrices import squared_lengths, unit_rows
from .neighbours import as_graph, neighbour_count

#: A few hundred points show most structure. More are looked at only if those show none.
_SAMPLE_SIZES = (500, 3000)
#: This many of the narrowest bottlenecks are compared.
_BOTTLENECKS = 8
#: A bottleneck divides clusters if its width is less than this share of the cloud's. Generated
#: texts and vectors of one topic mostly have 0.65 to 1.1, and real corpora of several 0.1 to 0.5.
_NARROW = 0.6


def is_one_cloud(points: np.ndarray, angular: bool, random: np.random.RandomState) -> bool:
    """Tell whether points in random order, unit ones if `angular`, show no sign of clusters."""
    normal = np.random.default_rng(random.randint(2**31)).standard_normal

    def is_like_a_cloud(size: int) -> bool:
        centred = points[:size] - (mean := points[:size].mean(axis=0))
        if not (real := _bottlenecks(points[:size] if angular else centred, angular)).all():
            return False
        # Random sums of the points have their covariance, without a matrix of all column pairs.
        cloud = normal((size, size), np.float32) @ centred / size**0.5
        cloud = unit_rows(cloud + mean) if angular else cloud
        return bool((real >= _NARROW * _bottlenecks(cloud, angular)).all())

    sizes = sorted({min(size, len(points)) for size in _SAMPLE_SIZES})
    return len(points) == 1 or all(map(is_like_a_cloud, sizes))


def _bottlenecks(points: np.ndarray, angular: bool) -> np.ndarray:
    """Return the widths of the narrowest bottlenecks; all are 0 if the graph is in pieces.

    They are the eigenvalues of the normalised Laplacian after the first. Each is about the share
    of its links by which some part of the graph is tied to the rest.
    """
    size = len(points)
    count = min(neighbour_count(size, most=size), size // 5 + 2, size - 1)
    wanted = min(_BOTTLENECKS, max(size // (2 * count), 1))
    closeness = points @ points.T - (0 if angular else squared_lengths(points) / 2)
    np.fill_diagonal(closeness, -np.inf)
    nearest = np.argpartition(closeness, -count)[:, -count:]
    graph = as_graph(nearest, not angular or np.take_along_axis(closeness, nearest, axis=1) > 0)
    if size < 3 or connected_components(graph, directed=False)[0] > 1:
        return np.zeros(wanted)
    graph = (graph + graph.T).astype(np.float64)
    scales = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    options = {"which": "LA", "v0": np.cos(np.arange(size)), "tol": 1e-4}
    values = eigsh(scales @ graph @ scales, wanted + 1, return_eigenvectors=False, **options)
    return np.sort(1 - values)[1:]
