"""Pairing each input file with the file that its labels go to."""

from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import targets
from .arguments import STDIN
from .formats import writers
from .formats.labelled import Labelled
from .formats.readers import INPUT_ENDINGS
from .messages import counted, listed, say
from .points import Points, read_points

#: In a folder of results, a point cloud or a layer comes back as one.
_OWN_ENDINGS = [targets.ENDINGS[name] for name in targets.SPATIAL]
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")


class Job(NamedTuple):
    """One input, and where its result goes. A target of None is standard output."""

    source: Path
    target: Path | None
    #: Whether the result holds the input's rows beside the labels.
    keeps_rows: bool

    def read(self, args: Namespace) -> Points:
        """Read the points, and stop before the fit if their results could not be written."""
        points = read_points(self.source, args, self.keeps_rows)
        formats = {targets.format_of(self.target), targets.format_of(args.summary)}
        if formats & {*targets.SPATIAL} and points.height and not points.position[0]:
            raise ValueError(
                "a map or a point cloud needs rows with a position: two or three --columns, "
                "or --latlon; write .csv or .parquet instead"
            )
        return points

    def write(self, points: Points, labels: np.ndarray) -> None:
        labels = points.for_each_row(labels)
        if points.table and self.keeps_rows:
            writers.write_rows(Labelled(points.table, labels, *points.position), self.target)
        else:
            writers.write_labels(labels, self.target)


def _job(source: Path, target: Path | None, args: Namespace) -> Job:
    return Job(source, target, args.keep_columns or targets.format_of(target) in targets.SPATIAL)


def writes_a_folder(args: Namespace) -> bool:
    """Tell a batch from one file. Even one file is a batch if -o names a folder."""
    return _names_a_folder(args.output) or len(args.files) > 1 or args.files[0].is_dir()


def _names_a_folder(output: str) -> bool:
    return output != "-" and (output.endswith(("/", "\\")) or Path(output).is_dir())


def plan(args: Namespace) -> list[Job]:
    """Return the jobs, having checked that all outputs can be written."""
    if not args.output:
        raise ValueError("-o needs a name")
    targets.check_format("--summary", args.summary, (*targets.TABLES, "GeoJSON"))
    targets.check_format("--plot", args.plot, targets.PICTURES)
    if args.summary and args.metric == "precomputed":
        raise ValueError("--summary needs points, not their distances")
    if writes_a_folder(args):
        jobs = _batch(args)
    elif args.output_format:
        raise ValueError("--output-format is for a folder; for one file, the ending of -o decides")
    else:
        jobs = [_job(args.files[0], None if args.output == "-" else Path(args.output), args)]
        targets.check_format("-o", jobs[0].target, (*targets.TABLES, *targets.SPATIAL))
    sources, outputs, _ = zip(*jobs, strict=True)
    targets.check_targets(sources, [*outputs, args.summary, args.plot])
    writers.check_libraries(set(map(targets.format_of, outputs)))
    return jobs


def _batch(args: Namespace) -> list[Job]:
    folder = Path(args.output)
    if args.output == "-" or folder.is_file():
        raise ValueError("several files, or a directory of them, need -o with a folder to write to")
    if not _names_a_folder(args.output) and folder.suffix in INPUT_ENDINGS:
        raise ValueError(f"several files are written to a folder, but -o names the file {folder}")
    if args.plot or any(path is STDIN for path in args.files):
        raise ValueError("a folder of results takes no --plot, and no standard input")
    if any(path.is_dir() and folder.is_dir() and folder.samefile(path) for path in args.files):
        raise ValueError(f"the results would be read as input next time; -o cannot be {folder}")
    sources = [source for path in args.files for source in _files_in(path)]
    jobs = [_job(source, folder / _result_name(source, args), args) for source in sources]
    folder.mkdir(parents=True, exist_ok=True)
    return jobs


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _files_in(path: Path) -> list[Path]:
    """Return the data files in a folder, sorted by name. A file stands for itself."""
    if not path.is_dir():
        path.stat()  # A missing file is reported before the output folder is made.
        return [path]
    files = sorted(file for file in path.iterdir() if file.is_file() and file.name[0] not in ".~")
    others = {file for file in files if _unzipped(file).suffix.lower() not in INPUT_ENDINGS}
    if len(others) == len(files):
        raise ValueError(f"the directory {path} holds no files of a known format")
    unread = sorted(file.name for file in others if file.suffix.lower() not in _SHAPEFILE_PARTS)
    if unread:
        say(f"left out {counted(len(unread), 'file')} of no known format: {listed(unread, 3)}")
    return [file for file in files if file not in others]


def _result_name(source: Path, args: Namespace) -> str:
    source = _unzipped(source)
    ending = source.suffix.lower()
    if args.output_format:
        return f"{source.stem}.{args.output_format}"
    if ending in _OWN_ENDINGS or (args.keep_columns and ending in (".parquet", ".tsv")):
        return source.stem + ending
    return source.stem + (".gpkg" if ending == ".shp" else ".csv")
