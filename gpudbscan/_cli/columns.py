"""Choosing the columns that hold coordinates, so that no id is clustered by mistake."""

import math
import re
from argparse import Namespace

import numpy as np
import polars as pl

from gpudbscan._api.reading import geography

from .formats.table import Table
from .formats.text_tables.parsing import TextTable
from .messages import say

#: The metrics whose two columns are the latitude and the longitude.
ON_A_SPHERE = ("latlon", "haversine")
_AXES = ("x", "y", "z")
_SAMPLE_ROWS = 1000
#: Names such as id, user_id, customerID, row_number, label or pandas' "Unnamed: 0".
_NOT_A_COORDINATE = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|label|class|cluster)|row([\W_]?(id|num|number))?|no\.?|nr\.?"
    r"|fid|objectid|target|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)"
)


def metric_for(table: Table, args: Namespace) -> str:
    """Return the metric that was asked for, or else the one that the file's CRS calls for."""
    if args.metric or args.columns or not (table.crs and table.crs.is_geographic):
        return args.metric or "euclidean"
    if table.shapes is not None:
        return "latlon"
    if beyond(table, table.axes[1], 90).any():  # Some scans name a datum but use a local grid.
        return "euclidean"
    raise ValueError(
        "x and y are in degrees but z is not; pass --latlon to cluster by position alone, "
        "or --metric euclidean to take the numbers as they are"
    )


def choose_columns(table: Table, metric: str, args: Namespace, taken: set[int]) -> list[int]:
    """Return the columns to cluster. Those that are `taken` hold weights, groups or times."""
    if table.axes and not (args.columns or args.latitude):
        # As in GIS programs, a layer's heights count only if they are asked for.
        axes = table.axes if table.shapes is None else table.axes[:2]
        return axes[1::-1] if metric in ON_A_SPHERE else axes
    chosen = table.select(args.columns) if args.columns else _numeric_columns(table, taken)
    pair = _named_pair(table, chosen)
    if metric == "latlon" and not (pair or args.columns or args.latitude):
        # Exports often store degrees as text.
        chosen = _named_pair(table, list(range(len(table.columns)))) or []
    if metric == "haversine" and len(chosen) == 2 and not (pair or args.columns):
        _refuse_possible_ids(table, chosen)
    if metric == "latlon" or (metric == "haversine" and len(chosen) == 2):
        return _latitude_first(table, chosen, metric, args)
    if pair:
        say("note: for distances on the Earth's surface, pass --latlon and an eps such as 50m")
    if not chosen:
        known = table.titles()
        raise ValueError(f"found no coordinates in the columns {known}; check --sep or --columns")
    if args.columns or metric == "precomputed":
        return chosen
    if isinstance(table, TextTable) and table.layout.is_xyz:
        return _named_axes(table, chosen) or chosen[:3]
    _refuse_possible_ids(table, chosen)
    return chosen


def _numeric_columns(table: Table, taken: set[int]) -> list[int]:
    """Return the columns of numbers. An empty one is left out, unless it seems to be needed."""
    free = [k for k in range(len(table.columns)) if k not in taken and not _named_as_id(table, k)]
    empty = {k for k in free if table.is_empty(k)}
    numeric = [k for k in free if k not in empty and table.is_numeric(k)]
    for k in sorted(empty):
        if table.names[k].lower() in _AXES or (table.names[k] and len(numeric) == 1):
            raise ValueError(f"column {table.title(k)} is empty; choose others with --columns")
    return numeric


def _named_as_id(table: Table, column: int) -> bool:
    name = table.names[column]
    return table.has_names and bool(_NOT_A_COORDINATE.fullmatch(name) or (column == 0 and not name))


def _refuse_possible_ids(table: Table, chosen: list[int]) -> None:
    """Stop at a column whose values look like row numbers, ids or classes."""
    if len(chosen) < 2 or table.height <= 2:
        return
    beside_fractions = any(table.numbers(k).dtype.is_float() for k in chosen)

    def may_be_ids(column: int) -> bool:
        values = table.numbers(column)
        first = values.head(_SAMPLE_ROWS).to_numpy()
        if (np.diff(first[np.isfinite(first)]) == 1).all():
            return True
        if not values.dtype.is_integer():
            return False
        if beside_fractions and not table.has_names:  # Such as classes in a last column.
            return True
        # In a table of whole numbers, distinct values count only if they come first or in order.
        stands_out = beside_fractions or column == chosen[0] or values.is_sorted()
        return stands_out and values.n_unique() == len(values)

    for k in chosen:
        if table.names[k].lower() not in _AXES and may_be_ids(k):
            others = ",".join(table.title(other) for other in chosen if other != k)
            example = f"--columns {others!r}" if len(others) < 60 else "--columns 2-5"
            raise ValueError(
                f"column {table.title(k)} holds whole numbers that may be ids; "
                f"list the columns to cluster, with it or without, as in {example}"
            )


def _named_pair(table: Table, columns: list[int]) -> list[int] | None:
    pair = geography.named_pair([table.names[k] for k in columns])
    return pair and [columns[k] for k in pair]


def _latitude_first(table: Table, columns: list[int], metric: str, args: Namespace) -> list[int]:
    if args.latitude is None and (pair := _named_pair(table, columns)):
        return pair
    if len(columns) != 2:
        raise ValueError("--latlon needs its two columns: pass --columns LATITUDE,LONGITUDE")
    if args.latitude is None:
        pole = 90 if metric == "latlon" else math.pi / 2 + 1e-6  # A stored pole may be rounded up.
        names = [table.names[k] for k in columns]
        first = geography.latitude_is_first(names, lambda k: beyond(table, columns[k], pole).any())
    elif (latitude := table.find(args.latitude)) in columns:
        first = latitude == columns[0]
    else:
        raise ValueError(f"--latitude must be one of the columns {table.titles(columns)}")
    if first is None:
        x, y = map(table.title, columns)
        raise ValueError(
            f"the latitude comes first, but {x} usually holds longitudes; "
            f"say which is the latitude with --latitude {y} or --latitude {x}"
        )
    return columns if first else columns[::-1]


def beyond(table: Table, column: int, limit: float) -> pl.Series:
    return table.numbers(column).cast(pl.Float64).fill_nan(None).abs() > limit


def axes_among(table: Table, columns: list[int], metric: str) -> list[int]:
    """Return the clustered columns that place the rows of a plain table, as x, y and perhaps z."""
    if metric in ("haversine", "precomputed"):
        return []
    if pair := columns if metric == "latlon" else _named_pair(table, columns):
        return pair[::-1]
    return _named_axes(table, columns) or (columns if len(columns) in (2, 3) else [])


def _named_axes(table: Table, columns: list[int]) -> list[int]:
    """Return the columns named x, y and perhaps z, or none. CloudCompare writes "//X" for x."""
    named = {table.names[k].lower().lstrip("/ "): k for k in columns}
    return [named[axis] for axis in "xyz" if axis in named] if {"x", "y"} <= set(named) else []
