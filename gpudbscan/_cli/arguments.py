"""The commands and their options."""

import codecs
import functools
import glob
import math
import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, HelpFormatter
from argparse import BooleanOptionalAction as OnOrOff
from argparse import _ArgumentGroup as _Group
from pathlib import Path
from typing import Any, NoReturn

from gpudbscan import __version__, _backends
from gpudbscan._algorithm.dbscan.borders import BORDER_RULES
from gpudbscan._algorithm.dbscan.numbering import NUMBERINGS
from gpudbscan._api.reading.units import in_metres

#: What a FILE of "-" becomes. It is recognised by identity, so a file may have the same name.
STDIN = Path("standard input")
_FORMATS = ("csv", "tsv", "parquet", "geojson", "gpkg", "las", "laz", "ply")
_LINE_KINDS = ("lines", "counts")
#: The commands share the code that looks at these options, so all have them, if only as None.
_SHARED = (
    *("weight", "group", "time", "time_eps", "time_format", "border", "numbering", "hdbscan"),
    *("min_samples", "min_cluster_size", "max_cluster_size", "n_clusters", "backend"),
    *("scores", "keep_columns", "drop", "summary", "plot"),
)
_CLUSTER = """Label rows: clusters from 0, noise -1. FILE: CSV, Excel, JSON, ARFF, Parquet,
NumPy, LAS, LAZ, PLY, PCD, .bin, a map layer, a folder, or - for stdin."""


class _Parser(ArgumentParser):
    """A parser whose errors take one line, like all others."""

    def add(self, usage: str, help: str, group: _Group | None = None, **details: Any) -> None:
        """Add an option as it is typed: "-o --output OUT". Without the capitals it is a switch."""
        flags = usage.split()
        kind: dict = {"metavar": flags.pop()} if flags[-1].isupper() else {"action": "store_true"}
        (group or self).add_argument(*flags, help=help, **kind | details)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse unknown arguments here, so that the error points to this command's help."""
        namespace, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return namespace, []

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _number_or_text(text: str) -> int | float | str:
    """Return an int or a float, or else the string itself for the library to read."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def _radius(text: str) -> float | str:
    """Return a number, or as they are "auto" and a length with a unit."""
    value = _number_or_text(text)
    if isinstance(value, str) and (text == "auto" or in_metres(text)):
        return text
    if isinstance(value, str) or not 0 < value < math.inf:
        raise ArgumentTypeError(
            f"{text!r} is not a positive number like 0.5, a length like 50m, or auto"
        )
    return float(value)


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


def _encoding(text: str) -> str | None:
    """Return the name as it is, for GDAL's sake, or None for any name of UTF-8."""
    try:
        "".encode(text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not an encoding, such as cp1252 or utf-16") from None
    return None if codecs.lookup(text).name in ("utf-8", "utf-8-sig") else text


def _sources(text: str) -> list[Path]:
    """Return the files that a name with * or ? stands for. Windows' shells expand neither."""
    if not {"*", "?"} & set(text) or os.path.lexists(text):
        return [STDIN if text == "-" else Path(text)]
    if not (names := glob.glob(text.replace("[", "[[]"))):
        raise ArgumentTypeError(f"no file matches {text}")
    return sorted(map(Path, names))


def _source(text: str) -> Path:
    first, *others = _sources(text)
    if others:
        raise ArgumentTypeError(f"{text} matches {len(others) + 1} files; name one")
    return first


def _target(text: str) -> Path | None:
    return None if text == "-" else Path(text)


def _add_backend(command: _Parser) -> None:
    names = ("auto", *_backends.NAMES)
    command.add("--backend NAME", ", ".join(names), choices=names, default="auto")


def _add_reading(command: _Parser) -> None:
    group = command.add_argument_group("reading (rarely needed; an error names the option)")
    add = functools.partial(command.add, group=group)
    add("--sheet --layer --array NAME", "which one to read, if the file has several", dest="part")
    add("--sep SEP", "the separator: a character, 'tab' or 'space'", type=_separator)
    add("--decimal MARK", "the decimal mark: . or ,", choices=(".", ","))
    add("--header", "whether the first row names the columns", action=OnOrOff)
    add("--skip-lines N", "lines to ignore at the top", type=_count, default=0)
    add("--skip-footer N", "rows to ignore at the end, such as totals", type=_count)
    add("--comments", "whether # starts a comment line", action=OnOrOff)
    add("--no-quotes", 'read " as an ordinary character')
    add("--encoding NAME", "such as cp1252 (default: utf-8)", type=_encoding)
    add("--bin-width N", "the floats in each point of a .bin file", type=_count)


def _add_neighbours(command: _Parser) -> None:
    command.add("--eps EPS", "DBSCAN's radius: 0.5, 50m, or auto to suggest one", type=_radius)
    command.add("--min-samples M", "points that make a core (default with --eps: 5)", type=_count)
    _add_distances(command)


def _add_distances(command: _Parser) -> None:
    add, rules = command.add, ("stop", "noise")
    add("--columns A,B", "what to measure: names, numbers from 1, or 2-5")
    add("--latlon", "the columns are latitude and longitude")
    add("--latitude COLUMN", "which of those two is the latitude")
    add("--metric NAME", "such as manhattan or cosine (default: euclidean)")
    add("--p P", "the power of the minkowski metric", type=float)
    add("--boxsize L", "a periodic box, as in 100 or 100,100,50", type=_lengths)
    add("--missing RULE", "at an incomplete row: stop (default), or noise", choices=rules)


def _add_cluster(command: _Parser) -> None:
    command.usage = "gpudbscan cluster FILE... [--eps EPS] [-o OUT] [options]"
    command.description = _CLUSTER
    command.add_argument("files", nargs="+", metavar="FILE", type=_sources, help=SUPPRESS)
    _add_neighbours(command)
    add = command.add
    add("--time COLUMN", "each row's time, as a number or a date")
    add("--time-eps T", "the most time between neighbours: 60, or 30min", type=_number_or_text)
    add("--time-format FORMAT", "for dates that are not ISO, as in %%d/%%m/%%Y")
    add("--weight COLUMN", "what each row counts toward --min-samples")
    add("--group COLUMN", "cluster the rows of each value on their own")
    add("--min-cluster-size N", "smaller clusters are noise", type=_number_or_text)
    add("--max-cluster-size N", "larger clusters are noise", type=_number_or_text)
    add("--numbering BY", "row (default), or size: largest cluster first", choices=NUMBERINGS)
    add("--border RULE", f"border points: {', '.join(BORDER_RULES)}", choices=BORDER_RULES)
    add("--hdbscan", "use HDBSCAN, even with a size limit")
    add("--n-clusters K", "find this many clusters, without --eps", type=_count)
    _add_backend(command)
    add("-o --output OUT", ".csv .parquet .geojson .gpkg .las .laz .ply, dir/", default="-")
    add("--keep-columns", "write the input's rows, with label added")
    add("--scores", "add HDBSCAN's probability and outlier_score")
    add("--summary FILE", "a row for each cluster: .csv .parquet .geojson", type=Path)
    add("--plot FILE", "a picture of the clusters: .png .svg .pdf", type=Path)
    add("--output-format EXT", "the format of the files in a folder OUT", choices=_FORMATS)
    _add_reading(command)


def _add_text(command: _Parser) -> None:
    command.usage = "gpudbscan text [FILE] [-o OUT] [options]"
    kinds = "one document per line, term counts, or a table"
    command.add_argument("file", metavar="FILE", nargs="?", type=_source, help=kinds)
    either = functools.partial(command.add, group=command.add_mutually_exclusive_group())
    either("--encoder MODEL", "a sentence-transformers model (default: words)")
    either("--embeddings FILE", "a row for each document: .npy .npz .parquet", type=Path)
    add, rules = command.add, ("nearest", "cluster", "keep")
    add("--column COLUMN", "the column of a table that holds the documents")
    add("--format KIND", "lines of text, or counts: term count term count", choices=_LINE_KINDS)
    add("--terms FILE", "the term for each id from 1, one per line", type=Path)
    add("--stop-words FILE", "more words to ignore, such as a company's name", type=Path)
    add("--truth FILE", "known classes, one per line, to print NMI", type=Path)
    add("--eps EPS", "a cosine distance (default: automatic)", type=float)
    add("--min-samples M", "documents that make a core (default: automatic)", type=_count)
    add("--n-clusters K", "aim for this many clusters", type=_count)
    noise = "nearest: join a topic (default); cluster: form one more; keep: stay -1"
    add("--noise RULE", noise, choices=rules, default="nearest")
    add("--seed SEED", "for k-means and sampling (default: 0)", type=_count, default=0)
    _add_backend(command)
    add = functools.partial(command.add, group=command.add_argument_group("results"))
    add("-o --output OUT", ".csv or .parquet (default: standard output)", type=_target)
    add("--keep-columns", "write the input's rows, with label added")
    add("--names", "add topic, the name of each row's topic")
    add("--summary FILE", "a row for each topic: .csv .parquet", type=Path)
    add("--plot FILE", "a picture of the topics: .png .svg .pdf", type=Path)
    _add_reading(command)


def _add_verify(command: _Parser) -> None:
    command.usage = "gpudbscan verify [FILE] [--require BACKEND] [options]"
    kinds = "any file that `cluster` reads (default: hard cases)"
    command.add_argument("file", metavar="FILE", nargs="?", type=_source, help=kinds)
    backends: dict = {"choices": _backends.NAMES, "action": "append", "default": []}
    command.add("--require BACKEND", "fail unless this one ran: numpy or cupy", **backends)
    _add_neighbours(command)
    _add_reading(command)


def _add_deduplicate(command: _Parser) -> None:
    command.usage = "gpudbscan deduplicate FILE --eps EPS [--drop] [-o OUT] [options]"
    command.add_argument("file", metavar="FILE", type=_source, help="any that `cluster` reads")
    add = command.add
    add("--eps EPS", "the largest distance between duplicates: 0.05, or 2m", type=_radius)
    add("--against FILE", "rows that come first, and all count as kept", type=_source)
    _add_distances(command)
    _add_backend(command)
    add("-o --output OUT", ".csv .parquet .geojson .gpkg .las .laz .ply", type=_target)
    add("--keep-columns", "write the input's rows, with keep and original added")
    add("--drop", "write only the rows to keep, with all their columns")
    _add_reading(command)


def parser() -> ArgumentParser:
    main = _Parser(prog="gpudbscan", description="Fast, exact DBSCAN on NumPy or CuPy.")
    main.add_argument("--version", action="version", version=f"gpudbscan {__version__}")
    main.set_defaults(**dict.fromkeys(_SHARED))
    commands = main.add_subparsers(dest="command", required=True)
    # Wide enough for each option and its help to share a line.
    style = functools.partial(HelpFormatter, max_help_position=29)

    def command(name: str, job: str) -> _Parser:
        return commands.add_parser(
            name, help=job, description=job, allow_abbrev=False, formatter_class=style
        )

    _add_cluster(command("cluster", "Label the rows of a table, a point cloud or a map layer."))
    _add_text(command("text", "Label documents by topic. Topics count from 1."))
    _add_deduplicate(command("deduplicate", "Mark or drop rows that are near an earlier kept one."))
    demo = command("demo", "Cluster rings, moons and a million points.")
    demo.add("--plot FOLDER", "save the pictures", nargs="?", const=Path(), type=Path)
    _add_backend(demo)
    _add_verify(command("verify", "Check every backend and engine against the reference."))
    compiler = command("compile", "Compile the kernels for common input ahead of time.")
    compiler.add("--jobs N", "processes (default: one for each core)", type=_count)
    _add_backend(compiler)
    command("info", "Print versions, devices, and why a backend is unavailable.")
    return main
