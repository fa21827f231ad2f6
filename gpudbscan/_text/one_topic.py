"""Telling a corpus of one topic from a corpus of several.

Any cloud of points can be cut into parts that score well, so scores cannot tell. As in SigClust
(Liu et al., 2008), the documents are compared with one Gaussian cloud of the same covariance. What
is compared is the *bottlenecks* of their neighbour graphs: places where few links join large parts.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from .matrices import unit_rows
from .neighbours import as_graph, neighbour_count

#: A few hundred documents show most structure. More are looked at only if those show none.
_SAMPLE_SIZES = (500, 3000)
#: This many of the narrowest bottlenecks are compared.
_BOTTLENECKS = 8
#: A bottleneck divides topics if its width is less than this share of the cloud's. Generated texts
#: and vectors of one topic mostly have 0.65 to 1.1, and real corpora of several 0.1 to 0.5.
_NARROW = 0.6


def is_one_topic(points: np.ndarray, random: np.random.RandomState) -> bool:
    """Tell whether distinct, centred unit vectors in random order show no sign of clusters."""
    sizes = sorted({min(size, len(points)) for size in _SAMPLE_SIZES})
    return len(points) == 1 or all(_is_like_a_cloud(points[:size], random) for size in sizes)


def _is_like_a_cloud(points: np.ndarray, random: np.random.RandomState) -> bool:
    if not (real := _bottlenecks(points)).all():
        return False
    variances = np.linalg.eigvalsh(points.T @ points)
    # Distances are the same along any axes, so the cloud need not be turned like the points.
    cloud = random.standard_normal(points.shape) * np.sqrt(variances.clip(0))
    return bool((real >= _NARROW * _bottlenecks(unit_rows(cloud).astype(np.float32))).all())


def _bottlenecks(points: np.ndarray) -> np.ndarray:
    """Return the widths of the narrowest bottlenecks; all are 0 if the graph is in pieces.

    They are the eigenvalues of the normalised Laplacian after the first. Each is about the share
    of its links by which some part of the graph is tied to the rest.
    """
    size = len(points)
    count = min(neighbour_count(size, most=size), size // 5 + 2, size - 1)
    wanted = min(_BOTTLENECKS, max(size // (2 * count), 1))
    cosines = points @ points.T
    np.fill_diagonal(cosines, -1)
    nearest = np.argpartition(cosines, -count)[:, -count:]
    graph = as_graph(nearest, np.take_along_axis(cosines, nearest, axis=1) > 0)
    if size < 3 or connected_components(graph, directed=False)[0] > 1:
        return np.zeros(wanted)
    graph = (graph + graph.T).astype(np.float64)
    scales = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    options = {"which": "LA", "v0": np.cos(np.arange(size)), "tol": 1e-4}
    values = eigsh(scales @ graph @ scales, wanted + 1, return_eigenvectors=False, **options)
    return np.sort(1 - values)[1:]
