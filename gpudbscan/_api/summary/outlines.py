"""The convex outline of each cluster of 2-D or geographic rows, found when first asked for."""

from typing import Any

import numpy as np

from gpudbscan._backends import Array, to_host
from gpudbscan._backends.forks import imported

from ..reading.dask_inputs import is_dask
from . import walls
from .hulls import Corners, convex_hulls
from .parts import Space
from .table import Summary


def _hulls(
    X: Array, labels: Array, known: np.ndarray, middles: np.ndarray, space: Space
) -> Corners:
    """Return the hulls of one part's clusters, as a map has them: longitude first, in degrees."""
    labels = to_host(labels)
    rows = np.flatnonzero(labels >= 0)
    points, cluster = to_host(X).take(rows, axis=0).astype(np.float64), labels.take(rows)
    if len(known) and known[-1] >= len(known):
        cluster = np.searchsorted(known, cluster)
    for k, period in zip(space.wrapping, space.periods, strict=True):
        starts = (middles[:, k] - period / 2).take(cluster)
        points[:, k] = walls.unwrapped(points[:, k], starts, period)
    if space.sphere_radius:
        points = points[:, ::-1] * (360 / space.periods[0])
    return convex_hulls(Corners(cluster, *points.T))


class Outlines:
    """Holds the parts, each as its rows and their labels, until the outlines have been found."""

    def __init__(self, parts: list[Any], summary: Summary, space: Space, origin: Any) -> None:
        self.parts, self.space = parts, space
        self.origin = np.array(0 if origin is None else origin, np.float64)
        self.labels, self.middles = summary.label.copy(), summary.low / 2 + summary.high / 2
        self.found: list[np.ndarray] | None = None

    def __call__(self) -> list[np.ndarray]:
        if self.found is None:
            cluster, *columns = self._corners()
            origins = np.broadcast_to(self.origin, self.middles.shape)
            corners = np.column_stack(columns) + origins.take(cluster, axis=0)
            self.found = np.split(corners, np.flatnonzero(np.diff(cluster, prepend=-1)))[1:]
        return self.found

    def _corners(self) -> Corners:
        given = to_host(self.labels), to_host(self.middles), self.space
        if not is_dask(self.parts[0][0]):
            ((X, labels),) = self.parts
            return _hulls(X, labels, *given)
        dask = imported("dask")
        shared = [dask.delayed(value, traverse=False) for value in given]
        each = dask.compute(*(dask.delayed(_hulls)(*part, *shared) for part in self.parts))
        return convex_hulls(Corners(*map(np.concatenate, zip(*each, strict=True))))
