"""JSON objects as the rows of a table: one object per line, or one array of them.

Polars would give each key one type, and so round long whole numbers that stand beside fractions.
"""

import json
from collections.abc import Iterator
from typing import Any

from .source import Source
from .table import Table
from .values import from_cells


class _Records(Table):
    """A column for each key. One that mixes numbers with strings such as "NA" counts as numeric."""

    def __init__(self, cells: dict[str, list[Any]]) -> None:
        super().__init__(list(map(from_cells, cells.values())), list(cells))
        self._has_numbers = [bool({int, float} & set(map(type, each))) for each in cells.values()]

    def is_numeric(self, column: int) -> bool:
        return self._has_numbers[column]


def read_json(source: Source) -> Table:
    with source.parsing():
        values = list(json_values(source))
        records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise ValueError(f"entry {number} is not an object")
        return _Records(cells_by_key(records))


def json_values(source: Source) -> Iterator[Any]:
    """Yield the JSON values that follow one another in a file."""
    decoder, end, text = json.JSONDecoder(), 0, "".join(source.lines()).rstrip()
    while end < len(text):
        while text[end].isspace():
            end += 1
        value, end = decoder.raw_decode(text, end)
        yield value


def cells_by_key(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return a column for each key, with None where a record lacks it."""
    keys = dict.fromkeys(key for record in records for key in record)
    return {key: [record.get(key) for record in records] for key in keys}
