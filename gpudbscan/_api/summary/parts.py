"""Dense rows with their labels, and what a summary needs to know of them.

The rows may come in several *parts*, such as the chunks of a Dask array. A summary *asks* all parts
the same question, which is a method of `Part`, and a function merges their answers into one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._algorithm.by_cluster import ByCluster, KnownDistances
from gpudbscan._backends import Array
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import Metric, box_lengths
from gpudbscan._metrics.latlon import EARTH_RADIUS
from gpudbscan._metrics.minkowski import Minkowski

from ..reading import transfer
from ..reading.labels import compact, rows_by_cluster
from ..reading.weights import checked_weights
from ..request import Request
from ..settings import Settings
from . import walls

#: For the geographic metrics: a whole turn, and the radius of the sphere.
_SPHERES = {"latlon": (360.0, EARTH_RADIUS), "haversine": (2 * math.pi, 1.0)}
#: Weights that are scaled add up to so many bits below 1, which leaves room for any number of rows.
_SPARE_BITS = 32


class Space(NamedTuple):
    """The shape of the space that the rows lie in."""

    #: The columns that wrap around, their periods, and where the first period begins.
    wrapping: np.ndarray
    periods: np.ndarray
    wall: float = 0.0
    #: For a geographic metric, in the unit of its distances.
    sphere_radius: float | None = None


def space_of(settings: Settings, columns: int) -> Space:
    """Return the sphere of a geographic metric, or else the periodic box, which may be open."""
    if isinstance(settings.metric, str) and settings.metric in _SPHERES:
        turn, radius = _SPHERES[settings.metric]
        return Space(np.array([1]), np.array([turn]), -turn / 2, radius)
    box = box_lengths(0 if settings.boxsize is None else settings.boxsize, columns)
    return Space(np.flatnonzero(box < math.inf), box[box < math.inf])


class Totals(NamedTuple):
    """By cluster. On a sphere, `sums` are those of unit vectors."""

    label: Array
    size: Array
    weight: Array
    sums: Array
    low: Array
    high: Array


class Spread(NamedTuple):
    """By cluster: the distances from its centre to its farthest and nearest rows, and that row."""

    label: Array
    farthest: Array
    nearest: Array
    row: Array


class _Rows(NamedTuple):
    """On the host: the rows that have certain labels."""

    labels: np.ndarray
    #: For each row: its values, the place of its label among those, and its weight.
    points: np.ndarray
    places: np.ndarray
    weights: np.ndarray


def _side_by_side(answers: tuple[Any, ...], *later_keys: str) -> tuple[Any, np.ndarray]:
    """Join host tables and sort them by label. Also return where each label starts."""
    joined = type(answers[0])(*map(np.concatenate, zip(*answers, strict=True)))
    order = np.lexsort([getattr(joined, key) for key in ("label", *later_keys)[::-1]])
    joined = type(joined)(*(column[order] for column in joined))
    return joined, np.flatnonzero(np.diff(joined.label, prepend=-1))


@np.errstate(over="ignore", invalid="ignore")  # Sums that overflow are added up again.
def merge_totals(*answers: Totals) -> Totals:
    """Combine the totals of parts, on the host."""
    joined, starts = _side_by_side(answers)
    ways = np.minimum, np.add, np.add, np.add, np.minimum, np.maximum
    return Totals(*(way.reduceat(column, starts) for way, column in zip(ways, joined, strict=True)))


def merge_spreads(*answers: Spread) -> Spread:
    """Combine the spreads of parts, on the host. Of equally near rows the lowest is kept."""
    joined, starts = _side_by_side(answers, "nearest", "row")
    nearest = Spread(*(column[starts] for column in joined))
    return nearest._replace(farthest=np.maximum.reduceat(joined.farthest, starts))


def host_distances(X: Any, cluster: np.ndarray, centres: Any, settings: Settings) -> np.ndarray:
    """Return each row's distance to its centre, for a metric that has no kernels."""
    pairwise = imported("sklearn.metrics.pairwise")
    if settings.metric in pairwise.PAIRWISE_BOOLEAN_FUNCTIONS:
        X, centres = X != 0, centres != 0
    distances = np.zeros(len(cluster))
    for k, rows in enumerate(rows_by_cluster(cluster)):
        if not len(rows):
            continue
        distances[rows] = pairwise.pairwise_distances(
            X[rows], centres[k : k + 1], settings.metric, **settings.params
        )[:, 0]
    return distances


def _without_empty(table: Any, filled: Array) -> Any:
    """Drop from a table the labels that no row has."""
    return table if bool(filled.all()) else type(table)(*(column[filled] for column in table))


class Part:
    """Some consecutive rows, checked and on the backend of their request."""

    def __init__(self, request: Request, labels: Array, weights: Any, first_row: int = 0) -> None:
        backend = request.backend
        self.request, self.backend, self.first_row = request, backend, first_row
        self.X, self.metric = request.data, request.metric
        self.space = space_of(request.settings, self.X.shape[1])
        self.weights = checked_weights(backend, weights, request.count, allow_all_zero=True)
        self.labels = transfer.moved(backend, labels, np.int64)
        #: Ascending labels, of which some may be unused, and each row's place among them.
        self.numbers, self.cluster = compact(self.labels)
        self._last_rows: _Rows | None = None
        self.by_cluster = ByCluster(backend, self.cluster, len(self.numbers), self.X.shape[1])
        #: The rows as they are averaged and measured. On a sphere these are unit vectors.
        self.points = self.X
        if isinstance(self.metric, Metric):
            self.embedding = self.metric.embed(backend, self.X, math.inf)
            self.points = self.embedding.points if self.space.sphere_radius else self.X

    def totals(self, boxed: Array | None = None) -> Totals:
        """Add up the rows. `boxed` may hold them moved by whole periods."""
        boxed = self.X if boxed is None else boxed
        summed = self.points if self.space.sphere_radius else boxed
        totals = Totals(self.numbers, *self.by_cluster.sums(summed, boxed, self.weights))
        return _without_empty(totals, totals.size > 0)

    def spread(self, labels: Array, centres: Array) -> Spread:
        """Measure the rows from the centres of these labels. On a sphere, give chords."""
        xp = self.backend.xp
        if labels is not self.numbers:  # Each of this part's numbers needs a centre.
            centres = centres.take(xp.searchsorted(labels[:-1], self.numbers), axis=0)
        formula = self._formula(centres) if len(centres) else None
        farthest, nearest, row = self.by_cluster.spread(formula, self.points)
        filled = row >= 0
        row += self.first_row
        return _without_empty(Spread(self.numbers, farthest, nearest, row), filled)

    def _formula(self, centres: Array) -> Any:
        """Return a record whose `distance(row, cluster)` is from a row to a centre."""
        backend, metric = self.backend, self.metric
        if not isinstance(metric, Metric):
            settings = self.request.settings
            return KnownDistances(host_distances(self.X, self.cluster, centres, settings))
        embedded = metric.embed(backend, centres, math.inf, self.embedding.basis)
        if self.space.sphere_radius:  # Chords rank the rows as arcs do, and need no sines.
            return Minkowski(3, 2).formula(backend, self.points, embedded.points)
        return metric.formula(backend, self.embedding.stored, embedded.stored)

    def _rows_of(self, labels: np.ndarray) -> _Rows:
        """Return the rows with these ascending labels. Two questions in turn ask for the same."""
        if self._last_rows is None or self._last_rows.labels is not labels:
            xp, to_host = self.backend.xp, self.backend.to_host
            wanted = xp.asarray(labels)  # Some may occur only in other parts.
            at = xp.searchsorted(self.numbers, wanted)
            rows = self.by_cluster.rows_of(at[xp.searchsorted(self.numbers, wanted, "right") > at])
            self._last_rows = _Rows(
                labels,
                to_host(self.X.take(rows, axis=0)).astype(np.float64),
                np.searchsorted(labels, to_host(self.labels.take(rows))),
                np.ones(len(rows)) if self.weights is None else to_host(self.weights.take(rows)),
            )
        return self._last_rows

    def occupied_bins(self, labels: np.ndarray) -> np.ndarray:
        """Return `walls.occupied_bins` for the clusters with these labels."""
        _, points, places, _ = self._rows_of(labels)
        wrapping, periods = self.space.wrapping, self.space.periods
        return walls.occupied_bins(points[:, wrapping], places, len(labels), periods)

    def totals_again(self, labels: np.ndarray, cuts: np.ndarray, weight: np.ndarray) -> Totals:
        """Add up some clusters on the host, given their weights in all parts together.

        Each is laid out from its cut in each wrapping column, unless that is NaN. The weights of
        its rows count as equal if they add up to 0, and are scaled so that no sum leaves the range
        of floats. So only the ratios of the returned sums and weights have meaning.
        """
        _, points, places, weights = self._rows_of(labels)
        if not len(points):
            return Totals(*(self.backend.to_host(column[:0]) for column in self.totals()))
        wrapping, boxed = self.space.wrapping, points.copy()
        moved = walls.unwrapped(points[:, wrapping], cuts[places], self.space.periods)
        boxed[:, wrapping] = np.where(np.isnan(moved), points[:, wrapping], moved)
        weights = np.where(weight[places] == 0, 1.0, weights)
        weights = np.ldexp(weights, -(np.frexp(weight)[1][places] + _SPARE_BITS))
        request = Request(points, self.request.settings.on("numpy"), self.metric)
        return Part(request, places, weights).totals(boxed)
