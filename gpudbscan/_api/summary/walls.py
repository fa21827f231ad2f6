"""Laying out in one piece the clusters that may cross a periodic wall or the date line."""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, namespace
from gpudbscan._metrics import box_lengths
from gpudbscan._metrics.latlon import EARTH_RADIUS

from ..settings import Settings

#: For the geographic metrics: a whole turn, and the radius of the sphere.
_SPHERES = {"latlon": (360.0, EARTH_RADIUS), "haversine": (2 * math.pi, 1.0)}
#: A cluster is cut open in the longest run of these bins that holds none of its rows.
_BINS = 64


class Wrapping(NamedTuple):
    """The columns that wrap around, their periods, and where the first period begins."""

    columns: list[int]
    periods: np.ndarray
    start: float = 0.0
    #: For a geographic metric, in the unit of its distances.
    sphere_radius: float | None = None

    @classmethod
    def of(cls, settings: Settings, columns: int) -> "Wrapping":
        """Return the date line of a geographic metric, or else the walls of any periodic box."""
        if isinstance(settings.metric, str) and settings.metric in _SPHERES:
            turn, radius = _SPHERES[settings.metric]
            return cls([1], np.array([turn]), -turn / 2, radius)
        box = box_lengths(0 if settings.boxsize is None else settings.boxsize, columns)
        return cls(np.flatnonzero(box < math.inf).tolist(), box[box < math.inf])

    def unwrap(self, points: Array, cluster: Array, middles: Array) -> None:
        """Move points by whole periods, in place, to lie around the middles of their clusters."""
        for k, period in zip(self.columns, self.periods, strict=True):
            turns = (points[:, k] - (middles[:, k] - period / 2).take(cluster)) / period
            points[:, k] -= namespace(points).floor(turns) * period

    def occupied_bins(self, points: Array, cluster: Array, count: int) -> Array:
        """Mark the bins that hold a row, in shape (clusters, columns, bins)."""
        xp = namespace(points)
        bins = xp.floor(points[:, self.columns] / xp.asarray(self.periods) * _BINS).astype(np.intp)
        occupied = xp.zeros((count, len(self.columns), _BINS), bool)
        occupied[cluster[:, None], xp.arange(len(self.columns)), bins % _BINS] = True
        return occupied

    def opposite_gaps(self, occupied: np.ndarray) -> np.ndarray:
        """Return the place opposite the widest gap in each line of `occupied_bins`.

        A cluster that goes all the way round has no gap, and is cut at the wall.
        """
        twice_round = np.arange(2 * _BINS, dtype=np.int8)
        last_occupied = np.maximum.accumulate(np.tile(occupied, 2) * twice_round, axis=-1)
        gaps = (twice_round - last_occupied)[..., _BINS:]
        widest = gaps.max(axis=-1)
        turns = (gaps.argmax(axis=-1) + 1 - widest / 2) / _BINS - self.start / self.periods
        return self.start + np.where(widest > 0, (turns + 0.5) % 1, 0.5) * self.periods
