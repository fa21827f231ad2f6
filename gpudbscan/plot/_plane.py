"""Where each row is drawn, and how much of the plane is shown."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from gpudbscan._backends.extremes import host_extremes

#: The lower left and the upper right corner, as two rows.
Box: TypeAlias = np.ndarray

_PROJECTION_SAMPLE = 5000
#: Up to this many columns, the first two are drawn as they are: a scan is seen from above.
_MOST_OWN_COLUMNS = 3
#: The view may leave out noise among this share of the rows on each side.
_TAIL = 0.05


class Plane(NamedTuple):
    """Two coordinates for each row, and what the axes are."""

    points: np.ndarray
    names: list[str]
    #: The columns of X that are drawn, if the axes are such.
    columns: list[int] | None = None
    #: Whether the axes are longitude and latitude in degrees.
    is_map: bool = False
    has_one_unit: bool = True


def on_map(degrees: np.ndarray) -> Plane:
    """Put (latitude, longitude) rows on a map, whose edge is not where the rows are."""
    north, east = degrees.astype(np.float64).T
    if np.ptp(east) > 180:
        east = min(east, east % 360, (east + 180) % 360 - 180, key=lambda x: np.ptp(x).round(6))
    return Plane(np.column_stack([east, north]), ["longitude", "latitude"], is_map=True)


def in_plane(X: Any, names: list[str] | None, columns: list[int] | None) -> Plane:
    count, width = X.shape
    if columns is None and width > _MOST_OWN_COLUMNS:
        return _projected(X)
    columns = columns or list(range(min(width, 2)))
    points = (X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]).astype(float)
    names = [names[k] if names else f"column {k}" for k in columns]
    if width == 1:
        return Plane(
            np.column_stack([points, np.arange(count)]), [*names, "row"], has_one_unit=False
        )
    return Plane(points, names, columns)


def _projected(X: Any) -> Plane:
    from sklearn.utils.extmath import randomized_svd

    count, columns = X.shape
    rows = np.random.default_rng(0).permutation(count)[:_PROJECTION_SAMPLE]
    sample = X[rows].astype(float)
    centre = np.asarray(sample.mean(axis=0)).ravel()
    if sparse.issparse(X):
        # Centring would fill the matrix, so the axes are sought among its leading directions.
        basis = randomized_svd(sample, 20, random_state=0)[2]
        axes = np.linalg.svd(sample @ basis.T - basis @ centre, full_matrices=False)[2] @ basis
    else:
        axes = randomized_svd(sample - centre, 2, random_state=0)[2]
    axes = np.vstack([axes[:2], np.zeros(columns)])[:2].T
    step = count if sparse.issparse(X) else (1 << 22) // columns + 1
    points = np.vstack([X[at : at + step] @ axes for at in range(0, count, step)]) - centre @ axes
    return Plane(points, [f"principal component {k} of {columns:,} columns" for k in (1, 2)])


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
    if plane.is_map:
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
