"""Time a Dask fit on memory-capped workers beside one fit in memory.

Run as ``python -m benchmarks dask``. The Dask time runs from reading the points from a file
to having the core mask and labels on the workers. The fit in memory starts with the points loaded.
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import gpudbscan
import gpudbscan.dask
from benchmarks import inputs

EPS, MIN_SAMPLES = 1.3, 5
CHUNK_ROWS = 1_000_000
WARM_UP_ROWS = 100_000


def read_rows(path: Path, start: int, stop: int) -> np.ndarray:
    return np.array(np.load(path, mmap_mode="r")[start:stop])


def open_rows(path: Path, count: int) -> da.Array:
    """The first rows of a file of 2-D points, as a Dask array that workers read themselves."""
    spans = [(start, min(start + CHUNK_ROWS, count)) for start in range(0, count, CHUNK_ROWS)]
    return da.concatenate(
        [da.from_delayed(dask.delayed(read_rows)(path, a, b), (b - a, 2), float) for a, b in spans]
    )


def peak_memory() -> int:
    """This process's peak resident bytes, on Linux. Unlike `ru_maxrss`, it is not inherited."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def fit_in_memory(path: Path, count: int) -> tuple[float, np.ndarray, np.ndarray]:
    X = inputs.uniform(count, 2)
    np.save(path, X)
    gpudbscan.dbscan(inputs.uniform(WARM_UP_ROWS, 2), EPS, min_samples=MIN_SAMPLES, backend="numpy")
    start = time.perf_counter()
    cores, labels = gpudbscan.dbscan(X, EPS, min_samples=MIN_SAMPLES, backend="numpy")
    return time.perf_counter() - start, cores, labels


def fit_on_dask(X: da.Array, part_rows: int | None = None) -> tuple[da.Array, da.Array]:
    results = dask.persist(
        *gpudbscan.dask.dbscan(
            X, EPS, min_samples=MIN_SAMPLES, backend="numpy", part_rows=part_rows
        )
    )
    wait(results)
    return results


def gather(array: da.Array) -> np.ndarray:
    """Join the chunks here: `compute` would join them on a worker, which has no room for that."""
    return np.concatenate([chunk.compute() for chunk in array.blocks])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1GB", help="the limit of each worker")


def main(options: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "points.npy")
        single, cores, labels = fit_in_memory(path, options.rows)
        print(f"{options.rows:,} points, {len(cores):,} cores, {labels.max() + 1:,} clusters")
        print(f"in memory: {single:.1f} s", flush=True)
        cluster = LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory,
            local_directory=folder,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # Any free port.
            scheduler_kwargs={"dashboard": False},
        )
        with cluster, Client(cluster) as client:
            workers = set(client.nthreads())
            fit_on_dask(da.from_array(inputs.uniform(WARM_UP_ROWS, 2)), WARM_UP_ROWS // 8)
            start = time.perf_counter()
            is_core, found = fit_on_dask(open_rows(path, options.rows))
            spread = time.perf_counter() - start
            print(f"on Dask: {spread:.1f} s, {spread / single:.1f} times as long")
            peaks = client.run(peak_memory)
            print("peak memory of the workers, MB:", *(peak // 10**6 for peak in peaks.values()))
            print("workers restarted:", len(workers - set(peaks)))
            same_cores = np.array_equal(np.flatnonzero(gather(is_core)), cores)
            if not (same_cores and np.array_equal(gather(found), labels)):
                raise SystemExit("the results differ")
            print("the results are equal")
    return 0
