"""HDBSCAN by its definition, on a full matrix of distances, sharing no code with the fast one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Reference(NamedTuple):
    """What `HDBSCAN` should find for each row, and the level at which each two rows join."""

    labels: np.ndarray
    probabilities: np.ndarray
    outlier_scores: np.ndarray
    levels: np.ndarray


@dataclass
class _Cluster:
    """The rows that a cluster is born with, and what becomes of it as the radius falls."""

    rows: np.ndarray
    #: The radii at which it splits off its parent, and at which it splits or vanishes itself.
    birth: float
    death: float = 0.0
    stability: float = 0.0
    children: list["_Cluster"] = field(default_factory=list)

    def family(self) -> Iterator["_Cluster"]:
        yield self
        for child in self.children:
            yield from child.family()


def core_distances(D: np.ndarray, min_samples: int, weights: np.ndarray) -> np.ndarray:
    def core(row: np.ndarray) -> float:
        enough = (eps for eps in np.unique(row) if math.fsum(weights[row <= eps]) >= min_samples)
        return next(enough, math.inf)

    return np.array([core(row) for row in D])


def joining_levels(D: np.ndarray, cores: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    """Return for each two rows the least eps at which they are cores of one cluster."""
    levels = np.maximum(np.minimum(D, D.T) / alpha, np.maximum.outer(cores, cores))
    np.fill_diagonal(levels, cores)
    for via in range(len(D)):
        levels = np.minimum(levels, np.maximum.outer(levels[via], levels[via]))
    return levels


def _density(radius: float) -> float:
    return 1 / radius if radius else math.inf


def _ratio(lower: float, radius: float) -> float:
    return 1.0 if radius <= lower else lower / radius


def reference_hdbscan(
    D: np.ndarray,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    *,
    cluster_selection_method: str = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: float = math.inf,
    allow_single_cluster: bool = False,
    alpha: float = 1.0,
    sample_weight: np.ndarray | None = None,
) -> Reference:
    """Take the distances, with infinity for none, and the parameters of `HDBSCAN`."""
    weights = np.ones(len(D)) if sample_weight is None else np.asarray(sample_weight, float)
    levels = joining_levels(D, core_distances(D, min_samples or min_cluster_size, weights), alpha)
    left_at = np.empty(len(D))  # The radius at which each row leaves its last cluster.

    def mass(rows: np.ndarray) -> float:
        return math.fsum(weights[rows])

    def follow(rows: np.ndarray, birth: float) -> _Cluster:
        """Lower the radius past one level after another, until the cluster splits or is gone."""
        cluster, parts = _Cluster(rows, birth), [rows]
        while len(parts) == 1:
            rows, above = parts[0], cluster.death or birth
            among = levels[np.ix_(rows, rows)]
            left_at[rows] = cluster.death = float(among.max())
            cluster.stability += mass(rows) * (_density(cluster.death) - _density(above))
            groups = (rows[joined] for joined in np.unique(among < cluster.death, axis=0))
            parts = [group for group in groups if mass(group) >= min_cluster_size]
        cluster.children = [follow(part, cluster.death) for part in parts]
        return cluster

    root = follow(np.arange(len(D)), math.inf)
    last_rows = np.flatnonzero(left_at <= root.death)

    def choose(cluster: _Cluster) -> tuple[list[_Cluster], float]:
        """Return the clusters that the method picks from a family, and their total stability."""
        picks = [choose(child) for child in cluster.children]
        below, worth = [c for some, _ in picks for c in some], sum(worth for _, worth in picks)
        size = mass(last_rows if cluster is root else cluster.rows)
        if cluster is root and not (allow_single_cluster and mass(root.rows) >= min_cluster_size):
            return below, worth
        if cluster_selection_method == "leaf":
            return (below if picks else [cluster]), 0.0
        if size <= max_cluster_size and cluster.stability * (1 + 1e-9) >= worth:
            return [cluster], cluster.stability
        return below, worth

    chosen = choose(root)[0]
    # A split at a radius below `cluster_selection_epsilon` is undone.
    for cluster in reversed(list(root.family())):
        inside = [c for c in chosen if any(c is member for member in cluster.family())]
        may_merge = cluster is not root or allow_single_cluster
        if inside and may_merge and cluster.children and cluster.death < cluster_selection_epsilon:
            chosen = [c for c in chosen if all(c is not other for other in inside)] + [cluster]

    if any(cluster is root for cluster in chosen):  # As the only cluster, it keeps few of its rows.
        held = (left_at <= (cluster_selection_epsilon or root.death)) & (left_at < math.inf)
        chosen = [_Cluster(np.flatnonzero(held), math.inf, root.death)] if held.any() else []
    labels, probabilities, scores = np.full(len(D), -1), np.zeros(len(D)), np.zeros(len(D))
    for number, cluster in enumerate(sorted(chosen, key=lambda cluster: cluster.rows[0])):
        labels[cluster.rows] = number
        probabilities[cluster.rows] = [_ratio(cluster.death, at) for at in left_at[cluster.rows]]
    for cluster in root.family():  # A row's last cluster comes last.
        densest = min(member.death for member in cluster.family())
        scores[cluster.rows] = [1 - _ratio(densest, at) for at in left_at[cluster.rows]]
    return Reference(labels, probabilities, scores, levels)
