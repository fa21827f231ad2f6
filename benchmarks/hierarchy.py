"""Time HDBSCAN, its soft membership, spanning_tree and k_distances beside their peers.

Each contender runs in a process of its own, on all cores. A peer that is not installed is left out.
The trees' weights and the distances are checked.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks import inputs, machine, report
from benchmarks.measure import in_own_process
from benchmarks.run import Row, select

MIN_CLUSTER_SIZE, MIN_SAMPLES = 25, 10
_WARM_UP_ROWS = 9000
Contender = Callable[[np.ndarray], np.ndarray]


def gaussian(n: int, d: int, dtype: Any = np.float64) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n, d)).astype(dtype)


def noisy_blobs(n: int, d: int) -> np.ndarray:
    """Float32 rows: 20 Gaussians, and a tenth spread evenly over their box."""
    X = inputs.blobs(n, d)
    X[::10] = np.random.default_rng(0).uniform(X.min(0), X.max(0), X[::10].shape)
    return X


class Input(NamedTuple):
    """Float64 rows, and the targets for a whole fit and for the tree: ratios, or else seconds."""

    make: Callable[[], np.ndarray]
    fit_ratio: float | None = None
    tree_ratio: float | None = None
    seconds: float | None = None


INPUTS = {
    "gaussian-2d": Input(partial(gaussian, 1_000_000, 2), 8, 3),
    "lidar": Input(lambda: inputs.lidar().astype(np.float64), 10, 3),
    "gaussian-5d": Input(partial(gaussian, 200_000, 5), 10, 5),
    "blobs-16d": Input(partial(inputs.blobs, 50_000, 16, np.float64), 6, 6),
    "embeddings": Input(lambda: normalize(inputs.embeddings()[:20_000].astype(float)), seconds=3),
}


def _labels(module: str, min_samples: int, X: np.ndarray, **options: Any) -> np.ndarray:
    kind = import_module(module).HDBSCAN
    model = kind(min_cluster_size=MIN_CLUSTER_SIZE, min_samples=min_samples, **options)
    return np.asarray(model.fit_predict(X))


def _plscan(X: np.ndarray) -> np.ndarray:
    return import_module("fast_plscan").PLSCAN(min_samples=MIN_SAMPLES - 1).fit_predict(X)


def _many_clusters() -> np.ndarray:
    return inputs.blobs(10_000, 5, np.float64, centres=200, spread=0.3)


@cache
def _fitted(module: str, min_samples: int, **options: Any) -> Any:
    """A model of `_many_clusters`. It is fitted in the warm-up, and so is not timed."""
    kind = import_module(module).HDBSCAN
    return kind(MIN_CLUSTER_SIZE, min_samples, **options).fit(_many_clusters())


def _our_membership(X: np.ndarray) -> np.ndarray:
    return _fitted("gpudbscan", MIN_SAMPLES, backend="numpy").predict_proba(X).argmax(axis=1)


def _hdbscan_membership(X: np.ndarray) -> np.ndarray:
    """That package's own way to get the matrix of the fitted rows."""
    model = _fitted("hdbscan", MIN_SAMPLES - 1, prediction_data=True)
    return import_module("hdbscan").all_points_membership_vectors(model).argmax(axis=1)


def _our_weights(X: np.ndarray) -> np.ndarray:
    return import_module("gpudbscan").spanning_tree(X, MIN_SAMPLES, backend="numpy")[1]


def _quitefastmst(X: np.ndarray) -> np.ndarray:
    return import_module("quitefastmst").mst_euclid(X, M=MIN_SAMPLES - 1)[0]


def _our_k_distances(X: np.ndarray) -> np.ndarray:
    return import_module("gpudbscan").k_distances(X, MIN_SAMPLES, backend="numpy")


def _scipy_k_distances(X: np.ndarray) -> np.ndarray:
    return import_module("scipy.spatial").KDTree(X).query(X, [MIN_SAMPLES], workers=-1)[0][:, 0]


#: By job and then by module, the faster peers first. Some do not count the point itself.
CONTENDERS: dict[str, dict[str, Contender]] = {
    "fit": {
        "gpudbscan": partial(_labels, "gpudbscan", MIN_SAMPLES, backend="numpy"),
        "hdbscan_rs": partial(_labels, "hdbscan_rs", MIN_SAMPLES),
        "fast_plscan": _plscan,
        "fast_hdbscan": partial(_labels, "fast_hdbscan", MIN_SAMPLES - 1),
        "hdbscan": partial(_labels, "hdbscan", MIN_SAMPLES - 1, core_dist_n_jobs=-1),
        "sklearn": partial(_labels, "sklearn.cluster", MIN_SAMPLES, n_jobs=-1, copy=True),
    },
    "predict_proba": {"gpudbscan": _our_membership, "hdbscan": _hdbscan_membership},
    "tree": {"gpudbscan": _our_weights, "quitefastmst": _quitefastmst},
    "k_distances": {"gpudbscan": _our_k_distances, "scipy": _scipy_k_distances},
}


def _work(pipe: Connection, job: str, name: str, X: np.ndarray) -> None:
    """Send None after the warm-up, and then the time and the output of each call."""
    contender = CONTENDERS[job][name]
    contender(X[: _WARM_UP_ROWS if name == "gpudbscan" else 1000])
    pipe.send(None)
    while True:
        start = time.perf_counter()
        output = contender(X)
        pipe.send((time.perf_counter() - start, output))


def _best_time(job: str, name: str, X: np.ndarray, limit: float) -> tuple[float, Any]:
    """Return the best of up to five calls, or `limit` and no output if the first takes longer."""
    times: list[float] = []
    output = None
    with in_own_process(_work, job, name, X) as (_, pipe):
        pipe.recv()
        while len(times) < 5 and (sum(times) < 2 or (name == "gpudbscan" and len(times) < 2)):
            if not pipe.poll(limit):
                break
            seconds, output = pipe.recv()
            times.append(seconds)
    return min(times, default=limit), output


def _measure(row: Row, job: str, X: np.ndarray, peers: list[str]) -> None:
    """Fill in a row. A peer is stopped once it cannot be the fastest, or is clearly too slow."""
    ours, output = _best_time(job, "gpudbscan", X, 120)
    row.shape, row.seconds, row.failed = X.shape, ours, output is None
    gives_labels = job in ("fit", "predict_proba")
    row.clusters = int(output.max()) + 1 if gives_labels and not row.failed else None
    limit = min(1 + 4 * (row.target or 2) * ours, 8 if row.target else 4)
    for name in peers:
        if not find_spec(name):
            row.notes.append(f"{name} is not installed")
            continue
        try:
            seconds, theirs = _best_time(job, name, X, limit)
        except EOFError:
            row.notes.append(f"{name} failed")
            continue
        clusters = int(theirs.max()) + 1 if gives_labels and theirs is not None else None
        row.peers[name] = {"seconds": seconds, "stopped": theirs is None, "clusters": clusters}
        if row.ratio is None or seconds / ours < row.ratio:
            row.fastest_peer, row.ratio, limit = name, seconds / ours, min(limit, seconds)
        if not gives_labels and theirs is not None and not row.failed:
            # quitefastmst moves weights by a little to break their ties.
            row.failed = not np.allclose(np.sort(output), np.sort(theirs), rtol=1e-6, atol=1e-9)
            row.checked = f"{'WRONG: not' if row.failed else 'all'} as {name}'s"


def _rows() -> dict[str, tuple[Row, str, Input]]:
    rows = [(Row("k_distances-2d", None, 0.3), "k_distances", INPUTS["gaussian-2d"])]
    rows.append((Row("predict_proba", 20), "predict_proba", Input(_many_clusters)))
    for name, given in INPUTS.items():
        rows.append((Row(f"fit-{name}", given.fit_ratio, given.seconds), "fit", given))
        rows.append((Row(f"tree-{name}", given.tree_ratio, given.seconds), "tree", given))
    return {entry[0].name: entry for entry in rows}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like 'fit-*'")
    add("--peers", nargs="*", default=["*"], metavar="MODULE", help="all by default; or none")
    add("--json", type=Path, metavar="PATH", help="save the results, hardware and versions")


def main(options: argparse.Namespace) -> int:
    rows, hardware = _rows(), machine.describe()
    chosen, done = select(options.only, list(rows)), []
    peers = select(options.peers, [name for each in CONTENDERS.values() for name in [*each][1:]])
    print(f"{hardware['cpu']}, {hardware['cores']} cores\n\n{report.ROWS_HEAD}", flush=True)
    for row, job, given in (entry for name, entry in rows.items() if name in chosen):
        try:
            _measure(row, job, given.make(), [name for name in CONTENDERS[job] if name in peers])
        except FileNotFoundError as missing:
            row.notes.append(f"not measured: {missing}")
        done.append(row)
        print(report.row_line(row), flush=True)
    if options.json:
        results = {"suite": "hierarchy", "machine": hardware, "rows": [*map(asdict, done)]}
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    return int(any(row.failed for row in done))
