"""Reading a file into what the library takes: points, weights, groups and times."""

from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from scipy import sparse

from gpudbscan._api.reading.mixed_columns import Column, Origin, join
from gpudbscan._api.settings import Settings

from . import geography
from .columns import choose_columns
from .formats import spelling
from .formats.arrays import read_sparse
from .formats.source import Source
from .formats.table import Table
from .messages import counted, say

_ZONE = r"\d:\d\d(:[\d.]+)? ?(Z|[-+]\d\d(:?\d\d)?)$"
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")


@dataclass
class Points:
    """The rows of a file that are to be clustered, as the library takes them."""

    X: np.ndarray | sparse.csr_array
    metric: str
    #: Which columns were used for what, in words.
    description: str
    #: The file's table, which is empty for a sparse matrix, and the columns that make up X.
    table: Table
    columns: list[int] = field(default_factory=list)
    #: What has been subtracted from columns of whole numbers too large for a float.
    origin: Origin = None
    #: What each column has been multiplied by, if heights have another unit than the map.
    scales: np.ndarray | None = None
    #: Which rows of the file are in X, if not all.
    present: np.ndarray | None = None
    weight: np.ndarray | None = None
    #: A number from 1 for each value of the --group column.
    group: np.ndarray | None = None
    time: np.ndarray | None = None

    @property
    def height(self) -> int:
        """The number of rows in the file."""
        return self.X.shape[0] if self.present is None else len(self.present)

    @property
    def names(self) -> list[str]:
        """A distinct name for each column of X."""
        return list(map(self.table.title, self.columns))

    @property
    def kept(self) -> np.ndarray | slice:
        """The index of X's rows among the file's."""
        return slice(None) if self.present is None else self.present

    def announce(self, prefix: str = "") -> None:
        say(f"{prefix}read {counted(self.height, 'row')}; {self.description}")
        if absent := self.height - self.X.shape[0]:
            say(f"{prefix}{counted(absent, 'row')} with a missing value will be labelled -1")

    def for_each_row(self, values: np.ndarray, missing: float = -1) -> np.ndarray:
        """Spread results over the file's rows. By default those with a missing value are noise."""
        if self.present is None:
            return values
        every = np.full(self.height, missing)
        every[self.present] = values
        return every


def read_points(path: Path, args: Namespace, whole_rows: bool = False) -> Points:
    """Read a file. With `whole_rows`, its table keeps every value as it is written."""
    source, metric = Source(path, args, whole_rows), args.metric or "euclidean"
    named = {"weight": args.weight, "group": args.group, "time": args.time}
    named = {role: name for role, name in named.items() if name is not None}
    if args.part is None and (matrix := read_sparse(source)) is not None:
        if args.columns or metric == "latlon" or named or whole_rows:
            raise ValueError("a sparse matrix has no columns to choose or keep, and no positions")
        return Points(matrix, metric, f"columns: all {matrix.shape[1]:,}, sparse", Table([], None))
    # NumPy saves a frame of no points as an empty file.
    table = source.read_table() if source.size or source.kind != "text" else Table([], None)
    if not table.height:
        return Points(np.empty((0, 1)), metric, "", table)
    return _from_table(table, {role: table.find(name) for role, name in named.items()}, args)


def _from_table(table: Table, roles: dict[str, int], args: Namespace) -> Points:
    """Take the points from a table. `roles` gives the columns of the weight, group and time."""
    metric = geography.metric_for(table, args)
    chosen = choose_columns(table, metric, args, set(roles.values()))

    X, origin = table.matrix(chosen), None
    values = {role: _read_role(table, role, k, args) for role, k in roles.items()}
    coordinates = [(k, table.numbers(k)) for k in chosen] if X is None else []
    present = _complete_rows(table, coordinates + [(roles[r], values[r]) for r in roles], args)

    def kept(column: pl.Series) -> np.ndarray:
        return (column if present is None else column.filter(present)).to_numpy()

    if X is None:
        rule = Settings(metric=metric, p=args.p, boxsize=args.boxsize).large_integers
        X, origin = join([Column(table.title(k), kept(column)) for k, column in coordinates], rule)
    elif present is not None:
        X = X[present]
    if metric == "latlon":
        X = geography.in_degrees(table, chosen, X)
    if (scales := geography.scales_to_one_unit(table, chosen)) is not None:
        X = X * scales
    table.axes = table.axes or geography.axes_among(table, chosen, metric)
    description = _describe(table, chosen, roles, metric)
    others = {role: kept(column) for role, column in values.items()}
    return Points(X, metric, description, table, chosen, origin, scales, present, **others)


def _describe(table: Table, chosen: list[int], roles: dict[str, int], metric: str) -> str:
    on_a_sphere = metric in geography.ON_A_SPHERE and len(chosen) == 2
    parts = [f"columns: {table.titles(chosen)}" + (" (latitude, longitude)" if on_a_sphere else "")]
    parts += [f"{role}: {table.title(k)}" for role, k in roles.items()]
    if unused := set(range(len(table.columns))) - {*chosen, *roles.values()}:
        parts.append(f"not used: {table.titles(sorted(unused))}")
    return "; ".join(parts)


def _read_role(table: Table, role: str, column: int, args: Namespace) -> pl.Series:
    if role == "weight":
        return table.numbers(column)
    if role == "time":
        return _read_times(table, column, args.time_format)
    values = table.columns[column]
    if values.dtype.is_nested():
        raise ValueError(f"column {table.title(column)} holds {values.dtype}, not group names")
    if values.dtype == pl.String:
        values = values.str.strip_chars().replace("", None)
    values = values.fill_nan(None) if values.dtype.is_float() else values
    return values.rank("dense").cast(pl.Int64)


def _complete_rows(
    table: Table, columns: list[tuple[int, pl.Series]], args: Namespace
) -> np.ndarray | None:
    """Return which rows have a value in each of these columns, or None if all do."""
    complete = None
    for k, values in columns:
        if values.dtype.is_float() and not np.isfinite(float(values.sum())):
            values = values.fill_nan(None)
            if args.metric != "precomputed":
                table.refuse(k, values.is_infinite(), "the value is infinite", "correct it")
        if not values.has_nulls():
            continue
        if args.missing != "noise":
            advice = "pass --missing noise to label such rows -1, or choose other --columns"
            table.refuse(k, values.is_null(), "missing value", advice)
        complete = values.is_not_null() if complete is None else complete & values.is_not_null()
    if complete is not None and not complete.any():
        raise ValueError("every row has a missing value; choose other --columns")
    return None if complete is None else complete.to_numpy()


def _read_times(table: Table, column: int, pattern: str | None) -> pl.Series:
    """Return numbers, dates or durations, with null where a time is missing."""
    values = table.columns[column]
    if values.dtype == pl.Time:
        return values.to_physical().cast(pl.Duration("ns"))
    if values.dtype.is_temporal():
        return values
    if pattern is None and (values.dtype.is_numeric() or table.is_numeric(column)):
        return table.numbers(column)
    text = spelling.without_missing(values.cast(pl.String))
    # Nanoseconds reach only from 1677 to 2262, so they are kept for times that need them.
    unit: Literal["ns", "us"] = "ns" if spelling.contains(text, r"\.\d{7}") else "us"
    if pattern is None:
        times = _from_iso(table, column, text, unit)
        advice = "write it as 2024-03-31 14:05, or give its pattern, as in --time-format %d/%m/%Y"
    else:
        times = text.str.to_datetime(pattern, time_unit=unit, strict=False)
        advice = "correct it, or check --time-format"
    table.refuse(column, times.is_null() & text.is_not_null(), "cannot read {} as a time", advice)
    return times


def _from_iso(table: Table, column: int, text: pl.Series, unit: Literal["ns", "us"]) -> pl.Series:
    text = text.str.replace(r"^(\d{4})[/.](\d\d?)[/.]", "$1-$2-")  # The month follows a year.
    text = text.str.replace(r" ?UTC$", "Z").str.replace(" ", "T")
    formats: tuple[str, ...] = _ISO_FORMATS
    if (zoned := text.str.contains(_ZONE)).any():
        table.refuse(column, ~zoned, "{} has no time zone, though others do", "add one")
        text = text.str.replace("Z$", "+00:00").str.replace(" ", "")
        formats = tuple(f"{clock}%#z" for clock in formats[:2])
    # Without this, "01-02-03" would be read as a day in the year 1.
    text = text.set(~text.str.contains(r"^\d{4}-").fill_null(True), None)
    times = text.str.to_datetime(formats[0], time_unit=unit, strict=False)
    for other in formats[1:]:
        if times.null_count() > text.null_count():
            times = times.fill_null(text.str.to_datetime(other, time_unit=unit, strict=False))
    return times
