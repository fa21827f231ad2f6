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


def walls_of(settings: Settings, columns: int) -> Wrapping:
    """Return the date line of a geographic metric, or else the walls of any periodic box."""
    if isinstance(settings.metric, str) and settings.metric in _SPHERES:
        turn, radius = _SPHERES[settings.metric]
        return Wrapping([1], np.array([turn]), -turn / 2, radius)
    box = box_lengths(0 if settings.boxsize is None else settings.boxsize, columns)
    return Wrapping(np.flatnonzero(box < math.inf).tolist(), box[box < math.inf])


def occupied_bins(points: Array, cluster: Array, count: int, walls: Wrapping) -> Array:
    """Mark the bins that hold a row, in shape (clusters, columns, bins)."""
    xp, periods = namespace(points), walls.periods
    bins = xp.floor(points[:, walls.columns] / xp.asarray(periods) * _BINS).astype(np.intp) % _BINS
    occupied = xp.zeros((count, len(periods), _BINS), bool)
    occupied[cluster[:, None], xp.arange(len(periods)), bins] = True
    return occupied


def widest_gaps(occupied: np.ndarray, walls: Wrapping) -> np.ndarray:
    """Return the middle of the widest gap in each line of `occupied_bins`.

    That lies within half a period of the lower wall. A cluster that goes all the way round has no
    gap, and is cut at the wall.
    """
    twice_round, periods = np.arange(2 * _BINS, dtype=np.int8), walls.periods
    last_occupied = np.maximum.accumulate(np.tile(occupied, 2) * twice_round, axis=-1)
    gaps = (twice_round - last_occupied)[..., _BINS:]
    widest = gaps.max(axis=-1)
    middle = (gaps.argmax(axis=-1) + 1 - widest / 2) / _BINS * periods
    return np.where(widest > 0, unwrapped(middle, walls.start - periods / 2, periods), walls.start)


def unwrapped(values: Array, start: Array, period: Array | float) -> Array:
    """Move values by whole periods into the one that begins at `start`."""
    return values - namespace(values).floor((values - start) / period) * period
