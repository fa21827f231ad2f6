"""Distances on the Earth: the haversine metric, taking degrees and giving metres."""

import math

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.extremes import column_extremes
from gpudbscan._backends.language import record

from .angular import Haversine, HaversineFormula
from .contract import Embedding, Formula, Radii, Reach

#: The Earth's mean radius in metres.
EARTH_RADIUS = 6_371_008.8
#: Adding or subtracting this share of a positive double gives the next one up or down.
_ONE_STEP = 2.0**-53 * (1 + 2.0**-52)
#: Longitudes may run from -180 to 180 or from 0 to 360. Anything larger is a placeholder.
LARGEST_DEGREES = {"latitude": 90, "longitude": 360}


@record
class MetresFormula:
    """The least number of metres `m` for which `angle <= m / EARTH_RADIUS` in float64.

    So two points are within eps metres exactly if haversine has them within `eps / EARTH_RADIUS`.
    """

    angles: HaversineFormula

    def distance(self, i: int, j: int) -> float:
        angle = self.angles.distance(i, j)
        metres = angle * EARTH_RADIUS  # At most one step from the answer.
        step = metres * _ONE_STEP
        if metres / EARTH_RADIUS < angle:
            return metres + step
        return metres - step if (metres - step) / EARTH_RADIUS >= angle else metres


def check_degrees(backend: Backend, X: Array) -> None:
    """Refuse a latitude or a longitude that is out of range, and name its row."""
    xp, extremes = backend.xp, column_extremes(backend, X).astype(np.float64)
    for column, (name, limit) in enumerate(LARGEST_DEGREES.items()):
        if np.abs(extremes[:, column]).max() > limit:
            values = X[:, column]
            row = int(xp.argmax(xp.abs(values.astype(np.float64)) > limit))
            raise ValueError(
                f"row {row} of X has the {name} {float(values[row]):g}, beyond ±{limit}; "
                'metric="latlon" takes (latitude, longitude) in degrees, in that order'
            )


class LatLon(Haversine):
    """Metres along a sphere between two (latitude, longitude) points in degrees."""

    reach = Reach(gain=1 / EARTH_RADIUS, rounding=0.0, rooted=False)

    def inner(self, eps: float) -> float:
        return super().inner(eps / EARTH_RADIUS)

    def embed(self, backend: Backend, X: Array, eps: Radii, basis: None = None) -> Embedding:
        check_degrees(backend, X)
        radians = X.astype(np.float64, copy=False) * (math.pi / 180)  # As `np.radians`.
        return super().embed(backend, radians, eps, basis)

    def formula(self, backend: Backend, left: Array, right: Array) -> Formula:
        return MetresFormula(HaversineFormula(left, right))
