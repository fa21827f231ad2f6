"""Screen coordinates: embedded points, centred and scaled so that float32 can mostly hold them.

The centre and scale come from a sample. Coordinates far outside the sample are *clamped* to a
limit. That can only shorten distances, so the screen still misses no neighbour, but it cannot
confirm one for a query near the limit.
"""

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import Constant, constant, difference, record
from gpudbscan._metrics.contract import MAX_NORM, SQUARE_NORM, SUM_NORM, Embedding, Metric

from ..contract import Sets

_LARGEST = sys.float_info.max
_SAMPLE = 256
#: float32 is used while its rounding stays below about a thousandth of eps.
_FLOAT32_EXTENT = 2.0**14
_FLOAT64_EXTENT = 1e140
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
    columns: Any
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


def count_for_kernels(count: int) -> Any:
    return constant(count) if count <= _UNROLLED else count


@functools.lru_cache(maxsize=64)
def spread_rows(count: int, size: int) -> np.ndarray:
    """Pick rows at golden-ratio steps, which fall in with no period of the input."""
    if count <= size:
        return np.arange(count)
    return np.sort(np.arange(size) * 0.6180339887498949 % 1 * count).astype(np.intp)


def _power_of_two_below(value: float) -> float:
    return math.ldexp(0.5, math.frexp(value)[1])


def _typical_gap(offsets: np.ndarray, count: int) -> float:
    """Guess the distance between nearby points of the whole data from those of the sample."""
    gaps = np.abs(offsets[:16, None, :32] - offsets[None, :, :32]).max(axis=2)
    nearest = np.sort(np.where(gaps > 0, gaps, np.inf).min(axis=1))[len(gaps) // 2]
    thinning = (len(offsets) / count) ** (1 / offsets.shape[1])
    return float(nearest * thinning) if np.isfinite(nearest) else 1.0


def _sample(backend: Backend, points: Array) -> np.ndarray:
    count, columns = points.shape
    picked = backend.xp.asarray(spread_rows(count, min(_SAMPLE, 2**19 // columns + 4)))
    sample = backend.to_host(points.take(picked, axis=0))
    # NumPy reduces quickly only along the contiguous axis, so that is to be the long one.
    sample = np.asfortranarray(sample) if columns < 32 else sample
    return np.nan_to_num(sample) if np.isnan(sample[:, 0]).any() else sample


def _set_gains(metric: Metric, eps: np.ndarray) -> np.ndarray:
    """Return the factors that give every set the reach of the largest eps."""
    radii, of_set = np.unique(eps, return_inverse=True)
    reaches = np.array([metric.reach.at(radius) for radius in radii.tolist()])
    return (reaches[-1] / reaches)[of_set]


def _high_quantile(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) * 7 // 8])


def _without_strays(offsets: np.ndarray, plain: bool) -> tuple[np.ndarray, float]:
    """Drop rows absurdly far from the rest, and return the others with their greatest length.

    Several such rows are kept if the points are plain, as uncentred coordinates can hold them all.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    usual = lengths <= 2.0**40 * (_high_quantile(lengths) + 1)
    strays = len(usual) - np.count_nonzero(usual)
    if strays == 1 or (strays and not plain):
        offsets, lengths = offsets[usual], lengths[usual]
    return offsets, float(lengths.max())


class ScreenCoordinates:
    """The map from a metric's embedding to screen coordinates, and the errors that it brings."""

    def __init__(
        self, backend: Backend, metric: Metric, points: Array, eps: float, sets: Sets | None
    ) -> None:
        """Fit the map to embedded points. `eps` is the largest, or infinite for no fixed radius."""
        self.backend, self.metric, self.eps, self.sets = backend, metric, eps, sets
        self.columns = points.shape[1]
        #: The bits of a sort key that hold a row number, of these points or of later queries.
        self.row_bits = (max(len(points), backend.thresholds.most_queries) - 1).bit_length()
        self.dims = self.columns + (sets is not None)
        self.set_gains = np.ones(1) if sets is None else _set_gains(metric, sets.eps)
        scales = np.ones(self.columns) if metric.scales is None else metric.scales
        sample = _sample(backend, points)
        self.centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = np.subtract(sample, self.centre, dtype=np.float64) * scales
            radius = metric.reach.at(eps) if eps < math.inf else _typical_gap(offsets, len(points))
            self.gain = self._choose_gain(radius, offsets, scales)
            offsets = np.fmax(np.minimum(offsets * self.gain, _FLOAT64_EXTENT), -_FLOAT64_EXTENT)
        self.scales = scales * self.gain
        self.largest_gain = self.gain * float(self.set_gains.max())
        plain = points.dtype.kind == "f" and metric.scales is None and sets is None
        #: The sample in screen coordinates, without the column of the sets.
        self.sample, extent = _without_strays(offsets, plain)
        self._choose_precision(extent * float(self.set_gains.max()), plain)

    def _choose_gain(self, radius: float, offsets: np.ndarray, scales: np.ndarray) -> float:
        """Bring the radius near 1, unless the scales or ordinary squares would then overflow."""
        size = _high_quantile(np.abs(offsets).max(axis=1)) + np.abs(self.centre * scales).max()
        ceilings = 1e300 / max(scales.max(), 1.0), 1e120 / min(max(size, 1e-200), _LARGEST)
        return _power_of_two_below(min(2 / min(max(radius, 1e-300), _LARGEST), *ceilings))

    def _choose_precision(self, extent: float, plain: bool) -> None:
        self.clamp = 3 * extent + 16 + 256 / math.sqrt(self.columns)
        self.dtype: Any = np.float32
        #: Bound on the rounding error of one coordinate.
        self.noise = 1.01 * 2.0**-24 * self.clamp
        #: Where the sample's centre lies in screen coordinates.
        self.middle = np.zeros(self.columns)
        if not self.clamp <= _FLOAT32_EXTENT:
            self.dtype, self.clamp = np.float64, min(self.clamp, _FLOAT64_EXTENT)
            self.noise = 2.0**-50 * self.clamp
            if plain:
                # Without centring, scaling by a power of two is exact at any extent.
                with np.errstate(over="ignore"):
                    self.middle = self.centre.astype(np.float64) * self.gain
                self.centre, self.clamp = np.zeros_like(self.centre), _FLOAT64_EXTENT
                self.noise = 1e-150
        # A difference too large for a double must count as clamped.
        smallest = float(self.scales.min(initial=1.0, where=self.scales > 0))
        self.clamp = min(self.clamp, _LARGEST * smallest)

    @functools.cached_property
    def sample_box(self) -> tuple[list[float], list[float]]:
        """The corners of the sample in any set, measured from `middle`."""
        stretch = self.largest_gain / self.gain
        return (
            [max(low * stretch, -self.clamp) for low in self.sample.min(0, initial=0).tolist()],
            [min(high * stretch, self.clamp) for high in self.sample.max(0, initial=0).tolist()],
        )

    @property
    def set_spacing(self) -> float:
        return _power_of_two_below(16 * (self.clamp + 4) * self.columns)

    def project(self, points: Array, already: bool = False) -> Projection:
        """Put embedded points in screen coordinates, unless they are in it already."""
        inline = self.backend.inline
        return Projection(
            points,
            count_for_kernels(self.columns),
            inline(np.zeros(self.columns, points.dtype) if already else self.centre),
            inline(np.ones(self.columns) if already else self.scales),
            math.inf if already else self.clamp,
            constant(self.sets is not None),
            inline(np.zeros(1, np.int32)) if self.sets is None else self.sets.of_row,
            inline(self.set_gains)
            if self.sets is None
            else self.backend.xp.asarray(self.set_gains),
            self.set_spacing,
        )

    def band(self, eps: float, *embeddings: Embedding) -> Band:
        """Return the error band for pairs of points from these embeddings."""
        # The coordinates of each end of a pair are off by `noise` each and `error` in length.
        root = math.sqrt(self.columns)
        error = max(each.error for each in embeddings) * self.largest_gain + self.noise * root
        norm = self.metric.norm
        slack = 2 * error * {MAX_NORM: 1, SQUARE_NORM: 1, SUM_NORM: root}[norm]
        # The screen's sum and the formula's each lose a rounding or two for each column.
        rounding = 2 * (self.dims + 8) * float(np.finfo(self.dtype).eps)
        outer = (self.metric.reach.at(eps) * self.gain + slack) * (1 + rounding)
        inner = -math.inf
        if eps < math.inf and all(each.confirms for each in embeddings):
            radii = [eps] if self.sets is None else np.unique(self.sets.eps).tolist()
            share = min(
                self.metric.inner(radius) / self.metric.reach.at(radius) for radius in radii
            )
            inner = min(share, 1) * self.metric.reach.at(eps) * self.gain
            inner = (inner - slack) * (1 - rounding) if outer < math.inf else -math.inf
        return Band(inner, outer, slack, rounding)
