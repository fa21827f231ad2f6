"""A table of any format, as named columns that can say where a bad value is."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import polars as pl

from ..messages import listed
from . import spelling
from .values import free_name

if TYPE_CHECKING:
    import pyarrow
    import pyproj
    from scipy.sparse import csr_array

#: The EPSG code of longitudes and latitudes as GPS gives them.
WGS84 = 4326
MOST_COLUMNS = 100_000
#: A sheet or JSON leaves out its empty cells, so a tiny file can span a huge table. Up to this
#: many cells, it does not matter how few are filled.
FEW_CELLS = 2_000_000
#: Writes rows that were converted before the clustering, and then the results, to an open file.
Writer = Callable[[BinaryIO, list[pl.Series]], None]


def check_width(columns: int) -> None:
    """Refuse too many columns before any is made, since each takes time however short it is."""
    if columns > MOST_COLUMNS:
        raise ValueError(f"the table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")


class Table:
    """A file's columns. They are known by position, since names may be missing or repeated."""

    #: The CRS of the `axes`, if it is known.
    crs: "pyproj.CRS | None" = None
    #: For a layer, Shapely's point for each row, or None for a row without one.
    shapes: np.ndarray | None = None
    #: The columns to write back, where they are not those that are offered for clustering.
    stored: list[pl.Series] | None = None
    #: A Parquet file as PyArrow read it, if its rows are to be written back.
    parquet: "pyarrow.Table | None" = None
    #: A sparse matrix, which has no columns to choose from.
    sparse: "csr_array | None" = None
    #: The rows that `keep_only` has left. What a format holds beside the columns has them all.
    kept: np.ndarray | slice = slice(None)

    def __init__(
        self, columns: Sequence[pl.Series], names: list[str] | None, height: int | None = None
    ) -> None:
        self.columns, self.has_names = columns, names is not None
        self.names = names or [""] * len(columns)
        self.height = (len(columns[0]) if columns else 0) if height is None else height
        #: The columns that hold x, y and perhaps z, if the rows have a position.
        self.axes: list[int] = []
        self._uses = Counter(self.names)
        #: The columns that `numbers` has read so far, which hold nothing else.
        self.used_as_numbers: dict[int, pl.Series] = {}

    def keep_only(self, keep: np.ndarray) -> None:
        """Drop the rows that are not marked."""
        self.kept, self.height = np.flatnonzero(keep), int(keep.sum())
        self.columns = [each.filter(keep) for each in self.columns]
        self.used_as_numbers = {k: each.filter(keep) for k, each in self.used_as_numbers.items()}
        self.stored = self.stored and [each.filter(keep) for each in self.stored]
        self.parquet = self.parquet and self.parquet.filter(keep)
        self.shapes = None if self.shapes is None else self.shapes[keep]

    def heading(self, column: int) -> str:
        """Return the name under which a column is written."""
        return self.names[column] if self.has_names else f"column_{column + 1}"

    def as_written(self) -> list[pl.Series]:
        """Return the columns with their names, and their values as the file has them."""
        return self.stored or [each.alias(self.heading(k)) for k, each in enumerate(self.columns)]

    def with_types(self) -> list[pl.Series]:
        """Return the columns with their names, for a format that tells numbers from text."""
        return self.stored or [self.typed(k) for k in range(len(self.columns))]

    def typed(self, column: int) -> pl.Series:
        """Return one column of `with_types`."""
        return self.columns[column].alias(self.heading(column))

    def matrix(self, columns: list[int]) -> np.ndarray | None:
        """Return some columns as finite floats, if the format has a quicker way than `numbers`."""
        return None

    def title(self, column: int) -> str:
        """Return what messages call a column: its name, or its number if that is clearer."""
        name = self.names[column]
        return name if name and self._uses[name] == 1 else str(column + 1)

    def titles(self, columns: Iterable[int] | None = None) -> str:
        """Return the titles of some columns, or of all, for a message."""
        return listed(map(self.title, range(len(self.names)) if columns is None else columns))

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
        raise ValueError(f"there is no column {name!r}; the columns are {self.titles()}")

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
        if column not in self.used_as_numbers:
            self.used_as_numbers[column] = self._convert(column)
        return self.used_as_numbers[column]

    def _notation(self, column: int) -> spelling.Notation:
        return spelling.Notation()

    def _convert(self, column: int) -> pl.Series:
        values = self.columns[column]
        if values.dtype.is_decimal() or str(values.dtype) in ("Int128", "UInt128"):
            values = values.cast(pl.String)  # NumPy has no such types, so they are read as text.
        if values.dtype == pl.String:
            numbers, unreadable = spelling.to_numbers(values, self._notation(column))
            advice = "correct it, or check --columns, --sep, --decimal and --header"
            self.refuse(column, unreadable, "cannot read {} as a 64-bit number", advice)
            return numbers
        if values.dtype == pl.Boolean:
            return values.cast(pl.UInt8)
        if not values.dtype.is_numeric():
            raise ValueError(f"column {self.title(column)} holds {values.dtype}, not numbers")
        return values

    def position(self) -> np.ndarray:
        """Return the coordinates as floats, with NaN for those that are missing."""
        if (matrix := self.matrix(self.axes)) is not None:
            return matrix.astype(np.float64, copy=False)
        columns = [self.numbers(k).cast(pl.Float64).to_numpy() for k in self.axes]
        return np.column_stack(columns) if columns else np.empty((0, 2))

    def in_degrees(self) -> np.ndarray | None:
        """Return the position on WGS 84, or None if no CRS says where that is."""
        degrees = to_degrees(self.position(), self.crs) if self.crs else None
        # Some files name a datum but use a local grid.
        return None if degrees is None or (abs(degrees[:, 1]) > 90).any() else degrees


class Layer(Table):
    """A map layer's attributes, followed by the coordinates of its points."""

    def __init__(
        self, attributes: list[pl.Series], shapes: np.ndarray, crs: str | dict | None
    ) -> None:
        """Take Shapely's points, with None for a feature without one, and any form of their CRS."""
        import pyproj
        import shapely

        self.crs, self.shapes = pyproj.CRS(crs) if crs else None, shapes
        # Many programs store single points as multipoints, so only the number of vertices counts.
        if (vertices := shapely.get_num_coordinates(shapes)).max(initial=0) > 1:
            row = (vertices > 1).argmax()
            raise ValueError(f"feature {row + 1} is a {shapes[row].geom_type}, not a point")
        x, y, z, m = found = np.full((4, len(shapes)), np.nan)
        found[:, vertices == 1] = shapely.get_coordinates(shapes, include_z=True, include_m=True).T
        names = [values.name for values in attributes]
        added = {"m": m} if shapely.has_m(shapes).any() else {}  # A measure is no axis.
        first_axis = len(names) + len(added)
        is_geographic = self.crs and self.crs.is_geographic
        added |= {"longitude": x, "latitude": y} if is_geographic else {"x": x, "y": y}
        added |= {"z": z} if shapely.has_z(shapes).any() else {}
        names += [free_name(name, names) for name in added]
        super().__init__([*attributes, *map(pl.Series, added.values())], names)
        self.axes = list(range(first_axis, len(names)))

    def with_types(self) -> list[pl.Series]:
        """Return the attributes. A format with types holds the points as geometries."""
        return [self.typed(k) for k in range(self.axes[0])]


def to_degrees(position: np.ndarray, crs: "pyproj.CRS") -> np.ndarray:
    """Convert rows of x and y to longitude and latitude on WGS 84, and any z to metres."""
    import pyproj

    if not (crs.is_projected or crs.is_geographic):
        raise ValueError(f"the file's CRS ({crs.name}) cannot be converted to degrees")
    convert = pyproj.Transformer.from_crs(crs, WGS84, always_xy=True).transform
    east, north = convert(position[:, 0], position[:, 1])
    if (lost := np.isinf(east) & np.isfinite(position[:, :2]).all(axis=1)).any():
        raise ValueError(f"a point at {position[lost][0]} lies outside the file's CRS ({crs.name})")
    east = np.where(abs(east) > 180, east - np.copysign(360, east), east)
    # Without an axis of its own, z has the unit of a map, or else is in metres.
    z_has_unit = crs.is_projected or len(crs.axis_info) > 2
    metres = crs.axis_info[-1].unit_conversion_factor if z_has_unit else 1
    return np.column_stack([east, north, position[:, 2:] * metres])
