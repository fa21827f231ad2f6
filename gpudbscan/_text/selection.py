"""Choosing eps and min_samples without labels, by scoring every clustering of the centroids."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from gpudbscan._api.sweep import dbscan_sweep

from .scores import Judge, absorb_noise

_MOST_RADII = 256
#: At a low min_samples, cores depend on the k-means draw, and the best score varies by about 3%
#: between seeds. So a clustering that cuts up larger clusters must score about 10% more to win.
_CUT_DISCOUNT = 0.9


def radii(distances: np.ndarray, weights: np.ndarray, min_samples: int) -> np.ndarray:
    """Return an eps for each distinct set of core centroids and clusters.

    They change at the merge heights of single linkage on the mutual reachability distance. A
    radius midway between two gives the same clusters however the distances were rounded.
    """
    heights = np.zeros(0)
    if len(distances) > 1 and weights.sum() >= min_samples:
        order = np.argsort(distances, axis=1)
        enough = np.cumsum(weights[order], axis=1) >= min_samples
        core = np.where(enough, np.take_along_axis(distances, order, axis=1), np.inf).min(axis=1)
        reach = np.maximum(distances, np.maximum.outer(core, core))
        heights = np.append(linkage(squareform(reach, checks=False), "single")[:, 2], core)
    top = heights.max(initial=0) or 1.0
    heights = np.unique(np.append(heights, [0, 2 * top]))
    middles = ((heights[:-1] + heights[1:]) / 2)[np.diff(heights) > 1e-9 * top]
    return middles[np.unique(np.linspace(0, len(middles) - 1, _MOST_RADII).round().astype(int))]


def sweep(
    judge: Judge, weights: np.ndarray, eps: float | None, thresholds: list[int]
) -> dict[str, np.ndarray]:
    """Return a table with a row for each distinct clustering, at `eps` or else at every radius."""
    rows, clusterings = [], []
    for min_samples in thresholds:
        tried = [eps] if eps else radii(judge.distances, weights, min_samples)
        # The matrix is small, and all backends give the same labels.
        found = dbscan_sweep(
            judge.distances,
            tried,
            min_samples=min_samples,
            sample_weight=weights,
            metric="precomputed",
            backend="numpy",
        )
        for row in np.sort(np.unique(found, axis=0, return_index=True)[1]):
            rows.append({"eps": tried[row], "min_samples": min_samples, **judge.scores(found[row])})
            clusterings.append(found[row])
    table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {**table, "cuts": _cuts(table, clusterings, judge.distances)}


def _cuts(
    table: dict[str, np.ndarray], clusterings: list[np.ndarray], distances: np.ndarray
) -> np.ndarray:
    """Mark the rows of a lower min_samples that cut up a cluster of the highest one's best row."""
    lower = table["min_samples"] < table["min_samples"].max()
    firm = clusterings[np.where(lower, -np.inf, table["score"]).argmax()]
    _, first, cluster = np.unique(firm, return_index=True, return_inverse=True)
    filled = np.array([absorb_noise(labels, distances) for labels in clusterings])
    return lower & ((filled != filled[:, first[cluster]]) & (firm >= 0)).any(axis=1)


def best(table: dict[str, np.ndarray], n_clusters: int | None) -> int:
    """Return the row with the best score, among those closest to `n_clusters` if that is given.

    A low min_samples is there to find small clusters. Where it cuts up large ones instead, it
    must be clearly better, or the seed would decide between topics and their subtopics.
    """
    found, score = table["n_clusters"], table["score"] * np.where(table["cuts"], _CUT_DISCOUNT, 1)
    miss = abs(found - n_clusters) if n_clusters else np.zeros(len(found))
    last_to_first = table["noise_fraction"], -table["modularity"], -score, miss, found == 0
    return int(np.lexsort(last_to_first)[0])
