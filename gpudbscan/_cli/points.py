"""From a table and the options to what the library takes: points, weights, groups and eps."""

import re
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .. import suggest_eps
from .output import counted, say
from .readers import read_sparse, read_table
from .source import Source
from .spelling import EXACT_FLOATS
from .table import Table

EARTH_RADIUS = 6_371_008.8
_AXES = ("x", "y", "z")
_NOT_A_COORDINATE = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|label|class|cluster)|row([\W_]?(id|num|number))?|no\.?|nr\.?"
    r"|fid|objectid|target|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)"
)
_LATITUDE = re.compile(r"(.*[\W_])?lat(itude)?([\W_].*)?", re.IGNORECASE)
_LONGITUDE = re.compile(r"(.*[\W_])?(lon|lng|long|longitude)([\W_].*)?", re.IGNORECASE)
#: Metrics that a constant added to a column does not change.
_SHIFTABLE = re.compile(r"(sq|s)?euclidean|l[12]|manhattan|cityblock|chebyshev|minkowski|hamming")


@dataclass
class Points:
    X: Any
    names: list[str] | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    #: Which rows of the file are in X, if not all.
    present: np.ndarray | None = None


def metric_options(args: Namespace) -> dict[str, Any]:
    """Return the metric's parameters, having checked that the options agree."""
    if args.latlon and args.metric not in (None, "haversine"):
        raise ValueError("--latlon measures along the Earth's surface, so it takes no --metric")
    if args.eps and args.eps.in_metres != args.latlon:
        raise ValueError("--eps takes a unit (m, km, ft or mi) with --latlon, and only with it")
    if args.p is not None and args.metric != "minkowski":
        raise ValueError("--p needs --metric minkowski")
    return {"metric": "haversine" if args.latlon else args.metric or "euclidean", "p": args.p}


def choose_eps(points: Points, args: Namespace, **options: Any) -> float:
    """Return eps in the library's units, and say what was suggested if none was given."""
    scale = EARTH_RADIUS if args.latlon else 1
    if args.eps:
        return args.eps.value / scale
    X, basis = points.X, ""
    if points.groups is not None:
        X, basis = X[points.groups == np.bincount(points.groups).argmax()], " for the largest group"
    basis += ", without the weights" * (points.weights is not None)
    eps = suggest_eps(X, args.min_samples, **options) * scale
    # Printed in full, so that passing it as --eps repeats the result.
    say(f"no --eps given: using {eps}{'m' * args.latlon}, as suggested{basis}")
    return eps / scale


def read_points(args: Namespace, weight: str | None = None, group: str | None = None) -> Points:
    source = Source(args.file, args.encoding)
    if args.array is None and (matrix := read_sparse(source)) is not None:
        if args.columns or args.latlon or weight or group:
            raise ValueError("a sparse matrix takes no --columns, --latlon, --weight or --group")
        say(f"read {counted(matrix.shape[0], 'row')}; columns: all {matrix.shape[1]:,}, sparse")
        return Points(matrix)
    table = read_table(source, args, group)
    roles = {"weight": weight, "group": group}
    special = {role: table.find(name) for role, name in roles.items() if name is not None}
    chosen = _choose_columns(table, args, set(special.values()))
    values = {k: table.numbers(k) for k in chosen}
    extra = {special["weight"]: table.numbers(special["weight"])} if weight else {}
    checked = [*values.items(), *extra.items()]
    if group:
        checked.append((special["group"], codes := _group_codes(table, special["group"])))
    present = _present(table, checked, args.missing)
    if args.latlon:
        _check_degrees(table, chosen)

    def kept(column: pl.Series) -> pl.Series:
        return column if present is None else column.filter(present)

    metric = metric_options(args)["metric"]
    X = _matrix(table, {k: kept(column) for k, column in values.items()}, metric)
    unused = [k for k in range(len(table.columns)) if k not in {*values, *special.values()}]
    summary = [f"read {counted(table.height, 'row')}", f"columns: {table.titles(chosen)}"]
    summary += [f"{role}: {table.title(k)}" for role, k in special.items()]
    say("; ".join(summary + [f"not used: {table.titles(unused)}"] * bool(unused)))
    if present is not None:
        say(f"{counted(table.height - len(X), 'row')} with a missing value will be labelled -1")
    return Points(
        np.radians(X, dtype=np.float64) if args.latlon else X,
        [table.names[k] or f"column {k + 1}" for k in chosen],
        kept(extra[special["weight"]]).to_numpy() if weight else None,
        kept(codes).to_numpy() if group else None,
        present,
    )


def _choose_columns(table: Table, args: Namespace, taken: set[int]) -> list[int]:
    if args.columns:
        chosen = table.select(args.columns)
    else:
        free = [k for k in range(len(table.columns)) if k not in taken]
        free = [k for k in free if not _named_as_id(table, k)]
        empty = [k for k in free if table.is_empty(k)]
        chosen = [k for k in free if k not in empty and table.is_numeric(k)]
        for k in empty:
            if table.names[k].lower() in _AXES or (table.names[k] and len(chosen) == 1):
                raise ValueError(f"column {table.title(k)} is empty; choose others with --columns")
    latitude, longitude = (
        [k for k in chosen if pattern.fullmatch(table.names[k])]
        for pattern in (_LATITUDE, _LONGITUDE)
    )
    geographic = len(latitude) == len(longitude) == 1 and latitude != longitude
    if args.latlon and geographic:
        return latitude + longitude
    if args.latlon and not (args.columns and len(chosen) == 2):
        raise ValueError(
            "--latlon needs to know its two columns: pass --columns LATITUDE,LONGITUDE"
        )
    if geographic:
        say("note: for distances on the Earth's surface, pass --latlon and an eps such as 50m")
    if not chosen:
        known = table.titles(range(len(table.columns)))
        raise ValueError(f"found no coordinates in the columns {known}; check --sep or --columns")
    if not args.columns and args.metric != "precomputed":
        _refuse_possible_ids(table, chosen)
    return chosen


def _named_as_id(table: Table, column: int) -> bool:
    name = table.names[column]
    return table.named and bool(_NOT_A_COORDINATE.fullmatch(name) or (column == 0 and not name))


def _refuse_possible_ids(table: Table, chosen: list[int]) -> None:
    """Stop at a column whose values look like row numbers, ids or classes."""
    fractions = any(table.numbers(k).dtype.is_float() for k in chosen)
    for k in chosen if len(chosen) > 1 and table.height > 2 else ():
        if table.names[k].lower() in _AXES:
            continue
        values = table.numbers(k)
        doubtful = (values.head(1000).cast(pl.Float64).diff().drop_nulls() == 1).all()
        if values.dtype.is_integer() and not doubtful:
            placed = fractions or k == chosen[0] or values.is_sorted()
            doubtful = (fractions and not table.named) or (placed and values.is_unique().all())
        if doubtful:
            others = ",".join(table.title(other) for other in chosen if other != k)
            example = f"--columns {others!r}" if len(others) < 60 else "--columns 2-5"
            raise ValueError(
                f"column {table.title(k)} holds whole numbers that may be ids; "
                f"list the columns to cluster, with it or without, as in {example}"
            )


def _group_codes(table: Table, column: int) -> pl.Series:
    values = table.columns[column]
    if values.dtype.is_nested():
        raise ValueError(f"column {table.title(column)} holds {values.dtype}, not group names")
    if values.dtype == pl.String:
        values = values.str.strip_chars().replace("", None)
    return (values.fill_nan(None) if values.dtype.is_float() else values).rank("dense")


def _present(table: Table, columns: list[tuple[int, pl.Series]], missing: str) -> np.ndarray | None:
    """Return which rows are complete, or None if all are."""
    present = None
    for k, values in columns:
        if not values.has_nulls() and np.isfinite(float(values.sum())):
            continue
        if (infinite := values.cast(pl.Float64).is_infinite()).any():
            raise ValueError(f"{table.where(infinite.arg_true()[0], k)}: the value is infinite")
        absent = values.cast(pl.Float64).is_nan().fill_null(True).to_numpy()
        if absent.any() and missing == "stop":
            row = int(absent.argmax())
            raise ValueError(
                f"{table.where(row, k)}: missing value; to label such rows -1 pass "
                "--missing noise, or choose other --columns"
            )
        if absent.any():
            present = ~absent if present is None else present & ~absent
    if present is not None and not present.any():
        raise ValueError("every row has a missing value; choose other --columns")
    return present


def _check_degrees(table: Table, chosen: list[int]) -> None:
    for k, kind, limit in zip(chosen, ("latitude", "longitude"), (90, 360), strict=True):
        values = table.numbers(k).cast(pl.Float64).fill_nan(None)
        if (beyond := values.abs() > limit).any():
            row = beyond.arg_true()[0]
            raise ValueError(
                f"{table.where(row, k)}: {values[row]} is not a {kind} in degrees; "
                "check --columns LATITUDE,LONGITUDE"
            )


def _matrix(table: Table, columns: dict[int, pl.Series], metric: str) -> np.ndarray:
    """Join columns in one dtype that keeps every difference between whole numbers exact."""
    arrays = {k: values.to_numpy() for k, values in columns.items()}
    dtype = np.result_type(*{values.dtype for values in arrays.values()})
    for k, values in arrays.items():
        if values.dtype.kind in "iu" and dtype.kind == "f":
            low, high = int(values.min()), int(values.max())
            if max(-low, high) <= EXACT_FLOATS:
                continue
            if high - low > EXACT_FLOATS or not _SHIFTABLE.fullmatch(metric):
                raise ValueError(
                    f"column {table.title(k)} has whole numbers that would be rounded beside the "
                    "other columns; store it in a coarser unit, or choose other --columns"
                )
            arrays[k] = values - low
    return np.stack(list(arrays.values()), axis=1, dtype=dtype)
