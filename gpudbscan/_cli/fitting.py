"""Checking the options, turning them into the library's parameters, and clustering."""

import sys
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import gpudbscan
from gpudbscan._api.fit import fit
from gpudbscan._api.reading.labels import rows_by_cluster
from gpudbscan._api.reading.units import in_metres
from gpudbscan._api.settings import Settings, check_count

from .geography import ON_A_SPHERE, in_map_units
from .messages import say
from .points import Points

_PROGRESS_FROM_ROWS = 20_000
_DEFAULT_MIN_SAMPLES = 5
_ONLY_FOR_DBSCAN = ("eps", "border", "numbering", "time")
_SIZE_LIMITS = ("min_cluster_size", "max_cluster_size")
#: The options that are the library's parameters of the same names.
_FOR_THE_SEARCH = ("p", "boxsize", "backend")
_FOR_THE_LABELS = ("border", "numbering", "time_eps", *_SIZE_LIMITS)
#: The columns of --scores, and the attributes of HDBSCAN that fill them.
_SCORES = {"probability": "probabilities_", "outlier_score": "outlier_scores_"}


@dataclass
class Clusters:
    """The labels of the rows of X. A fit without groups also gives some of the rest."""

    labels: np.ndarray
    core_rows: np.ndarray | None = None
    backend: str | None = None
    min_samples: int | None = None
    #: If they are asked for, HDBSCAN's scores of each row, and the persistence of each cluster.
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    persistence: list[float] = field(default_factory=list)


def all_noise(rows: int, args: Namespace) -> Clusters:
    scores = {name: np.full(rows, np.nan) for name in _SCORES if args.scores}
    return Clusters(np.full(rows, -1), scores=scores)


def check_options(args: Namespace) -> None:
    """Refuse options that disagree, without waiting for a large file to be read.

    It also turns --latlon into `args.metric = "latlon"`, sets `args.hdbscan` if nothing asks for
    DBSCAN, and then turns `--eps auto` into None.
    """
    if args.latlon and args.metric not in (None, *ON_A_SPHERE):
        raise ValueError("--latlon measures along the Earth's surface, so it takes no --metric")
    args.metric = "latlon" if args.latlon else args.metric
    _choose_method(args)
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
    check_count(min_samples(args), "min_samples")
    Settings(**_given(args, "metric", *_FOR_THE_SEARCH, *_FOR_THE_LABELS))


def _choose_method(args: Namespace) -> None:
    for_dbscan = list(_given(args, *_ONLY_FOR_DBSCAN))
    if for_dbscan and (args.hdbscan or args.n_clusters is not None):
        raise ValueError(
            f"--{'hdbscan' if args.hdbscan else 'n-clusters'} takes no --{for_dbscan[0]}"
        )
    if args.n_clusters is not None:
        check_count(args.n_clusters, "n_clusters")
    # Both methods have size limits, but only DBSCAN's merely drop clusters.
    for_dbscan += _given(args, *_SIZE_LIMITS)
    args.hdbscan = args.hdbscan or args.n_clusters is not None or not for_dbscan
    if args.scores and not args.hdbscan:
        raise ValueError("--scores needs --hdbscan")
    args.eps = None if args.eps == "auto" else args.eps


def _given(args: Namespace, *names: str) -> dict:
    """Return those of some options that were given."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def is_automatic(args: Namespace) -> bool:
    """Tell whether checked options ask for `HDBSCAN("auto")`."""
    return args.hdbscan and not _given(args, *_SIZE_LIMITS)


def _check_unit(args: Namespace) -> None:
    if not isinstance(args.eps, str):
        raise ValueError(
            "for latitudes and longitudes --eps takes a unit, as in 50m, 2km, 300ft or 1mi; "
            "to cluster degrees as plain numbers, pass --metric euclidean"
        )


def min_samples(args: Namespace) -> int:
    return _DEFAULT_MIN_SAMPLES if args.min_samples is None else args.min_samples


def search_options(points: Points, args: Namespace) -> dict:
    """Return the parameters that say how, and where, distances are measured."""
    progress = sys.stderr.isatty() and points.height >= _PROGRESS_FROM_ROWS
    return _given(args, *_FOR_THE_SEARCH) | {"metric": points.metric, "progress": progress}


def eps_for(points: Points, args: Namespace, file: Path | None = None) -> float | None:
    """Return --eps in the unit of the points, or a suggestion for the `file`; None for HDBSCAN."""
    if args.hdbscan:
        return None
    if not args.eps:
        return _suggested_eps(points, args, file)
    metres = in_metres(args.eps) if isinstance(args.eps, str) else None
    if points.metric == "latlon":
        _check_unit(args)
        return metres
    return in_map_units(metres, points.table, points.columns) if metres else args.eps


def _suggested_eps(points: Points, args: Namespace, file: Path | None) -> float:
    X, basis = points.X, f" for {file}" if file else ""
    if points.group is not None:
        X = X[points.group == np.bincount(points.group).argmax()]
        basis = " for the largest group" + (f" of {file}" if file else "")
    if points.weight is not None:
        basis += ", without the weights"
    if points.time is not None:
        basis += ", without the times"
    eps = gpudbscan.suggest_eps(X, min_samples(args), **search_options(points, args))
    unit = "m" if points.metric == "latlon" else ""
    # Printed in full, so that passing it as --eps repeats the result.
    say(f"using --eps {eps}{unit}, as suggested{basis}")
    return eps


def label(points: Points, eps: float | None, args: Namespace) -> Clusters:
    """Cluster one file that has rows: by DBSCAN, or by HDBSCAN if eps is None."""
    options = search_options(points, args) | _given(args, *_FOR_THE_LABELS)
    if eps is None:
        return _label_by_hdbscan(points, options, args)
    options |= {"min_samples": min_samples(args)}
    options |= {"sample_weight": points.weight, "times": points.time}
    if points.group is not None:
        return Clusters(gpudbscan.dbscan_batch(points.X, eps, groups=points.group, **options))
    # Not the estimator, which imports scikit-learn and copies the core points.
    found = fit(points.X, eps, **options)
    return Clusters(found.labels, found.core_rows, found.backend)


def _label_by_hdbscan(points: Points, options: dict, args: Namespace) -> Clusters:
    if "p" in options:
        options["metric_params"] = {"p": options.pop("p")}
    if is_automatic(args):
        options["min_cluster_size"] = "auto"
    model = gpudbscan.HDBSCAN(min_samples=args.min_samples, n_clusters=args.n_clusters, **options)
    least = args.min_samples or (2 if is_automatic(args) else int(model.min_cluster_size))
    if is_automatic(args) and not args.min_samples and points.group is None:
        least = 0  # Weights this small are shares of a whole, and the model's message says so.
    found = all_noise(points.X.shape[0], args)
    for rows in [slice(None)] if points.group is None else rows_by_cluster(points.group):
        X, weight = points.X[rows], None if points.weight is None else points.weight[rows]
        if X.shape[0] < 2 or (X.shape[0] if weight is None else weight.sum()) < least:
            continue  # HDBSCAN would refuse a set too small for a core point.
        found.labels[rows] = model.fit(X, sample_weight=weight).labels_
        for name, scores in found.scores.items():
            scores[rows] = getattr(model, _SCORES[name])
        found.persistence += model.persistence_.tolist() if args.summary else []
        if points.group is None:
            found.backend, found.min_samples = model.backend_, model.min_samples_
    return found
