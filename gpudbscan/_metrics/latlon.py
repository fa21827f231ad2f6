"""Distances on a sphere: haversine in radians, and latlon, which takes degrees and gives metres.

Both are screened as chords of the unit sphere. A small region can be *flattened*, so that it needs
a column less: its points are projected straight onto the plane that touches the sphere in their
middle. That only shortens chords. A point's *depth* is the cosine of its angle from the middle, and
a chord keeps at least the share of its length that is the lower depth of its ends.
"""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, serial_blas
from gpudbscan._backends.language import asin, cos, double, record, sin, sqrt
from gpudbscan._backends.survey import column_extremes, sample_rows

from .contract import ROUNDOFF, Embedding, Formula, Metric, Radii, Reach

#: An arc this short is as good a bound as its chord, and needs no sine.
_SHORT_ARC, _HALF_CIRCLE = 1e-4, math.pi
#: The Earth's mean radius in metres.
EARTH_RADIUS = 6_371_008.8
#: Adding or subtracting this share of a positive double gives the next one up or down.
_ONE_STEP = 2.0**-53 * (1 + 2.0**-52)
#: Longitudes may run from -180 to 180 or from 0 to 360. Anything larger is a placeholder.
LARGEST_DEGREES = {"latitude": 90, "longitude": 360}
#: On the Earth, this is about 600 km from the middle.
_LEAST_DEPTH = 0.995


def _to_sphere(row: int, angles: Array, points: Array) -> None:
    latitude = double(angles[2 * row])
    longitude = double(angles[2 * row + 1])
    points[3 * row] = cos(latitude) * cos(longitude)
    points[3 * row + 1] = cos(latitude) * sin(longitude)
    points[3 * row + 2] = sin(latitude)


@record
class HaversineFormula:
    """The angle between two rows of latitude and longitude, in radians."""

    left: Array
    right: Array

    def distance(self, i: int, j: int) -> float:
        first = double(self.left[2 * i])
        second = double(self.right[2 * j])
        north = sin(0.5 * (first - second))
        east = sin(0.5 * (double(self.left[2 * i + 1]) - double(self.right[2 * j + 1])))
        square = north * north + (cos(first) * cos(second)) * (east * east)
        return 2.0 * asin(sqrt(min(max(square, 0.0), 1.0)))


@record
class Chord(Reach):
    """The chord under an arc of the unit sphere. `gain` turns a distance into that arc."""

    def at(self, distance: float) -> float:
        arc = distance * self.gain
        return 2.0 * sin(0.5 * arc) if arc > _SHORT_ARC and arc < _HALF_CIRCLE else arc


class Haversine(Metric):
    """The angle between two (latitude, longitude) points in radians."""

    def __init__(self, columns: int) -> None:
        if columns != 2:
            name = type(self).__name__.lower()
            raise ValueError(f"{name} needs 2 columns, (latitude, longitude); X has {columns}")
        super().__init__(columns)

    @property
    def long_reach(self) -> Reach:
        return Chord(self.reach.gain, 0.0, False)

    def inner(self, eps: float) -> float:
        return 2 * math.sin(min(eps, math.pi) / 2)

    def embed(self, backend: Backend, X: Array, eps: Radii, basis: None = None) -> Embedding:
        xp = backend.xp
        latitude, longitude = np.abs(column_extremes(backend, X).astype(float)).max(axis=0).tolist()
        if latitude > float(np.float32(math.pi / 2)):
            raise ValueError(
                f"X holds a latitude of {latitude:g} in magnitude, beyond pi/2, so it looks like "
                "degrees; the haversine metric takes (latitude, longitude) and eps in radians"
            )
        if longitude > 1e6:
            raise ValueError(f"X holds a longitude of {longitude:g} radians; is it a placeholder?")
        points = xp.empty((len(X), 3))
        backend.launch(_to_sphere, len(X), X, points, grain=LIGHT // 8)
        return Embedding(X, points, ROUNDOFF * (32 + 2 * longitude))

    def formula(self, backend: Backend, left: Array, right: Array) -> Formula:
        return HaversineFormula(left, right)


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


def _depth(backend: Backend, points: Array, axes: np.ndarray) -> float:
    """Return the lowest depth of any point."""
    with serial_blas():
        return float((points @ backend.xp.asarray(axes[0])).min())


def tangent_axes(backend: Backend, points: Array) -> np.ndarray | None:
    """Return as rows the middle of some unit vectors and the plane's axes, if all lie near it."""
    middle = backend.to_host(sample_rows(backend, points, 64)).sum(axis=0)
    axes = np.linalg.svd(middle[None])[2]
    axes[0] *= 1 if (axes[0] * middle).sum() > 0 else -1
    return axes if _depth(backend, points, axes) >= _LEAST_DEPTH else None


def flattened(backend: Backend, sphere: Embedding, axes: np.ndarray, chord: float) -> Embedding:
    """Return the embedding in a plane, with an error that covers what chords this long lose."""
    depth = _depth(backend, sphere.points, axes)
    with serial_blas():
        points = sphere.points @ backend.xp.asarray(axes[1:].T.copy())
    near = depth >= _LEAST_DEPTH  # Queries may lie anywhere.
    error = sphere.error + 64 * ROUNDOFF + (chord * abs(1 - depth) if near else 0.0)
    return sphere._replace(points=points, error=error, confirms=sphere.confirms and near)
