"""The passes of a summary over some rows: for their weights, their sums and their distances.

A table may come in several *parts*, such as the chunks of a Dask array. So what is found about one
part lists its clusters by label, and what it is given may list those of other parts too.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpudbscan._algorithm.by_cluster import ByCluster, Distances, Totals
from gpudbscan._backends import Array, Matrix, NumpyBackend, namespace, replaced, to_host
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import Metric, box_lengths
from gpudbscan._metrics.contract import exact_difference
from gpudbscan._metrics.latlon import EARTH_RADIUS
from gpudbscan._metrics.minkowski import Minkowski
from gpudbscan.typing import ColumnLike

from ..reading import dask_inputs, transfer
from ..reading.dask_inputs import merge_all, task
from ..reading.labels import as_labels, compact
from ..reading.transfer import checked_weights
from ..request import Request
from ..settings import Settings

#: For the geographic metrics: a whole turn, and the radius of the sphere.
_SPHERES = {"latlon": (360.0, EARTH_RADIUS), "haversine": (2 * math.pi, 1.0)}
#: A cluster is cut open in the longest run of these bins that holds none of its rows.
_BINS = 64
Found = TypeVar("Found")

#: Before they multiply values, a cluster's weights are scaled to add up to about this much, or are
#: all set to it. So no sum overflows; and scaling by powers of two rounds nothing.
_SHARE = 2.0**-32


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


def total_shares(weights: Totals | None, size: Array) -> Array:
    """Return the sum of each cluster's `WeightedRows.shares`."""
    if weights is None:
        return size * _SHARE
    xp = namespace(size)
    return xp.where(weights.sums == 0, size, xp.frexp(weights.sums)[0]) * _SHARE


class WeightedRows(ByCluster):
    """The labels and weights of one part, which is dense or sparse."""

    def __init__(self, request: Request, labels: Array, weights: ColumnLike | None) -> None:
        backend, self.settings = request.backend, request.settings
        self.labels = transfer.moved(backend, labels, np.int64)
        super().__init__(backend, *compact(self.labels))
        self.weights = checked_weights(backend, weights, request.count, allow_all_zero=True)

    def own(self, labels: Array, values: Array) -> Array:
        """Take values for ascending labels that include this part's, and return just those."""
        if labels is self.label:  # There is only one part.
            return values
        return values.take(np.searchsorted(labels, self.label), axis=0)

    def weigh(self) -> Totals:
        assert self.weights is not None
        return self.totals(self.weights)

    def shares(self, weights: Totals | None) -> Array:
        """Return the scaled weights: one for all rows, or each row's. A sum of 0 evens them out."""
        xp = self.backend.xp
        if weights is None or not len(self.label):
            return xp.full(1, _SHARE)
        total = self.own(weights.label, weights.sums).take(self.cluster)
        return xp.where(total == 0, 1.0, xp.ldexp(self.weights, -xp.frexp(total)[1])) * _SHARE

    def host_distances(self, X: Matrix, centres: Matrix) -> Array:
        """Return each clustered row's distance to its centre, for a metric without kernels."""
        pairwise, metric = imported("sklearn.metrics.pairwise"), self.settings.metric
        if metric in pairwise.PAIRWISE_BOOLEAN_FUNCTIONS:
            X, centres = X.astype(bool), centres.astype(bool)
        found, params = np.empty(X.shape[0]), self.settings.params
        for k, rows in enumerate(np.split(self.members.rows, self.members.starts)[1:-1]):
            column = pairwise.pairwise_distances(X[rows], centres[k : k + 1], metric, **params)
            found[rows] = column[:, 0]
        return found


class Part(WeightedRows):
    """Some consecutive dense rows, checked and on the backend of their request."""

    def __init__(
        self, request: Request, labels: Array, weights: ColumnLike | None, first_row: int = 0
    ) -> None:
        self.given, self.X, self.metric = request.X, request.data, request.metric
        super().__init__(request, labels, weights)
        self.first_row, self.walls = first_row, Wrapping.of(self.settings, self.X.shape[1])
        if self.walls.sphere_radius:
            self.unit_vectors = self._on_sphere(self.X)

    def each(self, method: Callable[..., Found], *given: object) -> Found:
        """Call a method on each part, as `Chunks` does. Here there is only one."""
        return method(self, *given)

    def kept(self) -> list[tuple[Array, Array]]:
        """Return copies of the rows and their labels, which the user may go on to change."""
        return [(self.X.copy(), self.labels.copy())]

    def _on_sphere(self, places: Array) -> Array:
        assert isinstance(self.metric, Metric)
        return self.metric.embed(self.backend, places, math.inf).points

    def _rows(self, corners: Totals | None) -> Array:
        """Return the rows, or their exact differences from the low `corners` of boxes."""
        if corners is None or not len(self.label):
            return self.X
        starts = self.own(corners.label, corners.low).take(self.cluster, axis=0)
        offsets = exact_difference(to_host(self.given), to_host(starts))
        return transfer.moved(self.backend, offsets, np.float64)

    def boxes(self, weights: Totals | None, corners: Totals | None = None) -> Totals:
        """Return the boxes, and the sums of the rows, or on a sphere unit vectors, times shares."""
        shares = self.shares(weights)
        boxes = self.totals(self._rows(corners), shares)
        if not self.walls.sphere_radius:
            return boxes
        return replaced(boxes, sums=self.totals(self.unit_vectors, shares).sums)

    def occupied_bins(self, labels: Array) -> np.ndarray:
        """Return `Wrapping.occupied_bins` for the clusters with these ascending labels."""
        _, points, places = self._members_of(labels)
        return to_host(self.walls.occupied_bins(points, places, len(labels)))

    def boxes_around(self, weights: Totals | None, labels: Array, middles: np.ndarray) -> Totals:
        """Add up some clusters, after laying out their rows around these middles."""
        (rows, points, places), shares = self._members_of(labels), self.shares(weights)
        self.walls.unwrap(points, places, self.backend.xp.asarray(middles))
        shares = shares.take(rows) if len(shares) > 1 else shares
        return ByCluster(self.backend, labels, places).totals(points, shares)

    def _members_of(self, labels: Array) -> tuple[Array, Array, Array]:
        """Return the rows that have these labels: their numbers, values and labels' places."""
        xp = self.backend.xp
        numbers = xp.searchsorted(self.label, labels)
        here = xp.flatnonzero(xp.searchsorted(self.label, labels, "right") > numbers)
        rows, places = self.rows_of(numbers.take(here))
        return rows, self.backend.widen(self.X.take(rows, axis=0)), here.take(places)

    def measure(
        self, weights: Totals | None, corners: Totals | None, labels: Array, centres: Array
    ) -> Distances:
        """Measure the rows from the centres of the clusters with these labels."""
        distances = self._distances(self._rows(corners), self.own(labels, centres))
        found = self.sum_up(distances, self.shares(weights), distances)
        found.row[:] += self.first_row
        return found

    def _distances(self, X: Array, centres: Array) -> Array:
        backend, metric, xp = self.backend, self.metric, self.backend.xp
        if not isinstance(metric, Metric):
            return self.host_distances(X, centres)
        centres = centres if len(centres) else X[:1]  # Bad rows are refused all the same.
        if radius := self.walls.sphere_radius:
            # The chords between unit vectors need no sines, as the metric's own formula does.
            chord = Minkowski(3, 2).formula(backend, self.unit_vectors, self._on_sphere(centres))
            return 2 * radius * xp.arcsin(xp.minimum(self.distances(chord, 3) / 2, 1.0))
        rows = metric.embed(backend, X, math.inf)
        central = metric.embed(backend, centres, math.inf, rows.basis)
        return self.distances(metric.formula(backend, rows.stored, central.stored), X.shape[1])


class Chunks:
    """The parts of a Dask array or frame. Only tables of clusters leave a task."""

    def __init__(self, X: Any, labels: Any, weights: Any, settings: Settings) -> None:
        dask_inputs.check_metric(settings)
        if settings.backend == "cupy":
            raise ValueError('Dask input is summarized on the host, not with backend="cupy"')
        settings, self.weights = settings.on("numpy", n_jobs=settings.n_jobs or 1), weights
        X, labels = dask_inputs.as_points(X, settings), dask_inputs.as_array(labels, as_labels)
        if labels.shape != X.shape[:1]:
            raise ValueError(f"labels has shape {labels.shape}, but X has {len(X):,} rows")
        self.given, self.settings, self.walls = X, settings, Wrapping.of(settings, X.shape[1])
        rows, weights = tuple(filter(None, X.chunks[0])), dask_inputs.as_weights(weights, len(X))
        blocks = (dask_inputs.row_blocks(each, rows, len(rows)) for each in (X, labels, weights))
        self.parts = list(zip(*blocks, np.cumsum([0, *rows[:-1]]).tolist(), strict=True))

    def each(self, method: Callable[..., Found], *given: object) -> Found:
        """Call a method of `Part` on each chunk, in a task of its own, and merge the results."""
        shared = [imported("dask").delayed(value, traverse=False) for value in given]
        tasks = [task(_on_chunk, method, shared, self.settings, *part) for part in self.parts]
        return merge_all(_merged, tasks).compute()

    def kept(self) -> list[tuple[Array, Array]]:
        return [(points, labels) for points, labels, *_ in self.parts]


@np.errstate(all="ignore")  # As in `describe`, which runs on another thread.
def _on_chunk(
    method: Callable[..., Found],
    given: list[object],
    settings: Settings,
    points: Array,
    labels: Array,
    weights: Array | None,
    first_row: int,
) -> Found:
    request = Request(dask_inputs.dense_block(points), settings, dtype=np.float64)
    with dask_inputs.naming_block(first_row):
        return method(Part(request, as_labels(labels), weights, first_row), *given)


def _merged(tables: list[Any]) -> Totals | Distances | np.ndarray:
    """Merge what consecutive chunks have found: tables by label, or else their occupied bins."""
    if isinstance(tables[0], np.ndarray):
        return np.logical_or.reduce(tables)
    joined = type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))
    lines = ByCluster(NumpyBackend(1, None), *compact(joined.label))
    if isinstance(joined, Distances):
        found = lines.sum_up(joined.farthest, joined.squares, joined.nearest)
        return replaced(found, row=joined.row.take(found.row))
    size = np.bincount(lines.cluster, joined.size).astype(np.intp)
    sums, low, high = map(lines.totals, (joined.sums, joined.low, joined.high))
    return Totals(lines.label, size, sums.sums, low.low, high.high)
