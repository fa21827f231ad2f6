"""`gpudbscan cluster`: label the rows of one file, or of many, such as a recording's frames."""

import itertools
import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import polars as pl

from .. import cluster_table, fitting, jobs, outputs
from ..fitting import Clusters
from ..geography import ON_A_SPHERE
from ..jobs import Job
from ..messages import blaming, counted, say
from ..points import Points

#: To suggest an eps, files are read until they hold this many values, and the largest decides.
_VALUES_FOR_EPS = 1 << 23


def run(args: Namespace) -> None:
    fitting.check_options(args)
    planned = jobs.plan(args)
    if jobs.writes_a_folder(args):
        _run_many(planned, args)
    else:
        _run_one(jobs.open_job(*planned[0], args), args)


def _run_one(job: Job, args: Namespace) -> None:
    source, points, _ = job
    if not points.height:
        raise ValueError(f"{source} has no rows")
    points.announce()
    eps, start = fitting.eps_for(points, args), time.perf_counter()
    found = fitting.label(points, eps, args)
    seconds = time.perf_counter() - start
    _say_what_was_chosen(found.min_samples or args.min_samples, args)
    _report(points, found, seconds)
    _save(job, found)
    if args.summary:
        cluster_table.write([cluster_table.describe(points, found, args)], args.summary)
    if args.plot:
        _draw(points, found, eps, args)


def _run_many(planned: jobs.Plan, args: Namespace) -> None:
    from tqdm import tqdm

    start, summaries, rows, clusters, noise = time.perf_counter(), [], 0, 0, 0
    files, suggested = _open_each(planned, args), None
    _say_what_was_chosen(args.min_samples, args)
    if not (args.eps or args.hdbscan):
        suggested, files = _suggest_for_all(files, args)
    for job in tqdm(files, total=len(planned), unit=" files", delay=1, leave=False, disable=None):
        points, found = job.points, fitting.all_noise(0, args)
        with blaming(job.source):
            if points.height:
                # A length such as 50m may be another number in each file's CRS.
                found = fitting.label(points, suggested or fitting.eps_for(points, args), args)
            if points.height and args.summary:
                summary = cluster_table.describe(points, found, args)
                summaries.append(summary.insert_column(0, pl.lit(job.source.name).alias("file")))
            _save(job, found)
        rows += points.height
        clusters += _numbered_across_groups(points, found.labels).max(initial=-1) + 1
        noise += int(np.count_nonzero(found.labels < 0))
    if args.summary:
        cluster_table.write(summaries, args.summary)
    say(
        f"wrote {counted(len(planned), 'file')} to {args.output}: {counted(rows, 'row')}, "
        f"{counted(clusters, 'cluster')}, {counted(noise, 'noise point')} "
        f"({time.perf_counter() - start:.2f} s)"
    )


def _save(job: Job, found: Clusters) -> None:
    scores = {name: job.points.for_each_row(each, np.nan) for name, each in found.scores.items()}
    job.write(label=job.points.for_each_row(found.labels), **scores)


def _open_each(planned: jobs.Plan, args: Namespace) -> Iterator[Job]:
    """Read the files, and describe those whose columns differ from the previous file's."""
    metric = description = None
    for source, target in planned:
        with blaming(source):
            points = (job := jobs.open_job(source, target, args)).points
            if points.height and metric not in (None, points.metric):
                raise ValueError("some files are in degrees and some are not; pass --latlon")
        if points.height:
            if points.description != description or points.present is not None:
                points.announce(f"{source}: ")
            metric, description = points.metric, points.description
        yield job


def _suggest_for_all(files: Iterator[Job], args: Namespace) -> tuple[float | None, Iterator[Job]]:
    """Return the eps for the largest of the first files, and all the files again."""
    first, values = [], 0
    while values < _VALUES_FOR_EPS and (file := next(files, None)):
        first.append(file)
        values += file.points.height * (len(file.points.table.names) or 1)
    source, largest, _ = max(first, key=lambda file: file.points.height)
    return fitting.eps_for(largest, args, source) if values else None, itertools.chain(first, files)


def _numbered_across_groups(points: Points, labels: np.ndarray) -> np.ndarray:
    """Return labels in which no two groups share a cluster number."""
    if points.group is None:
        return labels
    counts = np.zeros(points.group.max() + 1, np.intp)
    np.maximum.at(counts, points.group, labels + 1)
    return np.where(labels < 0, -1, labels + (np.cumsum(counts) - counts)[points.group])


def _say_what_was_chosen(min_samples: int | None, args: Namespace) -> None:
    chosen = f" --min-samples {min_samples}" if min_samples else ""
    asked = f" --n-clusters {args.n_clusters}" if args.n_clusters else ""
    if fitting.is_automatic(args):
        say(f"chose the clusters automatically; to repeat: --hdbscan{chosen}{asked}")


def _report(points: Points, found: Clusters, seconds: float) -> None:
    words = counted(_numbered_across_groups(points, found.labels).max() + 1, "cluster")
    if points.group is not None:
        words += f" in {counted(np.count_nonzero(np.bincount(points.group)), 'group')}"
    if found.core_rows is not None:
        words += f", {counted(len(found.core_rows), 'core point')}"
    noise = counted(np.count_nonzero(found.labels < 0), "noise point")
    where = f" on {found.backend}" if found.backend else ""
    say(f"{words}, {noise} ({seconds:.2f} s{where})")


def _draw(points: Points, found: Clusters, eps: float | None, args: Namespace) -> None:
    from gpudbscan.plot import clusters

    metric = points.metric if points.metric in ON_A_SPHERE else None
    # The axes of a picture of a table are named after its columns.
    named = 0 < len(points.columns) <= 3 and not metric
    X = pl.DataFrame(points.X, points.names, orient="row") if named else points.X
    title: dict = {} if eps is None else {"eps": eps, "min_samples": fitting.min_samples(args)}
    labels = _numbered_across_groups(points, found.labels)
    with outputs.picture(args.plot) as axes:
        clusters(X, labels, ax=axes, core_indices=found.core_rows, metric=metric, **title)
