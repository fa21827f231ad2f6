"""The textbook algorithm. It shares no code with the engines, so as to check them."""

import collections
import math
from typing import Any

import numpy as np

from gpudbscan._api.settings import Settings

from .reference_distances import distances_by_row, within_time


def reference_dbscan(
    X: Any,
    eps: float | str = 0.5,
    *,
    min_samples: int = 5,
    metric: Any = "euclidean",
    metric_params: dict[str, Any] | None = None,
    p: float | None = None,
    sample_weight: Any = None,
    border: str = "first",
    boxsize: Any = None,
    min_cluster_size: float | None = None,
    max_cluster_size: float | None = None,
    numbering: str = "row",
    time_eps: Any = None,
    times: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster host data by the definition, in quadratic time, to check `dbscan` against.

    It takes `dbscan`'s parameters of the same names, does not validate them, and returns
    `(core_indices, labels)`.

    Examples
    --------
    >>> from gpudbscan import reference_dbscan
    >>> reference_dbscan([[0.0], [0.4], [9.0]], eps=0.5, min_samples=2)
    (array([0, 1]), array([ 0,  0, -1]))
    """
    eps = Settings(metric).read_eps(eps) if isinstance(eps, str) else eps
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
    labels: np.ndarray, weights: np.ndarray | None, least: Any, most: Any, numbering: str
) -> np.ndarray:
    """Turn the clusters that weigh too little or too much into noise, and number the others."""
    members = collections.defaultdict(list)
    weights = np.ones(len(labels)) if weights is None else weights
    for label, weight in zip(labels.tolist(), weights.tolist(), strict=True):
        members[label].append(weight)
    sizes = [math.fsum(members[label]) for label in range(labels.max() + 1)]
    kept = [k for k, size in enumerate(sizes) if (least or size) <= size <= (most or size)]
    if numbering == "size":
        kept.sort(key=lambda k: -sizes[k])
    numbers = {old: new for new, old in enumerate(kept)}
    return np.array([numbers.get(label, -1) for label in labels.tolist()], np.intp)
