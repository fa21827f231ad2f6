"""The convex outline of each cluster of 2-D or geographic rows, found when first asked for."""

from typing import Any

import numpy as np

from gpudbscan._algorithm.by_cluster import Totals
from gpudbscan._backends import Array, to_host
from gpudbscan._backends.forks import imported

from ..reading.dask_inputs import is_dask, task
from .parts import Wrapping

#: Points in a plane, as complex numbers, after the number of each one's cluster.
Corners = tuple[np.ndarray, np.ndarray]


class Outlines:
    """Holds the parts, each as its rows and their labels, until the outlines are needed."""

    def __init__(
        self, parts: list[tuple[Any, Any]], boxes: Totals, walls: Wrapping, origin: Array | None
    ) -> None:
        self.parts, self.walls, self.origin = parts, walls, 0.0 if origin is None else origin
        self.boxes = [column.copy() for column in (boxes.label, boxes.low, boxes.high)]
        self.found: list[np.ndarray] | None = None

    def __call__(self) -> list[np.ndarray]:
        """Return the corners of each outline. Geographic ones are degrees, longitude first."""
        if self.found is None:
            label, low, high = map(to_host, self.boxes)
            # Rows are divided by these powers of two, so that no product overflows or vanishes.
            exponents = np.frexp(np.maximum(-low, high))[1] * (not self.walls.sphere_radius)
            layout = self.walls, label, low / 2 + high / 2, exponents
            X, labels = self.parts[0]
            if is_dask(X):
                dask = imported("dask")
                shared = [dask.delayed(value, traverse=False) for value in layout]
                each = dask.compute(*(task(_hulls, *part, *shared) for part in self.parts))
                cluster, z = _quickhull(*map(np.concatenate, zip(*each, strict=True)))
            else:
                cluster, z = _hulls(X, labels, *layout)
            corners = np.ldexp(np.c_[z.real, z.imag], exponents[cluster]) + self.origin
            self.found = np.split(corners, np.flatnonzero(np.diff(cluster, prepend=-1)))[1:]
        return self.found


def _hulls(
    X: Array, labels: Array, walls: Wrapping, label: Array, middles: Array, exponents: Array
) -> Corners:
    """Return the hulls of one part's clusters. The last three arguments are by cluster."""
    labels = to_host(labels)
    rows = np.flatnonzero(labels >= 0)
    points, cluster = to_host(X).take(rows, axis=0).astype(np.float64), labels.take(rows)
    if len(rows) and label[-1] >= len(label):
        cluster = np.searchsorted(label, cluster)
    walls.unwrap(points, cluster, middles)
    if walls.sphere_radius:
        points = points[:, ::-1] * (360 / walls.periods[0])
    x, y = np.ldexp(points, -exponents.take(cluster, axis=0)).T
    return _quickhull(cluster, x + 1j * y)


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


def _quickhull(cluster: np.ndarray, z: np.ndarray) -> Corners:
    """Return the corners of each cluster's hull: cluster after cluster, and counterclockwise.

    A cluster's leftmost and rightmost points give it a lower and an upper edge. In each round,
    every edge with points outside it is split at the farthest of them.
    """
    count, x, y = int(cluster.max(initial=-1)) + 1, z.real, z.imag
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
    return cluster[rows], z[rows]
