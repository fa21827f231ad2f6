"""GeoJSON, through `json` and Shapely.

GDAL would change values on the way: it gives each property one type for all features, renumbers
repeated ids, and rounds 73.43200000000002 to 73.432.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
import pyproj
import shapely

from ..messages import say
from .json_records import cells_by_key
from .layers import Layer
from .source import Source
from .table import WGS84, Table, Writer
from .values import free_name, from_cells
from .writers import as_features, as_property, write_features


class _Collection(Layer):
    """A layer that keeps its features, and the other members of its file, as they were read."""

    def __init__(self, features: list[dict], members: dict) -> None:
        self.features, self.members = features, members
        named = members.get("crs")
        crs = named.get("properties", {}) if named else {"name": f"EPSG:{WGS84}"}
        if "name" not in crs:
            raise ValueError('its "crs" has no "name", such as "EPSG:32633"')
        shapes = _shapes([feature.get("geometry") for feature in features])
        super().__init__(_properties(features), shapes, crs["name"])

    def keep_only(self, keep: np.ndarray) -> None:
        self.features = [self.features[row] for row in np.flatnonzero(keep)]
        self.members.pop("bbox", None)
        super().keep_only(keep)


def read_geojson(source: Source, values: list[dict]) -> Table:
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


def _shapes(geometries: list[dict | None]) -> np.ndarray:
    points = [given["coordinates"] for given in geometries if given and given["type"] == "Point"]
    if len(points) == len(geometries) and set(map(len, points)) in ({2}, {3}):
        return shapely.points(np.array(points, np.float64))  # Far quicker than one by one.
    return np.array([shapely.geometry.shape(each) if each else None for each in geometries], object)


def _properties(features: list[dict]) -> list[pl.Series]:
    """Return a column for the features' ids, if they have any, and one for each property."""
    cells = cells_by_key([feature.get("properties") or {} for feature in features])
    ids: list[object] = [feature.get("id") for feature in features]
    if ids.count(None) < len(ids) and ids != cells.get("id"):
        cells = {free_name("id", cells): ids} | cells
    return [from_cells(column).alias(name) for name, column in cells.items()]


def geojson_writer(table: Table, target: Path) -> Writer:
    """Write the rows as points in degrees on WGS 84, which is the only CRS of RFC 7946."""
    if (degrees := table.in_degrees()) is None:
        say("note: the points have no CRS, and programs that read GeoJSON will assume degrees")
    position = table.position() if degrees is None else degrees
    if isinstance(table, _Collection):
        return _collection_writer(table, position)
    properties = list(map(as_property, table.with_types()))
    return lambda file, results: write_features(
        file, as_features([*properties, *results], _points(position)), {}
    )


def _collection_writer(table: _Collection, position: np.ndarray) -> Writer:
    """Give each feature its label, and change nothing else unless it is in another CRS."""
    if not pyproj.CRS(WGS84).equals(table.crs, ignore_axis_order=True):
        for feature, point in zip(table.features, _points(position), strict=True):
            feature["geometry"] = point
        for each in table.members, *table.features:
            for stale in each.keys() & {"crs", "bbox"}:
                del each[stale]

    def write(file: BinaryIO, results: list[pl.Series]) -> None:
        for row, added in enumerate(pl.DataFrame(results).to_dicts()):
            feature = table.features[row]
            feature["properties"] = (feature.get("properties") or {}) | added
        write_features(file, table.features, table.members)

    return write


def _points(position: np.ndarray) -> Iterator[dict | None]:
    for row in position.tolist():
        coordinates = row if math.isfinite(row[-1]) else row[:2]
        known = all(map(math.isfinite, coordinates))
        yield {"type": "Point", "coordinates": coordinates} if known else None
