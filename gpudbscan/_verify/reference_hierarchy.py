"""HDBSCAN by its definition, on a full matrix of distances, sharing no code with the fast one."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Cluster(NamedTuple):
    """The rows that a cluster is born with, and what becomes of it as the radius falls."""

    rows: np.ndarray
    #: The radius at which it splits or vanishes.
    death: float
    stability: float
    children: list["Cluster"]

    def family(self) -> Iterator["Cluster"]:
        yield self
        for child in self.children:
            yield from child.family()


def core_distances(D: np.ndarray, min_samples: int, weights: np.ndarray) -> np.ndarray:
    def core(row: np.ndarray) -> float:
        enough = (eps for eps in np.unique(row) if math.fsum(weights[row <= eps]) >= min_samples)
        return next(enough, math.inf)

    return np.array([core(row) for row in D])


class Hierarchy:
    """The clusters that weigh at `least` so much, given all distances and the core distances."""

    def __init__(self, D: np.ndarray, cores: np.ndarray, weights: np.ndarray, least: int) -> None:
        #: For each two rows, the least eps at which they are cores of one cluster.
        self.levels = np.maximum(np.minimum(D, D.T), np.maximum.outer(cores, cores))
        np.fill_diagonal(self.levels, cores)
        for via in self.levels:
            np.minimum(self.levels, np.maximum.outer(via, via), out=self.levels)
        #: The radius at which each row leaves its last cluster.
        self.left_at = np.empty(len(D))
        self.root = self._follow(np.arange(len(D)), math.inf, weights, least)

    def _follow(self, rows: np.ndarray, radius: float, weights: np.ndarray, least: int) -> Cluster:
        """Lower the radius past one level after another, until the cluster splits or is gone."""
        parts, stability = [rows], 0.0
        while len(parts) == 1:
            left, above = parts[0], radius
            among = self.levels[np.ix_(left, left)]
            self.left_at[left] = radius = float(among.max())
            stability += math.fsum(weights[left]) * (_density(radius) - _density(above))
            groups = (left[joined] for joined in np.unique(among < radius, axis=0))
            parts = [group for group in groups if math.fsum(weights[group]) >= least]
        children = [self._follow(part, radius, weights, least) for part in parts]
        return Cluster(rows, radius, stability, children)

    def results(self, chosen: list[Cluster]) -> dict[str, np.ndarray]:
        """Return the attributes of an `HDBSCAN` that has chosen these clusters."""
        count = len(self.left_at)
        labels, probabilities, scores = np.full(count, -1), np.zeros(count), np.zeros(count)
        for number, (rows, death, _, _) in enumerate(sorted(chosen, key=lambda c: c.rows[0])):
            labels[rows] = number
            probabilities[rows] = [_ratio(death, at) for at in self.left_at[rows]]
        for cluster in self.root.family():  # A row's last cluster comes last.
            densest = min(member.death for member in cluster.family())
            scores[cluster.rows] = [1 - _ratio(densest, at) for at in self.left_at[cluster.rows]]
        return {"outlier_scores_": scores, "probabilities_": probabilities, "labels_": labels}


def _density(radius: float) -> float:
    return 1 / radius if radius else math.inf


def _ratio(lower: float, radius: float) -> float:
    return 1.0 if radius <= lower else lower / radius


def chosen_below(parent: Cluster, leaves: bool) -> list[Cluster]:
    """Return the `leaves` among a cluster's descendants, or else the most stable ones."""
    chosen = []
    for child in parent.children:
        below = chosen_below(child, leaves)
        is_better = child.stability * (1 + 1e-9) >= sum(cluster.stability for cluster in below)
        chosen += [child] if not below or (is_better and not leaves) else below
    return chosen
