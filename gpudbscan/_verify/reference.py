"""The textbook algorithm. It shares no code with the engines, so as to check them."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gpudbscan._api.entry_point import entry_point
from gpudbscan._api.settings import Settings
from gpudbscan._backends import parameter_on_host, to_host
from gpudbscan.typing import Border, ColumnLike, MatrixLike, MetricLike, Numbering, Radius, TimeSpan

from .reference_distances import distances_by_row, within_time


@entry_point
def reference_dbscan(
    X: MatrixLike,
    eps: Radius = 0.5,
    *,
    min_samples: int = 5,
    metric: MetricLike = "euclidean",
    metric_params: Mapping[str, object] | None = None,
    p: float | None = None,
    sample_weight: ColumnLike | None = None,
    border: Border = "first",
    boxsize: ArrayLike | None = None,
    min_cluster_size: float | None = None,
    max_cluster_size: float | None = None,
    numbering: Numbering = "row",
    time_eps: TimeSpan | None = None,
    times: ColumnLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster by the definition, in quadratic time, to check `dbscan` against.

    It works on the host, wherever X is, and does not validate its parameters.

    Returns
    -------
    core_indices : ndarray of shape (n_core_samples,)
        The rows of the core points, ascending.
    labels : ndarray of shape (n_samples,)
        Cluster numbers from 0; -1 is noise.

    Examples
    --------
    >>> from gpudbscan import reference_dbscan
    >>> reference_dbscan([[0.0], [0.4], [9.0]], eps=0.5, min_samples=2)
    (array([0, 1]), array([ 0,  0, -1]))
    """
    eps = Settings(metric).read_eps(eps) if isinstance(eps, str) else float(eps)
    X, sample_weight, times = map(to_host, (X, sample_weight, times))
    metric_params, boxsize = parameter_on_host((metric_params, boxsize))
    n, distances = distances_by_row(X, eps, metric, metric_params, p, boxsize)
    distances = within_time(distances, times, time_eps, n)
    weights = np.broadcast_to(np.asarray(1 if sample_weight is None else sample_weight, float), n)
    core = np.array([math.fsum(weights[distances(i) <= eps]) >= min_samples for i in range(n)])

    # Grow a cluster from each core that has none yet. `nearest` is for border="nearest".
    labels, nearest = np.full(n, -1, np.intp), np.full(n, np.inf)
    clusters = 0
    for seed in np.flatnonzero(core).tolist():
        if labels[seed] >= 0:
            continue
        labels[seed], stack = clusters, [seed]
        while stack:
            row = distances(stack.pop())
            reached = (row <= eps) & core & (labels < 0)
            stack.extend(np.flatnonzero(reached))
            # Which border points this core may take, even from an earlier cluster.
            takes = {"first": labels < 0, "last": True, "nearest": row < nearest, "noise": False}
            claimed = (row <= eps) & ~core & takes[border]
            labels[reached | claimed], nearest[claimed] = clusters, row[claimed]
        clusters += 1
    labels = by_size(labels, weights, min_cluster_size, max_cluster_size, numbering)
    return np.flatnonzero(core & (labels >= 0)), labels


def by_size(
    labels: np.ndarray, weights: np.ndarray, least: float | None, most: float | None, numbering: str
) -> np.ndarray:
    """Turn the clusters that weigh too little or too much into noise, and number the others."""
    order = np.argsort(labels)
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 1))
    sizes = list(map(math.fsum, np.split(weights[order], starts)[1:]))
    kept = [k for k, size in enumerate(sizes) if (least or size) <= size <= (most or size)]
    if numbering == "size":
        kept.sort(key=lambda k: -sizes[k])
    numbers = np.full(len(sizes) + 1, -1, np.intp)  # The last is for noise.
    numbers[kept] = range(len(kept))
    return numbers[labels]
