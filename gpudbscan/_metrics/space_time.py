"""Any dense metric with a second radius: rows are neighbours only if they are also near in time.

Time becomes one more column of the embedding, scaled so that its radius matches that of space. The
neighbours of a point then fill a cylinder. In few columns the search screens by that very shape.
In many it needs a plain norm for its rotation and matrix products, so it screens by a ball around
a flat cylinder, which is hardly wider than the ball of space alone.
"""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, difference, double, record
from gpudbscan._backends.survey import column_extremes, sample_rows

from .contract import (
    MAX_NORM,
    ROUNDOFF,
    SQUARE_NORM,
    SUM_NORM,
    Embedding,
    Formula,
    Metric,
    Radii,
    Reach,
)
from .latlon import Haversine, flattened, tangent_axes

#: From this many columns on, the screen is a ball.
_BALL_FROM = 32
#: Times are embedded as at most this many radii from the usual one, which bounds their rounding.
_MOST_RADII = 2.0**36
#: The radius of time is screened as no less than this share of the usual gap between times.
_FINEST_SHARE = 2.0**-28
#: Lengths in the embedding are capped at this, so that they stay finite.
_LARGEST_REACH = 1e290
_SAMPLE = 256
#: Whole times often come in steps, such as days. In a window of more steps than this, too few
#: pairs are exactly a window apart for the step to matter.
_FEW_STEPS = 64
#: Copies are recognised among rows of up to this many columns, whose bits take little memory.
_MOST_COMPARED = 8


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
    """Tells whether two integer times are within a window.

    Halves and lowest bits are compared apart, so that no difference overflows.
    """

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

    space: Formula
    times: FloatTimes | WholeTimes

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
    #: The length that a window gets in the embedding: for each row, or with a stride of 0 for all.
    lengths: Array
    stride: int


def _append_time(row: int, space: Array, columns: int, axis: TimeAxis, points: Array) -> None:
    """Copy a row's embedding in space, and add its time as the last column."""
    for k in range(columns):
        points[row * (columns + 1) + k] = double(space[row * columns + k])
    radii = difference(axis.times[row], axis.origin[0]) / axis.window
    clipped = max(min(radii, _MOST_RADII), -_MOST_RADII)
    points[row * (columns + 1) + columns] = clipped * axis.lengths[row * axis.stride]


class _Basis(NamedTuple):
    """What queries must know of how their references were embedded."""

    space: object
    #: For a small region of a sphere, the axes that flatten it. With time it then has three
    #: columns, which is few enough for the cell engine.
    plane: np.ndarray | None
    #: One of the times. Whole times differ from it by multiples of the step, such as of a day.
    origin: np.ndarray
    step: int
    #: The window as it is screened, which is no narrower than the true one.
    window: float
    #: Whether so many rows have equal times that it is worth looking for copies among them.
    repeats: bool


def _on_grid(times: Array, origin: np.ndarray, step: int) -> bool:
    """Tell whether all times differ from the origin by multiples of the step."""
    return step == 1 or bool((times % step == origin.item() % step).all())


def _identity(xp: ModuleType, X: Events, repeats: bool) -> Array:
    """Return the bits of each row and its time, or where that would not pay, the row numbers."""
    if repeats and X.shape[1] <= _MOST_COMPARED:
        words = X.points.view(np.int32), X.times.view(np.int32).reshape(-1, 2)
        return xp.concatenate(words, axis=1)
    return xp.arange(len(X), dtype=np.int32).reshape(-1, 1)


class SpaceTime(Metric):
    """The distance by another metric, among `Events` whose times are at most `window` apart."""

    timed = True

    def __init__(self, space: Metric, window: int | float) -> None:
        """The window is an int if the times are."""
        super().__init__(space.columns)
        self.space, self.window, self.norm = space, window, space.norm
        self.time_apart = space.columns < _BALL_FROM or space.norm == MAX_NORM
        #: The radius of time in the embedding, as a share of that of space.
        self.time_share = 1.0 if self.time_apart else 0.25
        ball = {SUM_NORM: 1 + self.time_share, SQUARE_NORM: math.hypot(1, self.time_share)}
        widening = 1.0 if self.time_apart else ball[self.norm]
        self.reach = Reach(space.reach.gain * widening, space.reach.rounding, space.reach.rooted)
        self.scales = None if space.scales is None else np.append(space.scales, 1.0)
        self.periods = None if space.periods is None else np.append(space.periods, INFINITY)

    def inner(self, eps: float) -> float:
        return min(self.space.inner(eps), self.time_share * self.space.reach.at(eps))

    def embeds_alike(self, eps: float, other: float) -> bool:
        return eps == other

    def _widest_window(self, step: int) -> float:
        """Return a window that holds the same pairs, if all gaps are multiples of a step.

        Whole times are often exactly a window apart, and only the formula could settle those pairs.
        No pair is apart by half a step more.
        """
        if isinstance(self.window, float):
            return self.window
        return max(self.window + 0.5, (self.window // step + 0.5) * step)

    @np.errstate(over="ignore")
    def _basis(self, backend: Backend, times: Array, space: Embedding) -> _Basis:
        """Choose, from a sample of the references, how they and all queries are embedded."""
        plane = tangent_axes(backend, space.points) if isinstance(self.space, Haversine) else None
        sample = np.sort(backend.to_host(sample_rows(backend, times, _SAMPLE)))
        origin, step = sample[len(sample) // 2 :][:1], 1
        if isinstance(self.window, int):
            # The sample suggests a step, and all the times must bear it out.
            step = math.gcd(*(time - origin.item() for time in sample.tolist())) % 2**63 or 1
            if self.window > _FEW_STEPS * step or not _on_grid(times, origin, step):
                step = 1
        gaps = np.sort(np.abs(sample.astype(np.float64) - origin))
        usual = min(float(gaps[len(gaps) * 3 // 4]), _LARGEST_REACH)
        window = max(self._widest_window(step), usual * _FINEST_SHARE, 1e-300)
        repeats = len(np.unique(sample)) < len(sample) - 2
        return _Basis(space.basis, plane, origin, step, window, repeats)

    def _lengths(self, xp: ModuleType, eps: Radii) -> Array:
        """Return the radius of time in the embedding: one for all rows, or one for each."""
        reach = self.space.reach
        with np.errstate(over="ignore"):
            radii = xp.asarray(eps, dtype=np.float64).reshape(-1) + reach.rounding
            lengths = self.time_share * reach.gain * (xp.sqrt(radii) if reach.rooted else radii)
        return xp.minimum(lengths, _LARGEST_REACH)

    def embed(self, backend: Backend, X: Any, eps: Radii, basis: _Basis | None = None) -> Embedding:
        xp, count = backend.xp, len(X)
        space = self.space.embed(backend, X.points, eps, basis and basis.space)
        # Queries need not come in the steps of their references.
        on_grid = basis is None or _on_grid(X.times, basis.origin, basis.step)
        basis, lengths = basis or self._basis(backend, X.times, space), self._lengths(xp, eps)
        if basis.plane is not None:
            # Sets are scaled to one radius, so the error of the smallest stands for all.
            space = flattened(backend, space, basis.plane, float(lengths.min()))
        origin, columns = backend.inline(basis.origin), space.points.shape[1]
        axis = TimeAxis(X.times, origin, basis.window, lengths, int(len(lengths) > 1))
        points, grain = xp.empty((count, columns + 1)), LIGHT // columns + 1
        backend.launch(_append_time, count, space.points, columns, axis, points, grain=grain)

        ends = column_extremes(backend, X.times.reshape(-1, 1))[:, 0].tolist()
        radii = max(abs(end - basis.origin.item()) for end in ends) / basis.window
        longest = float(lengths.max())
        error = space.error + 8 * ROUNDOFF * (min(radii, _MOST_RADII) + 1) * longest + 1e-320
        if space.points.dtype.kind in "iu":  # Those past 2**53 have been rounded.
            sizes = np.abs(column_extremes(backend, space.points).astype(np.float64)).max(axis=0)
            scales = 1.0 if self.space.scales is None else self.space.scales
            error += ROUNDOFF * math.hypot(*(sizes * scales))
        # Clipping and a wider window only shorten gaps, but the screen can then confirm nothing.
        unclipped = radii < _MOST_RADII and longest < _LARGEST_REACH
        true_window = on_grid and basis.window == self._widest_window(basis.step)
        confirms = space.confirms and unclipped and true_window
        stored, identity = (space.stored, X.times), _identity(xp, X, basis.repeats)
        return Embedding(
            stored, points, error, confirms, basis, identity=identity, blurred=space.blurred
        )

    def formula(self, backend: Backend, left: Any, right: Any) -> Formula:
        times: FloatTimes | WholeTimes = FloatTimes(left[1], right[1], self.window)
        if isinstance(self.window, int):
            times = WholeTimes(left[1], right[1], *map(np.int64, divmod(self.window, 2)))
        return SpaceTimeFormula(self.space.formula(backend, left[0], right[0]), times)
