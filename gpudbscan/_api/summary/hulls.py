"""The convex hulls of many clusters at once, by Quickhull in array operations."""

from typing import NamedTuple

import numpy as np


class Corners(NamedTuple):
    """Points in a plane, each with the number of its cluster."""

    cluster: np.ndarray
    x: np.ndarray
    y: np.ndarray


def _greatest(group: np.ndarray, count: int, key: np.ndarray, tie: np.ndarray) -> np.ndarray:
    """Return for each group the index of its greatest key, by `tie` among equals; else -1."""
    top, best = np.full((2, count), -np.inf), np.full(count, -1)
    np.maximum.at(top[0], group, key)
    at = np.flatnonzero(key == top[0].take(group))
    np.maximum.at(top[1], group[at], tie[at])
    at = at[tie[at] == top[1].take(group[at])]
    best[group[at]] = at
    return best


def _seen_from_edges(
    z: np.ndarray, edge: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each complex point lies outside its edge, and along it, times its length."""
    offset, side = z - start.take(edge), (stop - start).take(edge)
    outside = offset.real * side.imag - offset.imag * side.real
    return outside, offset.real * side.real + offset.imag * side.imag


def convex_hulls(points: Corners) -> Corners:
    """Return the corners of each cluster's hull: cluster after cluster, and counterclockwise.

    A cluster's leftmost and rightmost points give it a lower and an upper edge. In each round,
    every edge with points outside it is split at the farthest of them.
    """
    cluster, x, y = points
    count = int(cluster.max(initial=-1)) + 1
    z = x + 1j * y
    left, right = _greatest(cluster, count, -x, -y), _greatest(cluster, count, x, y)
    start, stop = z[np.r_[left, right]], z[np.r_[right, left]]
    upper = _seen_from_edges(z, cluster, start, stop)[0] < 0
    left, right = left[left >= 0], right[(right >= 0) & (z[right] != z[left])]
    upper[left], upper[right] = False, True
    corners, rows, edge = [left, right], np.arange(len(z)), cluster + count * upper
    while len(rows):
        outside, along = _seen_from_edges(z.take(rows), edge, start, stop)
        kept = np.flatnonzero(outside > 0)
        rows, edge = rows.take(kept), edge.take(kept)
        farthest = _greatest(edge, len(start), outside.take(kept), along.take(kept))
        split = farthest >= 0
        corners.append(rows[farthest[split]])
        edge, apex = (np.cumsum(split) - 1).take(edge), z[corners[-1]]
        start, stop = np.r_[start[split], apex], np.r_[apex, stop[split]]
        edge += len(apex) * (_seen_from_edges(z.take(rows), edge, start, stop)[0] <= 0)
    rows = np.concatenate(corners)
    direction = np.where(upper[rows], -1, 1)
    rows = rows[np.lexsort((direction * y[rows], direction * x[rows], upper[rows], cluster[rows]))]
    return Corners(cluster[rows], x[rows], y[rows])
