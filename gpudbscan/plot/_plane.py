"""Where each row is drawn, and how much of the plane is shown."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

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
        return Plane(np.column_stack([points, np.arange(count)]), [*names, "row"])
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


def in_view(points: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Mark the rows to show: all clustered ones, and the noise that is not far beyond the rest."""
    shown = np.ones(len(points), bool)
    for values in points.T:
        tail = int(_TAIL * len(values))
        body = np.append(values[~noise], np.partition(values, [tail, ~tail])[[tail, ~tail]])
        low, high = body.min(), body.max()
        if high > low:
            room = (high - low) / 4
            shown &= (values >= low - room) & (values <= high + room)
    # Where leaving rows out would gain little, all are shown.
    gains = np.ptp(points, axis=0) > 2 * np.ptp(points[shown], axis=0)
    return shown if gains.any() else np.ones(len(points), bool)


def dress_axes(ax: Axes, plane: Plane, shown: np.ndarray, to_scale: bool) -> None:
    """Name the axes, and give lengths one scale in both directions where that leaves a picture."""
    ax.set_xlabel(plane.names[0], parse_math=False)
    ax.set_ylabel(plane.names[1], parse_math=False)
    (width, height), stretch = np.ptp(shown, axis=0), 1.0
    if plane.is_map:
        middle = (shown[:, 1].min() + shown[:, 1].max()) / 2
        stretch = 1 / max(np.cos(np.radians(middle)), 0.1)
        ax.xaxis.set_major_formatter(lambda x, _: f"{x - 360 * (x > 180):.10g}°")
        ax.yaxis.set_major_formatter(lambda y, _: f"{y:.10g}°")
    else:
        ax.ticklabel_format(useOffset=False, scilimits=(-5, 8))  # Map coordinates stay readable.
    ax.locator_params(axis="x", nbins=5)
    sides = sorted([width, height * stretch])
    if to_scale and sides[1] < 20 * sides[0]:
        ax.set_aspect(stretch, adjustable="datalim")
