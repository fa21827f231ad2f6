"""A table of any format, as named columns that can say where a bad value is."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from gpudbscan._api.reading.inputs import working_dtype

from ..messages import listed
from . import spelling


def to_series(values: np.ndarray) -> pl.Series:
    """Convert a column of any stride, byte order and type."""
    if values.dtype.kind == "O":
        return pl.Series([np.asarray(cell).tolist() for cell in values])
    dtype = working_dtype(values.dtype) if values.dtype.kind == "f" else values.dtype
    return pl.Series(np.ascontiguousarray(values, dtype.newbyteorder("=")))


class Table:
    """A file's columns. They are known by position, since names may be missing or repeated."""

    #: For a point cloud or a layer, the pyproj CRS of its coordinates if it is known.
    crs: Any = None
    #: A Parquet file as PyArrow read it, if it holds metadata that is to be written back.
    parquet: Any = None

    def __init__(
        self, columns: Sequence[pl.Series], names: list[str] | None, height: int | None = None
    ) -> None:
        self.columns, self.has_names = columns, names is not None
        self.names = names or [""] * len(columns)
        self.height = (len(columns[0]) if columns else 0) if height is None else height
        #: For a point cloud or a layer, the columns that hold x, y and perhaps z.
        self.axes: list[int] = []
        self._numbers: dict[int, pl.Series] = {}

    @property
    def default_columns(self) -> list[int]:
        """The columns to cluster if the user names none, where the format decides that."""
        return self.axes

    @property
    def used_as_numbers(self) -> Collection[int]:
        """The columns that `numbers` has read so far, which hold nothing else."""
        return self._numbers.keys()

    def heading(self, column: int) -> str:
        """Return the name under which a column is written."""
        return self.names[column] if self.has_names else f"column_{column + 1}"

    def as_written(self) -> list[pl.Series]:
        """Return the columns with their names, and their values as the file has them."""
        return [values.alias(self.heading(k)) for k, values in enumerate(self.columns)]

    def with_types(self) -> list[pl.Series]:
        """Return the columns with their names, for a format that tells numbers from text."""
        return [self.typed(k) for k in range(len(self.columns))]

    def typed(self, column: int) -> pl.Series:
        """Return one column of `with_types`."""
        return self.columns[column].alias(self.heading(column))

    def matrix(self, columns: list[int]) -> np.ndarray | None:
        """Return some columns as finite floats, if the format has a quicker way than `numbers`."""
        return None

    def floats(self, columns: list[int]) -> np.ndarray:
        """Return some columns as floats, which are NaN where a value is missing."""
        if (matrix := self.matrix(columns)) is not None:
            return matrix.astype(np.float64, copy=False)
        return np.column_stack([self.numbers(k).cast(pl.Float64).to_numpy() for k in columns])

    def title(self, column: int) -> str:
        """Return what messages call a column: its name, or its number if that is clearer."""
        name = self.names[column]
        return name if name and self.names.count(name) == 1 else str(column + 1)

    def titles(self, columns: Iterable[int]) -> str:
        return listed(map(self.title, columns))

    @property
    def all_titles(self) -> str:
        return self.titles(range(len(self.columns)))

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
        raise ValueError(f"there is no column {name!r}; the columns are {self.all_titles}")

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
        fault = fault.format(f"{self.columns[column][row]!r:.60}")
        raise ValueError(self._complaint(row, f"column {self.title(column)}: {fault}", advice))

    def _complaint(self, row: int, problem: str, advice: str) -> str:
        return f"row {row + 1}, {problem}; {advice}"

    def is_empty(self, column: int) -> bool:
        values = self.columns[column]
        if values.dtype != pl.String:
            return values.null_count() == self.height
        return not spelling.contains(values, r"\S")

    def is_numeric(self, column: int) -> bool:
        return self.columns[column].dtype.is_numeric()

    def numbers(self, column: int) -> pl.Series:
        """Return a column as numbers, with null or NaN where a value is missing."""
        if column not in self._numbers:
            self._numbers[column] = self._convert(column)
        return self._numbers[column]

    def _notation(self) -> spelling.Notation:
        return spelling.Notation()

    def _convert(self, column: int) -> pl.Series:
        values = self.columns[column]
        if values.dtype.is_decimal() or str(values.dtype) in ("Int128", "UInt128"):
            values = values.cast(pl.String)  # NumPy has no such types, so they are read as text.
        if values.dtype == pl.String:
            numbers, unreadable = spelling.to_numbers(values, self._notation())
            advice = "correct it, or check --columns, --sep, --decimal and --header"
            self.refuse(column, unreadable, "cannot read {} as a 64-bit number", advice)
            return numbers
        if values.dtype == pl.Boolean:
            return values.cast(pl.UInt8)
        if not values.dtype.is_numeric():
            raise ValueError(f"column {self.title(column)} holds {values.dtype}, not numbers")
        return values
