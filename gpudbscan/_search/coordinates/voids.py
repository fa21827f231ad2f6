"""Closing the voids that fill values, outliers and far groups leave in a column.

Such a void would take most of the screen's precision and of the grid's cells, and mislead the
splits of the tile engine. So the values of each column are grouped into *islands*, each with a
margin wider than eps at both ends, and the islands are laid end to end. Gaps within an island stay
as they were. Gaps between islands shrink, but never to eps, so the screen decides just what it did.

A sample proposes the islands. A pass over all points then finds the values outside them, and these
get islands of their own, so an unlucky sample costs only a sort of the values that it missed.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import difference, record
from gpudbscan._backends.survey import Overview
from gpudbscan._metrics.contract import Embedding, Metric

#: The closed points are float32 up to an extent of this many radii.
_FLOAT32_RADII = 2.0**12


@record
class Islands:
    """The islands of all columns, each column's in ascending order."""

    #: The number of each column's first island, and lastly the number of islands.
    starts: Array
    #: A value in each island, in the points' dtype, so that differences from it are exact.
    anchors: Array
    #: How far an island reaches on each side of its anchor, and where the anchor is moved to.
    below: Array
    above: Array
    places: Array
    #: By column.
    margins: Array


def _close_row(
    row: int, points: Array, columns: int, islands: Islands, closed: Array, outside: Array
) -> None:
    """Move each value with its island. One in a void goes to the end of the island before it."""
    for k in range(columns):
        at = row * columns + k
        island = int(islands.starts[k])
        left = int(islands.starts[k + 1]) - island
        while left > 1:  # Bisect for the last island that begins at or below the value.
            half = left >> 1
            after = island + half
            begun = difference(points[at], islands.anchors[after]) >= -islands.below[after]
            island += half if begun else 0
            left -= half
        offset = difference(points[at], islands.anchors[island])
        least = -islands.below[island]
        most = islands.above[island]
        outside[at] = (offset < least + islands.margins[k]) | (offset > most - islands.margins[k])
        inside = least if offset < least else (most if offset > most else offset)
        closed[at] = islands.places[island] + inside


class ClosedVoids(NamedTuple):
    """The map that closes the voids of some references. Their queries must go through it too."""

    islands: Islands
    dtype: type
    #: Bound on the length of the rounding error that it adds to a row.
    error: float

    def apply(self, backend: Backend, embedding: Embedding) -> tuple[Embedding, Array]:
        """Return the embedding with closed voids, and marks on the values outside all islands."""
        points, xp = embedding.points, backend.xp
        closed, outside = xp.empty(points.shape, self.dtype), xp.empty(points.shape, bool)
        arguments = points, points.shape[1], self.islands, closed, outside
        backend.launch(_close_row, len(points), *arguments, grain=LIGHT // 2 // points.shape[1] + 1)
        error = embedding.error + self.error
        return embedding._replace(disposable=False, points=closed, error=error), outside


def _differences(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Subtract values from no smaller ones. Integers are subtracted exactly, and then rounded."""
    if high.dtype.kind == "f":
        return np.subtract(high, low, dtype=np.float64)
    return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)


def _group(values: np.ndarray, room: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the anchors of islands around ascending values, and their reach below and above.

    An island extends beyond each of its values by that value's `room`.
    """
    apart = _differences(values[1:], values[:-1]) > room[1:] + room[:-1]
    first, last = np.flatnonzero(np.append(True, apart)), np.flatnonzero(np.append(apart, True))
    return values[first], room[first], _differences(values[last], values[first]) + room[last]


def _lay_end_to_end(
    backend: Backend,
    columns: list[tuple[np.ndarray, ...]],
    margins: np.ndarray,
    scales: np.ndarray,
    radius: float,
) -> ClosedVoids | None:
    places = [np.cumsum(below + above) - above for _, below, above in columns]
    ends = [own[-1] + above[-1] for own, (_, _, above) in zip(places, columns, strict=True)]
    extents = np.array(ends)
    length = math.hypot(*(extents * scales))
    if not max(extents.max(), length) < 1e300:
        return None
    narrow = (extents * scales).max() <= _FLOAT32_RADII * radius
    narrow = narrow and extents.max() < 1e30 and extents.min() > 1e-30
    starts = np.cumsum([0, *map(len, places)])
    arrays = starts, *map(np.concatenate, [*zip(*columns, strict=True), places]), margins
    islands = Islands(*map(backend.xp.asarray, arrays))
    dtype, rounding = (np.float32, 2.0**-23) if narrow else (np.float64, 2.0**-50)
    return ClosedVoids(islands, dtype, length * rounding)


@np.errstate(over="ignore", invalid="ignore")
def usual_lengths(seen: Overview) -> np.ndarray:
    """Return the length that each column's values would take without their few widest gaps."""
    gaps = np.sort(_differences(seen.ascending[1:], seen.ascending[:-1]), axis=0)
    return gaps[len(gaps) * 3 // 4] * len(gaps) if len(gaps) else np.zeros(gaps.shape[1])


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def close_voids(
    backend: Backend,
    metric: Metric,
    embedding: Embedding,
    seen: Overview,
    radius: float,
    margin: float,
) -> tuple[Embedding, ClosedVoids | None]:
    """Close the voids wider than twice `margin`, if any are so wide as to do harm.

    Return the embedding to index, and the map to it. The `radius` is the distance between nearby
    points. It and the margin are lengths in the embedding.
    """
    ascending, scales = seen.ascending, 1.0 if metric.scales is None else metric.scales
    emptiness = backend.thresholds.void_emptiness
    longest = (_differences(seen.extremes[1], seen.extremes[0]) * scales).max()
    if len(ascending) < 2 or not longest > 4 * emptiness * margin > 0:
        return embedding, None
    needed = usual_lengths(seen)
    if not longest > emptiness * (needed * scales).max():
        return embedding, None

    scales = scales * np.ones(len(needed))
    periodic = np.zeros(len(needed), bool) if metric.periods is None else metric.periods < math.inf
    # A column that counts for nothing, or that wraps around, is left as one island without margins.
    whole = periodic | (scales == 0)
    margins = np.where(whole, 0.0, margin / scales)

    def islands_of(k: int, missed: np.ndarray) -> tuple[np.ndarray, ...]:
        if whole[k]:
            period = metric.periods[k] if metric.periods is not None and periodic[k] else 1.0
            return np.zeros(1, ascending.dtype), np.zeros(1), np.array([period])
        # Sampled values get room for those like them, so that few are missed.
        values = np.concatenate([ascending[:, k], np.unique(missed)])
        order = np.argsort(values, kind="stable")
        return _group(values[order], margins[k] + (order < len(ascending)) * needed[k] / 8)

    columns = [islands_of(k, ascending[:0, k]) for k in range(len(needed))]
    if (voids := _lay_end_to_end(backend, columns, margins, scales, radius)) is None:
        return embedding, None
    closed, outside = voids.apply(backend, embedding)
    entries = backend.xp.flatnonzero(outside)
    if len(entries) == 0:
        return closed, voids
    del closed, outside
    missed = backend.to_host(embedding.points.take(entries))
    of_column = backend.to_host(entries) % len(needed)
    for k in np.unique(of_column).tolist():
        columns[k] = islands_of(k, missed[of_column == k])
    if (voids := _lay_end_to_end(backend, columns, margins, scales, radius)) is None:
        return embedding, None
    return voids.apply(backend, embedding)[0], voids
