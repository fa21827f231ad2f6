"""JSON objects as the rows of a table, and GeoJSON's features as the points of a layer.

Other readers would change values. Polars and GDAL give each key one type, and so round long whole
numbers beside fractions. GDAL also renumbers repeated ids, and rounds 73.43200000000002 to 73.432.
"""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from ..messages import say
from .source import Source
from .table import FEW_CELLS, WGS84, Layer, Table, Writer, check_width
from .values import as_text, distinctly_named, free_name, from_cells, number_or_text, to_json

#: In a table of many cells, at least one in this many must be filled.
_SPARSEST = 500
_GEOMETRY_MEMBERS = ({"coordinates"}, {"geometries"})
_NOT_JSON = {"#": "comment", "//": "comment", "/*": "comment", "```": "Markdown fence"}


class _Records(Table):
    """A column for each key. One that mixes numbers with strings such as "NA" counts as numeric."""

    def __init__(self, cells: dict[str, list[object]]) -> None:
        super().__init__(list(map(from_cells, cells.values())), list(cells))
        self._has_numbers = [bool({int, float} & set(map(type, each))) for each in cells.values()]

    def is_numeric(self, column: int) -> bool:
        return self._has_numbers[column]


def _json_values(source: Source) -> list:
    """Return the JSON values that follow one another in a file."""
    decoder, values, end, text = json.JSONDecoder(), [], 0, "".join(source.lines()).rstrip()
    while end < len(text):
        while text[end].isspace():
            end += 1
        try:
            value, end = decoder.raw_decode(text, end)
        except json.JSONDecodeError as error:
            for mark, name in _NOT_JSON.items():
                if text.startswith(mark, error.pos):
                    raise ValueError(f"line {error.lineno} has a {name}; remove it") from None
            raise
        values.append(value)
    return values


def read_json(source: Source, file: BinaryIO) -> Table:
    values = _json_values(source)
    first = values[0] if isinstance(values[0], dict) else {}
    # A row of a table, too, may have the type "Feature".
    kind = str(first.get("type"))
    if kind == "FeatureCollection" or (kind == "Feature" and "geometry" in first):
        return _Collection(values)
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if "type" in first and first.keys() - {"type", "bbox", "crs", "id"} in _GEOMETRY_MEMBERS:
        raise ValueError(f"it is a bare GeoJSON {kind}; save features that each have a point")
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f"entry {number} is not an object")
    if len(values) == 1 and records is values and _wraps_a_table(values[0]):
        raise ValueError(
            "it is one object with the data inside; save an array with an object for each row, "
            "as pandas does with orient='records'"
        )
    return _Records(_cells_by_key(records))


def _wraps_a_table(record: dict[str, object]) -> bool:
    """Tell {"x": [...], "y": [...]} or {"count": 9, "rows": [{...}]} from a single row."""
    members = record.values()
    entries = (entry for member in members if isinstance(member, list) for entry in member)
    only_nested = all(isinstance(member, list | dict) for member in members)
    return only_nested or any(isinstance(entry, list | dict) for entry in entries)


def _cells_by_key(records: Sequence[Mapping[str, object]]) -> dict[str, list[object]]:
    """Return a column for each key, with None where a record lacks it."""
    keys = dict.fromkeys(key for record in records for key in record)
    check_width(len(keys))
    if len(keys) * len(records) > max(FEW_CELLS, _SPARSEST * sum(map(len, records))):
        raise ValueError(
            f"its {len(records):,} objects have {len(keys):,} different keys, which would fill "
            f"less than 1 cell in {_SPARSEST} of a table; keep only the keys that they share"
        )
    return {key: [record.get(key) for record in records] for key in keys}


class _Collection(Layer):
    """A layer that keeps its features, and the other members of its file, as they were read."""

    def __init__(self, values: list[dict]) -> None:
        """Take one feature collection, or features that follow one another."""
        self.members = values[0] if len(values) == 1 and "features" in values[0] else {}
        self.features = features = self.members.pop("features", values)
        for number, feature in enumerate(features, 1):
            if not isinstance(feature, dict) or feature.get("type") != "Feature":
                raise ValueError(f'entry {number} does not have "type": "Feature"')
        named = self.members.get("crs")
        crs = named.get("properties", {}) if named else {"name": f"EPSG:{WGS84}"}
        if "name" not in crs:
            raise ValueError('its "crs" has no "name", such as "EPSG:32633"')
        cells = _cells_by_key([feature.get("properties") or {} for feature in features])
        ids = [feature.get("id") for feature in features]
        if ids.count(None) < len(ids) and ids != cells.get("id"):
            cells = {free_name("id", cells): ids} | cells
        columns = [from_cells(column).alias(name) for name, column in cells.items()]
        super().__init__(columns, _shapes([each.get("geometry") for each in features]), crs["name"])

    def keep_only(self, keep: np.ndarray) -> None:
        self.features = list(itertools.compress(self.features, keep))
        self.members.pop("bbox", None)
        super().keep_only(keep)


def _shapes(geometries: list[dict | None]) -> np.ndarray:
    import shapely

    points = [given["coordinates"] for given in geometries if given and given["type"] == "Point"]
    if len(points) == len(geometries) and set(map(len, points)) in ({2}, {3}):
        return shapely.points(np.array(points, np.float64))  # Far quicker than one by one.
    return np.array([shapely.geometry.shape(each) if each else None for each in geometries], object)


def geojson_writer(table: Table, target: Path) -> Writer:
    """Write the rows as points in degrees on WGS 84, which is the only CRS of RFC 7946."""
    if (degrees := table.in_degrees()) is None:
        say("note: the points have no CRS, and programs that read GeoJSON will assume degrees")
    points = _points(table.position() if degrees is None else degrees)
    if not isinstance(table, _Collection):
        properties = list(map(_as_property, table.with_types()))
        return lambda file, results: write_features(file, properties + results, points)
    # Each feature gains its label, and nothing else changes unless it is in another CRS.
    if table.crs and not table.crs.equals(WGS84, ignore_axis_order=True):
        for feature, point in zip(table.features, points, strict=True):
            feature["geometry"] = point
        for each in table.members, *table.features:
            for stale in each.keys() & {"crs", "bbox"}:
                del each[stale]

    def write(file: BinaryIO, results: list[pl.Series]) -> None:
        for feature, added in zip(table.features, pl.DataFrame(results).to_dicts(), strict=False):
            feature["properties"] = (feature.get("properties") or {}) | added
        _write_collection(file, table.features, table.members)

    return write


def _points(position: np.ndarray) -> Iterator[dict | None]:
    for row in position.tolist():
        coordinates = row if math.isfinite(row[-1]) else row[:2]
        known = all(map(math.isfinite, coordinates))
        yield {"type": "Point", "coordinates": coordinates} if known else None


def _as_property(values: pl.Series) -> pl.Series:
    """Return a column as values that JSON has: finite numbers, booleans or text."""
    has_infinity = values.dtype.is_float() and values.is_infinite().any()
    return as_text(values) if has_infinity else number_or_text(values)


def write_features(file: BinaryIO, columns: list[pl.Series], geometries: Iterable[object]) -> None:
    rows = pl.DataFrame(distinctly_named(list(map(_as_property, columns)))).iter_rows(named=True)
    pairs = zip(rows, geometries, strict=True)
    features = ({"type": "Feature", "properties": row, "geometry": shape} for row, shape in pairs)
    _write_collection(file, features, {})


def _write_collection(file: BinaryIO, features: Iterable[dict], members: dict) -> None:
    """Write a GeoJSON collection with a feature on each line, without holding all of its text."""
    empty = to_json({"type": "FeatureCollection", **members, "features": []})
    file.write(empty.removesuffix("]}").encode())
    for number, feature in enumerate(features):
        # A lone surrogate, such as half of an emoji, has no UTF-8 form and keeps its escape.
        file.write(f"{',' if number else ''}\n{to_json(feature)}".encode(errors="backslashreplace"))
    file.write(b"\n]}\n")
