"""Time the command line's reading and writing, beside the format's own library doing only that.

Clustering is left out: all rows are given labels that are made beforehand. The start-up row runs
the whole command on a small CSV in a new process, with compiled kernels in the cache.
"""

import argparse
import contextlib
import functools
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.run import select

_REPEATS = 4


class FileRow(NamedTuple):
    """A kind of file, and the library alone reading it and writing what the command writes."""

    rows: int
    ending: str
    save: Callable[[Path, int], None]
    peer: str
    run_peer: Callable[[Path, Path, np.ndarray], None]
    options: tuple[str, ...] = ()


def _save_scan(path: Path, rows: int) -> None:
    import laspy

    rng, header = np.random.default_rng(0), laspy.LasHeader(version="1.4", point_format=6)
    scan = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(rows, header=header))
    scan.X, scan.Y, scan.Z = np.cumsum(rng.integers(-50, 51, (3, rows), np.int32), axis=1)
    scan.intensity, scan.gps_time = rng.integers(0, 4096, rows), np.arange(rows) * 1e-5
    scan.return_number = rng.integers(1, 4, rows)
    scan.write(path)


def _copy_scan(source: Path, target: Path, labels: np.ndarray) -> None:
    """Copy a scan. The command does more: it also unpacks the coordinates and adds labels."""
    import laspy

    laspy.read(source).write(target)


def _table(rows: int, name: str | None) -> Any:
    """Return two columns of random floats, and with a pattern for names, an id and a name too."""
    import polars as pl

    frame = pl.DataFrame(np.random.default_rng(0).random((rows, 2)), ["x", "y"])
    return frame.with_row_index("id").with_columns(name=pl.format(name, "id")) if name else frame


def _copy_table(
    source: Path, target: Path, labels: np.ndarray, keep_columns: bool = False, **dialect: Any
) -> None:
    import polars as pl

    frame = pl.read_csv(source, **dialect).with_columns(label=labels)
    (frame if keep_columns else frame.select("label")).write_csv(target)


def _csv_row(name: str | None = None, keep_columns: bool = False, **dialect: Any) -> FileRow:
    def save(path: Path, rows: int) -> None:
        _table(rows, name).write_csv(path, **dialect)

    copy = functools.partial(_copy_table, keep_columns=keep_columns, **dialect)
    options = ("--keep-columns",) if keep_columns else ()
    return FileRow(5_000_000, ".csv", save, "Polars", copy, options)


def _untidy_row() -> FileRow:
    """Return a table with quoted names, and a comment halfway down."""

    def save(path: Path, rows: int) -> None:
        lines = _table(rows, "site, {}").write_csv().splitlines(keepends=True)
        lines.insert(rows // 2, "# a comment\n")
        path.write_text("".join(lines))

    copy = functools.partial(_copy_table, comment_prefix="#")
    return FileRow(500_000, ".csv", save, "Polars", copy)


ROWS = {
    "las": FileRow(10_000_000, ".las", _save_scan, "laspy", _copy_scan),
    "laz": FileRow(10_000_000, ".laz", _save_scan, "laspy", _copy_scan),
    "csv": _csv_row(),
    "csv-with-names": _csv_row("site {}"),
    "csv-decimal-commas": _csv_row(separator=";", decimal_comma=True),
    "csv-keep-columns": _csv_row("site {}", keep_columns=True),
    "csv-untidy": _untidy_row(),
}
START_UP = "start-up"


def _read_and_write(source: Path, target: Path, labels: np.ndarray, options: Any) -> None:
    from gpudbscan._cli import arguments, points
    from gpudbscan._cli.formats import writers

    args = arguments.parser().parse_args(["cluster", str(source), *options])
    with contextlib.redirect_stderr(io.StringIO()):
        writers.prepare(points.Points(source, args, target).rows, target)(label=labels)


def _best_seconds(functions: list[Callable[[], Any]], output: Path) -> list[float]:
    """Time some functions in turn, so that a slow spell of the machine falls on all of them."""
    seconds = np.empty((_REPEATS, len(functions)))
    for repeat, k in np.ndindex(seconds.shape):
        output.unlink(missing_ok=True)
        start = time.perf_counter()
        functions[k]()
        seconds[repeat, k] = time.perf_counter() - start
    return seconds.min(axis=0).tolist()


def _time_file(row: FileRow, folder: Path, scale: float) -> tuple[int, list[float]]:
    source, target = folder / f"in{row.ending}", folder / f"out{row.ending}"
    row.save(source, rows := round(row.rows * scale))
    labels = np.random.default_rng(0).integers(-1, 1000, rows)
    ours = functools.partial(_read_and_write, source, target, labels, row.options)
    return rows, _best_seconds([ours, lambda: row.run_peer(source, target, labels)], target)


def _time_start_up(folder: Path, checkouts: list[Path]) -> list[float]:
    np.savetxt(source := folder / "in.csv", np.random.default_rng(0).random((1000, 2)), "%.6f", ",")
    line = [sys.executable, "-m", "gpudbscan", "cluster", source, "--eps", "0.03", "-o", "out.csv"]

    def runs() -> Iterator[Callable[[], Any]]:
        for checkout in checkouts:
            paths = os.environ | {"PYTHONPATH": str(checkout.resolve())}
            yield functools.partial(
                subprocess.run, line, cwd=folder, env=paths, check=True, capture_output=True
            )

    return _best_seconds(list(runs()), folder / "out.csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like 'csv*'")
    add("--scale", type=float, default=1, help="the share of each file's rows to use")
    add("--against", type=Path, metavar="FOLDER", help="another checkout, to compare start-up with")


def main(options: argparse.Namespace) -> int:
    print("| File | Rows | gpudbscan | Beside | Ratio |\n|---|---|---|---|---|")
    chosen = select(options.only, [*ROWS, START_UP])
    for name in filter(chosen.__contains__, [*ROWS, START_UP]):
        with tempfile.TemporaryDirectory() as folder:
            if name == START_UP:
                checkouts = [Path(__file__).parents[1], *filter(None, [options.against])]
                rows, seconds, peer = 1000, _time_start_up(Path(folder), checkouts), options.against
            else:
                rows, seconds = _time_file(ROWS[name], Path(folder), options.scale)
                peer = ROWS[name].peer
        ours, *theirs = seconds
        beside = f"{peer} {theirs[0]:.3f} s | {ours / theirs[0]:.2f}" if theirs else "|"
        print(f"| {name} | {rows:,} | {ours:.3f} s | {beside} |", flush=True)
    return 0
