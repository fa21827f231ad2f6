"""Count what public calls ask of a GPU: launches, waits, copies, instructions and compilations.

The calls run on the tests' simulated device, so no card is needed and nothing here is a time on
one. Launches include CuPy's own kernels, but not its calls of Thrust, CUB and cuBLAS. Each call is
counted the second time that it is made.
"""

import argparse
import multiprocessing
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

import gpudbscan
from benchmarks.limits import Limit
from benchmarks.report import LIMITS_HEAD, limit_line, table_head, table_line
from benchmarks.run import select
from gpudbscan._backends import Array, to_current_device, to_host
from tests import simulator
from tests.simulator.events import Events, events_of

Call = Callable[[], object]
#: A periodic box is compared with an open one on this many times the rows of the other calls.
_MORE_ROWS_IN_A_BOX = 125


class Row(NamedTuple):
    """A function of the number of rows that makes a call, and the most that each figure may be."""

    prepare: Callable[[int], Call]
    limits: dict[str, float]
    #: If given, the limits are multiples of the figures of this call.
    baseline: Callable[[int], Call] | None = None


def _blobs(rows: int, columns: int, clusters: int = 20) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(clusters, columns)) * 8, rng.integers(clusters, size=rows)
    X = centres[labels] + rng.normal(size=(rows, columns))
    return to_current_device(X.astype(np.float32)), to_current_device(labels)


def _fit(
    model: gpudbscan.DBSCAN | gpudbscan.HDBSCAN, columns: int, rows: int, clusters: int = 20
) -> Call:
    return partial(model.fit, _blobs(rows, columns, clusters)[0])


def _topics(rows: int) -> Call:
    return partial(
        gpudbscan.TextClusterer(backend="cupy").fit, embeddings=to_host(_blobs(rows, 96)[0])
    )


def _summary(columns: int, rows: int) -> Call:
    return partial(gpudbscan.summarize, *_blobs(rows, columns))


def _dbcv(rows: int, clusters: int) -> Call:
    return partial(gpudbscan.dbcv, *_blobs(rows, 8, clusters))


def _box(rows: int, periodic: bool) -> Call:
    rows *= _MORE_ROWS_IN_A_BOX
    X = to_current_device(np.random.default_rng(0).random((rows, 3), np.float32))
    eps = 0.7 / rows ** (1 / 3)
    return partial(gpudbscan.dbscan, X, eps, min_samples=2, boxsize=1 if periodic else None)


def _groups(rows: int) -> Call:
    X, groups = _blobs(rows, 2)
    return partial(gpudbscan.dbscan_batch, X, 0.2, groups=groups)


_HDBSCAN = {"launches": 160, "waits": 20, "compilations": 45, "seconds to compile": 4.0}
#: Room for the samples that guide a fit. The groups alone would be twice as much.
_ON_DEVICE = {"KB downloaded": 80.0}
_MEDOIDS = partial(_fit, gpudbscan.HDBSCAN(25, store_centers="medoid"), 8)
ROWS = {
    "dbscan-2d": Row(partial(_fit, gpudbscan.DBSCAN(0.14), 2), {}),
    "dbscan-16d": Row(partial(_fit, gpudbscan.DBSCAN(3.0), 16), {}),
    "hdbscan-2d": Row(partial(_fit, gpudbscan.HDBSCAN(), 2), _HDBSCAN),
    "hdbscan-8d": Row(partial(_fit, gpudbscan.HDBSCAN(), 8), _HDBSCAN),
    "topics": Row(_topics, {"launches": 400, "waits": 40, "seconds to compile": 8}),
    "summarize-2d": Row(partial(_summary, 2), {"longest warp": 30_000}),
    "summarize-16d": Row(partial(_summary, 16), {"longest warp": 30_000}),
    # Ten times the clusters of their baselines.
    "medoids": Row(partial(_MEDOIDS, clusters=100), {"waits": 1}, partial(_MEDOIDS, clusters=10)),
    "dbcv": Row(partial(_dbcv, clusters=100), {"waits": 1}, partial(_dbcv, clusters=10)),
    "periodic": Row(
        partial(_box, periodic=True), {"longest warp": 3}, partial(_box, periodic=False)
    ),
    "groups": Row(_groups, _ON_DEVICE),
    "mahalanobis": Row(partial(_fit, gpudbscan.DBSCAN(0.1, metric="mahalanobis"), 4), _ON_DEVICE),
}
_COUNTED = "launches", "library calls", "waits", "KB downloaded", "longest warp"
_COMPILED = "compilations", "seconds to compile"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like '*-2d'")
    add("--rows", type=int, default=20_000, help="the size of the input; targets are for 20,000")
    add("--compile", action="store_true", help="also count a first call's compilations")
    add("-v", "--verbose", action="store_true", help="name the lines that ask for the most")


def _second_call(call: Call) -> Events:
    call()
    return events_of(call)


def _first_call(name: str, rows: int) -> Events:
    """In a new process, make a call that finds no kernel in a cache."""
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    simulator.settings.makes_machine_code = True
    simulator.plug_in()
    return Events(events_of(ROWS[name].prepare(rows)).of("compile"))


def _figures(events: Events) -> dict[str, float]:
    values = (
        events.launches,
        len(events.of("library")),
        events.waits,
        events.downloaded_bytes / 1000,
        events.longest_warp,
    )
    figures = dict(zip(_COUNTED, values, strict=True))
    if compiled := events.of("compile"):
        figures |= zip(_COMPILED, (len(compiled), events.total("seconds", "compile")), strict=True)
    return figures


def _details(name: str, events: Events) -> Iterator[str]:
    yield f"\n{name}:"
    for kind in "launch", "wait":
        lines = Counter(event.line for event in events.of(kind)).most_common(40)
        yield f"- {kind}: " + ", ".join(f"{line} ×{count}" for line, count in lines)
    for field, most in ("longest_warp", 5), ("seconds", 15):
        for event in sorted(events, key=lambda event: -getattr(event, field))[:most]:
            if value := getattr(event, field):
                yield f"- {field} {round(value, 2):,}: {event.name[:60]} at {event.line}"


def main(options: argparse.Namespace) -> int:
    if reason := simulator.why_missing():
        print(f"Nothing was counted: {reason}")
        return 0
    simulator.plug_in()
    chosen, limits = select(options.only, list(ROWS)), []
    details: list[str] = []
    print(table_head("Call", *(title[0].upper() + title[1:] for title in _COUNTED + _COMPILED)))
    for name in filter(chosen.__contains__, ROWS):
        row = ROWS[name]
        events = _second_call(row.prepare(options.rows))
        if options.compile:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                events += process.submit(_first_call, name, options.rows).result()
        figures = _figures(events)
        cells = (f"{round(figures[k], 1):,}" if k in figures else "" for k in _COUNTED + _COMPILED)
        print(table_line([name, *cells]), flush=True)
        baseline = _figures(_second_call(row.baseline(options.rows))) if row.baseline else {}
        limits += [
            Limit(
                f"{name}: {what}", figures[what] / baseline.get(what, 1), most, "×" * bool(baseline)
            )
            for what, most in row.limits.items()
            if what in figures
        ]
        details += _details(name, events) if options.verbose else []
    print("", LIMITS_HEAD, *map(limit_line, limits), *details, sep="\n")
    return 0
