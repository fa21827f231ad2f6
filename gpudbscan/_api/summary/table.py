"""What `summarize` returns."""

import dataclasses
import html
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.by_cluster import Distances, Totals
from gpudbscan._backends import Array

from ..reading import inputs
from .parts import total_shares

_NUMBERS = "label", "size", "weight", "radius", "spread", "representative"
_POINTS = "center", "low", "high"
#: The most rows and columns that a notebook shows.
_SHOWN = 20


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary(Sequence[dict[str, object]]):
    """An entry for each cluster, in order of their labels. Noise has none.

    `pandas.DataFrame(summary)` and `polars.DataFrame(summary)` make a table of it, since its items
    are the rows of `to_dict()`; pass that if there may be no cluster, to keep the columns. For 2-D
    or geographic rows, `geopandas.GeoDataFrame.from_features(summary)` adds convex outlines.

    Attributes
    ----------
    label, size, weight : ndarray of shape (n_clusters,)
        The cluster's number, its count of rows, and their total `sample_weight`.
    center : ndarray or sparse matrix of shape (n_clusters, n_features)
        The weighted mean: on the sphere for geographic metrics, and across periodic walls.
    radius : ndarray of shape (n_clusters,)
        The distance, by the metric, from the centre to the farthest row.
    spread : ndarray of shape (n_clusters,)
        The weighted root mean square of the rows' distances from the centre.
    low, high : ndarray or sparse matrix of shape (n_clusters, n_features)
        The corners of the box around the rows. Where a cluster crosses a periodic wall or the date
        line, its box reaches beyond that, so that `high - low` is still its extent.
    representative : ndarray of shape (n_clusters,)
        The row nearest the centre, or the lowest of several.
    group : array-like of shape (n_clusters,) or None
        With `groups`, the one that the cluster lies in.
    start, end : array-like of shape (n_clusters,) or None
        With `times`, the earliest and the latest, in their type and time zone.

    Examples
    --------
    >>> from gpudbscan import summarize
    >>> summarize([[0], [2], [9]], [0, 0, 1]).to_dict()["center_0"]
    array([1., 9.])
    """

    label: Array
    size: Array
    weight: Array
    center: Array
    radius: Array
    spread: Array
    low: Array
    high: Array
    representative: Array
    group: Array | None = None
    start: Array | None = None
    end: Array | None = None
    #: What `to_dict` calls the columns of X. A sparse matrix has too many to list.
    names: list[str] = dataclasses.field(default_factory=list)
    #: For 2-D and geographic rows, a function that returns the corners of each cluster's outline.
    #: The clusters of this summary are those from `_first` on.
    _outlines: Callable[[], list[np.ndarray]] | None = None
    _first: int = 0

    def __len__(self) -> int:
        return len(self.label)

    def __iter__(self) -> Iterator[dict[str, object]]:
        columns = self.to_dict()
        for cells in zip(*map(_cells, columns.values()), strict=True):
            yield dict(zip(columns, cells, strict=True))

    def __getitem__(self, index: int) -> dict[str, object]:  # type: ignore[override]
        if isinstance(index, slice):
            return list(self)[index]
        at = range(len(self))[index]
        return {name: _cells(column[at : at + 1])[0] for name, column in self.to_dict().items()}

    def _repr_html_(self) -> str:
        columns = dict(itertools.islice(self.to_dict().items(), _SHOWN))
        lines = [list(columns), *zip(*(_cells(c[:_SHOWN]) for c in columns.values()), strict=True)]
        rows = "".join(f"<tr>{''.join(map(_html_cell, line))}</tr>" for line in lines)
        return f"<table><caption>{html.escape(repr(self)[1:-1])}</caption>{rows}</table>"

    def __repr__(self) -> str:
        given = [name for name in ("group", "start", "end") if getattr(self, name) is not None]
        fields = *_NUMBERS, *_POINTS, *given
        return f"<Summary of {len(self):,} cluster{'s' * (len(self) != 1)}: {', '.join(fields)}>"

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return flat columns on the host, for `pandas.DataFrame` or `polars.DataFrame`.

        A point takes a column for each of those of X, such as `center_x`, `low_0` or `high_lat`.
        The points of sparse input are left out.
        """
        columns = {} if self.group is None else {"group": self.group}
        columns |= {name: _backends.to_host(getattr(self, name)) for name in _NUMBERS}
        if self.start is not None and self.end is not None:
            columns |= {"start": _portable(self.start), "end": _portable(self.end)}
        for field in () if inputs.is_sparse(self.center) else _POINTS:
            lines = _backends.to_host(getattr(self, field)).T
            columns |= {f"{field}_{k}": line for k, line in zip(self.names, lines, strict=True)}
        return columns

    def outlines(self) -> list[np.ndarray]:
        """Return the corners of each cluster's convex hull, counterclockwise."""
        if self._outlines is None:
            raise AttributeError("only dense 2-D or geographic rows have outlines")
        return self._outlines()[self._first : self._first + len(self)]

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """A GeoJSON collection of the clusters' convex outlines, with the columns of `to_dict`."""
        shapes = [_geometry(corners.tolist()) for corners in self.outlines()]
        entries = ({name: _as_json(cell) for name, cell in entry.items()} for entry in self)
        features = [
            {"type": "Feature", "id": k, "properties": entry, "geometry": shapes[k]}
            for k, entry in enumerate(entries)
        ]
        return {"type": "FeatureCollection", "features": features}


def summary_of(
    distances: Distances,
    size: Array,
    weights: Totals | None,
    center: Array,
    low: Array,
    high: Array,
) -> Summary:
    """Gather what has been found about the clusters."""
    xp, radius = _backends.namespace(size), distances.farthest
    weight = size.astype(np.float64) if weights is None else weights.sums
    # Negative weights can make the mean square negative.
    spread = radius * xp.sqrt(xp.maximum(distances.squares / total_shares(weights, size), 0.0))
    return Summary(distances.label, size, weight, center, radius, spread, low, high, distances.row)


def with_arrays(summary: Summary, convert: Callable[[Array], Array]) -> Summary:
    """Return a summary with a function applied to each of the arrays that every summary has."""
    arrays: dict[str, Any] = {name: convert(getattr(summary, name)) for name in _NUMBERS + _POINTS}
    return dataclasses.replace(summary, **arrays)


def _portable(times: Any) -> Any:
    """Return times in a form in which both pandas and Polars keep any time zone."""
    times = _backends.to_host(times)
    return times if isinstance(times, np.ndarray) and times.dtype != object else _cells(times)


def _cells(column: Any) -> list[object]:
    """Return Python's own values. Only dates and durations too fine for those stay NumPy's."""
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        coarse = column.astype(f"{column.dtype.kind}8[us]")
        return coarse.tolist() if (coarse == column).all() else list(column)
    return column.tolist() if isinstance(column, np.ndarray) else list(column)


def _html_cell(cell: object) -> str:
    return f"<td>{html.escape(f'{cell:.8g}' if isinstance(cell, float) else str(cell))}</td>"


def _as_json(cell: object) -> object:
    return cell if isinstance(cell, int | float) else str(cell)


def _geometry(corners: list[list[float]]) -> dict[str, object]:
    if len(corners) == 1:
        return {"type": "Point", "coordinates": corners[0]}
    if len(corners) == 2:
        return {"type": "LineString", "coordinates": corners}
    return {"type": "Polygon", "coordinates": [[*corners, corners[0]]]}
