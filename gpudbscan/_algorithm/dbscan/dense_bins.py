"""Leaving the inside of dense regions out of the index, in up to three columns.

Rows are counted in a table of *bins* so small that all points of two bins that share a face are
neighbours. A bin that has `min_samples` points, with those beside it, therefore holds only cores,
and such bins join into *patches*, each part of one cluster. Where every bin within reach belongs
to a bin's own patch, its points decide nothing more, and its lowest row stands in for them all.
"""

import itertools
import math

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import Constant, fetch_add, fetch_min, record
from gpudbscan._backends.simd import low_bits
from gpudbscan._backends.teams import matching
from gpudbscan._backends.thresholds import Thresholds
from gpudbscan._metrics.arithmetic import same_rows
from gpudbscan._metrics.contract import MAX_NORM, SQUARE_NORM, SUM_NORM, Embedding
from gpudbscan._search.contract import ABSENT, MIXED
from gpudbscan._search.coordinates import Projection, ScreenCoordinates, count_for_kernels

from ..copies import Reduction
from ..lowest_rows import NO_ROW
from ..union_find import flatten, unite

#: In more columns, too many bins are within reach of each.
_MOST_COLUMNS = 3
#: One operation reads a line of the bins within reach.
_LINE = 16
#: What is known of a bin. `_UNKNOWN`: nothing. `_CORES`: it holds only cores. `_AMONG_CORES`: so do
#: all bins within reach, so that copies of a row are of no use. `_INSIDE`: those are all in its own
#: patch, so that one row is enough.
_UNKNOWN, _CORES, _AMONG_CORES, _INSIDE = range(4)


@record
class Bins:
    """A flat table. Points beyond its rim fall into the rim, where they are not counted."""

    origin: Array
    shape: Array
    resolution: float
    strides: Array
    columns: Constant
    #: The first bin. Empty ones pad both ends, so that no look around leaves the table.
    start: int
    enough: int
    #: These two hold one or more tables; see `_count_rows`.
    counts: Array
    lowest: Array
    #: A forest over the bins of cores; `ABSENT` for an empty bin, and `MIXED` for any other.
    patches: Array
    kinds: Array


def _pays(thresholds: Thresholds, rows: int, bins: int, min_samples: int) -> bool:
    """Tell whether a table is full enough to save more than it costs, as measured on a CPU."""
    to_fill = bins * thresholds.bin_fill * (20 + min_samples)
    return rows >= max(thresholds.fewest_rows_to_thin, to_fill)


def _place_row(row: int, projection: Projection, bins: Bins, places: Array) -> None:
    """Note a row's bin, negated in the rim."""
    at = 0
    counted = 1
    for k in range(bins.columns):
        steps = (projection.coordinate(row, k) - bins.origin[k]) * bins.resolution
        last = bins.shape[k] - 1.0
        counted &= int(steps >= 1.0) & int(steps < last)
        at = at * bins.shape[k] + int(min(steps, last) if steps > 0.0 else 0.0)
    places[row] = (2 * counted - 1) * (bins.start + at)


def _count_row(row: int, places: Array, bins: Bins, size: int, spread: int) -> None:
    """Count up to `enough`: most rows then only read. The row decides in which table."""
    at = abs(int(places[row])) + ((row * spread) >> 32) * size
    if places[row] > 0 and bins.counts[at] < bins.enough:
        fetch_add(bins.counts, at, 1)
    if row < bins.lowest[at]:
        fetch_min(bins.lowest, at, row)


def _count_rows(backend: Backend, places: Array, bins: Bins) -> None:
    """Give each thread's rows a table of their own, and then add those to the first.

    In one table, the threads would spend most of their time waiting for each other's writes.
    """
    size = len(bins.kinds)
    counts, lowest = bins.counts.reshape(-1, size), bins.lowest.reshape(-1, size)
    backend.launch(_count_row, len(places), places, bins, size, (len(counts) << 32) // len(places))
    for table in range(1, len(counts)):
        counts[0] += counts[table]
        backend.xp.minimum(lowest[0], lowest[table], out=lowest[0])


def _seed_patch(at: int, bins: Bins) -> None:
    count = int(bins.counts[at])
    if count:
        for k in range(bins.columns):
            count += int(bins.counts[at - bins.strides[k]]) + int(bins.counts[at + bins.strides[k]])
    other = ABSENT if bins.lowest[at] == NO_ROW else MIXED
    bins.patches[at] = at if count >= bins.enough else other


def _join_patches(at: int, bins: Bins) -> None:
    if bins.patches[at] >= 0:
        for k in range(bins.columns):
            if bins.patches[at - bins.strides[k]] >= 0:
                unite(bins.patches, at, at - bins.strides[k])


def _name_patch(at: int, bins: Bins) -> None:
    if bins.patches[at] >= 0:
        flatten(bins.patches, at)


@record
class Stencil:
    """The bins within reach of a bin, as lines of `length` bins that start at these offsets."""

    offsets: Array
    lines: int
    length: int
    width: Constant


def _kind_of(at: int, patches: Array, stencil: Stencil) -> int:
    kind = _INSIDE
    for line in range(stencil.lines):
        first = at + stencil.offsets[line]
        others = low_bits(stencil.length) & ~matching(patches, first, ABSENT, stencil.width)
        others &= ~matching(patches, first, patches[at], stencil.width)
        if others:
            if others & matching(patches, first, MIXED, stencil.width):
                return _CORES
            kind = _AMONG_CORES
    return kind


def _judge_bin(at: int, bins: Bins, stencil: Stencil) -> None:
    bins.kinds[at] = _kind_of(at, bins.patches, stencil) if bins.patches[at] >= 0 else _UNKNOWN


def _judge_row(row: int, places: Array, bins: Bins, X: Array, columns: int, needed: Array) -> None:
    at = abs(int(places[row]))
    kind = int(bins.kinds[at])
    lowest = int(bins.lowest[at])
    spare = kind == _INSIDE or (kind == _AMONG_CORES and same_rows(X, columns, row, lowest))
    needed[row] = row == lowest or not spare


def _place_table(
    coordinates: ScreenCoordinates, side: float, rows: int, enough: int
) -> tuple[np.ndarray, list[int]] | None:
    """Return the origin and shape of a table over the sample, or failing that over most of it."""
    ascending, wraps = np.sort(coordinates.sample, axis=0), coordinates.periodic
    for outliers in (0, len(ascending) // 32):
        low, high = np.array(coordinates.box(ascending[[outliers, ~outliers]]))
        counts = np.floor(np.minimum(1.1 * (high - low) / side, 1e10)) + 4
        origin = coordinates.middle + (low + high - side * counts) / 2
        # Only the rim may reach through a periodic wall.
        first, last = np.where(wraps, coordinates.extremes, [[-np.inf], [np.inf]])
        end, origin = np.minimum(origin + side * counts, last), np.maximum(origin, first)
        shape = np.where(wraps, (end - origin) // side, counts).astype(int).tolist()
        if min(shape) > 2 and _pays(coordinates.backend.thresholds, rows, math.prod(shape), enough):
            return origin, shape
    return None


def _fit_bins(
    coordinates: ScreenCoordinates, embedding: Embedding, enough: int
) -> tuple[Bins, Stencil] | None:
    """Make an empty table, unless it would have too many bins."""
    xp, inline, columns = coordinates.backend.xp, coordinates.backend.inline, coordinates.columns
    band = coordinates.band(coordinates.eps, embedding)
    pair_diameter = {MAX_NORM: 2, SUM_NORM: columns + 1, SQUARE_NORM: math.sqrt(columns + 3)}
    # The margins cover the rounding of a bin number.
    side = band.inner / pair_diameter[coordinates.metric.norm] * 0.999
    if not band.outer * 1.001 < side * (_LINE // 2 - 1):
        return None
    reach = int(band.outer * 1.001 / side) + 1
    if (placed := _place_table(coordinates, side, len(embedding.points), enough)) is None:
        return None
    origin, shape = placed
    lengths = side * np.array(shape)
    if not (np.maximum(-origin, origin + lengths) < coordinates.clamp).all():
        return None  # Clamped points are not where they seem to be.
    strides = [math.prod(shape[k + 1 :]) for k in range(columns)]
    steps = (range(-reach * stride, reach * stride + 1, stride) for stride in strides[:-1])
    offsets = [sum(moves) - reach for moves in itertools.product(*steps)]
    start = _LINE - offsets[0]
    size = math.prod(shape) + 2 * start
    if size > NO_ROW:
        return None
    tables = min(coordinates.backend.jobs, len(embedding.points) // (4 * size) + 1)
    bins = Bins(
        origin=inline(origin),
        shape=inline(np.array(shape)),
        resolution=1 / side,
        strides=inline(np.array(strides)),
        columns=Constant(columns),
        start=start,
        enough=enough,
        counts=xp.zeros(tables * size, np.int32),
        lowest=xp.full(tables * size, NO_ROW, np.int32),
        patches=xp.empty(size, np.int32),
        kinds=xp.empty(size, np.int8),
    )
    # Anything may lie behind a periodic wall, so the rim there must not pass for empty.
    for k in np.flatnonzero(coordinates.periodic).tolist():
        table = bins.lowest[start : size - start].reshape(-1, shape[k], strides[k])
        table[:, 0] = table[:, -1] = 0
    stencil = Stencil(inline(np.array(offsets)), len(offsets), 2 * reach + 1, Constant(_LINE))
    return bins, stencil


def thin_dense_regions(
    coordinates: ScreenCoordinates, X: Array, embedding: Embedding, min_samples: int
) -> Reduction | None:
    """Leave out the rows inside dense regions, unless that would not pay."""
    backend, sets = coordinates.backend, coordinates.sets
    xp, count = backend.xp, len(X)
    if sets is not None or coordinates.columns > _MOST_COLUMNS or min_samples > count:
        return None
    if not _pays(backend.thresholds, count, 1, min_samples):
        return None
    if (fitted := _fit_bins(coordinates, embedding, min_samples)) is None:
        return None
    bins, stencil = fitted
    places, needed = xp.empty(count, np.int32), xp.empty(count, bool)
    # Apart, the first of these is vectorised and the second recovers sooner from a wrong branch.
    backend.launch(_place_row, count, coordinates.project(embedding.points), bins, places)
    _count_rows(backend, places, bins)
    for kernel in (_seed_patch, _join_patches, _name_patch):
        backend.launch(kernel, len(bins.kinds), bins)
    backend.launch(_judge_bin, len(bins.kinds), bins, stencil, grain=LIGHT // 4)
    X = embedding.copies_in(X)
    backend.launch(_judge_row, count, places, bins, X, count_for_kernels(X.shape[1]), needed)
    return Reduction(xp.flatnonzero(needed), needed, places, bins.lowest, core_groups=bins.kinds)
