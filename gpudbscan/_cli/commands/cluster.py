"""`gpudbscan cluster`: label the rows of one file, or of many."""

import time
from argparse import Namespace
from typing import Any

import numpy as np
import polars as pl

from .. import jobs, parameters, pictures
from ..batch import run_batch
from ..cluster_table import ClusterTable
from ..geography import ON_A_SPHERE
from ..jobs import Job
from ..labelling import Clusters, label, numbered_across_groups
from ..messages import counted, say
from ..points import Points


def run(args: Namespace) -> None:
    parameters.check_options(args)
    planned = jobs.plan(args)
    summary = ClusterTable(args)
    if jobs.writes_a_folder(args):
        run_batch(planned, summary, args)
    else:
        _run_one(planned[0], summary, args)


def _run_one(job: Job, summary: ClusterTable, args: Namespace) -> None:
    axes = pictures.new_axes() if args.plot else None
    points = job.read(args)
    if not points.height:
        raise ValueError(f"{job.source} has no rows")
    points.announce()
    eps = None if args.hdbscan else parameters.eps_for(points, args)

    start = time.perf_counter()
    found = label(points, eps, args)
    seconds = time.perf_counter() - start
    across_groups = found._replace(labels=numbered_across_groups(points, found.labels))
    _report(points, across_groups, seconds)

    job.write(points, found.labels)
    summary.add(points, found.labels)
    summary.write()
    if axes is not None:
        _draw(axes, points, across_groups, eps, args)
        pictures.save_picture(axes, args.plot)


def _report(points: Points, found: Clusters, seconds: float) -> None:
    words = counted(found.labels.max() + 1, "cluster")
    if points.group is not None:
        words += f" in {counted(np.count_nonzero(np.bincount(points.group)), 'group')}"
    if found.core_rows is not None:
        words += f", {counted(len(found.core_rows), 'core point')}"
    noise = counted(np.count_nonzero(found.labels < 0), "noise point")
    where = f" on {found.backend}" if found.backend else ""
    say(f"{words}, {noise} ({seconds:.2f} s{where})")


def _draw(axes: Any, points: Points, found: Clusters, eps: float | None, args: Namespace) -> None:
    from gpudbscan.plot import clusters

    X, on_a_sphere = points.X, points.metric in ON_A_SPHERE
    if points.table and len(points.columns) <= 3 and not on_a_sphere:
        X = pl.DataFrame(X, points.names, orient="row")  # The axes are named after its columns.
    title: Any = {} if eps is None else {"eps": eps, "min_samples": parameters.min_samples(args)}
    metric = points.metric if on_a_sphere else None
    clusters(X, found.labels, ax=axes, core_indices=found.core_rows, metric=metric, **title)
