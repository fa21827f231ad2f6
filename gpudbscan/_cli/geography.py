"""Where the rows are: their latitudes and longitudes, or their position on a map."""

import math
from argparse import Namespace

import numpy as np
import polars as pl

from gpudbscan._api.reading import geography
from gpudbscan._metrics.latlon import LARGEST_DEGREES

from .formats.table import Table, to_degrees
from .messages import say

#: The metrics whose two columns are the latitude and the longitude.
ON_A_SPHERE = ("latlon", "haversine")
_WORLD_MERCATOR = 3395


def metric_for(table: Table, args: Namespace) -> str:
    """Return the metric that was asked for, or else the one that the file's CRS calls for."""
    if args.metric or args.columns or not (table.crs and table.crs.is_geographic):
        return args.metric or "euclidean"
    if table.shapes is not None:
        return "latlon"
    if _beyond(table, table.axes[1], 90).any():  # Some scans name a datum but use a local grid.
        return "euclidean"
    raise ValueError(
        "x and y are in degrees but z is not; pass --latlon to cluster by position alone, "
        "or --metric euclidean to take the numbers as they are"
    )


def named_pair(table: Table, columns: list[int]) -> list[int] | None:
    """Return the latitude and the longitude, if one column is plainly named as each."""
    pair = geography.named_pair([table.names[k] for k in columns])
    return pair and [columns[k] for k in pair]


def latitude_first(table: Table, columns: list[int], metric: str, args: Namespace) -> list[int]:
    """Return the latitude and the longitude among the chosen columns."""
    if args.latitude is None and (pair := named_pair(table, columns)):
        return pair
    if len(columns) != 2 or (metric == "latlon" and not (args.columns or args.latitude)):
        raise ValueError("--latlon needs its two columns: pass --columns LATITUDE,LONGITUDE")
    if args.latitude is None:
        pole = 90 if metric == "latlon" else math.pi / 2 + 1e-6  # A stored pole may be rounded up.
        names = [table.names[k] for k in columns]
        first = geography.latitude_is_first(names, lambda k: _beyond(table, columns[k], pole).any())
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


def _beyond(table: Table, column: int, limit: float) -> pl.Series:
    return table.numbers(column).cast(pl.Float64).fill_nan(None).abs() > limit


def in_degrees(table: Table, pair: list[int], X: np.ndarray) -> np.ndarray:
    """Return X, which holds the columns `pair`, as checked latitudes and longitudes."""
    are_axes, crs = pair[::-1] == table.axes[:2], table.crs
    if are_axes and crs and "degree" not in crs.axis_info[0].unit_name.lower():
        return to_degrees(X[:, ::-1], crs)[:, ::-1]
    advice = "check --columns LATITUDE,LONGITUDE"
    if are_axes:
        advice = "pass --metric euclidean if these are not degrees"
    for k, (kind, limit) in zip(pair, LARGEST_DEGREES.items(), strict=True):
        table.refuse(k, _beyond(table, k, limit), f"{{}} is not a {kind} in degrees", advice)
    return X


def _metres_in_units(table: Table, columns: list[int]) -> np.ndarray | None:
    """Return the length of each column's unit, if all are axes of a CRS that measures lengths."""
    if not (table.crs and not table.crs.is_geographic and set(columns) <= set(table.axes)):
        return None
    units = [axis.unit_conversion_factor for axis in table.crs.axis_info]
    # Heights without a unit of their own have that of the map.
    return np.array([units[min(table.axes.index(k), len(units) - 1)] for k in columns])


def scales_to_one_unit(table: Table, columns: list[int]) -> np.ndarray | None:
    """Return the factors that bring heights to the unit of x and y, if they have another."""
    if (units := _metres_in_units(table, columns)) is None or np.allclose(units, units[0], 1e-9, 0):
        return None
    return units / units[np.argmin(columns)]


def in_map_units(metres: float, table: Table, columns: list[int]) -> float:
    """Convert a length for columns that are the coordinates of a map."""
    if table.crs is None or (units := _metres_in_units(table, columns)) is None:
        raise ValueError(
            "the unit of these columns is unknown, so give --eps as a plain number; "
            "for latitudes and longitudes, pass --latlon"
        )
    if "pseudo" in table.crs.name.lower() or table.crs.to_epsg() == _WORLD_MERCATOR:
        say("note: Mercator stretches lengths away from the equator; --latlon measures true ones")
    return metres / float(units[np.argmin(columns)])


def axes_among(table: Table, columns: list[int], metric: str) -> list[int]:
    """Return the clustered columns that place the rows of a plain table, as x, y and perhaps z."""
    if metric in ("haversine", "precomputed"):
        return []
    if pair := columns if metric == "latlon" else named_pair(table, columns):
        return pair[::-1]
    return named_axes(table, columns) or (columns if len(columns) in (2, 3) else [])


def named_axes(table: Table, columns: list[int]) -> list[int]:
    """Return the columns named x, y and perhaps z, or none. CloudCompare writes "//X" for x."""
    named = {table.names[k].lower().lstrip("/ "): k for k in columns}
    return [named[axis] for axis in "xyz" if axis in named] if {"x", "y"} <= set(named) else []
