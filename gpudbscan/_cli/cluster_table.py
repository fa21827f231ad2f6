"""The file of --summary, which has a row for each cluster."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import gpudbscan

from .columns import ON_A_SPHERE
from .fitting import Clusters
from .formats import json_files, writers
from .outputs import format_of, writing
from .points import Points

#: From this many columns on, a box tells nothing, and is left out.
_EMBEDDING_COLUMNS = 64


def describe(points: Points, found: Clusters) -> pl.DataFrame:
    """Return the clusters' summary with the file's column names, units, row numbers and groups."""
    table, args = points.table, points.args
    options: dict = points.distance | {"groups": points.group, "sample_weight": points.weight}
    summary = gpudbscan.summarize(points.X, found.labels, **options)
    if table.has_names and points.metric not in ON_A_SPHERE:
        summary = replace(summary, names=points.names)
    if points.origin is not None or points.scales is not None:
        origin = np.array(0 if points.origin is None else points.origin, np.float64)
        scales = 1 if points.scales is None else points.scales
        fields = {name: getattr(summary, name) for name in ("center", "low", "high")}
        summary = replace(summary, **{name: X / scales + origin for name, X in fields.items()})
    rows = np.arange(points.height)[points.kept][summary.representative]
    columns: dict = summary.to_dict() | {"representative": rows}
    if points.X.shape[1] >= _EMBEDDING_COLUMNS:
        columns = {name: v for name, v in columns.items() if not name.startswith(("low_", "high_"))}
    if args.group is not None:
        columns["group"] = table.typed(table.find(args.group)).gather(rows)
    if args.hdbscan:
        columns["persistence"] = pl.Series(found.persistence, dtype=pl.Float64)
    if format_of(args.summary) == ".geojson":
        outlines = map(json.dumps, _outlines(points, found.labels))
        columns["outline"] = pl.Series(outlines, dtype=pl.String)
    return pl.DataFrame(columns)


def write(parts: list[pl.DataFrame], target: Path) -> None:
    """Write what `describe` gave for each file."""
    table = pl.concat(parts or [pl.DataFrame({"label": []})], how="diagonal_relaxed")
    if format_of(target) != ".geojson":
        writers.prepare(None, target)(**table.to_dict())
        return
    outlines = map(json.loads, table.drop_in_place("outline") if parts else ())
    with writing(target) as file:
        json_files.write_features(file, table.get_columns(), outlines)


def _outlines(points: Points, labels: np.ndarray) -> Iterable[dict]:
    """Return each cluster's convex outline as seen from above, in degrees if there is a CRS."""
    table, box = points.table, points.args.boxsize
    options: dict = {"metric": "latlon"}
    if points.metric == "latlon":
        X = points.X
    elif (degrees := table.in_degrees()) is not None:
        X = degrees[points.kept, 1::-1]
    else:
        X = table.position()[points.kept, :2]
        options = {"boxsize": np.resize(box, 2)} if box and table.axes == points.columns else {}
    summary = gpudbscan.summarize(X, labels, groups=points.group, **options)
    outlines = (feature["geometry"] for feature in summary.__geo_interface__["features"])
    return map(_cut_at_the_date_line, outlines) if "metric" in options else outlines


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
