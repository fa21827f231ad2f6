"""Screen coordinates: embedded points, centred and scaled so that float32 can mostly hold them.

They are fitted to the references. Coordinates of a query far beyond those are *clamped* to a
limit. That can only shorten distances, so the screen still misses no neighbour, but it cannot
confirm one for a query near the limit. Without a radius there is nothing to confirm, and clamping
would hide which references are nearest, so that limit is only where squares would overflow.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import Constant, difference, record
from gpudbscan._backends.survey import Overview, survey
from gpudbscan._metrics.contract import MAX_NORM, SQUARE_NORM, SUM_NORM, Embedding, Metric

from ..contract import Sets
from .gaps import Gaps, PeriodicGaps
from .voids import ClosedVoids, close_voids

_LARGEST = sys.float_info.max
#: float32 is used while its rounding stays below about a thousandth of eps.
_FLOAT32_EXTENT = 2.0**14
_FLOAT64_EXTENT = 1e140
#: Without a radius, this is where float32 coordinates are clamped.
_FLOAT32_FAR = 1e12
#: Without a radius, float64 is also used if float32 cannot tell this share of the rows apart.
_CROWD_SHARE = 0.02
#: Without a radius, only voids of this many typical gaps are closed.
_LOOSE_MARGIN = 2.0**24
#: Up to this many columns, kernels are compiled for the exact number.
_UNROLLED = 4


class Band(NamedTuple):
    """Pairs screened as within `inner` are neighbours, and those beyond `outer` are not."""

    inner: float
    outer: float
    #: How far a distance can be off through errors in the coordinates, and as a share of itself.
    slack: float
    rounding: float


@record
class Projection:
    """Gives embedded rows their screen coordinates. With sets, column 0 keeps those far apart."""

    points: Array
    columns: int
    centre: Array
    scales: Array
    clamp: float
    grouped: Constant
    set_of_row: Array
    set_gains: Array
    set_spacing: float

    def coordinate(self, row: int, column: int) -> float:
        k = column - self.grouped
        if k < 0:
            return self.set_of_row[row] * self.set_spacing
        offset = difference(self.points[row * self.columns + k], self.centre[k])
        value = offset * self.scales[k]
        if self.grouped:
            value *= self.set_gains[self.set_of_row[row]]
        if abs(value) <= self.clamp or offset != offset:
            return value
        # What is left is beyond the clamp, or an overflowed offset times a scale of zero.
        return self.clamp if value > 0.0 else (-self.clamp if value < 0.0 else 0.0)


def count_for_kernels(count: int) -> int:
    """Return a number of columns, as a constant if it is so small that loops should be unrolled."""
    return Constant(count) if count <= _UNROLLED else count


def _power_of_two_below(value: float) -> float:
    return math.ldexp(0.5, math.frexp(value)[1])


@np.errstate(over="ignore", invalid="ignore")
def typical_gap(metric: Metric, seen: Overview) -> float:
    """Guess the distance between nearby points of the whole data from those of the sample."""
    scales = 1 if metric.scales is None else metric.scales[:32]
    rows = seen.sample[:, :32].astype(np.float64) * scales
    gaps = np.abs(rows[:16, None] - rows).max(axis=2)
    nearest = np.sort(np.where(gaps > 0, gaps, np.inf).min(axis=1))[len(gaps) // 2]
    thinning = (len(rows) / seen.rows) ** (1 / seen.sample.shape[1])
    return float(nearest * thinning) if np.isfinite(nearest) else 1.0


def _radius(metric: Metric, seen: Overview, eps: float) -> float:
    return metric.reach.at(eps) if eps < math.inf else typical_gap(metric, seen)


def _set_gains(metric: Metric, eps: np.ndarray) -> np.ndarray:
    """Return the factors that give every set the reach of the largest eps."""
    if metric.periods is not None:  # All sets have one box, so they must have one scale.
        return np.ones(len(eps))
    radii, of_set = np.unique(eps, return_inverse=True)
    reaches = np.array([metric.reach.at(radius) for radius in radii.tolist()])
    return (reaches[-1] / reaches)[of_set]


def _has_crowd(sample: np.ndarray, blur: float) -> bool:
    """Tell whether many rows are not copies of another, but differ from one by less than this."""
    rows = sample[np.argsort(sample.sum(axis=1))]
    gaps = np.abs(rows[1:] - rows[:-1]).max(axis=1)
    return int(np.count_nonzero((gaps > 0) & (gaps < blur))) > _CROWD_SHARE * len(rows)


def is_plain(metric: Metric, seen: Overview, sets: Sets | None) -> bool:
    """Tell whether the points can be screened as they are, which is exact at any extent."""
    unchanged = metric.scales is None and metric.periods is None and sets is None
    return unchanged and seen.sample.dtype.kind == "f"


class ScreenCoordinates:
    """The map from a metric's embedding to screen coordinates, and the errors that it brings."""

    def __init__(
        self,
        backend: Backend,
        metric: Metric,
        seen: Overview,
        eps: float,
        sets: Sets | None,
        voids: ClosedVoids | None,
    ) -> None:
        """`eps` is the largest, or infinite for no radius. `seen` comes after closing `voids`."""
        self.backend, self.metric, self.eps, self.sets = backend, metric, eps, sets
        self.voids, self.columns = voids, seen.sample.shape[1]
        #: The bits of a sort key that hold a row number, of these points or of later queries.
        self.row_bits = (max(seen.rows, backend.thresholds.most_queries) - 1).bit_length()
        self.dims = self.columns + (sets is not None)
        self.set_gains = np.ones(1) if sets is None else _set_gains(metric, sets.eps)
        scales = np.ones(self.columns) if metric.scales is None else metric.scales
        self.centre = seen.ascending[len(seen.sample) // 2].copy()
        radius = _radius(metric, seen, eps)
        with np.errstate(over="ignore", invalid="ignore"):
            # The sample is laid out in the order in which NumPy is quickest, so keep to that.
            shape = len(seen.sample) + 2, self.columns
            offsets = np.empty_like(seen.sample, np.float64, shape=shape)
            offsets[:2], offsets[2:] = seen.extremes, seen.sample
            offsets = (offsets - self.centre) * scales
            # A clamp must not cut a periodic box, so its walls count as the extremes.
            if metric.periods is not None:
                walls = (np.array([[0.0], [1.0]]) * metric.periods - self.centre) * scales
                offsets[:2] = np.where(metric.periods < math.inf, walls, offsets[:2])
            self.gain = self._choose_gain(radius, seen, scales)
            offsets = np.fmax(np.minimum(offsets * self.gain, _FLOAT64_EXTENT), -_FLOAT64_EXTENT)
        self.scales = scales * self.gain
        self.largest_gain = self.gain * (1.0 if sets is None else float(self.set_gains.max()))
        #: The corners of the box around all points, and the sample, measured from `middle` and
        #: before the gains of the sets.
        self.extremes, self.sample = offsets[:2], offsets[2:]
        usual = math.sqrt(np.einsum("ij,ij->i", self.sample, self.sample).max())
        furthest = float(np.abs(self.extremes).max()) * min(math.sqrt(self.columns), 2)
        extent = max(3 * usual, furthest) * self.largest_gain / self.gain
        self._choose_precision(extent, is_plain(metric, seen, sets))

    def _choose_gain(self, radius: float, seen: Overview, scales: np.ndarray) -> float:
        """Bring the radius near 1, unless the scales or ordinary squares would then overflow."""
        outliers = len(seen.ascending) // 16
        size = float(np.abs(seen.ascending.take([outliers, -1 - outliers], axis=0) * scales).max())
        if (periods := self.metric.periods) is not None:
            size += (periods * scales).max(where=periods < math.inf, initial=0)
        ceilings = 1e300 / max(*scales.tolist(), 1.0), 1e120 / min(max(size, 1e-200), _LARGEST)
        return _power_of_two_below(min(2 / min(max(radius, 1e-300), _LARGEST), *ceilings))

    def _choose_precision(self, extent: float, plain: bool) -> None:
        self.clamp = extent + 16 + 256 / math.sqrt(self.columns)
        self.dtype: type = np.float32
        #: Bound on the rounding error of one coordinate.
        self.noise = 1.01 * 2.0**-24 * self.clamp
        #: Where the sample's centre lies in screen coordinates.
        self.middle = np.zeros(self.columns)
        is_blurred = self.eps == math.inf and _has_crowd(self.sample, 4 * self.noise)
        if is_blurred or not self.clamp <= _FLOAT32_EXTENT:
            self.dtype, self.clamp = np.float64, min(self.clamp, _FLOAT64_EXTENT)
            self.noise = 2.0**-50 * self.clamp
            if plain:
                # Without centring, scaling by a power of two is exact at any extent.
                with np.errstate(over="ignore"):
                    self.middle = self.centre.astype(np.float64) * self.gain
                self.centre, self.clamp = np.zeros_like(self.centre), _FLOAT64_EXTENT
                self.noise = 1e-150
        if self.metric.periods is not None:
            self.noise *= 4  # The period and its difference from a gap are rounded too.
        # A difference too large for a double must count as clamped.
        smallest = min([1.0, *filter(None, self.scales.tolist())])
        self.clamp = min(self.clamp, _LARGEST * smallest)
        #: Beyond the clamp, a coordinate's error is a share of any distance, within the `rounding`.
        far = _FLOAT32_FAR if self.dtype is np.float32 else _FLOAT64_EXTENT
        self.limit = self.clamp if self.eps < math.inf else min(far, _LARGEST * smallest)

    def box(self, rows: np.ndarray) -> tuple[list[float], list[float]]:
        """Return the corners of a box around `extremes` or `sample` in any set."""
        stretch = self.largest_gain / self.gain
        lows = [max(low * stretch, -self.clamp) for low in rows.min(0, initial=0).tolist()]
        return lows, [min(high * stretch, self.clamp) for high in rows.max(0, initial=0).tolist()]

    @property
    def is_euclidean(self) -> bool:
        """Whether these are float32 points under the plain 2-norm, which products can compare."""
        plain = self.metric.norm == SQUARE_NORM and self.metric.periods is None
        return plain and self.dtype is np.float32 and not self.metric.time_apart

    @property
    def periodic(self) -> np.ndarray:
        """Marks the columns that wrap around. Their walls are the `extremes`."""
        if self.metric.periods is None:
            return np.zeros(self.columns, bool)
        return (self.metric.periods < math.inf) & (self.scales > 0)

    def gaps(self) -> Gaps:
        norm, apart = Constant(self.metric.norm), self.metric.time_apart
        time = Constant(apart), count_for_kernels((self.dims - 1) * apart)
        if self.metric.periods is None:
            return Gaps(norm, *time)
        periods, wraps = np.full(self.dims, math.inf, self.dtype), self.periodic
        periods[-self.columns :][wraps] = self.metric.periods[wraps] * self.scales[wraps]
        return PeriodicGaps(norm, *time, self.backend.inline(periods))

    @property
    def set_spacing(self) -> float:
        return _power_of_two_below(16 * (self.clamp + 4) * self.columns)

    def project(self, points: Array, already: bool = False) -> Projection:
        """Put embedded points in screen coordinates, unless they are there already."""
        inline, xp = self.backend.inline, self.backend.xp
        return Projection(
            points,
            count_for_kernels(self.columns),
            inline(np.zeros(self.columns, points.dtype) if already else self.centre),
            inline(np.ones(self.columns) if already else self.scales),
            math.inf if already else self.limit,
            Constant(self.sets is not None),
            inline(np.zeros(1, np.int32)) if self.sets is None else self.sets.of_row,
            inline(self.set_gains) if self.sets is None else xp.asarray(self.set_gains),
            self.set_spacing,
        )

    def _sure_radius(self, eps: float) -> float:
        """Return the embedded distance up to which points are neighbours, in any of the sets."""
        metric = self.metric
        if self.sets is None:
            return min(metric.inner(eps), metric.reach.at(eps))
        radii = np.unique(self.sets.eps)
        return min(
            min(metric.inner(radius), metric.reach.at(radius)) * gain
            for radius, gain in zip(radii.tolist(), _set_gains(metric, radii).tolist(), strict=True)
        )

    def band(self, eps: float, *embeddings: Embedding) -> Band:
        """Return the error band for pairs of points from these embeddings."""
        # The coordinates of each end of a pair are off by `noise` each and `error` in length.
        root = math.sqrt(self.columns)
        error = max(each.error for each in embeddings) * self.largest_gain + self.noise * root
        norm = self.metric.norm
        slack = 2 * error * {MAX_NORM: 1, SQUARE_NORM: 1, SUM_NORM: root}[norm]
        # The screen's sum and the formula's each lose a rounding or two for each column.
        rounding = 2 * (self.dims + 8) * (2.0**-23 if self.dtype is np.float32 else 2.0**-52)
        outer = (self.metric.reach.at(eps) * self.gain + slack) * (1 + rounding)
        inner = -math.inf
        if eps < math.inf and all(each.confirms for each in embeddings):
            inner = self.gain * self._sure_radius(eps)
            inner = (inner - slack) * (1 - rounding) if outer < math.inf else -math.inf
        return Band(inner, outer, slack, rounding)


def fit_coordinates(
    backend: Backend, metric: Metric, embedding: Embedding, eps: float, sets: Sets | None
) -> tuple[Embedding, ScreenCoordinates]:
    """Return the embedding to index, whose voids may have been closed, and its coordinates."""
    seen = survey(backend, embedding.points)
    radius = _radius(metric, seen, eps)
    margin = 1.5 * radius + 4 * embedding.error
    if eps == math.inf:  # All distances matter, so close only voids that would ruin precision.
        margin = math.inf if is_plain(metric, seen, sets) else _LOOSE_MARGIN * radius
    embedding, voids = close_voids(backend, metric, embedding, seen, radius, margin)
    if voids is not None:
        seen = survey(backend, embedding.points)
    return embedding, ScreenCoordinates(backend, metric, seen, eps, sets, voids)
