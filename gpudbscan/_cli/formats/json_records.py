"""JSON objects as the rows of a table: one object per line, or one array of them.

Polars would give each key one type, and so round long whole numbers that stand beside fractions.
"""

import json
from collections.abc import Mapping, Sequence

from .source import Source
from .table import FEW_CELLS, Table, check_width
from .values import from_cells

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
    with source.parsing():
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


def read_json(source: Source) -> Table:
    values = _json_values(source)
    first = values[0] if isinstance(values[0], dict) else {}
    # A row of a table, too, may have the type "Feature".
    kind = str(first.get("type"))
    if kind == "FeatureCollection" or (kind == "Feature" and "geometry" in first):
        from .geojson import read_geojson

        return read_geojson(source, values)
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    with source.parsing():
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
        return _Records(cells_by_key(records))


def _wraps_a_table(record: dict[str, object]) -> bool:
    """Tell {"x": [...], "y": [...]} or {"count": 9, "rows": [{...}]} from a single row."""
    members = record.values()
    entries = (entry for member in members if isinstance(member, list) for entry in member)
    return all(map(_is_nested, members)) or any(map(_is_nested, entries))


def _is_nested(value: object) -> bool:
    return isinstance(value, list | dict)


def cells_by_key(records: Sequence[Mapping[str, object]]) -> dict[str, list[object]]:
    """Return a column for each key, with None where a record lacks it."""
    keys = dict.fromkeys(key for record in records for key in record)
    check_width(len(keys))
    if len(keys) * len(records) > max(FEW_CELLS, _SPARSEST * sum(map(len, records))):
        raise ValueError(
            f"its {len(records):,} objects have {len(keys):,} different keys, which would fill "
            f"less than 1 cell in {_SPARSEST} of a table; keep only the keys that they share"
        )
    return {key: [record.get(key) for record in records] for key in keys}
