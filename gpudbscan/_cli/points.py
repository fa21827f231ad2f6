"""From a table and the options to what the library takes: points, weights, groups and eps."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gpudbscan import suggest_eps
from gpudbscan._api.mixed_columns import Column, join
from gpudbscan._api.settings import Settings

from .columns import choose_columns
from .formats.readers import read_sparse, read_table
from .formats.source import Source
from .formats.table import Table
from .geography import on_a_sphere
from .output import counted, say

EARTH_RADIUS = 6_371_008.8


@dataclass
class Points:
    """The rows to cluster, as the library takes them."""

    X: Any
    names: list[str] | None = None
    #: Which rows of the file are in X, if not all.
    present: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None


def metric_options(args: Namespace) -> dict[str, Any]:
    """Return the metric's parameters, having checked that the options agree."""
    if args.latlon and args.metric not in (None, "haversine"):
        raise ValueError("--latlon measures along the Earth's surface, so it takes no --metric")
    if args.eps and args.eps.in_metres != args.latlon:
        raise ValueError("--eps takes a unit (m, km, ft or mi) with --latlon, and only with it")
    if args.latitude is not None and not on_a_sphere(args):
        raise ValueError("--latitude needs --latlon or --metric haversine")
    if args.p is not None and args.metric != "minkowski":
        raise ValueError("--p needs --metric minkowski")
    return {"metric": "haversine" if args.latlon else args.metric or "euclidean", "p": args.p}


def choose_eps(points: Points, args: Namespace, **options: Any) -> float:
    """Return eps in the library's units, and say what was suggested if none was given."""
    scale = EARTH_RADIUS if args.latlon else 1
    if args.eps:
        # On the Earth, nothing is further away than half way round.
        return min(args.eps.value / scale, math.pi if args.latlon else math.inf)
    X, basis = points.X, ""
    if points.groups is not None:
        X, basis = X[points.groups == np.bincount(points.groups).argmax()], " for the largest group"
    basis += ", without the weights" * (points.weights is not None)
    eps = suggest_eps(X, args.min_samples, **options) * scale
    # Printed in full, so that passing it as --eps repeats the result.
    say(f"no --eps given: using {eps}{'m' * args.latlon}, as suggested{basis}")
    return min(eps / scale, math.pi) if args.latlon else eps


def read_points(args: Namespace, weight: str | None = None, group: str | None = None) -> Points:
    source = Source(args.file, args.encoding)
    if args.array is None and (matrix := read_sparse(source)) is not None:
        if args.columns or args.latlon or weight or group:
            raise ValueError("a sparse matrix takes no --columns, --latlon, --weight or --group")
        say(f"read {counted(matrix.shape[0], 'row')}; columns: all {matrix.shape[1]:,}, sparse")
        return Points(matrix)
    table = read_table(source, args, group)
    given = {"weight": weight, "group": group}
    roles = {role: table.find(name) for role, name in given.items() if name is not None}
    chosen = choose_columns(table, args, set(roles.values()))
    columns = [table.numbers(k) for k in chosen]
    read = {"weight": Table.numbers, "group": _group_codes}
    extras = {role: read[role](table, k) for role, k in roles.items()}
    present = _present(table, [*chosen, *roles.values()], [*columns, *extras.values()], args)

    def kept(values: pl.Series) -> np.ndarray:
        return (values if present is None else values.filter(present)).to_numpy()

    named = [Column(table.title(k), kept(table.numbers(k))) for k in chosen]
    X, _ = join(named, Settings(**metric_options(args)).large_integers)
    order = " (latitude, longitude)" * (on_a_sphere(args) and len(chosen) == 2)
    summary = [f"read {counted(table.height, 'row')}", f"columns: {table.titles(chosen)}{order}"]
    summary += [f"{role}: {table.title(k)}" for role, k in roles.items()]
    if unused := set(range(len(table.columns))) - {*chosen, *roles.values()}:
        summary.append(f"not used: {table.titles(sorted(unused))}")
    say("; ".join(summary))
    if present is not None:
        say(f"{counted(table.height - len(X), 'row')} with a missing value will be labelled -1")
    names = [table.names[k] or f"column {k + 1}" for k in chosen]
    X = np.radians(X, dtype=np.float64) if args.latlon else X
    return Points(X, names, present, **{f"{role}s": kept(v) for role, v in extras.items()})


def _group_codes(table: Table, column: int) -> pl.Series:
    values = table.columns[column]
    if values.dtype.is_nested():
        raise ValueError(f"column {table.title(column)} holds {values.dtype}, not group names")
    if values.dtype == pl.String:
        values = values.str.strip_chars().replace("", None)
    return (values.fill_nan(None) if values.dtype.is_float() else values).rank("dense")


def _present(table: Table, used: list[int], columns: list[pl.Series], args: Namespace) -> Any:
    """Return which rows are complete, or None if all are."""
    complete = pl.repeat(True, table.height, eager=True)
    for k, values in zip(used, columns, strict=True):
        if values.has_nulls() or not np.isfinite(float(values.sum())):
            values = values.cast(pl.Float64).fill_nan(None)
            if args.metric != "precomputed":
                table.refuse(k, values.is_infinite(), "the value is infinite", "correct it")
            if args.missing == "stop":
                advice = "to label such rows -1 pass --missing noise, or choose other --columns"
                table.refuse(k, values.is_null(), "missing value", advice)
            complete &= values.is_not_null()
    if not complete.any():
        raise ValueError("every row has a missing value; choose other --columns")
    return None if complete.all() else complete.to_numpy()
