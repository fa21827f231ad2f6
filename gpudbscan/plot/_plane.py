"""Where each row is drawn, how much of that plane is shown, and how its axes read."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._api.choosing_eps import seeded_rows
from gpudbscan._api.reading import data_frames, geography, inputs
from gpudbscan._api.reading.finite_rows import patch_nulls
from gpudbscan._api.reading.labels import as_labels
from gpudbscan._api.settings import refuse
from gpudbscan._backends import Matrix
from gpudbscan._backends.survey import host_extremes

#: The lower left and the upper right corner, as two rows.
Box: TypeAlias = np.ndarray

#: The view may leave out noise among this share of the rows on each side.
_TAIL = 0.05
#: The principal components are found from this many rows.
_PROJECTION_SAMPLE = 5000
#: Up to this many columns, the first two are drawn as they are: a scan is seen from above.
_MOST_OWN_COLUMNS = 3


class Plane(NamedTuple):
    """Two coordinates for each row, and what the axes are."""

    points: np.ndarray
    names: list[str]
    #: The columns of X that are drawn, if the axes are such.
    columns: list[int] | None = None
    #: Whether the axes are longitude and latitude in degrees.
    is_map: bool = False
    #: Whether both axes are lengths, which deserve one scale.
    has_one_unit: bool = True


def place_rows(
    X: Any,
    labels: np.ndarray,
    drawn: np.ndarray,
    metric: str | None,
    columns: Sequence[str | int] | None,
) -> Plane:
    """Check X against its labels, and return the plane of the rows that `drawn` marks."""
    given = data_frames.column_names(X) if data_frames.is_frame(X) else []
    names = {k: name for k, name in enumerate(given) if isinstance(name, str)}

    def read(table: object) -> Any:
        table = table if drawn.all() else patch_nulls(table, None)[0]
        matrix = _backends.to_host(inputs.read_matrix(table, "round")[0])
        as_labels(labels, count=matrix.shape[0])
        matrix = matrix if drawn.all() else matrix[drawn]
        if not matrix.shape[0] or not np.isfinite(inputs.stored_values(matrix)).all():
            raise ValueError("Input X contains NaN or infinity.")
        return matrix

    if columns is not None and given:  # The table's other columns may hold anything.
        chosen = _positions(columns, names, len(given))
        pair = [read(data_frames.select_columns(X, [k])) for k in chosen]
        return _in_plane(np.hstack(pair), names, chosen)
    # Without a model, the input itself may show that it is geographic.
    named = len(given) == len(names) == 2 and geography.named_pair([*names.values()])
    if metric is None and columns is None and (named or geography.has_geometry(X)):
        metric = "latlon"
    X = read(geography.coordinates(X) if metric == "latlon" else X)
    if columns is None and metric in ("latlon", "haversine") and X.shape[1] == 2:
        return _on_map(np.degrees(X) if metric == "haversine" else X)
    if columns is None and X.shape[1] > _MOST_OWN_COLUMNS:
        return _projected(X)
    chosen = [0, 1][: X.shape[1]] if columns is None else _positions(columns, names, X.shape[1])
    return _in_plane(X[:, chosen], names, chosen)


def _positions(columns: Sequence[str | int], names: dict[int, str], width: int) -> list[int]:
    """Return the positions of the two columns that the user chose."""
    known = {k: k for k in range(width)} | {name: k for k, name in names.items()}
    if isinstance(columns, str) or len(columns) != 2 or any(key not in known for key in columns):
        raise refuse("columns", f"two names or positions among the {width} columns of X", columns)
    return [known[key] for key in columns]


def _on_map(degrees: np.ndarray) -> Plane:
    """Put (latitude, longitude) rows on a map. Rows around the date line stay together."""
    north, east = degrees.astype(np.float64).T
    if np.ptp(east) > 180:
        east = min(east, east % 360, (east + 180) % 360 - 180, key=lambda x: np.ptp(x).round(6))
    return Plane(np.column_stack([east, north]), ["longitude", "latitude"], is_map=True)


def _in_plane(values: Matrix, names: dict[int, str], columns: list[int]) -> Plane:
    """Draw the values of two columns, or of one against the row numbers."""
    points = (values.toarray() if inputs.is_sparse(values) else values).astype(float)
    titles = [names.get(k, f"column {k}") for k in columns]
    if len(columns) == 1:
        return Plane(np.c_[points, np.arange(len(points))], [*titles, "row"], has_one_unit=False)
    return Plane(points, titles, columns)


@_backends.serial_blas()
def _projected(X: Any) -> Plane:
    """Project the rows on their first two principal components."""
    from sklearn.utils.extmath import randomized_svd

    count, columns = X.shape
    sample = X[seeded_rows(count, _PROJECTION_SAMPLE)].astype(float)
    centre = np.asarray(sample.mean(axis=0)).ravel()
    if sparse.issparse(X):
        # Centring would fill the matrix, so the axes are sought among its leading directions.
        basis = randomized_svd(sample, 20, random_state=0)[2]
        axes = np.linalg.svd(sample @ basis.T - basis @ centre, full_matrices=False)[2] @ basis
    else:
        axes = randomized_svd(sample - centre, 2, random_state=0)[2]
    axes = np.vstack([axes[:2], np.zeros(columns)])[:2].T  # A single row has only one.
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
