"""Density-based clustering validation (DBCV), of Moulavi, Jaskowiak, Campello, Zimek and Sander."""

import copy
import math
from typing import Literal, NamedTuple, Unpack, overload

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy import separations
from gpudbscan._algorithm.hierarchy.all_pairs import matrices_within
from gpudbscan._backends.forks import imported
from gpudbscan.typing import LabelsLike, MatrixLike, SearchOptions

from ..entry_point import entry_point
from ..reading import inputs
from ..reading.finite_rows import read_with_holes
from ..reading.labels import (
    as_labels,
    compact,
    fitted_labels,
    fitted_value,
    metric_options,
    rows_by_cluster,
    seen_by_model,
)
from ..request import Request
from ..settings import SEARCH_OPTIONS, check_count, check_positive, read_options, refuse

#: A cluster's sample has a few matrices of all its pairs, each of 800 MB at this many rows.
_LARGEST_SAMPLE = 10_000


class _Shape(NamedTuple):
    """What DBCV needs of one cluster's spanning tree."""

    #: The *inner* rows, which are not leaves of the tree, and their core distances.
    rows: np.ndarray
    core_distances: np.ndarray
    #: The weight of the heaviest edge between inner rows.
    sparseness: float


@overload
def dbcv(
    X: MatrixLike,
    labels: LabelsLike,
    *,
    dimension: float | None = None,
    sample_size: int = 2000,
    random_state: int = 0,
    per_cluster: Literal[False] = False,
    **options: Unpack[SearchOptions],
) -> float: ...
@overload
def dbcv(
    X: MatrixLike,
    labels: LabelsLike,
    *,
    dimension: float | None = None,
    sample_size: int = 2000,
    random_state: int = 0,
    per_cluster: Literal[True],
    **options: Unpack[SearchOptions],
) -> tuple[float, np.ndarray]: ...
@entry_point
def dbcv(
    X: MatrixLike,
    labels: LabelsLike,
    *,
    dimension: float | None = None,
    sample_size: int = 2000,
    random_state: int = 0,
    per_cluster: bool = False,
    **options: Unpack[SearchOptions],
) -> float | tuple[float, np.ndarray]:
    """Score a clustering from -1 to 1, by whether its clusters are denser than their gaps.

    Each cluster's *sparseness*, the heaviest inner edge of its spanning tree, is set against its
    *separation* from the others. The score is the mean over all rows, with 0 for noise. It does
    not depend on the order of the rows, nor on the numbers of the clusters.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        A precomputed matrix must be dense, and its distances finite.
    labels : array-like of shape (n_samples,), or fitted estimator
        Negative labels, and clusters of one row, are noise. A model supplies its metric and box.
    dimension : float, default=None
        The power that turns distances into densities. None means the number of columns, so a
        precomputed matrix needs a value.
    sample_size : int, default=2000
        A cluster of more rows is judged by so many of them, at most 10,000. The time for each
        cluster grows with the square of this.
    random_state : int, default=0
        The seed of those samples.
    per_cluster : bool, default=False
        Also return each cluster's own score.

    Returns
    -------
    score : float
        It is 0 for fewer than two clusters, which have no separation.
    cluster_scores : ndarray of shape (n_clusters,)
        Only if `per_cluster`; in the order of the distinct labels that are not negative.

    Examples
    --------
    >>> from gpudbscan import dbcv
    >>> X = [[0], [1], [2], [3], [20], [21], [22], [23]]
    >>> round(dbcv(X, [0, 0, 0, 0, 1, 1, 1, 1]), 2), round(dbcv(X, [0, 1, 0, 1, 0, 1, 0, 1]), 2)
    (0.94, -0.72)
    """
    settings = read_options("dbcv", metric_options(labels, options), SEARCH_OPTIONS)
    if fitted_value(labels, "time_eps") is not None:
        raise ValueError(
            "dbcv measures space alone, but this model's clusters are also parted by time_eps; "
            "to score them all the same, pass its labels_"
        )
    matrix, _, finite = read_with_holes(seen_by_model(X, labels), settings)
    given = _backends.to_host(as_labels(fitted_labels(labels), count=matrix.shape[0]))
    finite.require_noise(given)  # Rows of NaN, nulls or infinity, which `HDBSCAN` makes noise.
    if finite.kept is not None and not len(finite.kept):
        raise ValueError("Input X contains NaN, a null or infinity in every row")
    request, numbers = Request(finite.take(matrix), settings), compact(finite.take(given))[1]
    if not 2 <= check_count(sample_size, "sample_size") <= _LARGEST_SAMPLE:
        raise refuse("sample_size", f"an integer from 2 to {_LARGEST_SAMPLE:,}", sample_size)
    if request.precomputed and (dimension is None or inputs.is_sparse(request.X)):
        raise ValueError('With metric="precomputed", dbcv needs a dense matrix and a dimension')
    power = check_positive(request.X.shape[1] if dimension is None else dimension, "dimension")
    clusters = list(filter(len, rows_by_cluster(numbers)))
    sizes = np.array([len(rows) for rows in clusters], int)
    scored = np.flatnonzero(sizes > 1)

    def work() -> np.ndarray:
        dataset, scores = request.dataset(), np.zeros(len(clusters))
        if len(scored) > 1:
            request.backend.stage("clusters")
            members = [clusters[k] for k in scored]
            samples = _samples(request, numbers, members, sample_size, random_state)
            steps = request.backend.tracked(range(len(samples)))
            matrices = zip(steps, matrices_within(dataset, samples), strict=True)
            shapes = [_shape(samples[at], np.minimum(D, D.T), power) for at, D in matrices]
            scores[scored] = _validities(request, shapes)
        return scores

    scores = request.run(work)
    score = math.fsum(scores * sizes) / len(given)
    return (score, scores) if per_cluster else score


def _samples(
    request: Request, labels: np.ndarray, clusters: list[np.ndarray], size: int, seed: int
) -> list[np.ndarray]:
    """Draw rows of each large cluster, in a way that does not depend on their order in X.

    They are first sorted by a key of their values: a random projection, or the sum of distances.
    """
    large = [rows for rows in clusters if len(rows) > size]
    if not large:
        return clusters
    rng, keys, keyed = np.random.default_rng(seed), np.empty(request.count), np.concatenate(large)
    direction = rng.normal(size=request.X.shape[1])
    width = request.values.size // request.count + 1
    for part in request.backend.chunks(len(keyed), 24 * width):
        rows = keyed[part]
        values = _backends.to_host(request.rows(request.deliver(rows)))
        if request.precomputed:
            within = np.where(labels[rows, None] == labels, values, 0)
            keys[rows] = np.sort(within).sum(axis=1, dtype=np.float64)
        elif inputs.is_sparse(values):
            keys[rows] = values @ direction
        else:  # A matrix product may round a row differently for where it lies.
            keys[rows] = np.multiply(values, direction, order="C").sum(axis=1)

    def drawn(rows: np.ndarray) -> np.ndarray:
        # Each cluster gets the same random numbers, so its own number does not matter.
        places = copy.deepcopy(rng).choice(len(rows), size, replace=False)
        return rows[np.argsort(keys[rows])[places]]

    return [drawn(rows) if len(rows) > size else rows for rows in clusters]


def _all_points_core_distances(D: np.ndarray, power: float) -> np.ndarray:
    """Return DBCV's core distances, given a cluster's matrix of distances.

    Each is the power mean, with the exponent `-power`, of a row's distances to the others. A copy
    of the row adds nothing to the sum.
    """
    apart = np.where(D > 0, D, np.inf)
    apart.sort()
    nearest = np.where(apart[:, 0] < np.inf, apart[:, 0], 0.0)
    # Measured in the nearest distance, no power overflows.
    ratios = np.divide(nearest[:, None], apart, out=apart)
    ratios **= power
    mean = ratios.sum(axis=1) / (len(D) - 1)
    return nearest * np.where(mean > 0, mean, 1.0) ** (-1 / power)


def _in_minimum_tree(weights: np.ndarray) -> np.ndarray:
    """Mark the edges of a condensed matrix whose ends no path of lighter edges joins."""
    hierarchy = imported("scipy.cluster.hierarchy")
    return hierarchy.cophenet(hierarchy.linkage(weights, "single")) == weights


def _tree_edges(reachability: np.ndarray, cores: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the two ends and the weights of the edges of a minimum spanning tree.

    Most weights tie, and the choice among them decides which rows are leaves. So of equal weights
    the edge to the denser row counts as lighter, and edges that still tie are all taken.
    """
    squareform = imported("scipy.spatial.distance").squareform
    all_weights = squareform(reachability, checks=False)
    edges = np.flatnonzero(_in_minimum_tree(all_weights))
    starts = np.r_[0, np.arange(len(cores) - 1, 0, -1)].cumsum()  # Of each row's edges.
    a = starts.searchsorted(edges, "right") - 1
    b, weights = edges - starts[a] + a + 1, all_weights[edges]
    # Ranks stand in for the distances, so that a weight and its tie-breaker fit one exact key.
    core_ranks, weight_ranks = (np.unique(v, return_inverse=True)[1] for v in (cores, weights))
    keys = np.full(len(all_weights), float(len(edges) * len(cores)))
    keys[edges] = weight_ranks * len(cores) + np.minimum(core_ranks[a], core_ranks[b])
    taken = _in_minimum_tree(keys)[edges]
    return a[taken], b[taken], weights[taken]


def _shape(rows: np.ndarray, D: np.ndarray, power: float) -> _Shape:
    """Find a cluster's spanning tree by mutual reachability, and from that its shape."""
    if not np.isfinite(D).all():
        raise ValueError("dbcv needs finite distances between the rows of a cluster")
    cores = _all_points_core_distances(D, power)
    reachability = np.maximum(np.maximum(D, cores, out=D), cores[:, None], out=D)
    a, b, weights = _tree_edges(reachability, cores)
    inner = np.bincount(np.r_[a, b]) > 1
    inner |= not inner.any()
    between_inner = inner[a] & inner[b]
    sparseness = weights[between_inner].max() if between_inner.any() else weights.max()
    return _Shape(rows[inner], cores[inner], float(sparseness))


def _validities(request: Request, shapes: list[_Shape]) -> np.ndarray:
    """Score each cluster by its sparseness and its lightest edge to another's inner rows."""
    rows = np.concatenate([shape.rows for shape in shapes])
    cores = np.concatenate([shape.core_distances for shape in shapes])
    groups = np.repeat(np.arange(len(shapes)), [len(shape.rows) for shape in shapes])
    inner = request.part(rows)

    def work() -> np.ndarray:
        xp = inner.backend.xp
        found = separations(inner.dataset(), xp.asarray(groups), xp.asarray(cores), len(shapes))
        return inner.backend.to_host(found)

    separation, sparseness = inner.run(work), np.array([shape.sparseness for shape in shapes])
    larger = np.maximum(separation, sparseness)
    with np.errstate(invalid="ignore"):
        ratio = np.minimum(separation, sparseness) / larger
    return np.where(larger > 0, np.sign(separation - sparseness) * (1 - ratio), 0.0)
