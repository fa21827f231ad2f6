"""Check gpudbscan's answers against the definition, with SciPy's and scikit-learn's float64 search.

Rows are visited in random order. If all of them fit in the time allowed, the labels are proven.
Otherwise the visited sample can show a wrong core, a wrong border label or a split cluster, but not
two clusters joined by mistake; the report gives the peer's cluster count for that reason.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

import gpudbscan
from benchmarks.case import Problem

Search = Callable[[Any], tuple[np.ndarray, np.ndarray]]
PAIRS_AT_ONCE = 4_000_000


class WrongAnswer(Exception):
    """The output breaks the definition."""


def check(problem: Problem, output: Any, separate_fits: Any, seconds: float) -> str:
    """Say what was checked in about ``seconds`` at most, or raise `WrongAnswer`."""
    match problem.job:
        case "fit" | "function":
            return _fit(problem, output, seconds)
        case "command":
            cores, _ = gpudbscan.dbscan(problem.X, problem.eps, **problem.params)
            return _fit(problem, (cores, output), seconds)
        case "predict":
            return _predict(problem, output, seconds)
        case "batch":
            return _batch(problem, output, seconds)
        case "k_distances":
            return _k_distances(problem, output)
        case "sweep" if separate_fits is not None:
            _require(np.array_equal(output, separate_fits), "differs from separate fits")
            return "equal to separate fits"
    return "not checked"


def _require(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise WrongAnswer(fault)


def _fit(problem: Problem, output: Any, seconds: float) -> str:
    cores, labels = output
    n = problem.X.shape[0]
    _require(labels.shape == (n,), "not one label for each row")
    numbers, first = np.unique(labels[cores], return_index=True)
    _require(numbers == np.arange(numbers.size), "cluster numbers have gaps")
    _require(np.diff(first) > 0, "clusters are not numbered by their lowest core row")
    core, component, visited = np.zeros(n, bool), np.arange(n), 0
    core[cores] = True
    for rows, i, j in _neighbours(_search(problem, problem.X), problem.X, seconds):
        weights = None if problem.weights is None else problem.weights[j]
        dense = np.bincount(i, weights, rows.size) >= problem.params["min_samples"]
        _require(dense == core[rows], "wrong core points")
        i, j = i[core[j]], j[core[j]]
        _require(labels[rows] == _lowest(labels[j], i, rows.size), "wrong label for its neighbours")
        i, j = rows[i[dense[i]]], j[dense[i]]
        _require(labels[i] == labels[j], "a cluster is split")
        links = sparse.coo_matrix((np.ones(i.size, bool), (component[i], component[j])), (n, n))
        component = connected_components(links, directed=False)[1][component]
        visited += rows.size
    if visited == n:
        _require(np.unique(component[cores]).size == numbers.size, "separate clusters are joined")
    return _coverage(visited, n, "rows")


def _predict(problem: Problem, output: Any, seconds: float) -> str:
    cores, labels, predicted = output
    fitted, new, visited = problem.X[::2], problem.X[1::2], 0
    for rows, i, j in _neighbours(_search(problem, fitted[cores]), new, seconds):
        _require(predicted[rows] == _lowest(labels[cores[j]], i, rows.size), "wrong prediction")
        visited += rows.size
    return _coverage(visited, new.shape[0], "rows")


def _batch(problem: Problem, output: Any, seconds: float) -> str:
    _require(len(output) == len(problem.X), "not one result for each set")
    model = DBSCAN(problem.eps, min_samples=problem.params["min_samples"], metric="precomputed")
    deadline, visited = time.perf_counter() + seconds, 0
    for index in np.random.default_rng(0).permutation(len(output)):
        expected = model.fit_predict(cdist(problem.X[index], problem.X[index], problem.metric))
        _require(np.array_equal(output[index], expected), f"wrong labels in set {index}")
        visited += 1
        if time.perf_counter() > deadline:
            break
    return _coverage(visited, len(output), "sets")


def _k_distances(problem: Problem, output: np.ndarray) -> str:
    X, k = problem.X, problem.params["min_samples"]
    rows = np.random.default_rng(0).permutation(X.shape[0])[:50]
    # scikit-learn's distances of sparse rows come from products, which lose more digits.
    measure, doubt = (pairwise_distances, 1e-12) if sparse.issparse(X) else (cdist, 0)
    expected = np.partition(measure(X[rows], X, problem.metric), k - 1)[:, k - 1]
    _require(np.allclose(output[rows], expected, rtol=1e-12, atol=doubt), "wrong distances")
    return _coverage(rows.size, X.shape[0], "rows")


def _search(problem: Problem, X: Any) -> Search:
    """A function from queries to the (query, row of ``X``) pairs within eps."""
    dtype = bool if X.dtype == bool else np.float64
    in_tree_range = X.shape[1] <= 10 or "boxsize" in problem.params
    if problem.metric == "euclidean" and not sparse.issparse(X) and in_tree_range:
        box = problem.params.get("boxsize")
        tree = KDTree(X, balanced_tree=False, compact_nodes=False, boxsize=box)

        def in_tree(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = KDTree(queries, boxsize=box).sparse_distance_matrix(
                tree, problem.eps, output_type="ndarray"
            )
            return found["i"], found["j"]

        return in_tree
    if problem.metric == "jaccard" and sparse.issparse(X):
        return partial(
            _sparse_jaccard, X.astype(float).sign().T.tocsr(), X.getnnz(axis=1), problem.eps
        )
    params = {name: value for name, value in problem.params.items() if name != "min_samples"}
    index = NearestNeighbors(radius=problem.eps, **params).fit(X.astype(dtype, copy=False))
    return lambda queries: index.radius_neighbors_graph(queries.astype(dtype)).nonzero()


def _sparse_jaccard(
    columns: Any, sizes: np.ndarray, eps: float, queries: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs within an eps below 1, of rows with positive entries. Empty rows are all equal."""
    shared, own = (queries.astype(float).sign() @ columns).tocoo(), queries.getnnz(axis=1)
    either = own[shared.row] + sizes[shared.col] - shared.data
    near = (either - shared.data) / either <= eps
    i, j = np.meshgrid(np.flatnonzero(own == 0), np.flatnonzero(sizes == 0))
    return np.append(shared.row[near], i), np.append(shared.col[near], j)


def _neighbours(search: Search, X: Any, seconds: float) -> Iterator[tuple[np.ndarray, ...]]:
    """Chunks of random rows and their pairs. Stops early once all rows are out of reach."""
    order = np.random.default_rng(0).permutation(X.shape[0])
    start, done, size = time.perf_counter(), 0, 4
    while done < order.size:
        rows, before = order[done : done + size], time.perf_counter()
        i, j = search(X[rows])
        yield rows, i, j
        done += rows.size
        now = time.perf_counter()
        remaining = (order.size - done) / rows.size * (now - before)
        if now - start > seconds / 4 and now - start + remaining > seconds:
            return
        size = max(1, min(4 * size, size * PAIRS_AT_ONCE // (i.size + 1)))


def _lowest(labels: np.ndarray, owner: np.ndarray, n: int) -> np.ndarray:
    """The lowest label of each owner, or -1 for an owner with none."""
    lowest = np.full(n, -1, np.int64)
    lowest[owner] = labels
    np.minimum.at(lowest, owner, labels)
    return lowest


def _coverage(visited: int, total: int, things: str) -> str:
    return f"all {things}" if visited == total else f"{visited:,} sampled {things}"
