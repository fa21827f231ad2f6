"""Reading a file into what the library takes: points, weights, groups and times."""

from argparse import Namespace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from scipy import sparse

from gpudbscan._api.reading.mixed_columns import Column, Origin, join
from gpudbscan._api.settings import Settings
from gpudbscan._metrics.latlon import LARGEST_DEGREES

from .columns import ON_A_SPHERE, axes_among, beyond, choose_columns, metric_for
from .formats import spelling
from .formats.source import Source
from .formats.table import WGS84, Table, to_degrees
from .messages import counted, say
from .outputs import SPATIAL, format_of

_ZONE = r"\d:\d\d(:[\d.]+)? ?(Z|[-+]\d\d(:?\d\d)?)$"
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")


class Points:
    """The rows of a file that are to be clustered, as the library takes them."""

    #: What has been subtracted from columns of whole numbers too large for a float.
    origin: Origin = None
    #: What each column has been multiplied by, if heights have another unit than the map.
    scales: np.ndarray | None = None
    #: The metres in a unit of X, if its columns are the axes of a map.
    unit: float | None = None
    #: The index of X's rows among the file's.
    kept: np.ndarray | slice = slice(None)
    weight: np.ndarray | None = None
    #: A number from 1 for each value of the --group column.
    group: np.ndarray | None = None
    time: np.ndarray | None = None

    def __init__(self, path: Path, args: Namespace, target: Path | None = None) -> None:
        """Read a file, with what is needed to write results for its rows to the `target`."""
        self.path, self.args, is_spatial = path, args, format_of(target) in SPATIAL
        source = Source(path, args, whole_rows=is_spatial or args.keep_columns or args.drop)
        # NumPy saves a frame of no points as an empty file.
        is_blank = source.kind == "text" and not source.size
        self.table = table = Table([], None) if is_blank else source.read_table()
        self.height = table.height
        #: The table, if its rows are written with the results.
        self.rows = table if source.whole_rows else None
        self.X: np.ndarray | sparse.csr_array = np.empty((0, 1))
        self.metric = args.metric or "euclidean"
        self.columns: list[int] = []
        #: Which columns were used for what, in words.
        self.description = ""
        named = {role: getattr(args, role) for role in ("weight", "group", "time")}
        named = {role: name for role, name in named.items() if name is not None}
        if table.sparse is not None:
            if args.columns or self.metric == "latlon" or named or self.rows:
                raise ValueError("a sparse matrix has no columns to choose or keep, or positions")
            self.X = table.sparse
            self.description = f"columns: all {self.X.shape[1]:,}, sparse"
        elif table.height:
            self._take_columns({role: table.find(name) for role, name in named.items()})
        self._place(is_spatial, has_outlines=format_of(args.summary) in SPATIAL)
        #: A distinct name for each column of X.
        self.names = list(map(table.title, self.columns))
        #: The library's parameters that say how distances are measured.
        self.distance: dict = {"metric": self.metric, "p": args.p, "boxsize": args.boxsize}

    def announce(self, prefix: str = "") -> None:
        """Say what was read, or stop if that is nothing."""
        if not self.height:
            raise ValueError(f"{self.path} has no rows")
        say(f"{prefix}read {counted(self.height, 'row')}; {self.description}")
        if absent := self.height - self.X.shape[0]:
            say(f"{prefix}{counted(absent, 'row')} with a missing value will be labelled -1")

    def for_each_row(self, values: np.ndarray, missing: float = -1) -> np.ndarray:
        """Spread results over the file's rows. By default those with a missing value are noise."""
        if len(values) == self.height:
            return values
        every = np.full(self.height, missing)
        every[self.kept] = values
        return every

    def _place(self, is_spatial: bool, has_outlines: bool) -> None:
        """See that the rows have the position and the CRS that their outputs need."""
        table = self.table
        if (is_spatial or has_outlines) and table.height and not table.axes:
            raise ValueError(
                "a map or a point cloud needs rows with a position: two or three --columns, "
                "or --latlon; write .csv or .parquet instead"
            )
        if has_outlines and table.crs:
            table.in_degrees()  # This refuses a CRS that cannot be converted.
        if is_spatial and self.metric == "latlon" and table.axes[:2] == self.columns[::-1]:
            import pyproj

            table.crs = table.crs or pyproj.CRS(WGS84)

    def _take_columns(self, roles: dict[str, int]) -> None:
        """Make X. `roles` gives the columns of the weight, group and time."""
        table, args = self.table, self.args
        self.metric = metric = metric_for(table, args)
        self.columns = chosen = choose_columns(table, metric, args, set(roles.values()))
        X = table.matrix(chosen)
        values = {role: _read_role(table, role, k, args) for role, k in roles.items()}
        numbers = [(k, table.numbers(k)) for k in chosen] if X is None else []
        needed = numbers + [(roles[role], column) for role, column in values.items()]
        self.kept = kept = _complete_rows(table, needed, args)
        if X is None:
            rule = Settings(metric=metric, p=args.p, boxsize=args.boxsize).large_integers
            parts = [Column(table.title(k), column[kept].to_numpy()) for k, column in numbers]
            self.X, self.origin = join(parts, rule)
        else:
            self.X = X[kept]
        if metric == "latlon":
            self.X = _in_degrees(table, chosen, self.X)
        if table.crs and not table.crs.is_geographic and set(chosen) <= set(table.axes):
            known = [axis.unit_conversion_factor for axis in table.crs.axis_info]
            # Heights without a unit of their own have that of the map.
            units = np.take(known, [table.axes.index(k) for k in chosen], mode="clip")
            self.unit = float(units[np.argmin(chosen)])
            if not np.allclose(units, self.unit, 1e-9, 0):
                self.scales = units / self.unit
                self.X = self.X * self.scales
        table.axes = table.axes or axes_among(table, chosen, metric)

        self.description = f"columns: {table.titles(chosen)}"
        if metric in ON_A_SPHERE and len(chosen) == 2:
            self.description += " (latitude, longitude)"
        for role, k in roles.items():
            setattr(self, role, values[role][kept].to_numpy())
            self.description += f"; {role}: {table.title(k)}"
        if unused := set(range(len(table.columns))) - {*chosen, *roles.values()}:
            self.description += f"; not used: {table.titles(sorted(unused))}"


def _in_degrees(table: Table, pair: list[int], X: np.ndarray) -> np.ndarray:
    """Return X, which holds the columns `pair`, as checked latitudes and longitudes."""
    are_axes, crs = pair[::-1] == table.axes[:2], table.crs
    if are_axes and crs and "degree" not in crs.axis_info[0].unit_name.lower():
        return to_degrees(X[:, ::-1], crs)[:, ::-1]
    advice = "check --columns LATITUDE,LONGITUDE"
    if are_axes:
        advice = "pass --metric euclidean if these are not degrees"
    for k, (kind, limit) in zip(pair, LARGEST_DEGREES.items(), strict=True):
        table.refuse(k, beyond(table, k, limit), f"{{}} is not a {kind} in degrees", advice)
    return X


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
) -> np.ndarray | slice:
    """Return the index of the rows that have a value in each of these columns."""
    gaps = np.zeros(table.height, bool)
    for k, values in columns:
        if values.dtype.is_float() and not np.isfinite(float(values.sum())):
            values = values.fill_nan(None)
            if args.metric != "precomputed":
                table.refuse(k, values.is_infinite(), "the value is infinite", "correct it")
        if values.has_nulls():
            if args.missing != "noise":
                advice = "pass --missing noise to label such rows -1, or choose other --columns"
                table.refuse(k, values.is_null(), "missing value", advice)
            gaps |= values.is_null().to_numpy()
    if gaps.all():
        raise ValueError("every row has a missing value; choose other --columns")
    return np.flatnonzero(~gaps) if gaps.any() else slice(None)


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
