"""Searches without a radius on untidy inputs, each beside its clean twin."""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import gpudbscan
from benchmarks.measure import best_time
from benchmarks.report import duration, table_head, table_line
from benchmarks.run import select

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]
_NEW_YORK, _BOSTON, _LOS_ANGELES, _SYDNEY = (40.7, -74), (42.4, -71.1), (34, -118.2), (-33.9, 151.2)


def _as_it_is(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return X


def _with(share: float, value: float, columns: slice = slice(None), spread: float = 0) -> Change:
    """Give a share of the rows one value, or nearly one, in some columns."""

    def change(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        X, rows = X.copy(), rng.random(len(X)) < share
        X[rows, columns] = value + spread * rng.normal(size=X[rows, columns].shape)
        return X

    return change


def _towns(*towns: tuple[float, float], then: Change = _as_it_is) -> Change:
    return lambda X, rng: then(rng.choice(towns, len(X)) + X[:, :2] / 200, rng)


def _fill_cells(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(X.shape) < 0.02, 1e20, X)


def _flag(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.c_[X[:, 1:] / np.ptp(X), rng.integers(2, size=len(X))]


def _around(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    directions = rng.normal(size=X.shape)
    return X + 4 * np.ptp(X) * directions / np.linalg.norm(directions, axis=1)[:, None]


class Case(NamedTuple):
    """How blobs become the untidy input, the clean one, and the new points of the untidy model."""

    untidy: Change = _as_it_is
    options: dict[str, Any] | None = None
    clean: Change = _as_it_is
    new: Change = _as_it_is
    #: If set, the clean twin is Euclidean, and the untidy input may take so many times as long.
    against_euclidean: float | None = None


def _cases(columns: int) -> dict[str, Case]:
    first, places, near = slice(1), {"metric": "latlon"}, _towns(_NEW_YORK, _BOSTON)
    weights = {"metric_params": {"w": np.linspace(1, 2, columns)}}
    correlated = {"metric": "mahalanobis", "metric_params": {"VI": np.eye(columns) + 1}}

    def power(p: float, **params: np.ndarray) -> dict[str, Any]:
        return {"metric": "minkowski", "metric_params": {"p": p, **params}}

    return {
        "continent": Case(_towns(_NEW_YORK, _LOS_ANGELES), places, near),
        "antipodes": Case(_towns(_NEW_YORK, _SYDNEY), places, near),
        "null-island": Case(_towns(_NEW_YORK, _BOSTON, then=_with(0.02, 0)), places, near),
        "new-far-places": Case(near, places, near, _towns(_SYDNEY)),
        "new-around": Case(new=_around),
        "new-9999": Case(new=_with(1, -9999, first)),
        "new-1e20": Case(new=_with(1, 1e20, first)),
        "p-1.5": Case(options=power(1.5), against_euclidean=8),
        "p-3": Case(options=power(3), against_euclidean=8),
        "chebyshev-flag": Case(_flag, {"metric": "chebyshev"}),
        "fill-rows": Case(_with(0.05, 1e20)),
        "fill-rows-p-3": Case(_with(0.05, 1e20), power(3)),
        "fill-cells": Case(_fill_cells),
        "fill-column": Case(_with(0.15, 1e20, first)),
        "fill-column-w": Case(_with(0.15, 1e20, first), weights),
        "fill-column-squared": Case(_with(0.15, 1e20, first), {"metric": "sqeuclidean"}),
        "fill-column-w-p-3": Case(_with(0.15, 1e20, first), power(3, **weights["metric_params"])),
        "fill-rows-mahalanobis": Case(_with(0.05, 1e20), correlated),
        "fill-cells-mahalanobis": Case(_fill_cells, correlated),
        "fill-column-mahalanobis": Case(_with(0.15, 1e20, first), correlated),
        "near-copies": Case(_with(0.2, 1, spread=1e-9)),
        "near-copies-cosine": Case(_with(0.2, 1, spread=1e-9), {"metric": "cosine"}),
        "near-copies-places": Case(
            _towns(_NEW_YORK, _BOSTON, then=_with(0.2, 41, spread=1e-9)), places, near
        ),
        "zeros-cosine": Case(_with(0.05, 0), {"metric": "cosine"}),
    }


def _times(
    X: np.ndarray, new: np.ndarray, options: dict[str, Any], calls: list[str], jobs: int | None
) -> list[float]:
    model = gpudbscan.HDBSCAN(25, 10, n_jobs=jobs, **options)
    radius = float(np.median(gpudbscan.k_distances(X, 10, **options))) or 1e-9
    flat = gpudbscan.DBSCAN(radius, n_jobs=jobs, **options).fit(X)
    model.fit(X)
    work = {
        "fit": lambda: model.fit(X),
        "k_distances": lambda: gpudbscan.k_distances(X, 10, n_jobs=jobs, **options),
        "suggest_eps": lambda: gpudbscan.suggest_eps(X, 10, n_jobs=jobs, **options),
        "predict": lambda: model.predict(new),
        "DBSCAN.predict": lambda: flat.predict(new),
    }
    return [
        best_time(work[call], time.process_time if jobs else time.perf_counter)[0] for call in calls
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, calls = (
        parser.add_argument,
        ["fit", "k_distances", "suggest_eps", "predict", "DBSCAN.predict"],
    )
    add("--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like 'fill-*'")
    add("--calls", nargs="+", default=calls, choices=calls)
    add("--rows", type=int, default=40_000)
    add("--columns", type=int, default=2)
    add("--one-thread", action="store_true", help="count the CPU time of one thread")


def main(options: argparse.Namespace) -> int:
    rng, cases = np.random.default_rng(0), _cases(options.columns)
    blobs = rng.choice(rng.uniform(-40, 40, (10, options.columns)), options.rows)
    blobs += rng.normal(size=blobs.shape)
    jobs = 1 if options.one_thread else None
    print(table_head("Row", *options.calls))
    for name in filter(select(options.only, list(cases)).__contains__, cases):
        case = cases[name]
        X, clean, metric = case.untidy(blobs, rng), case.clean(blobs, rng), case.options or {}
        untidy = _times(X, case.new(X, rng), metric, options.calls, jobs)
        usual = _times(clean, clean, {} if case.against_euclidean else metric, options.calls, jobs)
        most = case.against_euclidean or 3
        cells = (
            f"{duration(ours)}, {ours / twin:.1f}×" + " **missed**" * (ours > most * twin)
            for ours, twin in zip(untidy, usual, strict=True)
        )
        print(table_line([name, *cells]), flush=True)
    return 0
