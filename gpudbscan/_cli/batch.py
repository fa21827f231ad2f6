"""Clustering many files, such as the frames of a recording, into a folder."""

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import parameters
from .cluster_table import ClusterTable
from .jobs import Job
from .labelling import label, label_together, numbered_across_groups
from .messages import about, counted, say
from .points import Points

#: Files are read until they hold this many values, and are then clustered together.
_VALUES_AT_ONCE = 1 << 23


def run_batch(planned: list[Job], summary: ClusterTable, args: Namespace) -> None:
    from tqdm import tqdm

    start, totals = time.perf_counter(), np.zeros(3, np.int64)
    results, count = _label_files(planned, args), len(planned)
    bar = tqdm(results, total=count, unit=" files", delay=1, leave=False, disable=None)
    for job, points, labels in bar:
        with about(job.source):
            job.write(points, labels)
            summary.add(points, labels, job.source)
        if points.height:
            clusters = numbered_across_groups(points, labels).max() + 1
            totals += points.height, clusters, np.count_nonzero(labels < 0)
    summary.write()
    rows, clusters, noise = totals
    found = f"{counted(rows, 'row')}, {counted(clusters, 'cluster')}, "
    found += counted(noise, "noise point")
    seconds = time.perf_counter() - start
    say(f"wrote {counted(count, 'file')} to {args.output}: {found} ({seconds:.2f} s)")


def _label_files(planned: list[Job], args: Namespace) -> Iterator[tuple[Job, Points, np.ndarray]]:
    """Yield each file's labels in order. All files share one metric and one eps."""
    suggested = None
    for portion in _portions(planned, args):
        filled = {job: points for job, points in portion.items() if points.height}
        if filled and not (args.eps or args.hdbscan or suggested):
            largest = max(filled, key=lambda job: filled[job].height)
            suggested = parameters.suggested_eps(filled[largest], args, f" for {largest.source}")
        radii: dict[Job, Any] = {}
        for job, points in filled.items():
            with about(job.source):
                radii[job] = parameters.given_eps(points, args) if args.eps else suggested
        labels = {}
        if filled and not args.hdbscan and args.group is None:
            with about(*(job.source for job in filled)):
                found = label_together([*filled.values()], [*radii.values()], args)
            labels = dict(zip(filled, found, strict=True))
        for job, points in portion.items():
            if job not in labels:
                with about(job.source):
                    labels[job] = label(points, radii.get(job), args).labels
            yield job, points, labels[job]


def _portions(planned: list[Job], args: Namespace) -> Iterator[dict[Job, Points]]:
    """Read the files, and yield as many at a time as are worth holding in memory."""
    portion: dict[Job, Points] = {}
    values, metric, description = 0, None, None
    for job in planned:
        with about(job.source):
            points = portion[job] = job.read(args)
            if points.height and points.metric != (metric := metric or points.metric):
                raise ValueError("it and the files before it are not all in degrees; pass --latlon")
        if points.height and (points.description != description or points.present is not None):
            points.announce(f"{job.source}: ")
            description = points.description
        values += points.height * (len(points.table.names) if points.table else 1)
        if values >= _VALUES_AT_ONCE or job is planned[-1]:
            yield portion
            portion, values = {}, 0
