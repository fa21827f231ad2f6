"""The commands and their options."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from gpudbscan import __version__, _backends
from gpudbscan._algorithm.dbscan.borders import BORDER_RULES

_METRES = {"m": 1.0, "km": 1000.0, "ft": 0.3048, "mi": 1609.344}
#: What a FILE of "-" becomes. It is recognised by identity, so a file may have the same name.
STDIN = Path("standard input")


class Radius(NamedTuple):
    """The value of --eps, and whether it came with a unit of length."""

    value: float
    in_metres: bool


class _Parser(ArgumentParser):
    """A parser whose errors take one line, like all others."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _radius(text: str) -> Radius:
    number, *unit = re.split(f"({'|'.join(_METRES)})$", text.strip())
    try:
        value = float(number) * (_METRES[unit[0]] if unit else 1)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a positive number like 0.5, or 50m with --latlon")
    return Radius(value, bool(unit))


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


def _add_files(command: ArgumentParser, kinds: str) -> None:
    add = command.add_argument
    add("file", metavar="FILE", type=_source, help=f"{kinds}; text may be gzipped, or - for stdin")
    add("-o", "--output", metavar="OUT", type=_target, help="the CSV of labels (default: stdout)")


def _add_layout(command: ArgumentParser) -> None:
    add: Any = command.add_argument_group("reading, where the file leaves a doubt").add_argument
    add("--sep", type=_separator, help="the field separator: a character, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , (the other groups digits)")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--skip-lines", type=_count, default=0, metavar="N", help="lines to ignore at the top")
    add("--skip-footer", type=_count, metavar="N", help="rows to ignore at the end, such as totals")
    add("--comments", action=BooleanOptionalAction, help="whether # starts a comment line")
    add("--no-quotes", action="store_true", help='read " as an ordinary character')
    add("--encoding", default="utf-8", help="such as cp1252 (default: utf-8)")
    add("--array", metavar="NAME", help="the array to take from an .npz file")


def _add_points(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--eps", type=_radius, help="the radius of a neighbourhood (default: suggested)")
    add("--min-samples", type=_count, default=5, metavar="M", help="for a core point (default: 5)")
    add("--columns", metavar="A,B", help="names, numbers from 1, or ranges such as 2-5")
    add("--metric", help="any that DBSCAN takes (default: euclidean)")
    add("--p", type=float, help="the power of the minkowski metric")
    add("--latlon", action="store_true", help="latitude and longitude in degrees; eps as 50m, 2km")
    add("--latitude", metavar="COLUMN", help="with --latlon or haversine, if names leave a doubt")
    add("--missing", choices=("stop", "noise"), default="stop", help="rows with a missing value")


def parser() -> ArgumentParser:
    main = _Parser(prog="gpudbscan", description="Fast, exact DBSCAN on NumPy or CuPy.")
    main.add_argument("--version", action="version", version=f"gpudbscan {__version__}")
    commands = main.add_subparsers(dest="command", required=True)

    def command(name: str, job: str) -> ArgumentParser:
        return commands.add_parser(name, help=job, description=job, allow_abbrev=False)

    cluster = command("cluster", "Label the rows of a table: clusters from 0, and noise -1.")
    _add_files(cluster, "CSV, TSV, a whitespace table, Parquet, .npy or .npz")
    _add_points(cluster)
    add = cluster.add_argument
    add("--weight", metavar="COLUMN", help="what each row counts toward --min-samples")
    add("--group", metavar="COLUMN", help="cluster the rows of each value on their own")
    add("--border", choices=BORDER_RULES, default="first", help="the rule for border points")
    add("--plot", metavar="PNG", type=Path, help="save a picture of the clusters")

    text = command("text", "Label documents by topic: clusters from 1.")
    _add_files(text, "a document a line, term counts, or a table")
    add = text.add_argument
    add("--column", help="the column of a table that holds the documents")
    add("--format", choices=("lines", "counts"), help="text, or `term count ...` on each line")
    add("--terms", metavar="FILE", type=Path, help="the term for each id from 1, one a line")
    add("--truth", metavar="FILE", type=Path, help="known classes, one a line, to print NMI")
    add("--eps", type=float, default=None, help="a cosine distance (default: chosen by a score)")
    add("--min-samples", type=_count, metavar="M", help="documents (default: chosen by a score)")
    add("--n-clusters", type=_count, metavar="K", help="aim for this many clusters")
    noise = "noise joins the nearest cluster (the default), forms cluster K+1, or is kept as -1"
    add("--noise", choices=("nearest", "cluster", "keep"), default="nearest", help=noise)
    add("--seed", type=_count, default=0, help="for k-means and the samples (default: 0)")

    demo = command("demo", "Cluster rings, moons and a million points.")
    add = demo.add_argument
    add("--plot", nargs="?", const=Path(), type=Path, metavar="FOLDER", help="save the pictures")

    verify = command("verify", "Check every backend and engine against the reference.")
    add = verify.add_argument
    add("file", metavar="FILE", nargs="?", type=_source, help="a table (default: hard cases)")
    add("--require", action="append", choices=_backends.NAMES, help="fail unless this backend ran")
    _add_points(verify)

    command("info", "Print versions, devices, and why a backend is unavailable.")
    for fitting in cluster, text, demo:
        fitting.add_argument("--backend", choices=("auto", *_backends.NAMES), default="auto")
    for reading in cluster, text, verify:
        _add_layout(reading)
    return main
