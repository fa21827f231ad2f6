"""The summary of dense rows, from the answers of their parts."""

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array

from ..reading.mixed_columns import Origin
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


def _mend(ask: Ask, space: Space, totals: Totals) -> tuple[Array, Array]:
    """Add up again, in place, the clusters that weigh nothing or that may cross a wall.

    Return what to divide each cluster's sums by, and the indices of those that were cut open.
    """
    xp, to_host = _backends.namespace(totals.label), _backends.to_host
    doubtful = totals.weight == 0
    for k, period in zip(space.wrapping.tolist(), space.periods.tolist(), strict=True):
        doubtful |= totals.high[:, k] - totals.low[:, k] > period / 2
    if not len(chosen := xp.flatnonzero(doubtful)):
        return totals.weight, chosen
    labels, _, weight, _, low, high = (to_host(column[chosen]) for column in totals)
    wide, weightless = (high - low)[:, space.wrapping] > space.periods / 2, weight == 0
    cuts = walls.cuts(ask(Part.occupied_bins, _either, labels), space.periods, space.wall)
    anew = ask(Part.totals_anew, merge_totals, labels, np.where(wide, cuts, np.nan), weightless)
    divisors = totals.weight.copy()
    for column, mended in zip((divisors, *totals[3:]), anew[2:], strict=True):
        column[chosen] = xp.asarray(mended)
    return divisors, chosen[xp.asarray(wide.any(axis=1))]


def _centres_in_box(
    space: Space, totals: Totals, means: Array, opened: Array, signed: bool
) -> Array:
    """Return the means inside the periodic box, and move the clusters' boxes along with them."""
    xp, low, high = _backends.namespace(means), totals.low, totals.high
    if signed:
        centres, opened = xp.where(low == high, low, means), xp.arange(len(means))
    else:  # Only rounding can take a mean out of the box around its rows.
        centres = xp.clip(means, low, high, out=means)
    for k, period in zip(space.wrapping.tolist(), space.periods.tolist(), strict=True):
        outside = centres[:, k][opened]
        shifts = xp.floor(outside / period) * period
        shifts = xp.where(outside - shifts < period, shifts, shifts + period)
        for corner in low, high:
            corner[:, k][opened] -= shifts
        centres[:, k][opened] = xp.maximum(outside - shifts, 0.0)
    return centres


def _centres_on_sphere(space: Space, totals: Totals, means: Array, opened: Array) -> Array:
    xp, low, high, turn = _backends.namespace(means), totals.low, totals.high, space.periods.item()
    x, y, z = means.T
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


def describe(ask: Ask, settings: Settings, columns: int, signed: bool, names: Any) -> Summary:
    """Return the summary, without outlines. `signed` says whether weights may be negative."""
    space = space_of(settings, columns)
    totals = ask(Part.totals, merge_totals)
    xp, (divisors, opened) = _backends.namespace(totals.label), _mend(ask, space, totals)
    means = xp.divide(totals.sums, divisors[:, None], out=totals.sums)
    if space.sphere_radius:
        centres, names = _centres_on_sphere(space, totals, means, opened), ["lat", "lon"]
    else:
        centres = _centres_in_box(space, totals, means, opened, signed)
    _, radius, _, rows = ask(Part.spread, merge_spreads, totals.label, centres)
    if space.sphere_radius:
        radius = 2 * space.sphere_radius * xp.arcsin(xp.minimum(radius / 2, 1.0))
    (label, size, weight, _, low, high), names = totals, _flat_names(names, columns)
    return Summary(label, size, weight, centres, radius, low, high, rows, names=names)


def _flat_names(names: list[Any] | None, columns: int) -> list[str]:
    spelled = list(map(str, names or ()))
    return spelled if len(set(spelled)) == columns else list(map(str, range(columns)))


def _of_no_rows(X: Array, settings: Settings, names: Any) -> Summary:
    """Describe one row of noise instead, which gives the right shapes and names."""
    row = deliver_like(X, np.zeros((1, X.shape[1])))
    plain = Settings(settings.metric if space_of(settings, X.shape[1]).sphere_radius else "l2")
    return summarize_dense(row, np.full(1, -1), None, plain, names, None)


def summarize_dense(
    X: Array, labels: Array, weights: Any, settings: Settings, names: Any, origin: Origin
) -> Summary:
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

        found = describe(ask, settings, X.shape[1], signed, names)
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
