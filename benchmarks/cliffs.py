"""Untidy inputs beside their clean twins: fill values, far groups, odd weights, periodic boxes."""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.case import Problem
from benchmarks.check import WrongAnswer, check
from benchmarks.contenders import gpudbscan_call
from benchmarks.measure import best_time
from benchmarks.report import duration, table_head, table_line
from benchmarks.run import select

MOST_RATIO = 3
ROWS = {2: 400_000, 3: 300_000, 8: 60_000, 64: 15_000}
#: For each dtype, its unit of length and its fill value.
DTYPES = {"float32": (1, 1e20), "float64": (1, 1e20), "int64": (10**6, -(2**63))}
Twins = tuple[Problem, Problem]


@cache
def _clean(columns: int, dtype: str, shape: str) -> Problem:
    """Uniform points with about 10 neighbours each, or blobs that are far denser."""
    n = ROWS[columns]
    if shape == "uniform" and columns < 64:
        X, neighbours = inputs.uniform(n, columns), 10
    else:
        X = inputs.blobs(n, columns, np.float64)
        neighbours = 10 if shape == "uniform" else n // 200
    X = ((X - X.min(axis=0)) * DTYPES[dtype][0]).astype(dtype)
    return Problem("function", X, inputs.radius_holding(X, neighbours), {"min_samples": 5}, None)


def _changed_rows(change: Callable[[np.ndarray, Any, Any], None]) -> Callable[[int, str], Twins]:
    def make(columns: int, dtype: str) -> Twins:
        clean = _clean(columns, dtype, "uniform")
        X = clean.X.copy()
        change(X, np.random.default_rng(1), DTYPES[dtype][1])
        # The check must subtract: matrix products are not sound beside fill values.
        return clean._replace(X=X, params=clean.params | {"algorithm": "kd_tree"}), clean

    return make


def _fill_column(X: np.ndarray, rng: Any, fill: Any) -> None:
    X[rng.random(len(X)) < 0.15, 0] = fill


def _fill_cells(X: np.ndarray, rng: Any, fill: Any) -> None:
    X[rng.random(X.shape) < 0.02] = fill


def _far_group(X: np.ndarray, rng: Any, fill: Any) -> None:
    rows = rng.random(len(X)) < 0.004
    X[rows] = X[rows] / 2 + 100 * X.max()


def _far_half(X: np.ndarray, rng: Any, fill: Any) -> None:
    X[X[:, 0] > np.median(X[:, 0])] += 1000 * X.max()


def _outliers(X: np.ndarray, rng: Any, fill: Any) -> None:
    rows = rng.random(len(X)) < 0.01
    X[rows] = X[rows] * rng.uniform(-1e6, 1e6, X[rows].shape)


def _duplicates(X: np.ndarray, rng: Any, fill: Any) -> None:
    X[len(X) // 2 :] = X[rng.zipf(1.5, len(X) // 2) % 1000]


def _weighted(weights: Callable[[Any, int], np.ndarray]) -> Callable[[int, str], Twins]:
    def make(columns: int, dtype: str) -> Twins:
        dense = _clean(columns, dtype, "blobs")
        odd = weights(np.random.default_rng(1), len(dense.X))
        return dense._replace(weights=odd), dense._replace(weights=np.ones(len(odd)))

    return make


def _many_samples(columns: int, dtype: str) -> Twins:
    dense = _clean(columns, dtype, "blobs")
    many = dense._replace(params={"min_samples": len(dense.X) // 200})
    return many, dense._replace(weights=np.ones(len(dense.X)))


def _periodic(columns: int, dtype: str) -> Twins:
    clean = _clean(columns, dtype, "uniform")
    return clean._replace(params=clean.params | {"boxsize": float(clean.X.max()) * 1.00001}), clean


KINDS: dict[str, Callable[[int, str], Twins]] = {
    "fill-column": _changed_rows(_fill_column),
    "fill-cells": _changed_rows(_fill_cells),
    "far-group": _changed_rows(_far_group),
    "far-half": _changed_rows(_far_half),
    "outliers": _changed_rows(_outliers),
    "duplicates": _changed_rows(_duplicates),
    "uneven-weights": _weighted(lambda rng, n: rng.integers(1, 17, n) / 8),
    "zero-weights": _weighted(lambda rng, n: (rng.random(n) < 500 / n) * 1.0),
    "tiny-weights": _weighted(lambda rng, n: np.full(n, 2.0 ** -round(np.log2(n / 1000)))),
    "negative-weights": _weighted(lambda rng, n: np.where(rng.random(n) < 0.05, -1.0, 1.0)),
    "min_samples": _many_samples,
    "periodic": _periodic,
}


def _time(problem: Problem, clock: Callable[[], float], jobs: int | None) -> tuple[float, Any]:
    threads = problem._replace(params=problem.params | {"n_jobs": jobs})
    return best_time(gpudbscan_call(threads, "numpy"), clock)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", default=["*"], help="rows, like 'fill-*-2d-int64'")
    parser.add_argument(
        "--one-thread", action="store_true", help="count the CPU time of one thread"
    )
    parser.add_argument(
        "--check-seconds", type=float, default=0.2, help="time for checking each answer"
    )


def main(options: argparse.Namespace) -> int:
    rows = {f"{k}-{d}d-{t}": (k, d, t) for d, t, k in itertools.product(ROWS, DTYPES, KINDS)}
    chosen, failed = select(options.only, list(rows)), False
    clock, jobs = (time.process_time, 1) if options.one_thread else (time.perf_counter, None)
    print(table_head("Row", "Untidy", "Clean", "Ratio", "Checked"))
    for name in filter(chosen.__contains__, rows):
        kind, columns, dtype = rows[name]
        untidy, clean = KINDS[kind](columns, dtype)
        (seconds, output), (usual, _) = _time(untidy, clock, jobs), _time(clean, clock, jobs)
        try:
            checked = (
                check(untidy, output, None, options.check_seconds) if options.check_seconds else ""
            )
        except WrongAnswer as fault:
            checked, failed = f"WRONG: {fault}", True
        ratio = f"{seconds / usual:.2f}" + " **missed**" * (seconds > MOST_RATIO * usual)
        print(table_line([name, duration(seconds), duration(usual), ratio, checked]), flush=True)
    return int(failed)
