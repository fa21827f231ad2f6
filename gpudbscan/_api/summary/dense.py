"""The summary of dense rows, which are in memory or in the chunks of a Dask array."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpudbscan._algorithm.by_cluster import Totals
from gpudbscan._backends import Array, namespace, to_host

from .outlines import Outlines
from .parts import Part, total_shares
from .table import Summary, summary_of
from .walls import Wrapping, widest_gaps

if TYPE_CHECKING:
    from .chunks import Chunks


@np.errstate(all="ignore")  # Rows may be farther apart than the largest float.
def describe(
    rows: "Part | Chunks", weights: Totals | None, names: list[object] | None, origin: Array | None
) -> Summary:
    """Summarize rows that may be measured from an `origin`: one row, or one for each cluster."""
    boxes, is_cut = _boxes_in_one_piece(rows, weights)
    low, high = boxes.low, boxes.high
    means = boxes.sums / total_shares(weights, boxes.size)[:, None]
    if rows.walls.sphere_radius:
        centres, names = _centres_on_sphere(means, boxes, rows.walls, is_cut), ["lat", "lon"]
    else:
        centres = _centres_in_box(means, boxes, rows.walls, is_cut, weights)
    distances = rows.each(Part.measure, weights, boxes.label, centres)
    outlines = Outlines(rows.kept(), boxes, rows.walls, origin) if low.shape[1] == 2 else None
    if origin is not None:
        start = namespace(centres).asarray(origin)
        centres, low, high = centres + start, low + start, high + start
    found = summary_of(distances, boxes.size, weights, centres, low, high)
    return replace(found, names=_flat_names(names, low.shape[1]), _outlines=outlines)


def _boxes_in_one_piece(rows: "Part | Chunks", weights: Totals | None) -> tuple[Totals, Array]:
    """Return the sums and boxes, and a mark for each cluster that was *cut open*.

    A cluster that is wider than half a period may cross a wall. It is cut at its widest gap, and
    its rows are laid out from there.
    """
    boxes, walls = rows.each(Part.boxes, weights), rows.walls
    xp = namespace(boxes.label)
    is_cut = xp.zeros(len(boxes.label), bool)
    for k, period in zip(walls.columns, walls.periods, strict=True):
        is_cut |= boxes.high[:, k] - boxes.low[:, k] > period / 2
    if walls.columns and len(cut := xp.flatnonzero(is_cut)):
        extents = to_host(boxes.high[cut] - boxes.low[cut])[:, walls.columns]
        gaps = widest_gaps(rows.each(Part.occupied_bins, boxes.label[cut]), walls)
        cuts = np.where(extents > walls.periods / 2, gaps, np.nan)
        opened = rows.each(Part.boxes_cut_open, weights, boxes.label[cut], cuts)
        boxes.low[cut], boxes.high[cut] = opened.low, opened.high
        if not walls.sphere_radius:
            boxes.sums[cut] = opened.sums
    return boxes, is_cut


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


def _flat_names(names: list[object] | None, columns: int) -> list[str]:
    """Return the names of the columns if they are distinct as strings, or else their numbers."""
    spelled = list(map(str, names or ()))
    return spelled if len(set(spelled)) == columns else list(map(str, range(columns)))
