"""`gpudbscan cluster`: label the rows of a table."""

import sys
import time
from argparse import Namespace
from typing import Any

import numpy as np

from gpudbscan._api.batch import dbscan_batch
from gpudbscan._api.fit import fit
from gpudbscan._api.settings import Settings, check_count

from .. import output
from ..output import counted, say
from ..points import EARTH_RADIUS, Points, choose_eps, metric_options, read_points

_BAR_FROM_ROWS = 20_000


def run(args: Namespace) -> None:
    options = metric_options(args) | {"backend": args.backend}
    Settings(**options)  # A wrong option should not wait for a large file to be read.
    check_count(args.min_samples, "--min-samples")
    output.check_targets([args.file], args.output, args.plot)
    axes = output.new_axes() if args.plot else None
    points = read_points(args, args.weight, args.group)
    options["progress"] = sys.stderr.isatty() and points.X.shape[0] >= _BAR_FROM_ROWS
    eps = choose_eps(points, args, **options)
    options["border"] = args.border

    start, cores = time.perf_counter(), None
    if points.groups is None:
        # Not the estimator, which imports scikit-learn and copies the core points.
        options |= {"min_samples": args.min_samples, "sample_weight": points.weights}
        cores, labels, backend, _ = fit(points.X, eps, **options)
        distinct = labels
        found = f", {counted(len(cores), 'core point')}"
        where = f" on {backend}"
    else:
        options |= {"min_samples": args.min_samples, "sample_weight": points.weights}
        labels = dbscan_batch(points.X, eps, groups=points.groups, **options)
        distinct = _numbered_across(points.groups, labels)
        found, where = f" in {counted(np.count_nonzero(np.bincount(points.groups)), 'group')}", ""
    noise = counted(np.count_nonzero(labels < 0), "noise point")
    seconds = time.perf_counter() - start
    say(f"{counted(distinct.max() + 1, 'cluster')}{found}, {noise} ({seconds:.2f} s{where})")

    if points.present is not None:
        labels, clustered = np.full(len(points.present), -1), labels
        labels[points.present] = clustered
    output.write_labels(labels, args.output)
    if axes is not None:
        _draw(axes, points, distinct, cores, eps, args)
        output.save_picture(axes, args.plot)


def _numbered_across(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return labels in which no two groups share a cluster number."""
    counts = np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(counts, groups, labels + 1)
    return np.where(labels < 0, -1, labels + (np.cumsum(counts) - counts)[groups])


def _draw(
    axes: Any, points: Points, labels: np.ndarray, cores: Any, eps: float, args: Namespace
) -> None:
    from gpudbscan.plot import clusters

    X, names = points.X, points.names or []
    if args.latlon:  # As on a map, with eps in metres.
        X, names, eps = np.degrees(X[:, ::-1]), names[::-1], eps * EARTH_RADIUS
    clusters(X, labels, ax=axes, core_indices=cores, eps=eps, min_samples=args.min_samples)
    if len(names) <= 2:
        for set_label, name in zip((axes.set_xlabel, axes.set_ylabel), names, strict=False):
            set_label(name, parse_math=False)
