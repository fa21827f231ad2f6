"""Clustering the points of one file, or of many at once."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._api.batch import dbscan_batch
from gpudbscan._api.fit import fit

from .parameters import label_options, min_samples, search_options
from .points import Points


class Clusters(NamedTuple):
    """The labels of the rows of X. A fit without groups also gives the cores or the backend."""

    labels: np.ndarray
    core_rows: np.ndarray | None = None
    backend: str | None = None


def label(points: Points, eps: float | None, args: Namespace) -> Clusters:
    """Cluster one file that has rows: by DBSCAN, or by HDBSCAN if eps is None."""
    options = search_options(points.metric, args, points.X.shape[0])
    if eps is None:
        return _label_by_hdbscan(points, options, args)
    options |= label_options(args) | {"min_samples": min_samples(args)}
    options |= {"sample_weight": points.weight, "times": points.time}
    if points.group is not None:
        return Clusters(dbscan_batch(points.X, eps, groups=points.group, **options))
    # Not the estimator, which imports scikit-learn and copies the core points.
    found = fit(points.X, eps, **options)
    return Clusters(found.labels, found.core_rows, found.backend)


def label_together(files: list[Points], radii: list[Any], args: Namespace) -> list[np.ndarray]:
    """Cluster files that have one metric, some rows and no groups, in one call."""
    options = search_options(files[0].metric, args) | label_options(args)
    if args.weight is not None:
        options["sample_weight"] = [points.weight for points in files]
    if args.time is not None:
        options["times"] = [points.time for points in files]
    sets = [points.X for points in files]
    return dbscan_batch(sets, radii, min_samples=min_samples(args), **options)


def _label_by_hdbscan(points: Points, options: dict[str, Any], args: Namespace) -> Clusters:
    from gpudbscan import HDBSCAN

    if (p := options.pop("p")) is not None:
        options["metric_params"] = {"p": p}
    model = HDBSCAN(min_samples=args.min_samples, **options, **label_options(args))
    if points.group is None:
        return _fit_hdbscan(model, points.X, points.weight)
    labels, order = np.full(len(points.group), -1), np.argsort(points.group, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(points.group[order])) + 1):
        weight = None if points.weight is None else points.weight[rows]
        labels[rows] = _fit_hdbscan(model, points.X[rows], weight).labels
    return Clusters(labels)


def _fit_hdbscan(model: Any, X: Any, weight: np.ndarray | None) -> Clusters:
    """Fit HDBSCAN. A set too small for a core point, which it would refuse, is all noise."""
    total_weight = X.shape[0] if weight is None else weight.sum()
    if X.shape[0] < 2 or total_weight < (model.min_samples or model.min_cluster_size):
        return Clusters(np.full(X.shape[0], -1))
    return Clusters(model.fit(X, sample_weight=weight).labels_, None, model.backend_)


def numbered_across_groups(points: Points, labels: np.ndarray) -> np.ndarray:
    """Return labels in which no two groups share a cluster number."""
    if points.group is None:
        return labels
    counts = np.zeros(points.group.max() + 1, np.intp)
    np.maximum.at(counts, points.group, labels + 1)
    return np.where(labels < 0, -1, labels + (np.cumsum(counts) - counts)[points.group])
