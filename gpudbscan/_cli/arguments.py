"""The commands and their options."""

import functools
import math
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    HelpFormatter,
)
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from gpudbscan import __version__, _backends
from gpudbscan._algorithm.dbscan.borders import BORDER_RULES
from gpudbscan._algorithm.dbscan.sizes import NUMBERINGS
from gpudbscan._api.reading.lengths import in_metres

#: What a FILE of "-" becomes. It is recognised by identity, so a file may have the same name.
STDIN = Path("standard input")
_FORMATS = ("csv", "tsv", "parquet", "geojson", "gpkg", "las", "laz", "ply")
_CLUSTER = """Label rows: clusters from 0, noise -1. FILE is a text table, Excel, ARFF, Parquet,
.npy, .npz, LAS, LAZ, PLY, PCD, KITTI .bin, GeoJSON, GeoPackage, a shapefile, a folder of them,
or - for standard input."""


class Radius(NamedTuple):
    """The value of --eps, and whether it came with a unit of length."""

    value: float
    in_metres: bool


class _Parser(ArgumentParser):
    """A parser whose errors take one line, like all others."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _number_or_text(text: str) -> int | float | str:
    """Return a number, which stays exact if it is whole, or else a text for the library to read."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def _radius(text: str) -> Radius:
    value = in_metres(text) or _number_or_text(text)
    if isinstance(value, str) or not 0 < value < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a positive number like 0.5, or a length like 50m")
    return Radius(float(value), in_metres(text) is not None)


def _lengths(text: str) -> float | list[float]:
    try:
        lengths = [float(length) for length in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a length, or one for each column") from None
    return lengths if len(lengths) > 1 else lengths[0]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ArgumentTypeError(f"{text!r} is not one character, 'tab' or 'space'")
    return character


def _source(text: str) -> Path:
    return STDIN if text == "-" else Path(text)


def _target(text: str) -> Path | None:
    return None if text == "-" else Path(text)


def _add_backend(add: Any) -> None:
    names = ("auto", *_backends.NAMES)
    add("--backend", choices=names, default="auto", metavar="NAME", help=", ".join(names))


def _add_reading(command: ArgumentParser) -> None:
    add: Any = command.add_argument_group("reading, where the file leaves a doubt").add_argument
    add(
        "--sheet",
        "--layer",
        "--array",
        dest="part",
        metavar="N",
        help="the name of the one to read",
    )
    add("--sep", type=_separator, help="the separator: a character, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , (the other groups digits)")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--skip-lines", type=_count, default=0, metavar="N", help="lines to ignore at the top")
    add("--skip-footer", type=_count, metavar="N", help="rows to ignore at the end, such as totals")
    add("--comments", action=BooleanOptionalAction, help="whether # starts a comment line")
    add("--no-quotes", action="store_true", help='read " as an ordinary character')
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")


def _add_neighbours(add: Any) -> None:
    add("--eps", type=_radius, help="the radius: 0.5, or 50m (default: suggested)")
    add("--min-samples", type=_count, metavar="M", help="neighbours of a core point (default: 5)")
    add("--columns", metavar="A,B", help="names, numbers from 1, or ranges such as 2-5")
    add("--latlon", action="store_true", help="the columns are latitude and longitude")
    add("--latitude", metavar="COLUMN", help="which of the two, if their names leave a doubt")
    add("--metric", help="any that DBSCAN takes (default: euclidean)")
    add("--p", type=float, help="the power of the minkowski metric")
    add("--boxsize", type=_lengths, metavar="L", help="a periodic box: 100, or 100,100,50")
    missing = "stop (default), or label incomplete rows noise"
    add("--missing", choices=("stop", "noise"), default="stop", metavar="RULE", help=missing)


def _add_cluster(command: ArgumentParser) -> None:
    command.usage = "gpudbscan cluster FILE... [--eps EPS] [-o OUT] [options]"
    command.description = _CLUSTER
    command.add_argument("files", nargs="+", metavar="FILE", type=_source, help=SUPPRESS)
    add: Any = command.add_argument
    _add_neighbours(add)
    add("--time", metavar="COLUMN", help="numbers or dates; neighbours are then also")
    add("--time-eps", type=_number_or_text, metavar="T", help="at most this far apart: 60, 30min")
    add("--time-format", metavar="FORMAT", help="for dates that are not ISO: %%d/%%m/%%Y")
    add("--weight", metavar="COLUMN", help="what each row counts toward --min-samples")
    add("--group", metavar="COLUMN", help="cluster the rows of each value on their own")
    add("--min-cluster-size", type=_number_or_text, metavar="N", help="smaller clusters are noise")
    add("--max-cluster-size", type=_number_or_text, metavar="N", help="larger clusters are noise")
    add(
        "--numbering",
        choices=NUMBERINGS,
        metavar="BY",
        help="row (default), or size: largest first",
    )
    add("--border", choices=BORDER_RULES, metavar="RULE", help=", ".join(BORDER_RULES))
    add("--hdbscan", action="store_true", help="for uneven density; needs no eps")
    _add_backend(add)
    add = command.add_argument_group("results").add_argument
    kinds = ".csv .parquet .geojson .gpkg .las .laz .ply, dir/"
    add("-o", "--output", metavar="OUT", default="-", help=kinds)
    add("--keep-columns", action="store_true", help="write the input's rows, with label added")
    add(
        "--summary",
        metavar="FILE",
        type=Path,
        help="a row for each cluster: .csv .parquet .geojson",
    )
    add("--plot", metavar="PNG", type=Path, help="save a picture of the clusters")
    add("--output-format", choices=_FORMATS, metavar="EXT", help="of the files in a folder OUT")
    _add_reading(command)


def _add_text(command: ArgumentParser) -> None:
    command.usage = "gpudbscan text [FILE] [-o OUT] [options]"
    add: Any = command.add_argument
    kinds = "a document a line, term counts, or a table"
    add("file", metavar="FILE", nargs="?", type=_source, help=kinds)
    meaning: Any = command.add_mutually_exclusive_group().add_argument
    meaning("--encoder", metavar="MODEL", help="a sentence-transformers model (default: words)")
    meaning("--embeddings", metavar="FILE", type=Path, help="a row a document: .npy .npz .parquet")
    add("--column", help="the column of a table that holds the documents")
    add("--format", choices=("lines", "counts"), help="text, or `term count ...` on each line")
    add("--terms", metavar="FILE", type=Path, help="the term for each id from 1, one a line")
    add("--truth", metavar="FILE", type=Path, help="known classes, one a line, to print NMI")
    add("--eps", type=float, help="a cosine distance (default: chosen by a score)")
    add("--min-samples", type=_count, metavar="M", help="documents (default: chosen by a score)")
    add("--n-clusters", type=_count, metavar="K", help="aim for this many clusters")
    noise = "nearest (default), cluster K+1, or keep as -1"
    add(
        "--noise",
        choices=("nearest", "cluster", "keep"),
        default="nearest",
        metavar="RULE",
        help=noise,
    )
    add("--seed", type=_count, default=0, help="for k-means and the samples (default: 0)")
    _add_backend(add)
    add = command.add_argument_group("results").add_argument
    add("-o", "--output", metavar="OUT", type=_target, help=".csv or .parquet (default: stdout)")
    add("--keep-columns", action="store_true", help="write the input's rows, with label added")
    add("--summary", metavar="FILE", type=Path, help="a row for each topic: .csv or .parquet")
    add("--plot", metavar="PNG", type=Path, help="save a picture of the topics")
    _add_reading(command)


def _add_verify(command: ArgumentParser) -> None:
    command.usage = "gpudbscan verify [FILE] [--require BACKEND] [options]"
    add: Any = command.add_argument
    add("file", metavar="FILE", nargs="?", type=_source, help="a table (default: hard cases)")
    add("--require", action="append", choices=_backends.NAMES, help="fail unless this backend ran")
    _add_neighbours(add)
    _add_reading(command)
    # It shares the reading of points with `cluster`, but not these options.
    unused = "weight group time time_eps time_format min_cluster_size max_cluster_size numbering"
    command.set_defaults(**dict.fromkeys([*unused.split(), "border", "hdbscan"]), backend="auto")


def parser() -> ArgumentParser:
    main = _Parser(prog="gpudbscan", description="Fast, exact DBSCAN on NumPy or CuPy.")
    main.add_argument("--version", action="version", version=f"gpudbscan {__version__}")
    commands = main.add_subparsers(dest="command", required=True)
    # Wide enough for each option and its help to share a line.
    style: Any = functools.partial(HelpFormatter, max_help_position=29)

    def command(name: str, job: str) -> ArgumentParser:
        return commands.add_parser(
            name, help=job, description=job, allow_abbrev=False, formatter_class=style
        )

    _add_cluster(command("cluster", "Label the rows of a table, a point cloud or a map layer."))
    _add_text(command("text", "Label documents by topic: clusters from 1."))
    add: Any = command("demo", "Cluster rings, moons and a million points.").add_argument
    add("--plot", nargs="?", const=Path(), type=Path, metavar="FOLDER", help="save the pictures")
    _add_backend(add)
    _add_verify(command("verify", "Check every backend and engine against the reference."))
    add = command("compile", "Compile the kernels for common input ahead of time.").add_argument
    add("--jobs", type=_count, metavar="N", help="processes (default: one for each core)")
    _add_backend(add)
    command("info", "Print versions, devices, and why a backend is unavailable.")
    return main
