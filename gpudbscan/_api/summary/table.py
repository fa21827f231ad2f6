"""What `summarize` returns."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array

from ..reading import inputs
from .members import Distances, Weights, total_shares

_NUMBERS = "label", "size", "weight", "radius", "spread", "representative"
_POINTS = "center", "low", "high"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """An entry for each cluster, in order of their labels. Noise has none.

    `pandas.DataFrame(summary.to_dict())` shows it as a table, and for 2-D or geographic rows
    `geopandas.GeoDataFrame.from_features(summary)` gives that table with convex outlines.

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
    #: What `to_dict` calls the columns of X. A sparse matrix has too many to list.
    names: list[str] = dataclasses.field(default_factory=list)
    #: For 2-D and geographic rows, a function that returns the corners of each cluster's outline.
    #: The clusters of this summary are those from `_first` on.
    _outlines: Callable[[], list[np.ndarray]] | None = None
    _first: int = 0

    @classmethod
    def of(
        cls,
        reach: Distances,
        size: Array,
        weights: Weights | None,
        center: Array,
        low: Array,
        high: Array,
    ) -> Self:
        """Gather what has been found about the clusters."""
        xp, radius = _backends.namespace(size), reach.farthest
        weight = size.astype(np.float64) if weights is None else weights.total
        # Negative weights can make the mean square negative.
        spread = radius * xp.sqrt(xp.maximum(reach.squares / total_shares(weights, size), 0.0))
        return cls(reach.label, size, weight, center, radius, spread, low, high, reach.row)

    def __len__(self) -> int:
        return len(self.label)

    def __repr__(self) -> str:
        fields = (*_NUMBERS, *_POINTS) + ("group",) * (self.group is not None)
        return f"<Summary of {len(self):,} cluster{'s' * (len(self) != 1)}: {', '.join(fields)}>"

    def changed(self, **fields: Any) -> Self:
        """Return a summary with other values for some fields."""
        return dataclasses.replace(self, **fields)

    def converted(self, convert: Callable[[Array], Array]) -> Self:
        """Return a summary with a function applied to each array."""
        arrays = {name: convert(getattr(self, name)) for name in (*_NUMBERS, *_POINTS)}
        return self.changed(**arrays)

    def part(self, start: int, stop: int) -> Self:
        """Return the summary of some consecutive clusters, which must not have a `group`."""
        return self.converted(lambda array: array[start:stop]).changed(_first=self._first + start)

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return flat columns on the host, for `pandas.DataFrame` or `polars.DataFrame`.

        A point takes a column for each of those of X, such as `center_x`, `low_0` or `high_lat`.
        The points of sparse input are left out.
        """
        columns = {} if self.group is None else {"group": self.group}
        columns |= {name: _backends.to_host(getattr(self, name)) for name in _NUMBERS}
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
        outlines = self.outlines()
        columns = {name: _as_json(values) for name, values in self.to_dict().items()}
        entries = (
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        )
        features = [
            {
                "type": "Feature",
                "id": k,
                "properties": entry,
                "geometry": _geometry(corners.tolist()),
            }
            for k, (entry, corners) in enumerate(zip(entries, outlines, strict=True))
        ]
        return {"type": "FeatureCollection", "features": features}


def _as_json(values: np.ndarray) -> list[object]:
    return values.tolist() if values.dtype.kind in "biuf" else list(map(str, values))


def _geometry(corners: list[list[float]]) -> dict[str, object]:
    if len(corners) == 1:
        return {"type": "Point", "coordinates": corners[0]}
    if len(corners) == 2:
        return {"type": "LineString", "coordinates": corners}
    return {"type": "Polygon", "coordinates": [[*corners, corners[0]]]}
