"""A table of any format, as named columns that can say where a bad value is."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from gpudbscan._api.reading.inputs import working_dtype

from ..messages import listed
from . import spelling
from .layout import Layout

_SAMPLE_ROWS = 1000


def to_series(values: np.ndarray) -> pl.Series:
    """Convert a column of any stride, byte order and type."""
    if values.dtype.kind == "O":
        return pl.Series([np.asarray(cell).tolist() for cell in values])
    dtype = working_dtype(values.dtype) if values.dtype.kind == "f" else values.dtype
    return pl.Series(np.ascontiguousarray(values, dtype.newbyteorder("=")))


class Table:
    """A file's columns. They go by position, since its names may be missing or repeated."""

    #: For a point cloud or a layer, the columns that place a row, and their pyproj CRS if known.
    axes: list[int]
    crs: Any = None
    #: A Parquet file as PyArrow read it, if it holds notes that are to be written back.
    parquet: Any = None

    def __init__(
        self,
        columns: Sequence[pl.Series],
        names: list[str] | None,
        layout: Layout | None = None,
        height: int | None = None,
    ) -> None:
        self.columns, self.layout, self.named = columns, layout, names is not None
        self.names, self.axes = names or [""] * len(columns), []
        self.height = (len(columns[0]) if columns else 0) if height is None else height
        self._numbers: dict[int, pl.Series] = {}

    @property
    def usual_columns(self) -> list[int]:
        """The columns that the format itself calls for, if any."""
        return self.axes

    def heading(self, column: int) -> str:
        """Return the name under which a column is written."""
        return self.names[column] if self.named else f"column_{column + 1}"

    def as_written(self) -> list[pl.Series]:
        """Return the columns with their names, and their values as the file has them."""
        header = self.layout.header if self.layout else None
        names = header or map(self.heading, range(len(self.columns)))
        return [values.alias(name) for values, name in zip(self.columns, names, strict=True)]

    def with_types(self) -> list[pl.Series]:
        """Return the same for a format that tells numbers from text."""
        return [self.typed(k) for k in range(len(self.columns))]

    def typed(self, column: int) -> pl.Series:
        """Return a column of a text table as numbers if it was used as such, or loses nothing."""
        values = self.columns[column]
        if self.layout and column in self._numbers:
            values = self._numbers[column]
        elif self.layout:
            values = spelling.plain_numbers(values, self.layout.certain_decimal)
        return values.alias(self.heading(column))

    def matrix(self, columns: list[int]) -> np.ndarray | None:
        """Return some columns as finite floats, if the format has a quicker way than `numbers`."""
        return None

    def floats(self, columns: list[int]) -> np.ndarray:
        """Return some columns as floats, which are NaN where a value is missing."""
        if (matrix := self.matrix(columns)) is not None:
            return matrix
        return np.column_stack([self.numbers(k).cast(pl.Float64).to_numpy() for k in columns])

    def title(self, column: int) -> str:
        """Return the column's name, or its number if the name does not identify it."""
        name = self.names[column]
        return name if name and self.names.count(name) == 1 else str(column + 1)

    def titles(self, columns: Any) -> str:
        return listed(map(self.title, columns))

    def named_as(self, name: str) -> list[int]:
        """Return the columns of this name, or failing that, of this name in another case."""
        wanted, named = name.strip(), [(k, known) for k, known in enumerate(self.names) if known]
        exact = [k for k, known in named if known == wanted]
        return exact or [k for k, known in named if known.casefold() == wanted.casefold()]

    def find(self, name: str) -> int:
        """Return the position of a column given by its name, or else by its number from 1."""
        matches = self.named_as(name)
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are named {name!r}; give a column's number")
        if matches:
            return matches[0]
        if name.strip().isdecimal() and 1 <= int(name) <= len(self.columns):
            return int(name) - 1
        known = self.titles(range(len(self.columns)))
        raise ValueError(f"there is no column {name!r}; the columns are {known}")

    def select(self, names: str) -> list[int]:
        """Return the positions in a list such as "x,y" or "2-5,7"."""
        chosen: list[int] = []
        for name in names.split(","):
            if name not in self.names and (ends := re.fullmatch(r"\s*(\d+)-(\d+)\s*", name)):
                chosen += range(self.find(ends[1]), self.find(ends[2]) + 1)
            else:
                chosen.append(self.find(name))
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError(f"--columns {names} must name columns, each of them once")
        return chosen

    def refuse(self, column: int, faulty: pl.Series, fault: str, advice: str) -> None:
        """Stop at a column's first faulty cell, if any. In `fault`, {} stands for its value."""
        if not faulty.any():
            return
        row = faulty.arg_true()[0]
        place, fault = f"row {row + 1}", fault.format(f"{self.columns[column][row]!r:.60}")
        if self.layout:
            place += f" (line {self.layout.row(row).line})"
            advice = self.layout.way_to_skip(row, self.height) + advice
        raise ValueError(f"{place}, column {self.title(column)}: {fault}; {advice}")

    def is_empty(self, column: int) -> bool:
        values = self.columns[column]
        if values.dtype != pl.String:
            return values.null_count() == self.height
        return not spelling.contains(values, r"\S")

    def is_numeric(self, column: int) -> bool:
        values = self.columns[column]
        if values.dtype != pl.String or not self.layout:
            return values.dtype.is_numeric()
        cells = values.drop_nulls().head(_SAMPLE_ROWS).to_list()
        return spelling.mostly_numbers(cells) or all(map(spelling.is_missing, cells))

    def numbers(self, column: int) -> pl.Series:
        """Return a column as numbers, with null or NaN where a value is missing."""
        if column not in self._numbers:
            self._numbers[column] = self._convert(column)
        return self._numbers[column]

    def _convert(self, column: int) -> pl.Series:
        values = self.columns[column]
        if values.dtype.is_decimal() or str(values.dtype) in ("Int128", "UInt128"):
            values = values.cast(pl.String)  # NumPy has no such types, so they are read as text.
        if values.dtype == pl.String:
            marks = self.layout.decimal if self.layout else (".", False)
            numbers, unreadable = spelling.to_numbers(values, *marks)
            advice = "correct it, or check --columns, --sep, --decimal and --header"
            self.refuse(column, unreadable, "cannot read {} as a 64-bit number", advice)
            return numbers
        if values.dtype == pl.Boolean:
            return values.cast(pl.UInt8)
        if not values.dtype.is_numeric():
            raise ValueError(f"column {self.title(column)} holds {values.dtype}, not numbers")
        return values
