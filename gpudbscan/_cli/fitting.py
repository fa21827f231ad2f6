"""Checking the options, turning them into the library's parameters, and clustering."""

import sys
from argparse import Namespace

import numpy as np

import gpudbscan
from gpudbscan._api.fit import fit
from gpudbscan._api.reading.labels import rows_by_cluster
from gpudbscan._api.reading.units import in_metres
from gpudbscan._api.settings import Settings, check_count

from .columns import ON_A_SPHERE
from .messages import say
from .points import Points

_PROGRESS_FROM_ROWS = 20_000
_DEFAULT_MIN_SAMPLES = 5
_WORLD_MERCATOR = 3395
_ONLY_FOR_DBSCAN = ("eps", "border", "numbering", "time")
_SIZE_LIMITS = ("min_cluster_size", "max_cluster_size")
#: These options are the library's parameters of the same names.
_FOR_THE_LABELS = ("border", "numbering", "time_eps", *_SIZE_LIMITS)
#: The columns of --scores, and the attributes of HDBSCAN that fill them.
_SCORES = {"probability": "probabilities_", "outlier_score": "outlier_scores_"}


def check_options(args: Namespace) -> None:
    """Refuse options that disagree, without waiting for a large file to be read.

    It also settles what they leave open: `metric` for --latlon, `hdbscan` if nothing asks for
    DBSCAN, `automatic` for `HDBSCAN("auto")`, DBSCAN's `min_samples`, and None for `--eps auto`.
    """
    if args.latlon and args.metric not in (None, *ON_A_SPHERE):
        raise ValueError("--latlon measures along the Earth's surface, so it takes no --metric")
    args.metric = "latlon" if args.latlon else args.metric
    for_dbscan, limits = list(_given(args, *_ONLY_FOR_DBSCAN)), _given(args, *_SIZE_LIMITS)
    asked = "hdbscan" if args.hdbscan else "n-clusters" if args.n_clusters is not None else None
    if asked and for_dbscan:
        raise ValueError(f"--{asked} takes no --{for_dbscan[0]}")
    # Both methods have size limits, but only DBSCAN's merely drop clusters.
    args.hdbscan = bool(asked) or not (for_dbscan or limits)
    args.automatic = args.hdbscan and not limits
    if args.scores and not args.hdbscan:
        raise ValueError("--scores needs --hdbscan")
    if args.min_samples is None and not args.hdbscan:
        args.min_samples = _DEFAULT_MIN_SAMPLES
    args.eps = None if args.eps == "auto" else args.eps
    _check_unit(args.eps, args.metric)
    if args.latitude is not None and args.metric not in ON_A_SPHERE:
        raise ValueError("--latitude needs --latlon or --metric haversine")
    if args.p is not None and args.metric != "minkowski":
        raise ValueError("--p needs --metric minkowski")
    if (args.time is None) != (args.time_eps is None):
        raise ValueError("--time and --time-eps go together; pass both or neither")
    if args.time_format and args.time is None:
        raise ValueError("--time-format needs --time")
    for name, count in _given(args, "n_clusters", "min_samples").items():
        check_count(count, name)
    Settings(**_given(args, "metric", "p", "boxsize", "backend", *_FOR_THE_LABELS))


def _given(args: Namespace, *names: str) -> dict:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _check_unit(eps: float | str | None, metric: str | None) -> None:
    if metric == "latlon" and isinstance(eps, float):
        raise ValueError(
            "for latitudes and longitudes --eps takes a unit, as in 50m, 2km, 300ft or 1mi; "
            "to cluster degrees as plain numbers, pass --metric euclidean"
        )


def search_options(points: Points) -> dict:
    """Return the parameters that say how, and where, distances are measured."""
    progress = sys.stderr.isatty() and points.height >= _PROGRESS_FROM_ROWS
    return points.distance | _given(points.args, "backend") | {"progress": progress}


def eps_for(points: Points, among_files: bool = False) -> float | None:
    """Return --eps in the unit of the points, or a suggestion; None for HDBSCAN or no points."""
    eps, crs = points.args.eps, points.table.crs
    if points.args.hdbscan or not points.height:
        return None
    _check_unit(eps, points.metric)
    if not isinstance(eps, str):
        return eps or _suggested_eps(points, among_files)
    if points.metric == "latlon":
        return in_metres(eps)
    if not (crs and points.unit):
        raise ValueError(
            "the unit of these columns is unknown, so give --eps as a plain number; "
            "for latitudes and longitudes, pass --latlon"
        )
    if "pseudo" in crs.name.lower() or crs.to_epsg() == _WORLD_MERCATOR:
        say("note: Mercator stretches lengths away from the equator; --latlon measures true ones")
    return (in_metres(eps) or 0) / points.unit


def _suggested_eps(points: Points, among_files: bool) -> float:
    X, basis = points.X, f" for {points.path}" * among_files
    if points.group is not None:
        X = X[points.group == np.bincount(points.group).argmax()]
        basis = " for the largest group" + f" of {points.path}" * among_files
    if points.weight is not None:
        basis += ", without the weights"
    if points.time is not None:
        basis += ", without the times"
    eps = gpudbscan.suggest_eps(X, points.args.min_samples, **search_options(points))
    unit = "m" if points.metric == "latlon" else ""
    # Printed in full, so that passing it as --eps repeats the result.
    say(f"using --eps {eps}{unit}, as suggested{basis}")
    return eps


class Clusters:
    """The labels of a file's points, by HDBSCAN if the options say so, and else by DBSCAN."""

    #: Only a fit without groups gives these.
    core_rows: np.ndarray | None = None
    backend: str | None = None

    def __init__(self, points: Points, eps: float | None) -> None:
        args, X, groups = points.args, points.X, points.group
        self.labels, self.min_samples = np.full(X.shape[0], -1), args.min_samples
        #: If they are asked for, HDBSCAN's scores of each row, and the persistence of each cluster.
        self.scores = {name: np.full(X.shape[0], np.nan) for name in _SCORES if args.scores}
        self.persistence: list[float] = []
        options = search_options(points) | _given(args, "min_samples", *_FOR_THE_LABELS)
        of_rows: dict = {"sample_weight": points.weight, "times": points.time}
        if args.hdbscan:
            self._fit_hdbscan(points, options)
        elif eps is not None and groups is not None:
            self.labels = gpudbscan.dbscan_batch(X, eps, groups=groups, **of_rows, **options)
        elif eps is not None and points.height:
            # Not the estimator, which imports scikit-learn and copies the core points.
            found = fit(X, eps, **of_rows, **options)
            self.labels, self.core_rows, self.backend = found.labels, found.core_rows, found.backend
        #: Labels in which no two groups share a cluster's number.
        self.distinct = self.labels
        if groups is not None:
            counts = np.zeros(groups.max() + 1, np.intp)
            np.maximum.at(counts, groups, self.labels + 1)
            self.distinct = self.labels + (np.cumsum(counts) - counts)[groups] * (self.labels >= 0)
        self.count = int(self.distinct.max(initial=-1)) + 1
        self.noise = int(np.count_nonzero(self.labels < 0))

    def _fit_hdbscan(self, points: Points, options: dict) -> None:
        args = points.args
        if (p := options.pop("p")) is not None:
            options["metric_params"] = {"p": p}
        if args.automatic:
            options["min_cluster_size"] = "auto"
        model = gpudbscan.HDBSCAN(n_clusters=args.n_clusters, **options)
        least = args.min_samples or (2 if args.automatic else int(model.min_cluster_size))
        if args.automatic and not args.min_samples and points.group is None:
            least = 0  # Weights this small are shares of a whole, and the model's message says so.
        for rows in [slice(None)] if points.group is None else rows_by_cluster(points.group):
            X, weight = points.X[rows], None if points.weight is None else points.weight[rows]
            if X.shape[0] < 2 or (X.shape[0] if weight is None else weight.sum()) < least:
                continue  # HDBSCAN would refuse a set too small for a core point.
            self.labels[rows] = model.fit(X, sample_weight=weight).labels_
            for name, scores in self.scores.items():
                scores[rows] = getattr(model, _SCORES[name])
            self.persistence += model.persistence_.tolist() if args.summary else []
            if points.group is None:
                self.backend, self.min_samples = model.backend_, model.min_samples_
