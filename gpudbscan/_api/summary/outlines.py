"""The convex outline of each cluster of 2-D or geographic rows, found when first asked for."""

from typing import Any, NamedTuple

import numpy as np

from gpudbscan._algorithm.by_cluster import Totals
from gpudbscan._backends import Array, to_host
from gpudbscan._backends.forks import imported

from ..reading.dask_inputs import is_dask
from .hulls import Corners, convex_hulls
from .walls import Wrapping, unwrapped


class _Layout(NamedTuple):
    """How the rows are laid out before their hulls are found. The arrays are by cluster."""

    label: np.ndarray
    #: Each row is moved by whole periods to near the middle of its cluster's box.
    middle: np.ndarray
    walls: Wrapping
    #: It is then divided by these powers of two, so that no product overflows or vanishes.
    exponents: np.ndarray


def _hulls(X: Array, labels: Array, layout: _Layout) -> Corners:
    """Return the hulls of one part's clusters. Those on a sphere have the longitude as x."""
    labels, walls = to_host(labels), layout.walls
    rows = np.flatnonzero(labels >= 0)
    points, cluster = to_host(X).take(rows, axis=0).astype(np.float64), labels.take(rows)
    if len(rows) and layout.label[-1] >= len(layout.label):
        cluster = np.searchsorted(layout.label, cluster)
    for k, period in zip(walls.columns, walls.periods, strict=True):
        starts = (layout.middle[:, k] - period / 2).take(cluster)
        points[:, k] = unwrapped(points[:, k], starts, period)
    if walls.sphere_radius:
        points = points[:, ::-1] * (360 / walls.periods[0])
    return convex_hulls(Corners(cluster, *np.ldexp(points, -layout.exponents.take(cluster, 0)).T))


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
            exponents = np.frexp(np.maximum(-low, high))[1] * (not self.walls.sphere_radius)
            cluster, *columns = self._corners(
                _Layout(label, low / 2 + high / 2, self.walls, exponents)
            )
            corners = np.ldexp(np.column_stack(columns), exponents[cluster])
            corners += np.broadcast_to(self.origin, low.shape)[cluster]
            self.found = np.split(corners, np.flatnonzero(np.diff(cluster, prepend=-1)))[1:]
        return self.found

    def _corners(self, layout: _Layout) -> Corners:
        if not is_dask(self.parts[0][0]):
            return _hulls(*self.parts[0], layout)
        dask = imported("dask")
        shared = dask.delayed(layout, traverse=False)
        each = dask.compute(*(dask.delayed(_hulls)(*part, shared) for part in self.parts))
        return convex_hulls(Corners(*map(np.concatenate, zip(*each, strict=True))))
