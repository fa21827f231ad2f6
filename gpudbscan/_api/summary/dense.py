"""The summary of dense rows, from the answers of their parts."""

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.means import divide_sums
from gpudbscan._backends import Array, Backend

from ..request import Request, deliver_like
from ..settings import Settings
from . import walls
from .outlines import Outlines
from .parts import Part, Space, Totals, merge_spreads, merge_totals, space_of
from .table import Summary


class Ask(Protocol):
    """Puts a question, which is a method of `Part`, to all parts, and merges their answers."""

    def __call__(
        self, question: Callable[..., Any], merge: Callable[..., Any], *given: Any
    ) -> Any: ...


def _either(*marks: np.ndarray) -> np.ndarray:
    return functools.reduce(np.logical_or, marks)


def _find_means(ask: Ask, backend: Backend, space: Space, totals: Totals, signed: bool) -> Array:
    """Turn the sums of the totals into means. Return the places of the clusters that were cut open.

    A few clusters need their rows added up again: those that weigh nothing, those whose sums are
    beyond the range of floats, and those so wide that they may cross a periodic wall. The last
    are *cut open* at their widest gap, and their boxes are those of the rows laid out from there.
    """
    xp, widest = backend.xp, np.full(totals.low.shape[1], math.inf)
    widest[space.wrapping] = space.periods / 2

    def divide(table: Totals) -> Array:
        columns = table.weight, table.sums, table.low, table.high
        return divide_sums(backend, *columns, widest, convex=not signed)

    if not len(totals.label) or not len(doubtful := xp.flatnonzero(divide(totals))):
        return xp.empty(0, np.intp)
    first = Totals(*(backend.to_host(column[doubtful]) for column in totals))
    wide = first.high[:, space.wrapping] - first.low[:, space.wrapping] > space.periods / 2
    occupied, cuts = ask(Part.occupied_bins, _either, first.label), np.full(wide.shape, np.nan)
    cuts[wide] = walls.cuts(occupied[wide], space.periods[wide.nonzero()[1]], space.wall)
    second = ask(Part.totals_again, merge_totals, first.label, cuts, first.weight)
    second = Totals(*map(xp.asarray, second))
    divide(second)
    totals.sums[doubtful] = second.sums
    totals.low[doubtful], totals.high[doubtful] = second.low, second.high
    return doubtful[xp.asarray(wide.any(axis=1))]


def _centres_in_box(space: Space, totals: Totals, moved: Array | slice) -> Array:
    """Return the means, after wrapping some into the periodic box, and their boxes with them."""
    xp, centres = _backends.namespace(totals.sums), totals.sums
    for k, period in zip(space.wrapping.tolist(), space.periods.tolist(), strict=True):
        outside = centres[:, k][moved]
        shifts = xp.floor(outside / period) * period
        shifts = xp.where(outside - shifts < period, shifts, shifts + period)
        for corner in totals.low, totals.high:
            corner[:, k][moved] -= shifts
        centres[:, k][moved] = xp.maximum(outside - shifts, 0.0)
    return centres


def _centres_on_sphere(space: Space, totals: Totals, opened: Array) -> Array:
    """Return the latitude and longitude at which each mean of unit vectors points."""
    xp, low, high = _backends.namespace(totals.sums), totals.low, totals.high
    (x, y, z), turn = totals.sums.T, space.periods.item()
    north = xp.arctan2(z, xp.hypot(x, y)) * (turn / (2 * math.pi))
    east = xp.arctan2(y, x) * (turn / (2 * math.pi))
    # A centre follows its rows, whose longitudes may run up to 360. A box that was cut open follows
    # its centre.
    shifts = xp.rint(((low[:, 1] + high[:, 1]) / 2 - east) / turn) * turn
    for corner in low, high:
        corner[:, 1][opened] -= shifts[opened]
    shifts[opened] = 0.0
    one_place = (low == high).all(axis=1)
    return xp.where(one_place[:, None], low, xp.stack([north, east + shifts], axis=1))


def describe(
    ask: Ask, backend: Backend, settings: Settings, columns: int, signed: bool, names: Any
) -> Summary:
    """Return the summary, without outlines. The answers must lie on this backend.

    `signed` says whether weights may be negative.
    """
    xp, space = backend.xp, space_of(settings, columns)
    totals = ask(Part.totals, merge_totals)
    opened = _find_means(ask, backend, space, totals, signed)
    if space.sphere_radius:
        centres, names = _centres_on_sphere(space, totals, opened), ["lat", "lon"]
    else:  # Negative weights can put any mean outside the periodic box.
        centres = _centres_in_box(space, totals, slice(None) if signed else opened)
    _, radius, _, rows = ask(Part.spread, merge_spreads, totals.label, centres)
    if space.sphere_radius:  # From a chord of the unit sphere to its arc.
        radius = 2 * space.sphere_radius * xp.arcsin(xp.minimum(radius / 2, 1.0))
    label, size, weight, _, low, high = totals
    names = _flat_names(names, columns)
    return Summary(label, size, weight, centres, radius, low, high, rows, names=names)


def _flat_names(names: list[Any] | None, columns: int) -> list[str]:
    """Return the names of the columns if they are distinct as strings, or else their numbers."""
    spelled = list(map(str, names or ()))
    return spelled if len(set(spelled)) == columns else list(map(str, range(columns)))


def _of_no_rows(X: Array, settings: Settings, names: Any) -> Summary:
    """Describe one row of noise instead, which gives the right shapes and names."""
    row = deliver_like(X, np.zeros((1, X.shape[1])))
    plain = Settings(settings.metric if space_of(settings, X.shape[1]).sphere_radius else "l2")
    return summarize_dense(row, np.full(1, -1), None, plain, names, None)


def summarize_dense(
    X: Array, labels: Array, weights: Any, settings: Settings, names: Any, origin: Any
) -> Summary:
    """Summarize a matrix in memory, as one part.

    It may be measured from an `origin`: one row, or a row for each cluster.
    """
    if not len(X):
        return _of_no_rows(X, settings, names)
    # Two passes over host rows take less time than sending them to a GPU.
    stays = settings.backend == "auto" and not _backends.on_device(X)
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    request = Request(X, settings.on("numpy") if stays else settings, dtype=dtype)

    def work() -> Summary:
        part = Part(request, labels, weights)
        signed = part.weights is not None and float(part.weights.min()) < 0

        def ask(question: Callable[..., Any], merge: Callable[..., Any], *given: Any) -> Any:
            return question(part, *given)

        found = describe(ask, request.backend, settings, X.shape[1], signed, names)
        if X.shape[1] == 2:
            copies = [(part.X.copy(), part.labels.copy())]  # The user may go on to change theirs.
            found = found.changed(outlines=Outlines(copies, found, part.space, origin))
        if origin is not None:
            start = request.backend.xp.asarray(np.array(origin, np.float64))
            found = found.changed(
                center=found.center + start, low=found.low + start, high=found.high + start
            )
        return found.converted(request.deliver)

    return request.run(work)
