"""Clustering many files, such as the frames of a recording, into a folder."""

import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from . import parameters
from .cluster_table import ClusterTable
from .jobs import Job
from .labelling import label, label_together, numbered_across_groups
from .messages import blaming, counted, say
from .points import Points

#: Files are read until they hold this many values, and are then clustered together.
_VALUES_AT_ONCE = 1 << 23


def run_batch(planned: list[Job], summary: ClusterTable, args: Namespace) -> None:
    from tqdm import tqdm

    start, rows, clusters, noise = time.perf_counter(), 0, 0, 0
    results, count = _label_files(planned, args), len(planned)
    bar = tqdm(results, total=count, unit=" files", delay=1, leave=False, disable=None)
    for job, points, labels in bar:
        with blaming(job.source):
            job.write(points, labels)
            summary.add(points, labels, job.source)
        rows += points.height
        clusters += numbered_across_groups(points, labels).max(initial=-1) + 1
        noise += int(np.count_nonzero(labels < 0))
    summary.write()
    say(
        f"wrote {counted(count, 'file')} to {args.output}: {counted(rows, 'row')}, "
        f"{counted(clusters, 'cluster')}, {counted(noise, 'noise point')} "
        f"({time.perf_counter() - start:.2f} s)"
    )


def _label_files(planned: list[Job], args: Namespace) -> Iterator[tuple[Job, Points, np.ndarray]]:
    """Yield each file's labels in order. All files share one metric and one eps."""
    suggested = None
    for portion in _portions(planned, args):
        filled = {job: points for job, points in portion.items() if points.height}
        if filled and not (args.eps or args.hdbscan or suggested):
            largest = max(filled, key=lambda job: filled[job].height)
            suggested = parameters.suggested_eps(filled[largest], args, largest.source)
        labels = _label_portion(filled, suggested, args) if filled else {}
        for job, points in portion.items():
            yield job, points, labels.get(job, np.empty(0, np.intp))


def _label_portion(
    files: dict[Job, Points], suggested: float | None, args: Namespace
) -> dict[Job, np.ndarray]:
    """Cluster some files in one call, unless HDBSCAN or groups need a call for each."""
    one_by_one, radii, labels = args.hdbscan or args.group is not None, [], {}
    for job, points in files.items():
        with blaming(job.source):
            # A length such as 50m may be another number in each file's CRS.
            radii.append(parameters.given_eps(points, args) if args.eps else suggested)
            if one_by_one:
                labels[job] = label(points, radii[-1], args).labels
    if one_by_one:
        return labels
    with blaming(*(job.source for job in files)):
        return dict(zip(files, label_together([*files.values()], radii, args), strict=True))


def _portions(planned: list[Job], args: Namespace) -> Iterator[dict[Job, Points]]:
    """Read the files, and yield as many at a time as are worth holding in memory."""
    portion: dict[Job, Points] = {}
    values, previous = 0, None
    for job in planned:
        with blaming(job.source):
            points = portion[job] = job.read(args)
            if points.height and previous and points.metric != previous.metric:
                raise ValueError("some files are in degrees and some are not; pass --latlon")
        if points.height:
            differs = previous is None or points.description != previous.description
            if differs or points.present is not None:
                points.announce(f"{job.source}: ")
            previous = points
        values += points.height * (len(points.table.names) if points.table else 1)
        if values >= _VALUES_AT_ONCE or job is planned[-1]:
            yield portion
            portion, values = {}, 0
