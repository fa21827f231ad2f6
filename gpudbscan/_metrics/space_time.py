"""Any dense metric with a second radius: rows are neighbours only if they are also near in time.

Time becomes one more column of the embedding, scaled so that its radius matches that of space. The
neighbours of a point then fill a cylinder. In few columns the search screens by that very shape.
In many it needs a plain norm for its rotation and matrix products, so it screens by a ball around
a flat cylinder, which is hardly wider than the ball of space alone.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.extremes import column_extremes, read_only
from gpudbscan._backends.language import INFINITY, difference, double, record

from .contract import MAX_NORM, ROUNDOFF, SQUARE_NORM, SUM_NORM, Embedding, Metric, Reach

#: From this many columns on, the screen is a ball.
_BALL_FROM = 32
#: Times are embedded as at most this many radii from the usual one, which bounds their rounding.
_MOST_RADII = 2.0**36
#: The radius of time is screened as no less than this share of the usual gap between times.
_FINEST_SHARE = 2.0**-28
_LARGEST_REACH = 1e290


@dataclass(frozen=True)
class Events:
    """Dense rows, each with an int64 or float64 time. They stand in for a matrix."""

    points: Array
    times: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.points.shape

    def __len__(self) -> int:
        return len(self.points)


@record
class FloatTimes:
    """Tells whether two float times are within a window."""

    left: Array
    right: Array
    window: float

    def near(self, i: int, j: int) -> bool:
        return abs(self.left[i] - self.right[j]) <= self.window


@record
class WholeTimes:
    """The same for integers. Their halves and lowest bits are taken apart, so nothing overflows."""

    left: Array
    right: Array
    half_window: np.int64
    odd_window: np.int64

    def near(self, i: int, j: int) -> bool:
        late = max(self.left[i], self.right[j])
        early = min(self.left[i], self.right[j])
        excess = (late >> 1) - (early >> 1) - self.half_window
        return excess <= (self.odd_window - (late & 1) + (early & 1)) >> 1


@record
class SpaceTimeFormula:
    """The distance in space, or infinity if the times are too far apart."""

    space: Any
    times: Any

    def distance(self, i: int, j: int) -> float:
        if self.times.near(i, j):
            return self.space.distance(i, j)
        return INFINITY


@record
class TimeAxis:
    """Turns times into the last column of the embedding."""

    times: Array
    #: One time, in their dtype, so that differences from it are exact.
    origin: Array
    window: float
    #: The length that a window gets, at `row * step`.
    lengths: Array
    step: int


def _append_time(row: int, space: Array, columns: int, axis: TimeAxis, points: Array) -> None:
    for k in range(columns):
        points[row * (columns + 1) + k] = double(space[row * columns + k])
    radii = difference(axis.times[row], axis.origin[0]) / axis.window
    clipped = max(min(radii, _MOST_RADII), -_MOST_RADII)
    points[row * (columns + 1) + columns] = clipped * axis.lengths[row * axis.step]


class _Basis(NamedTuple):
    space: Any
    origin: np.ndarray
    #: The window as it is screened, which may be wider than the true one.
    window: float


class SpaceTime(Metric):
    """The distance by another metric, among `Events` whose times are at most `window` apart."""

    timed = True

    def __init__(self, space: Metric, window: int | float) -> None:
        """The window is an int if the times are."""
        super().__init__(space.columns)
        self.space, self.window, self.norm = space, window, space.norm
        self.time_apart = space.columns < _BALL_FROM or space.norm == MAX_NORM
        #: The radius of time in the embedding, as a share of that of space.
        self.share = 1.0 if self.time_apart else 0.25
        ball = {SUM_NORM: 1 + self.share, SQUARE_NORM: math.hypot(1, self.share)}
        widening = 1.0 if self.time_apart else ball[self.norm]
        self.reach = Reach(space.reach.gain * widening, space.reach.rounding, space.reach.rooted)
        self.scales = None if space.scales is None else np.append(space.scales, 1.0)
        self.periods = None if space.periods is None else np.append(space.periods, INFINITY)

    def inner(self, eps: float) -> float:
        return min(self.space.inner(eps), self.share * self.space.reach.at(eps))

    def embeds_alike(self, eps: float, other: float) -> bool:
        return eps == other

    @property
    def _screened_window(self) -> float:
        """Whole times tie with their window all the time, but never with half a step more."""
        return self.window + 0.5 if isinstance(self.window, int) else self.window

    @np.errstate(over="ignore")
    def _basis(self, space: Any, sample: np.ndarray) -> _Basis:
        origin = np.sort(sample)[len(sample) // 2 :][:1]
        gaps = np.sort(np.abs(sample.astype(np.float64) - origin))
        usual = min(float(gaps[len(gaps) * 3 // 4]), _LARGEST_REACH)
        return _Basis(space, origin, max(self._screened_window, usual * _FINEST_SHARE, 1e-300))

    def embed(self, backend: Backend, X: Events, eps: Any, basis: Any = None) -> Embedding:
        xp, count, reach = backend.xp, len(X), self.space.reach
        space = self.space.embed(backend, X.points, eps, basis and basis.space)
        basis = basis or self._basis(space.basis, backend.to_host(X.times[:: count // 64 + 1]))
        with np.errstate(over="ignore"):
            radii = xp.asarray(eps, dtype=np.float64).reshape(-1) + reach.rounding
            lengths = self.share * reach.gain * (xp.sqrt(radii) if reach.rooted else radii)
        longest = self.share * reach.at(eps if isinstance(eps, int | float) else float(eps.max()))
        lengths = xp.minimum(lengths, _LARGEST_REACH)
        axis = TimeAxis(
            X.times, backend.inline(basis.origin), basis.window, lengths, int(len(lengths) > 1)
        )
        columns = space.points.shape[1]
        points, grain = xp.empty((count, columns + 1)), LIGHT // columns + 1
        backend.launch(_append_time, count, space.points, columns, axis, points, grain=grain)

        ends = column_extremes(backend, X.times.reshape(-1, 1))[:, 0].tolist()
        radii = max(abs(end - basis.origin.item()) for end in ends) / basis.window
        error = 8 * ROUNDOFF * (min(radii, _MOST_RADII) + 1) * min(longest, _LARGEST_REACH) + 1e-320
        if space.points.dtype.kind in "iu":  # Those past 2**53 have been rounded.
            sizes = np.abs(column_extremes(backend, space.points).astype(np.float64)).max(axis=0)
            scales = 1.0 if self.space.scales is None else self.space.scales
            error += ROUNDOFF * math.hypot(*(sizes * scales))
        # Clipping and a wider window only shorten gaps, but the screen can then confirm nothing.
        true_to_scale = basis.window == self._screened_window and longest <= _LARGEST_REACH
        confirms = space.confirms and true_to_scale and radii < _MOST_RADII
        # Equal rows are no copies if their times differ, so none is taken for one.
        identity = read_only(xp.arange(count, dtype=np.float64).reshape(-1, 1))
        stored = space.stored, X.times
        error += space.error
        return Embedding(stored, read_only(points), error, confirms, basis, identity=identity)

    def formula(self, backend: Backend, left: Any, right: Any) -> Any:
        times: Any = FloatTimes(left[1], right[1], self.window)
        if isinstance(self.window, int):
            times = WholeTimes(left[1], right[1], *map(np.int64, divmod(self.window, 2)))
        return SpaceTimeFormula(self.space.formula(backend, left[0], right[0]), times)
