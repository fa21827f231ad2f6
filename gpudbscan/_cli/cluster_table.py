"""The file of --summary, which has a row for each cluster."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import gpudbscan
from gpudbscan._api.summary.table import Summary

from .fitting import Clusters
from .formats import writers
from .geography import ON_A_SPHERE
from .outputs import format_of, writing
from .points import Points


class ClusterTable:
    """Collects the clusters of one file after another. Without --summary it does nothing."""

    def __init__(self, args: Namespace) -> None:
        self.args, self.target = args, args.summary
        self.is_map = format_of(self.target) == ".geojson"
        self.parts: list[pl.DataFrame] = []
        self.outlines: list[dict] = []

    def add(self, points: Points, found: Clusters, source: Path | None = None) -> None:
        """Take the clusters of X. In a batch, `source` says which file they are from."""
        if self.target is None:
            return
        options: dict = {"metric": points.metric, "p": self.args.p, "boxsize": self.args.boxsize}
        options |= {"groups": points.group, "sample_weight": points.weight}
        summary = gpudbscan.summarize(points.X, found.labels, **options)
        if self.is_map:
            self.outlines += self._outlines(points, found.labels, summary)
        part = _as_frame(summary, points, self.args.group)
        if self.args.hdbscan:
            part = part.with_columns(persistence=found.persistence)
        file = [] if source is None else [pl.Series("file", [source.name] * len(part), pl.String)]
        self.parts.append(pl.DataFrame([*file, *part]))

    def _outlines(self, points: Points, labels: np.ndarray, summary: Summary) -> Iterable[dict]:
        """Return each cluster's convex outline as seen from above, in degrees if there is a CRS."""
        rows, kept = points.rows, slice(None) if points.present is None else points.present
        if points.metric == "latlon":
            return map(_cut_at_the_date_line, _geometries(summary))
        if (degrees := rows.in_degrees()) is not None:
            X = degrees[kept, 1::-1]
            summary = gpudbscan.summarize(X, labels, metric="latlon", groups=points.group)
            return map(_cut_at_the_date_line, _geometries(summary))
        boxed = rows.axes == points.columns and self.args.boxsize is not None
        box = np.resize(self.args.boxsize, 2) if boxed else None
        X = rows.position()[kept, :2]
        return _geometries(gpudbscan.summarize(X, labels, boxsize=box, groups=points.group))

    def write(self) -> None:
        if self.target is None:
            return
        table = pl.concat(self.parts or [pl.DataFrame({"label": []})], how="diagonal_relaxed")
        if not self.is_map:
            writers.write_table(table.get_columns(), self.target)
            return
        features = writers.as_features(list(map(writers.as_property, table)), self.outlines)
        with writing(self.target) as file:
            writers.write_features(file, features, {})


def _geometries(summary: Summary) -> list[dict]:
    return [feature["geometry"] for feature in summary.__geo_interface__["features"]]


def _cut_at_the_date_line(outline: dict) -> dict:
    """Return an outline in degrees as pieces between -180 and 180, as RFC 7946 asks."""
    if (abs(np.array(outline["coordinates"])[..., 0]) <= 180).all():
        return outline
    import shapely.affinity

    whole = shapely.geometry.shape(outline)
    turns = (shapely.affinity.translate(whole, degrees) for degrees in (-360, 0, 360))
    pieces = shapely.intersection(list(turns), shapely.box(-180, -90, 180, 90))
    # An outline that only touches the line leaves a mere point or edge on its other side.
    cut = shapely.union_all(pieces[shapely.get_dimensions(pieces) == shapely.get_dimensions(whole)])
    return shapely.geometry.mapping(shapely.orient_polygons(cut))


def _as_frame(summary: Summary, points: Points, group: str | None) -> pl.DataFrame:
    """Return a summary of X with the file's column names, units, row numbers and group values."""
    table, rows = points.table, summary.representative
    if points.present is not None:
        rows = np.flatnonzero(points.present)[rows]
    summary = replace(summary, representative=rows)
    if table.has_names and points.metric not in ON_A_SPHERE:
        summary = replace(summary, names=points.names)
    if points.origin is not None or points.scales is not None:
        origin = np.array(0 if points.origin is None else points.origin, np.float64)
        scales = 1 if points.scales is None else points.scales
        fields = {name: getattr(summary, name) for name in ("center", "low", "high")}
        summary = replace(summary, **{name: X / scales + origin for name, X in fields.items()})
    groups = {} if group is None else {"group": table.typed(table.find(group)).gather(rows)}
    return pl.DataFrame({**summary.to_dict(), **groups})
