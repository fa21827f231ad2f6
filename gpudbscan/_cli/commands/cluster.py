"""`gpudbscan cluster`: label the rows of one file, or of many, such as a recording's frames."""

import itertools
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from .. import cluster_table, outputs
from ..arguments import STDIN
from ..columns import ON_A_SPHERE
from ..fitting import Clusters, check_options, eps_for
from ..formats import writers
from ..formats.source import XYZ_ENDINGS, ending_of
from ..messages import blaming, counted, listed, say
from ..outputs import SPATIAL
from ..points import Points

#: To suggest an eps, files are read until they hold this many values, and the largest decides.
_VALUES_FOR_EPS = 1 << 23
#: The endings of the files that are taken from a folder. Each may be followed by ".gz".
_INPUT_ENDINGS = {
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".npy", ".npz", ".arff", *XYZ_ENDINGS),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".jsonl", ".ndjson", ".pcd", ".bin", ".shp"),
    *SPATIAL,
}
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
#: An input that has been read, and the function that writes the results for its rows.
_Job = tuple[Points, Callable[..., None]]


def run(args: Namespace) -> None:
    check_options(args)
    if not args.output:
        raise ValueError("-o needs a name")
    if args.summary and args.metric == "precomputed":
        raise ValueError("--summary needs points, not their distances")
    sources = [file for matches in args.files for file in matches]  # Each name gave a list.
    target = None if args.output == "-" else Path(args.output)
    to_a_folder = bool(target and (args.output.endswith(("/", "\\")) or target.is_dir()))
    if to_a_folder or len(sources) > 1 or sources[0].is_dir():
        if target is None or target.is_file():
            raise ValueError("several files, or a directory, need -o with a folder to write to")
        if not to_a_folder and target.suffix in _INPUT_ENDINGS:
            raise ValueError(f"several files go to a folder, but -o names the file {target}")
        _run_many(sources, target, args)
    elif args.output_format:
        raise ValueError("--output-format is for a folder; for one file, the ending of -o decides")
    else:
        _run_one(sources[0], target, args)


def _run_one(source: Path, target: Path | None, args: Namespace) -> None:
    outputs.check_targets([source], [target], args)
    points = Points(source, args, target)
    write = writers.prepare(points.rows, target)
    points.announce()
    eps, start = eps_for(points), time.perf_counter()
    found = Clusters(points, eps)
    seconds = time.perf_counter() - start
    _say_what_was_chosen(found.min_samples, args)
    words = counted(found.count, "cluster")
    if points.group is not None:
        words += f" in {counted(np.count_nonzero(np.bincount(points.group)), 'group')}"
    if found.core_rows is not None:
        words += f", {counted(len(found.core_rows), 'core point')}"
    where = f" on {found.backend}" if found.backend else ""
    say(f"{words}, {counted(found.noise, 'noise point')} ({seconds:.2f} s{where})")
    write(**_results(points, found))
    if args.summary:
        cluster_table.write([cluster_table.describe(points, found)], args.summary)
    if args.plot:
        _draw(points, found, eps, args)


def _run_many(paths: list[Path], folder: Path, args: Namespace) -> None:
    from tqdm import tqdm

    if args.plot or any(path is STDIN for path in paths):
        raise ValueError("a folder of results takes no --plot, and no standard input")
    if any(path.is_dir() and folder.is_dir() and folder.samefile(path) for path in paths):
        raise ValueError(f"the results would be read as input next time; -o cannot be {folder}")
    sources = [source for path in paths for source in _files_in(path)]
    targets = [folder / _result_name(source, args) for source in sources]
    folder.mkdir(parents=True, exist_ok=True)
    outputs.check_targets(sources, targets, args)

    start, summaries, rows, clusters, noise = time.perf_counter(), [], 0, 0, 0
    jobs, suggested = _open_each(zip(sources, targets, strict=True), args), None
    _say_what_was_chosen(args.min_samples, args)
    if not (args.eps or args.hdbscan):
        suggested, jobs = _suggest_for_all(jobs)
    progress = tqdm(jobs, total=len(sources), unit=" files", delay=1, leave=False, disable=None)
    for points, write in progress:
        with blaming(points.path):
            # A length such as 50m may be another number in each file's CRS.
            found = Clusters(points, suggested or eps_for(points))
            if points.height and args.summary:
                summary = cluster_table.describe(points, found)
                summaries.append(summary.insert_column(0, pl.lit(points.path.name).alias("file")))
            write(**_results(points, found))
        rows, clusters, noise = rows + points.height, clusters + found.count, noise + found.noise
    if args.summary:
        cluster_table.write(summaries, args.summary)
    say(
        f"wrote {counted(len(sources), 'file')} to {args.output}: {counted(rows, 'row')}, "
        f"{counted(clusters, 'cluster')}, {counted(noise, 'noise point')} "
        f"({time.perf_counter() - start:.2f} s)"
    )


def _files_in(path: Path) -> list[Path]:
    """Return the data files in a folder, sorted by name. A file stands for itself."""
    if not path.is_dir():
        path.stat()  # A missing file is reported before the output folder is made.
        return [path]
    files = sorted(file for file in path.iterdir() if file.is_file() and file.name[0] not in ".~")
    others = {file for file in files if ending_of(file) not in _INPUT_ENDINGS}
    if len(others) == len(files):
        raise ValueError(f"the directory {path} holds no files of a known format")
    if unread := sorted(file.name for file in others if ending_of(file) not in _SHAPEFILE_PARTS):
        say(f"left out {counted(len(unread), 'file')} of no known format: {listed(unread, 3)}")
    return [file for file in files if file not in others]


def _result_name(source: Path, args: Namespace) -> str:
    """Return the input's name with the result's ending. A cloud or a layer comes back as one."""
    ending = ending_of(source)
    stem = (source.with_suffix("") if source.suffix.lower() == ".gz" else source).stem
    if args.output_format:
        return f"{stem}.{args.output_format}"
    if ending in SPATIAL or (args.keep_columns and ending in (".parquet", ".tsv")):
        return stem + ending
    return stem + (".gpkg" if ending == ".shp" else ".csv")


def _open_each(pairs: Iterable[tuple[Path, Path]], args: Namespace) -> Iterator[_Job]:
    """Read the files, and describe those whose columns differ from the previous file's."""
    metric = description = None
    for source, target in pairs:
        with blaming(source):
            points = Points(source, args, target)
            write = writers.prepare(points.rows, target)
            if points.height and metric not in (None, points.metric):
                raise ValueError("some files are in degrees and some are not; pass --latlon")
        if points.height:
            if points.description != description or points.X.shape[0] < points.height:
                points.announce(f"{source}: ")
            metric, description = points.metric, points.description
        yield points, write


def _suggest_for_all(jobs: Iterator[_Job]) -> tuple[float | None, Iterator[_Job]]:
    """Return the eps for the largest of the first files, and all the files again."""
    first, values = [], 0
    while values < _VALUES_FOR_EPS and (job := next(jobs, None)):
        first.append(job)
        values += job[0].height * (len(job[0].table.names) or 1)
    largest = max((points for points, _ in first), key=lambda points: points.height)
    return eps_for(largest, among_files=True), itertools.chain(first, jobs)


def _results(points: Points, found: Clusters) -> dict[str, np.ndarray]:
    scores = {name: points.for_each_row(each, np.nan) for name, each in found.scores.items()}
    return {"label": points.for_each_row(found.labels), **scores}


def _say_what_was_chosen(min_samples: int | None, args: Namespace) -> None:
    chosen = f" --min-samples {min_samples}" if min_samples else ""
    asked = f" --n-clusters {args.n_clusters}" if args.n_clusters else ""
    if args.automatic:
        say(f"chose the clusters automatically; to repeat: --hdbscan{chosen}{asked}")


def _draw(points: Points, found: Clusters, eps: float | None, args: Namespace) -> None:
    from gpudbscan.plot import clusters

    metric = points.metric if points.metric in ON_A_SPHERE else None
    # The axes of a picture of a table are named after its columns.
    named = 0 < len(points.columns) <= 3 and not metric
    X = pl.DataFrame(points.X, points.names, orient="row") if named else points.X
    title: dict = {} if eps is None else {"eps": eps, "min_samples": args.min_samples}
    with outputs.picture(args.plot) as axes:
        clusters(X, found.distinct, ax=axes, core_indices=found.core_rows, metric=metric, **title)
