"""GeoJSON, through `json` and Shapely.

GDAL would change values on the way: it gives each property one type for all features, renumbers
repeated ids, and rounds 73.43200000000002 to 73.432.
"""

import math
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from ..messages import say
from .json_records import cells_by_key
from .labelled import Labelled
from .layers import WGS84, Layer, reprojected
from .source import Source
from .table import Table
from .values import as_text, free_name, from_cells, to_json

Feature = dict[str, Any]


class _Collection(Layer):
    """A layer that keeps its features, and the other members of its file, as they were read."""

    def __init__(self, features: list[Feature], members: dict[str, Any]) -> None:
        self.features, self.members = features, members
        shapes = _shapes([feature.get("geometry") or None for feature in features])
        super().__init__(_properties(features), shapes, _crs(members.get("crs")))


def is_geojson(first: Any) -> bool:
    """Tell by a file's first JSON value. A row of a table, too, may have the type "Feature"."""
    kind = first.get("type") if isinstance(first, dict) else None
    return kind == "FeatureCollection" or (kind == "Feature" and "geometry" in first)


def read_geojson(source: Source, values: list[Any]) -> Table:
    """Read a feature collection, or features that follow one another."""
    with source.parsing():
        features, members = values, {}
        if len(features) == 1 and "features" in features[0]:
            members = features[0]
            features = members.pop("features")
        for number, feature in enumerate(features, 1):
            if not isinstance(feature, dict) or feature.get("type") != "Feature":
                raise ValueError(f'entry {number} does not have "type": "Feature"')
        return _Collection(features, members)


def _shapes(geometries: list[Any]) -> np.ndarray:
    import shapely

    points = [given["coordinates"] for given in geometries if given and given["type"] == "Point"]
    if len(points) == len(geometries) and set(map(len, points)) in ({2}, {3}):
        return shapely.points(np.array(points, np.float64))  # Far quicker than one by one.
    return np.array([given and shapely.geometry.shape(given) for given in geometries], object)


def _properties(features: list[Feature]) -> list[pl.Series]:
    """Return a column for the features' ids, if they have any, and one for each property."""
    cells = cells_by_key([feature.get("properties") or {} for feature in features])
    ids = [feature.get("id") for feature in features]
    if ids.count(None) < len(ids) and ids != cells.get("id"):
        cells = {free_name("id", cells): ids} | cells
    return [from_cells(column).alias(name) for name, column in cells.items()]


def _crs(member: Any) -> Any:
    import pyproj

    if member and "name" not in member.get("properties", {}):
        raise ValueError('its "crs" has no "name", such as "EPSG:32633"')
    return pyproj.CRS(member["properties"]["name"] if member else WGS84)


def write_geojson(file: BinaryIO, rows: Labelled) -> None:
    """Write the rows as points. Features from GeoJSON only gain a property."""
    table = rows.table
    if isinstance(table, _Collection):
        labels = rows.label_column()
        features = (
            feature | {"properties": (feature.get("properties") or {}) | {labels.name: label}}
            for feature, label in zip(table.features, labels.to_list(), strict=True)
        )
        _write(file, features, table.members)
    else:
        position, code = _with_epsg_code(rows.position(), rows.crs)
        write_features(file, rows.attributes(), map(_point, position.tolist()), code)


def _with_epsg_code(position: np.ndarray, crs: Any) -> tuple[np.ndarray, int | None]:
    """Return the points and their EPSG code. Those in a CRS that has none are converted."""
    import pyproj

    if crs is None:
        say("note: the points have no CRS, and programs that read GeoJSON will assume degrees")
        return position, None
    crs = pyproj.CRS(crs)
    if (code := crs.to_epsg()) or crs.equals(WGS84, ignore_axis_order=True):
        return position, code
    say("GeoJSON cannot name this CRS, so the points are written as longitude and latitude")
    return reprojected(position, crs), None


def _point(position: list[float]) -> dict[str, Any] | None:
    coordinates = position if math.isfinite(position[-1]) else position[:2]
    known = all(map(math.isfinite, coordinates))
    return {"type": "Point", "coordinates": coordinates} if known else None


def write_features(
    file: BinaryIO, columns: list[pl.Series], geometries: Iterable[Any], code: int | None
) -> None:
    """Write a feature for each row. `code` is the EPSG code of the geometries, if it is known."""
    members = {}
    if code not in (None, WGS84):
        members["crs"] = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}
    rows = pl.DataFrame(list(map(_storable, columns))).iter_rows(named=True)
    features = (
        {"type": "Feature", "properties": row, "geometry": geometry}
        for row, geometry in zip(rows, geometries, strict=True)
    )
    _write(file, features, members)


def _storable(values: pl.Series) -> pl.Series:
    """Return a column as values that JSON has: finite numbers, booleans or text."""
    if values.dtype.is_float() and not values.is_infinite().any():
        return values.fill_nan(None)
    if values.dtype == pl.Datetime:
        return values.dt.to_string("iso:strict")
    return values if values.dtype.is_integer() or values.dtype == pl.Boolean else as_text(values)


def _write(file: BinaryIO, features: Iterable[Feature], members: dict[str, Any]) -> None:
    """Write a collection with a feature on each line, without holding all of its text."""
    empty = to_json({"type": "FeatureCollection"} | members | {"features": []})
    file.write(empty.removesuffix("]}").encode())
    for number, feature in enumerate(features):
        # A lone surrogate, such as half of an emoji, has no UTF-8 form and keeps its escape.
        file.write(f"{',' if number else ''}\n{to_json(feature)}".encode(errors="backslashreplace"))
    file.write(b"\n]}\n")
