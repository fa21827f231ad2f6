"""Reading the column of --time: numbers, or dates that can be read in only one way."""

from typing import Any

import polars as pl

from .formats import spelling
from .formats.table import Table

_ZONE = r"\d:\d\d(:[\d.]+)? ?(Z|[-+]\d\d(:?\d\d)?)$"
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")


def read_times(table: Table, column: int, pattern: str | None) -> pl.Series:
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
    unit: Any = "ns" if spelling.contains(text, r"\.\d{7}") else "us"
    if pattern is None:
        times = _from_iso(table, column, text, unit)
        advice = "write it as 2024-03-31 14:05, or give its pattern, as in --time-format %d/%m/%Y"
    else:
        times = text.str.to_datetime(pattern, time_unit=unit, strict=False)
        advice = "correct it, or check --time-format"
    table.refuse(column, times.is_null() & text.is_not_null(), "cannot read {} as a time", advice)
    return times


def _from_iso(table: Table, column: int, text: pl.Series, unit: Any) -> pl.Series:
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
