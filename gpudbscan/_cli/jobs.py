"""Pairing each input file with the file that its labels go to."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import outputs
from .arguments import STDIN
from .formats import writers
from .formats.source import ending_of
from .formats.table import WGS84
from .formats.text_tables.layout import XYZ_ENDINGS
from .messages import counted, listed, say
from .outputs import SPATIAL, TABLES, format_of
from .points import Points, read_points

#: The endings of the files that are taken from a folder. Each may be followed by ".gz".
_INPUT_ENDINGS = {
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".npy", ".npz", ".arff", *XYZ_ENDINGS),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".jsonl", ".ndjson", ".pcd", ".bin", ".shp"),
    *SPATIAL,
}
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
#: Each input, and where its result goes. None is standard output.
Plan = list[tuple[Path, Path | None]]


class Job(NamedTuple):
    """An input that has been read, and the function that writes the results for its rows."""

    source: Path
    points: Points
    write: Callable[..., None]


def open_job(source: Path, target: Path | None, args: Namespace) -> Job:
    """Read the points, and stop before the fit if their results could not be written."""
    keeps_rows = args.keep_columns or format_of(target) in SPATIAL
    points = read_for(source, target, args, keeps_rows)
    return Job(source, points, writers.prepare(points.table if keeps_rows else None, target))


def read_for(source: Path, target: Path | None, args: Namespace, keeps_rows: bool) -> Points:
    """Read the points, with the position and the CRS that their outputs need."""
    is_spatial, has_outlines = format_of(target) in SPATIAL, format_of(args.summary) in SPATIAL
    points = read_points(source, args, keeps_rows)
    table = points.table
    if (is_spatial or has_outlines) and points.height and not table.axes:
        raise ValueError(
            "a map or a point cloud needs rows with a position: two or three --columns, "
            "or --latlon; write .csv or .parquet instead"
        )
    if has_outlines and table.crs:
        table.in_degrees()  # This refuses a CRS that cannot be converted.
    if is_spatial and points.metric == "latlon" and table.axes[:2] == points.columns[::-1]:
        import pyproj

        table.crs = table.crs or pyproj.CRS(WGS84)
    return points


def writes_a_folder(args: Namespace) -> bool:
    """Tell a batch from one file. Even one file is a batch if -o names a folder."""
    return _names_a_folder(args.output) or len(args.files) > 1 or args.files[0].is_dir()


def _names_a_folder(output: str) -> bool:
    return output != "-" and (output.endswith(("/", "\\")) or Path(output).is_dir())


def plan(args: Namespace) -> Plan:
    """Pair the inputs with their targets, having checked that all outputs can be written."""
    args.files = [file for matches in args.files for file in matches]  # Each name gave a list.
    if not args.output:
        raise ValueError("-o needs a name")
    outputs.check_format("--summary", args.summary, (*TABLES, ".geojson"))
    outputs.check_picture(args.plot)
    if args.summary and args.metric == "precomputed":
        raise ValueError("--summary needs points, not their distances")
    if writes_a_folder(args):
        jobs = _batch(args)
    elif args.output_format:
        raise ValueError("--output-format is for a folder; for one file, the ending of -o decides")
    else:
        jobs = [(args.files[0], None if args.output == "-" else Path(args.output))]
        outputs.check_format("-o", jobs[0][1], (*TABLES, *SPATIAL))
    sources, targets = zip(*jobs, strict=True)
    outputs.check_targets(sources, [*targets], [args.summary, args.plot])
    return jobs


def _batch(args: Namespace) -> Plan:
    folder = Path(args.output)
    if args.output == "-" or folder.is_file():
        raise ValueError("several files, or a directory of them, need -o with a folder to write to")
    if not _names_a_folder(args.output) and folder.suffix in _INPUT_ENDINGS:
        raise ValueError(f"several files are written to a folder, but -o names the file {folder}")
    if args.plot or any(path is STDIN for path in args.files):
        raise ValueError("a folder of results takes no --plot, and no standard input")
    if any(path.is_dir() and folder.is_dir() and folder.samefile(path) for path in args.files):
        raise ValueError(f"the results would be read as input next time; -o cannot be {folder}")
    sources = [source for path in args.files for source in _files_in(path)]
    folder.mkdir(parents=True, exist_ok=True)
    return [(source, folder / _result_name(source, args)) for source in sources]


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
