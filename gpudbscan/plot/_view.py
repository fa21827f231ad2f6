"""How much of the plane is shown, and how its axes read."""

from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes

from gpudbscan._backends.extremes import host_extremes

from ._plane import Plane

#: The lower left and the upper right corner, as two rows.
Box: TypeAlias = np.ndarray

#: The view may leave out noise among this share of the rows on each side.
_TAIL = 0.05


def closer_view(points: np.ndarray, noise: np.ndarray) -> Box | None:
    """Return a box around the clusters and the bulk of the rows, if far noise would dwarf that."""
    tail = int(_TAIL * len(points))
    body = np.vstack([points[~noise], np.partition(points, [tail, ~tail], axis=0)[[tail, ~tail]]])
    (low, high), (least, most) = host_extremes(body), host_extremes(points)
    if not ((most - least > 2 * (high - low)) & (high > low)).any():
        return None
    room = np.where(high > low, high - low, (high - low).max()) / 10
    return np.array([low - room, high + room])


def dress_axes(ax: Axes, plane: Plane, view: Box | None) -> None:
    """Name the axes, and give lengths one scale in both directions where that leaves a picture."""
    ax.set_xlabel(plane.names[0], parse_math=False)
    ax.set_ylabel(plane.names[1], parse_math=False)
    (left, bottom), (right, top) = host_extremes(plane.points) if view is None else view
    stretch = 1.0
    if plane.is_map:  # Away from the equator, a degree of longitude is the shorter one.
        stretch = 1 / max(np.cos(np.radians((bottom + top) / 2)), 0.1)
        ax.xaxis.set_major_formatter(lambda x, _: f"{x - 360 * (x > 180):.10g}°")
        ax.yaxis.set_major_formatter(lambda y, _: f"{y:.10g}°")
    else:
        ax.ticklabel_format(useOffset=False, scilimits=(-5, 8))  # Map coordinates stay readable.
    ax.locator_params(axis="x", nbins=5)
    if view is not None:
        ax.set(xlim=(left, right), ylim=(bottom, top))
    sides = sorted([right - left, (top - bottom) * stretch])
    if plane.has_one_unit and sides[1] < 20 * sides[0]:
        ax.set_aspect(stretch, adjustable="datalim" if view is None else "box")
