"""The summary of dense rows, which are in memory or in the chunks of a Dask array."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpudbscan._algorithm.by_cluster import Totals
from gpudbscan._backends import Array, namespace, on_device, to_host
from gpudbscan._metrics.contract import EXACT_FLOATS

from ..reading.mixed_columns import Origin
from ..request import Request, deliver_like
from ..settings import Settings
from .outlines import Outlines
from .parts import Chunks, Part, Wrapping, total_shares
from .table import Summary, summary_of, with_arrays


def summarize_dense(
    X: Array,
    labels: Array,
    weights: Array | None,
    settings: Settings,
    names: Sequence[object],
    origin: Origin,
) -> Summary:
    """Summarize finite rows. Their columns have these names, and are measured from this origin."""
    if not len(X):  # One row of noise gives the right shapes and names.
        X, labels, weights = deliver_like(X, np.zeros((1, X.shape[1]))), np.full(1, -1), None
        on_sphere = Wrapping.of(settings, X.shape[1]).sphere_radius
        settings = Settings(settings.metric if on_sphere else "euclidean")
    if settings.backend == "auto" and not on_device(X):
        settings = settings.on("numpy")  # Two passes take less time than sending rows to a GPU.
    request = Request(X, settings, dtype=np.float32 if X.dtype == np.float32 else np.float64)
    found = request.run(lambda: describe(Part(request, labels, weights), names, origin))
    return with_arrays(found, request.deliver)


@np.errstate(all="ignore")  # Rows may be farther apart than the largest float.
def describe(rows: Part | Chunks, names: Sequence[object], origin: Origin = None) -> Summary:
    """Make the passes over the rows, and work out the centres between them."""
    weights = None if rows.weights is None else rows.each(Part.weigh)
    boxes, corners = rows.each(Part.boxes, weights), None
    is_cut, columns = _cut_open(rows, boxes, weights), boxes.low.shape[1]
    start = None if origin is None else np.array(origin, np.float64)
    # Measured from a corner of their cluster's rounded box, 64-bit integers fit in float64.
    are_whole = rows.given.dtype.kind in "iu" and rows.settings.large_integers == "shift"
    if are_whole and ((boxes.low <= -EXACT_FLOATS) | (boxes.high >= EXACT_FLOATS)).any():
        corners, boxes = boxes, rows.each(Part.boxes, weights, boxes)
    low, high = boxes.low, boxes.high
    means = boxes.sums / total_shares(weights, boxes.size)[:, None]
    if rows.walls.sphere_radius:
        centres, names = _centres_on_sphere(means, boxes, rows.walls, is_cut), ["lat", "lon"]
    else:
        centres = _centres_in_box(means, boxes, rows.walls, is_cut, weights)
    distances = rows.each(Part.measure, weights, corners, boxes.label, centres)
    outlines = Outlines(rows.kept(), corners or boxes, rows.walls, start) if columns == 2 else None
    if (start := corners.low if corners else start) is not None:
        centres, low, high = (each + namespace(low).asarray(start) for each in (centres, low, high))
    found = summary_of(distances, boxes.size, weights, centres, low, high)
    names = names if len(set(map(str, names))) == columns else range(columns)
    return replace(found, names=list(map(str, names)), _outlines=outlines)


def _cut_open(rows: Part | Chunks, boxes: Totals, weights: Totals | None) -> Array:
    """Correct the boxes and sums of the clusters that may cross a wall, and mark those clusters.

    They are wider than half a period. Each is cut at its widest gap, and laid out from there.
    """
    xp, walls = namespace(boxes.label), rows.walls
    is_cut = xp.zeros(len(boxes.label), bool)
    for k, period in zip(walls.columns, walls.periods, strict=True):
        is_cut |= boxes.high[:, k] - boxes.low[:, k] > period / 2
    if walls.columns and len(cut := xp.flatnonzero(is_cut)):
        low, high = to_host(boxes.low[cut]), to_host(boxes.high[cut])
        opposite = walls.opposite_gaps(rows.each(Part.occupied_bins, boxes.label[cut]))
        middles, is_wide = (low + high) / 2, (high - low)[:, walls.columns] > walls.periods / 2
        middles[:, walls.columns] = np.where(is_wide, opposite, middles[:, walls.columns])
        opened = rows.each(Part.boxes_around, weights, boxes.label[cut], middles)
        boxes.low[cut], boxes.high[cut] = opened.low, opened.high
        if not walls.sphere_radius:
            boxes.sums[cut] = opened.sums
    return is_cut


def _centres_in_box(
    means: Array, boxes: Totals, walls: Wrapping, is_cut: Array, weights: Totals | None
) -> Array:
    """Return the means, after wrapping them into any periodic box, and their boxes with them."""
    xp, low, high = namespace(means), boxes.low, boxes.high
    centres = xp.minimum(xp.maximum(means, low), high)  # Rounding may have left the box.
    if weights is not None:  # So may a negative weight, and rightly.
        centres = xp.where((weights.low < 0)[:, None] & (low < high), means, centres)
    moved = xp.flatnonzero(is_cut if weights is None else is_cut | (weights.low < 0))
    for k, period in zip(walls.columns, walls.periods.tolist(), strict=True):
        outside = centres[moved, k]
        shifts = xp.floor(outside / period) * period
        shifts = xp.where(outside - shifts < period, shifts, shifts + period)
        low[moved, k] -= shifts
        high[moved, k] -= shifts
        centres[moved, k] = xp.maximum(outside - shifts, 0.0)
    return centres


def _centres_on_sphere(means: Array, boxes: Totals, walls: Wrapping, is_cut: Array) -> Array:
    """Return the latitude and longitude at which each mean of unit vectors points."""
    xp, low, high = namespace(means), boxes.low, boxes.high
    (x, y, z), turn = means.T, walls.periods.item()
    north = xp.arctan2(z, xp.hypot(x, y)) * (turn / (2 * math.pi))
    east = xp.arctan2(y, x) * (turn / (2 * math.pi))
    # A centre follows its rows, whose longitudes may run up to 360. A box that was cut open follows
    # its centre.
    shifts = xp.rint(((low[:, 1] + high[:, 1]) / 2 - east) / turn) * turn
    low[:, 1] -= shifts * is_cut
    high[:, 1] -= shifts * is_cut
    one_place = (low == high).all(axis=1)
    return xp.where(one_place[:, None], low, xp.stack([north, east + shifts * ~is_cut], axis=1))
