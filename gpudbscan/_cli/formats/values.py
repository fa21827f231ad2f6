"""Carrying names and values from one format to another without changing them."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gpudbscan._api.reading.inputs import working_dtype
from gpudbscan._metrics.contract import EXACT_FLOATS

if TYPE_CHECKING:
    import pyarrow

to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def free_name(name: str, taken: Iterable[str]) -> str:
    """Return the first of name, name_1, name_2 and so on that is not taken in any case."""
    used = {other.casefold() for other in taken}
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    return next(candidate for candidate in names if candidate.casefold() not in used)


def distinctly_named(columns: list[pl.Series], any_case: bool = False) -> list[pl.Series]:
    """Rename the columns that have no name, or the same name as an earlier column."""
    taken, seen, renamed = {values.name.casefold() for values in columns}, set(), []
    repeats: Counter[str] = Counter()
    for number, values in enumerate(columns, 1):
        key = values.name.casefold() if any_case else values.name
        if not key or key in seen:
            name = stem = values.name or f"column_{number}"
            while name.casefold() in taken:
                repeats[stem] += 1
                name = f"{stem}_{repeats[stem]}"
            taken.add(name.casefold())
            values = values.alias(name)
        seen.add(key)
        renamed.append(values)
    return renamed


def from_numpy(values: np.ndarray) -> pl.Series:
    """Convert a column of any stride, byte order and type."""
    if values.dtype.kind == "O":
        return pl.Series([np.asarray(cell).tolist() for cell in values])
    dtype = working_dtype(values.dtype) if values.dtype.kind == "f" else values.dtype
    return pl.Series(np.ascontiguousarray(values, dtype.newbyteorder("=")))


def from_cells(cells: Sequence[object]) -> pl.Series:
    """Return Python's values in the type that they share, or else spelled out as text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds & {int, float} and kinds <= {int, float}:
        largest = max((abs(cell) for cell in cells if isinstance(cell, int)), default=0)
        if largest < (EXACT_FLOATS if float in kinds else 2**63):
            return pl.Series(cells, dtype=pl.Float64 if float in kinds else pl.Int64)
    elif len(kinds) == 1 and not kinds & {str, list, dict}:
        return pl.Series(cells)
    return cells_as_text(cells)


def cells_as_text(cells: Sequence[object]) -> pl.Series:
    """Return Python's values as text. Lists and dictionaries become JSON."""
    texts = (
        to_json(cell) if isinstance(cell, list | dict) else None if cell is None else str(cell)
        for cell in cells
    )
    # JSON may hold a lone surrogate, such as half of an emoji, which UTF-8 cannot.
    encodable = [text and text.encode(errors="backslashreplace").decode() for text in texts]
    return pl.Series(encodable, dtype=pl.String)


def from_arrow(table: "pyarrow.Table") -> list[pl.Series]:
    """Return the columns of an Arrow table. Those of a type that Polars lacks become text."""
    columns = []
    for field, values in zip(table.schema, table.columns, strict=True):
        if re.match(r"timestamp.*tz=[-+]|decimal256", str(field.type)):
            values = values.cast("string")  # Times at an offset such as +05:30, or long decimals.
        elif getattr(field.type, "extension_name", "").startswith(("arrow.", "geoarrow.")):
            values = values.cast(field.type.storage_type)  # Such as JSON, or a second geometry.
        elif (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas."):
            values = pl.DataFrame(table.select([field.name])).to_series()  # Keeps its meaning.
        columns.append(pl.Series(field.name, values))
    return columns


def as_text(values: pl.Series) -> pl.Series:
    """Spell out the values of a type that the output's format lacks."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        return cells_as_text(values.to_list()).alias(values.name)
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype.is_temporal():
        return values.dt.to_string("iso")
    try:
        return values.cast(pl.String)
    except pl.exceptions.PolarsError as error:  # Another library's type, such as a period.
        raise ValueError(f"column {values.name} has no form as text; write .parquet") from error


def number_or_text(values: pl.Series, *others: type[pl.DataType]) -> pl.Series:
    """Return a column for a format that has only numbers, booleans, text and the `others`."""
    if values.dtype.is_float():
        return values.fill_nan(None)
    if values.dtype == pl.Datetime:
        return values.dt.to_string("iso:strict")
    is_held = values.dtype.is_integer() or values.dtype in (pl.Boolean, *others)
    return values if is_held else as_text(values)


def to_points(position: np.ndarray) -> np.ndarray:
    """Return Shapely's points, with None where x or y is missing."""
    import shapely

    return np.where(np.isnan(position[:, :2]).any(axis=1), np.array(None), shapely.points(position))
