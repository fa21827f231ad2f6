"""Checking the options, turning them into the library's parameters, and clustering."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gpudbscan
from gpudbscan._api.fit import fit
from gpudbscan._api.settings import Settings, check_count
from gpudbscan._api.types import SearchOptions

from .geography import ON_A_SPHERE, in_map_units
from .messages import say
from .points import Points

_PROGRESS_FROM_ROWS = 20_000
_DEFAULT_MIN_SAMPLES = 5
_ONLY_FOR_DBSCAN = ("eps", "border", "numbering", "time")
_SIZE_LIMITS = ("min_cluster_size", "max_cluster_size")

SCORES = ("probability", "outlier_score")


class Clusters(NamedTuple):
    """The labels of the rows of X. A fit without groups also gives some of the rest."""

    labels: np.ndarray
    core_rows: np.ndarray | None = None
    backend: str | None = None
    min_samples: int | None = None
    #: HDBSCAN also gives the `SCORES` of each row, and the persistence of each group's clusters.
    scores: np.ndarray = np.empty(0)
    persistence: np.ndarray = np.empty(0)

    @classmethod
    def all_noise(cls, rows: int) -> "Clusters":
        scores = np.full((len(SCORES), rows), np.nan)
        return cls(np.full(rows, -1), scores=scores, persistence=np.empty(0))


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
    Settings(**_search_options(args.metric or "euclidean", args), **_label_options(args))


def _choose_method(args: Namespace) -> None:
    for_dbscan = [name for name in _ONLY_FOR_DBSCAN if getattr(args, name) is not None]
    if for_dbscan and (args.hdbscan or args.n_clusters is not None):
        raise ValueError(
            f"--{'hdbscan' if args.hdbscan else 'n-clusters'} takes no --{for_dbscan[0]}"
        )
    if args.n_clusters is not None:
        check_count(args.n_clusters, "n_clusters")
    # Both methods have size limits, but only DBSCAN's merely drop clusters.
    for_dbscan += _size_limits(args)
    args.hdbscan = args.hdbscan or args.n_clusters is not None or not for_dbscan
    if args.scores and not args.hdbscan:
        raise ValueError("--scores needs --hdbscan")
    args.eps = None if args.eps == "auto" else args.eps


def _size_limits(args: Namespace) -> list[str]:
    return [name for name in _SIZE_LIMITS if getattr(args, name) is not None]


def is_automatic(args: Namespace) -> bool:
    """Tell whether checked options ask for `HDBSCAN("auto")`."""
    return args.hdbscan and not _size_limits(args)


def _check_unit(args: Namespace) -> None:
    if not args.eps.in_metres:
        raise ValueError(
            "for latitudes and longitudes --eps takes a unit, as in 50m, 2km, 300ft or 1mi; "
            "to cluster degrees as plain numbers, pass --metric euclidean"
        )


def min_samples(args: Namespace) -> int:
    return _DEFAULT_MIN_SAMPLES if args.min_samples is None else args.min_samples


def _search_options(metric: str, args: Namespace, progress: bool = False) -> SearchOptions:
    """Return the parameters that say how, and where, distances are measured."""
    return SearchOptions(
        metric=metric, p=args.p, boxsize=args.boxsize, backend=args.backend, progress=progress
    )


def _label_options(args: Namespace) -> dict:
    """Return the parameters that shape the clusters, leaving out those that were not given."""
    names = "border", *_SIZE_LIMITS, "numbering", "time_eps"
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _shows_progress(points: Points) -> bool:
    return sys.stderr.isatty() and points.height >= _PROGRESS_FROM_ROWS


def eps_for(points: Points, args: Namespace, file: Path | None = None) -> float | None:
    """Return --eps in the unit of the points, or a suggestion for the `file`; None for HDBSCAN."""
    if args.hdbscan:
        return None
    if not args.eps:
        return _suggested_eps(points, args, file)
    if points.metric == "latlon":
        _check_unit(args)
    elif args.eps.in_metres:
        return in_map_units(args.eps.value, points.table, points.columns)
    return args.eps.value


def _suggested_eps(points: Points, args: Namespace, file: Path | None) -> float:
    X, basis = points.X, f" for {file}" if file else ""
    if points.group is not None:
        X = X[points.group == np.bincount(points.group).argmax()]
        basis = " for the largest group" + (f" of {file}" if file else "")
    if points.weight is not None:
        basis += ", without the weights"
    if points.time is not None:
        basis += ", without the times"
    options = _search_options(points.metric, args, _shows_progress(points))
    eps = gpudbscan.suggest_eps(X, min_samples(args), **options)
    unit = "m" if points.metric == "latlon" else ""
    # Printed in full, so that passing it as --eps repeats the result.
    say(f"using --eps {eps}{unit}, as suggested{basis}")
    return eps


def label(points: Points, eps: float | None, args: Namespace) -> Clusters:
    """Cluster one file that has rows: by DBSCAN, or by HDBSCAN if eps is None."""
    options: dict = {**_search_options(points.metric, args, _shows_progress(points))}
    options |= _label_options(args)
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
    if (p := options.pop("p")) is not None:
        options["metric_params"] = {"p": p}
    if is_automatic(args):
        options["min_cluster_size"] = "auto"
    model = gpudbscan.HDBSCAN(min_samples=args.min_samples, n_clusters=args.n_clusters, **options)
    if points.group is None:
        return _fit_hdbscan(model, points.X, points.weight, args)
    found, order = Clusters.all_noise(len(points.group)), np.argsort(points.group, kind="stable")
    persistence = []
    for rows in np.split(order, np.flatnonzero(np.diff(points.group[order])) + 1):
        weight = None if points.weight is None else points.weight[rows]
        own = _fit_hdbscan(model, points.X[rows], weight, args)
        found.labels[rows], found.scores[:, rows] = own.labels, own.scores
        persistence.append(own.persistence)
    return found._replace(persistence=np.concatenate(persistence))


def _fit_hdbscan(
    model: "gpudbscan.HDBSCAN", X: np.ndarray, weight: np.ndarray | None, args: Namespace
) -> Clusters:
    """Fit HDBSCAN. A set too small for a core point, which it would refuse, is all noise."""
    total_weight = X.shape[0] if weight is None else weight.sum()
    automatic = model.min_cluster_size == "auto"
    least = model.min_samples or (2 if automatic else int(model.min_cluster_size))
    if X.shape[0] < 2 or total_weight < least:
        return Clusters.all_noise(X.shape[0])
    model.fit(X, sample_weight=weight)
    scores = np.array([model.probabilities_, model.outlier_scores_])
    persistence = model.persistence_ if args.summary else np.empty(0)
    return Clusters(model.labels_, None, model.backend_, model.min_samples_, scores, persistence)
