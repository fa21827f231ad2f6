"""Time each feature through each interface, on irregular inputs, small and large.

A cell is the time of one interface over that of `DBSCAN.fit` doing the same work: one fit, a loop
over four sets, or three fits for a sweep. The command runs in this process, from .npy to Parquet,
so its start-up is left out. All labels are compared with the estimator's.
"""

import argparse
import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd

import gpudbscan
import gpudbscan.dask
from benchmarks import inputs
from benchmarks.measure import best_time
from benchmarks.report import duration, table_head, table_line
from benchmarks.run import select
from gpudbscan._cli import main as command_line

SMALL_ROWS, NEIGHBOURS, PARTS = 3000, 15, 4
SWEPT = np.array([0.8, 1, 1.2])


class Job(NamedTuple):
    """Rows, the keywords of `DBSCAN`, and those of `fit`, which hold a value for each row."""

    X: np.ndarray
    eps: float
    options: dict[str, Any]
    by_row: dict[str, Any]

    def fit(self, rows: Any = slice(None), eps: float | None = None) -> np.ndarray:
        model = gpudbscan.DBSCAN(eps or self.eps, **self.options)
        by_row = {name: values[rows] for name, values in self.by_row.items()}
        return model.fit_predict(self.X[rows], **by_row)


def _job(X: np.ndarray, by_row: Any = None, **options: Any) -> Job:
    eps = inputs.radius_holding(X, NEIGHBOURS, options.get("metric", "euclidean"))
    return Job(X, eps, options, by_row or {})


def _on_the_earth(n: int) -> Job:
    job = _job(inputs.roads(n))
    return Job(job.X / 100 + [48, 2], job.eps * 1000, {"metric": "latlon"}, {})


def _uneven(n: int) -> np.ndarray:
    return np.random.default_rng(0).lognormal(size=n)


#: Each feature's input for a number of rows, and the number of rows of its large form.
FEATURES: dict[str, tuple[Callable[[int], Job], int]] = {
    "roads": (lambda n: _job(inputs.roads(n)), 10**6),
    "latlon": (_on_the_earth, 10**6),
    "weights": (lambda n: _job(inputs.roads(n), {"sample_weight": _uneven(n)}), 10**6),
    "times": (lambda n: _job(inputs.roads(n), {"times": _uneven(n)}, time_eps=1), 10**6),
    "size-limits": (lambda n: _job(inputs.roads(n), min_cluster_size=20, numbering="size"), 10**6),
    "nearest-border": (lambda n: _job(inputs.roads(n), border="nearest"), 10**6),
    "periodic-3d": (lambda n: _job(inputs.long_tails(n, 3) % 100, boxsize=100), 500_000),
    "manhattan-3d": (lambda n: _job(inputs.long_tails(n, 3), metric="manhattan"), 500_000),
    "mixed-11d": (lambda n: _job(inputs.mixed_table(n)), 100_000),
    "cosine-768d": (lambda n: _job(inputs.low_rank(n, 768), metric="cosine"), 20_000),
}
INTERFACES = ("function", "data frame", "batch", "sweep", "Dask", "command")


def _command(job: Job, folder: Path) -> Callable[[], np.ndarray] | None:
    if job.by_row:  # Weights and times are columns of a table, which the `files` suite covers.
        return None
    source, target = folder / "points.npy", folder / "labels.parquet"
    np.save(source, job.X)
    options = {"eps": job.eps, **job.options}
    if options.get("metric") == "latlon":
        options |= {"eps": f"{job.eps}m", "latitude": 1}
    line = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    def run() -> np.ndarray:
        target.unlink(missing_ok=True)
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            command_line(["cluster", str(source), "-o", str(target), *line])
        return pd.read_parquet(target)["label"].to_numpy()

    return run


def _calls(job: Job, folder: Path) -> Iterator[tuple[Any, Callable[[], Any]]]:
    """Yield the call of each of `INTERFACES`, and the estimator's calls for the same labels."""
    X, eps, keywords = job.X, job.eps, job.options | job.by_row
    frame = pd.DataFrame(X, columns=["lat", "lon"] if X.shape[1] == 2 else None)
    part_rows = len(X) // PARTS
    parts = [slice(start, start + part_rows) for start in range(0, len(X), part_rows)]
    groups = np.arange(len(X)) // part_rows
    chunked = da.from_array(X, (part_rows, -1))
    yield lambda: gpudbscan.dbscan(X, eps, **keywords)[1], job.fit
    yield lambda: gpudbscan.dbscan(frame, eps, **keywords)[1], job.fit
    yield (
        lambda: gpudbscan.dbscan_batch(X, eps, groups=groups, **keywords),
        lambda: np.concatenate([*map(job.fit, parts)]),
    )
    yield (
        lambda: gpudbscan.dbscan_sweep(X, eps * SWEPT, **keywords),
        lambda: [job.fit(eps=radius) for radius in eps * SWEPT],
    )
    yield lambda: gpudbscan.dask.dbscan(chunked, eps, **keywords)[1].compute(), job.fit
    yield _command(job, folder), job.fit


def _ratio(call: Any, fits: Callable[[], Any]) -> str:
    if call is None:
        return ""
    (seconds, found), (usual, expected) = best_time(call), best_time(fits)
    return f"{seconds / usual:.2g}" if np.array_equal(found, expected) else "WRONG"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", default=["*"], help="features, or patterns")


def main(options: argparse.Namespace) -> int:
    chosen, failed = select(options.only, list(FEATURES)), False
    print(table_head("Feature", "Rows", "Estimator", *INTERFACES))
    for name in filter(chosen.__contains__, FEATURES):
        make, large_rows = FEATURES[name]
        for job in map(make, (SMALL_ROWS, large_rows)):
            with tempfile.TemporaryDirectory() as folder:
                ratios = [_ratio(*calls) for calls in _calls(job, Path(folder))]
            failed |= "WRONG" in ratios
            cells = name, f"{len(job.X):,}", duration(best_time(job.fit)[0]), *ratios
            print(table_line(cells), flush=True)
    return int(failed)
