"""Checking the options, and turning them into the library's parameters."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from gpudbscan import suggest_eps
from gpudbscan._api.settings import Settings, check_count

from .geography import ON_A_SPHERE, in_map_units
from .messages import say
from .points import Points

_PROGRESS_FROM_ROWS = 20_000
_DEFAULT_MIN_SAMPLES = 5
_NOT_FOR_HDBSCAN = ("eps", "border", "numbering", "time")


def check_options(args: Namespace) -> None:
    """Refuse options that disagree, without waiting for a large file to be read.

    It also turns --latlon into `args.metric = "latlon"`.
    """
    if args.latlon and args.metric not in (None, *ON_A_SPHERE):
        raise ValueError("--latlon measures along the Earth's surface, so it takes no --metric")
    args.metric = "latlon" if args.latlon else args.metric
    if args.eps and args.metric == "latlon":
        _check_unit(args)
    if args.latitude is not None and args.metric not in ON_A_SPHERE:
        raise ValueError("--latitude needs --latlon or --metric haversine")
    if args.p is not None and args.metric != "minkowski":
        raise ValueError("--p needs --metric minkowski")
    if (args.time is None) != (args.time_eps is None):
        raise ValueError("--time and --time-eps go together; pass both or neither")
    if args.time_format and args.time is None:
        raise ValueError("--time-format needs --time")
    if args.hdbscan and (given := [k for k in _NOT_FOR_HDBSCAN if getattr(args, k) is not None]):
        raise ValueError(f"--hdbscan takes no --{given[0]}")
    check_count(min_samples(args), "min_samples")
    Settings(**search_options(args.metric or "euclidean", args), **label_options(args))


def _check_unit(args: Namespace) -> None:
    if not args.eps.in_metres:
        raise ValueError(
            "for latitudes and longitudes --eps takes a unit, as in 50m, 2km, 300ft or 1mi; "
            "to cluster degrees as plain numbers, pass --metric euclidean"
        )


def min_samples(args: Namespace) -> int:
    return _DEFAULT_MIN_SAMPLES if args.min_samples is None else args.min_samples


def search_options(metric: str, args: Namespace, rows: int = 0) -> dict[str, Any]:
    """Return the parameters that say how, and where, distances are measured."""
    options = {"metric": metric, "p": args.p, "boxsize": args.boxsize, "backend": args.backend}
    return options | {"progress": sys.stderr.isatty() and rows >= _PROGRESS_FROM_ROWS}


def label_options(args: Namespace) -> dict[str, Any]:
    """Return the parameters that shape the clusters, leaving out those that were not given."""
    names = "border", "min_cluster_size", "max_cluster_size", "numbering", "time_eps"
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def eps_for(points: Points, args: Namespace) -> float:
    return given_eps(points, args) if args.eps else suggested_eps(points, args)


def given_eps(points: Points, args: Namespace) -> float:
    """Return --eps in the unit of the points."""
    if points.metric == "latlon":
        _check_unit(args)
    elif args.eps.in_metres:
        return in_map_units(args.eps.value, points.table, points.columns)
    return args.eps.value


def suggested_eps(points: Points, args: Namespace, file: Path | None = None) -> float:
    """Return the library's suggestion, and say what it is. A batch names the `file` it is for."""
    X, basis = points.X, f" for {file}" if file else ""
    if points.group is not None:
        X = X[points.group == np.bincount(points.group).argmax()]
        basis = " for the largest group" + (f" of {file}" if file else "")
    if points.weight is not None:
        basis += ", without the weights"
    if points.time is not None:
        basis += ", without the times"
    eps = suggest_eps(X, min_samples(args), **search_options(points.metric, args, X.shape[0]))
    unit = "m" if points.metric == "latlon" else ""
    # Printed in full, so that passing it as --eps repeats the result.
    say(f"no --eps given: using {eps}{unit}, as suggested{basis}")
    return eps
