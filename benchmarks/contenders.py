"""How each library does each job.

A contender takes a problem and returns the call to time. Imports, and converting the input to the
form that a peer wants, happen before that call and are not charged to it.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN, MiniBatchKMeans
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks.case import Problem

Call = Callable[[], Any]
_SCRIPT = """
import polars, sklearn.cluster
X = polars.read_csv("x.csv").to_numpy()
labels = sklearn.cluster.DBSCAN({eps}, min_samples={min_samples}, n_jobs=-1).fit_predict(X)
polars.DataFrame(dict(label=labels)).write_csv("labels.csv")
"""


def gpudbscan_call(problem: Problem, backend: str) -> Call:
    """The public call for the job."""
    import gpudbscan

    job, X, eps, params, weights = problem
    params = {**params, "backend": backend}
    match job:
        case "fit":
            return lambda: gpudbscan.DBSCAN(eps, **params).fit(X, sample_weight=weights)
        case "function":
            return lambda: gpudbscan.dbscan(X, eps, sample_weight=weights, **params)
        case "command":
            program = (
                "-m gpudbscan cluster x.csv -o labels.csv --eps {eps} --min-samples {min_samples}"
            )
            return _on_files(X, program.format(eps=eps, **params).split())
        case "batch":
            sets = [*X] if isinstance(X, np.ndarray) else X
            return partial(gpudbscan.dbscan_batch, sets, eps, **params)
        case "sweep":
            return partial(gpudbscan.dbscan_sweep, X, eps, **params)
        case "k_distances":
            return partial(gpudbscan.k_distances, X, params.pop("min_samples"), **params)
        case "predict":
            model, new = gpudbscan.DBSCAN(eps, **params).fit(X[::2]), X[1::2].copy()
            return lambda: (model.core_sample_indices_, model.labels_, model.predict(new))
        case "hdbscan":
            return lambda: gpudbscan.HDBSCAN(**params).fit(X, sample_weight=weights).labels_
        case "text":
            return lambda: gpudbscan.TextClusterer().set_params(backend=backend).fit(X).labels_


def own_fits(problem: Problem, backend: str) -> Call:
    """One gpudbscan fit for each set of a batch, or each radius of a sweep."""
    return _loop(partial(gpudbscan_call, backend=backend), problem)


def scikit_learn(problem: Problem) -> Call:
    job, X, eps, params, weights = problem
    match job:
        case "k_distances":
            search = NearestNeighbors(n_neighbors=params["min_samples"], n_jobs=-1)
            return lambda: search.fit(X).kneighbors(X)[0][:, -1]
        case "predict":
            return _nearest_core(DBSCAN(eps, n_jobs=-1, **params).fit(X[::2]), X[1::2].copy())
        case "command":
            return _on_files(X, ["-c", _SCRIPT.format(eps=eps, **params)])
        case "text":
            return partial(_kmeans_then_dbscan, X)
    # Starting worker threads costs scikit-learn more than they save on small input.
    n_jobs = -1 if X.shape[0] > 5000 else None
    return lambda: DBSCAN(eps, n_jobs=n_jobs, **params).fit(X, sample_weight=weights).labels_


def intelex(problem: Problem) -> Call:
    from sklearnex.cluster import DBSCAN

    X, eps = problem.X, problem.eps
    if problem.metric == "cosine":  # it accelerates only Euclidean, which is the same on unit rows
        X, eps = normalize(X), (2 * eps) ** 0.5
    model = DBSCAN(eps, min_samples=problem.params["min_samples"])
    return lambda: model.fit(X, sample_weight=problem.weights).labels_


def wang_gu_shun(problem: Problem) -> Call:
    from dbscan import DBSCAN

    X = problem.X.astype(np.float64)
    return lambda: DBSCAN(X, problem.eps, problem.params["min_samples"])[0]


def dbscan_torch(problem: Problem) -> Call:
    import torch
    from dbscan_torch import dbscan2d

    return partial(
        dbscan2d, torch.from_dlpack(problem.X), problem.eps, problem.params["min_samples"]
    )


def float32_product(problem: Problem) -> Call:
    """All of ``X @ X.T`` in tiles on the device: a floor for any brute-force DBSCAN."""
    from gpudbscan._backends import namespace

    X, cupy = problem.X.astype(np.float32), namespace(problem.X)
    rows = min(max(1, 2**29 // len(X)), len(X))
    tile = cupy.empty((rows, len(X)), np.float32)

    def call() -> None:
        for start in range(0, len(X), rows):
            part = X[start : start + rows]
            cupy.dot(part, X.T, out=tile[: len(part)])

    return call


def numpy_backend(problem: Problem) -> Call:
    """gpudbscan itself on the host's cores, for input that is on the device."""
    return gpudbscan_call(problem._replace(X=problem.X.get()), "numpy")


def _on_files(X: np.ndarray, arguments: list[str]) -> Call:
    """A new Python process that reads ``x.csv`` and writes ``labels.csv``, where this one runs."""
    import polars

    polars.DataFrame(X.astype(np.float64), orient="row").write_csv("x.csv")
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)}

    def call() -> np.ndarray:
        command = [sys.executable, *arguments]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return polars.read_csv("labels.csv")["label"].to_numpy()

    return call


def _loop(contender: Callable[[Problem], Call], problem: Problem) -> Call:
    if problem.job == "batch":
        calls = [contender(problem._replace(job="fit", X=X)) for X in problem.X]
    else:
        calls = [contender(problem._replace(job="fit", eps=eps)) for eps in problem.eps]
    return lambda: [getattr(result, "labels_", result) for result in (call() for call in calls)]


def _nearest_core(model: DBSCAN, new: np.ndarray) -> Call:
    search = NearestNeighbors(n_neighbors=1, n_jobs=-1).fit(model.components_)
    core_labels = model.labels_[model.core_sample_indices_]

    def call() -> np.ndarray:
        distance, core = search.kneighbors(new)
        return np.where(distance[:, 0] <= model.eps, core_labels[core[:, 0]], -1)

    return call


def _kmeans_then_dbscan(counts: Any) -> np.ndarray:
    idf = np.log(counts.shape[0] / np.maximum(counts.getnnz(axis=0), 1))
    kmeans = MiniBatchKMeans(200, random_state=0).fit(normalize(counts.multiply(idf).tocsr()))
    labels = DBSCAN(0.5, min_samples=1, metric="cosine").fit_predict(kmeans.cluster_centers_)
    return labels[kmeans.labels_]


_PEERS: dict[str, tuple[str, Callable[[Problem], Call]]] = {
    "dbscan-torch": ("dbscan_torch", dbscan_torch),
    "dbscan": ("dbscan", wang_gu_shun),
    "intelex": ("sklearnex", intelex),
    "scikit-learn": ("sklearn", scikit_learn),
    "numpy backend": ("gpudbscan", numpy_backend),
    "float32 product": ("cupy", float32_product),
}


def installed(name: str) -> bool:
    return name not in _PEERS or find_spec(_PEERS[name][0]) is not None


def applies(name: str, problem: Problem) -> bool:
    """Whether the peer can take this input as it is."""
    columns, unweighted = problem.X.shape[-1], problem.weights is None
    if name == "dbscan-torch":
        return unweighted and columns == 2 and problem.X.dtype == np.float32
    return name != "dbscan" or (unweighted and 2 <= columns <= 20)


def prepare(name: str, problem: Problem, backend: str) -> Call:
    """The call to time for the named contender."""
    if name == "gpudbscan":
        return gpudbscan_call(problem, backend)
    if name == "own fits":
        return own_fits(problem, backend)
    _, peer = _PEERS[name]
    return _loop(peer, problem) if problem.job in ("batch", "sweep") else peer(problem)
