"""The file of --summary, which has a row for each cluster."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import gpudbscan

from . import targets
from .formats.geojson import write_features
from .formats.layers import WGS84, reprojected
from .formats.writers import write_columns
from .geography import ON_A_SPHERE
from .parameters import search_options
from .points import Points
from .replacing import replacing


class ClusterTable:
    """Collects the clusters of one file after another. Without --summary it does nothing."""

    def __init__(self, args: Namespace) -> None:
        self.args, self.target = args, args.summary
        self.is_map = targets.format_of(self.target) == "GeoJSON"
        self.parts: list[pl.DataFrame] = []
        self.outlines: list[Any] = []
        #: The EPSG code of the outlines, which the first file with a CRS decides.
        self.epsg: int | None = None

    def add(self, points: Points, labels: np.ndarray, source: Path | None = None) -> None:
        """Take the labels of the rows of X. In a batch, `source` says which file they are from."""
        if self.target is None or not points.height:
            return
        options = search_options(points.metric, self.args)
        del options["backend"]  # The points are on the host, where a summary is quicker.
        summary = gpudbscan.summarize(
            points.X, labels, sample_weight=points.weight, groups=points.group, **options
        )
        if self.is_map:
            self.outlines += self._outlines(points, labels, summary)
        part = _as_frame(summary, points, self.args.group)
        file = [] if source is None else [pl.Series("file", [source.name] * len(part), pl.String)]
        self.parts.append(pl.DataFrame([*file, *part]))

    def _outlines(self, points: Points, labels: np.ndarray, summary: Any) -> list[Any]:
        """Return each cluster's convex outline, as seen from above."""
        if points.metric != "latlon":
            position = self._map_position(points)
            boxed = points.position[0] == points.columns and self.args.boxsize is not None
            box = np.resize(self.args.boxsize, 2) if boxed else None
            summary = gpudbscan.summarize(position, labels, boxsize=box, groups=points.group)
        return [feature["geometry"] for feature in summary.__geo_interface__["features"]]

    def _map_position(self, points: Points) -> np.ndarray:
        """Return x and y, in the one CRS that all outlines share."""
        axes, crs = points.position
        position = points.floats(axes[:2])
        if crs is None:
            return position
        self.epsg = self.epsg or crs.to_epsg() or WGS84
        return position if crs.to_epsg() == self.epsg else reprojected(position, crs, self.epsg)

    def write(self) -> None:
        if self.target is None:
            return
        table = pl.concat(self.parts or [pl.DataFrame({"label": []})], how="diagonal_relaxed")
        if self.is_map:
            with replacing(self.target) as file:
                write_features(file, table.get_columns(), self.outlines, self.epsg)
        else:
            write_columns(table.get_columns(), self.target)


def _as_frame(summary: Any, points: Points, group: str | None) -> pl.DataFrame:
    """Return a summary of X with the file's column names, row numbers and group values."""
    table, rows = points.table, summary.representative
    if points.present is not None:
        rows = np.flatnonzero(points.present)[rows]
    summary = summary.changed(representative=rows)
    if table and table.has_names and points.metric not in ON_A_SPHERE:
        summary = summary.changed(names=points.names)
    if points.origin is not None:
        origin, fields = np.array(points.origin, np.float64), ("center", "low", "high")
        summary = summary.changed(**{name: getattr(summary, name) + origin for name in fields})
    columns = summary.to_dict()
    if table and group is not None:
        columns["group"] = table.typed(table.find(group)).gather(rows)
    return pl.DataFrame(columns)
