"""JSON objects as the rows of a table: one object per line, or one array of them.

Polars would give each key one type, and so round long whole numbers that stand beside fractions.
"""

import json
from typing import Any

from .source import Source
from .table import Table
from .values import from_cells

_NOT_JSON = {"#": "comment", "//": "comment", "/*": "comment", "```": "Markdown fence"}


class _Records(Table):
    """A column for each key. One that mixes numbers with strings such as "NA" counts as numeric."""

    def __init__(self, cells: dict[str, list[Any]]) -> None:
        super().__init__(list(map(from_cells, cells.values())), list(cells))
        self._has_numbers = [bool({int, float} & set(map(type, each))) for each in cells.values()]

    def is_numeric(self, column: int) -> bool:
        return self._has_numbers[column]


def json_values(source: Source) -> list[Any]:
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


def read_json(source: Source, values: list[Any]) -> Table:
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    with source.parsing():
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise ValueError(f"entry {number} is not an object")
        if len(values) == 1 and records is values and _wraps_a_table(values[0]):
            raise ValueError(
                "it is one object with the data inside; save an array with an object for each row, "
                "as pandas does with orient='records'"
            )
        return _Records(cells_by_key(records))


def _wraps_a_table(record: dict[str, Any]) -> bool:
    """Tell {"x": [...], "y": [...]} or {"count": 9, "rows": [{...}]} from a single row."""
    members = record.values()
    entries = (entry for member in members if isinstance(member, list) for entry in member)
    return all(map(_is_nested, members)) or any(map(_is_nested, entries))


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def cells_by_key(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return a column for each key, with None where a record lacks it."""
    keys = dict.fromkeys(key for record in records for key in record)
    return {key: [record.get(key) for record in records] for key in keys}
