"""The minimum spanning tree that holds the clusters of every eps."""

import math
from typing import Unpack

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy import SpanningTree, build_spanning_tree
from gpudbscan._algorithm.hierarchy.dendrogram import MOST_ROWS
from gpudbscan._backends import Array
from gpudbscan.typing import ColumnLike, MatrixLike, SearchOptions

from ..entry_point import entry_point
from ..reading import inputs
from ..reading.transfer import checked_weights
from ..request import Request, open_request
from ..settings import SEARCH_OPTIONS, check_count, read_options


@entry_point
def spanning_tree(
    X: MatrixLike,
    min_samples: int = 5,
    *,
    sample_weight: ColumnLike | None = None,
    **options: Unpack[SearchOptions],
) -> tuple[Array, Array]:
    """Return an exact minimum spanning tree of the rows, by mutual reachability.

    An edge weighs the largest of its length and the `k_distances` of its ends. The edges that
    weigh at most eps join the cores into the clusters of `DBSCAN(eps, min_samples=min_samples)`.

    Parameters
    ----------
    min_samples : int, default=5
        It counts the point itself, so 1 and 2 give the tree of single linkage.
    sample_weight : float or array-like of shape (n_samples,), default=None
        What each point counts toward `min_samples`. It must not be negative.

    Returns
    -------
    edges : ndarray of shape (n_samples - 1, 2)
        Pairs of rows. Where weights tie, this is one of several minimum trees. A precomputed graph
        that is not connected gives a forest, which has fewer edges.
    weights : ndarray of shape (n_samples - 1,)
        In ascending order.

    Examples
    --------
    >>> from gpudbscan import spanning_tree
    >>> edges, weights = spanning_tree([[0], [1], [3], [7]], min_samples=1)
    >>> [sorted(edge) for edge in edges.tolist()], weights
    ([[0, 1], [1, 2], [2, 3]], array([1., 2., 4.]))
    """
    min_samples = check_count(min_samples, "min_samples")
    request = open_request(X, read_options("spanning_tree", options, SEARCH_OPTIONS))

    def work() -> tuple[Array, Array]:
        tree = tree_of(request, min_samples, weights_of(request, sample_weight))
        finite = int(request.backend.xp.count_nonzero(tree.weights < math.inf))
        edges, weights = tree.edges[:finite].astype(np.intp), tree.weights[:finite]
        return request.deliver(edges), request.deliver(weights)

    return request.run(work)


def weights_of(request: Request, sample_weight: ColumnLike | None) -> Array | None:
    """Return checked weights on the request's backend."""
    weights = checked_weights(request.backend, sample_weight, request.count)
    if weights is not None and float(weights.min()) < 0:
        raise ValueError(
            "Negative values in sample_weight: with them a core need not stay one as eps grows, "
            "so there is no hierarchy"
        )
    return weights


def tree_of(
    request: Request, min_samples: int, weights: Array | None, alpha: float = 1.0
) -> SpanningTree:
    """Build the tree on the request's backend. This is work for `Request.run`."""
    if weights is None and min_samples > request.count:
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the number of samples in X "
            f"({request.count})"
        )
    if weights is not None and float(weights.sum()) < 2 * min_samples:
        total = math.fsum(_backends.to_host(weights))
        if total < min_samples:
            raise ValueError(
                f"min_samples ({min_samples}) must be at most the sum of sample_weight ({total:g})"
            )
    if request.count > MOST_ROWS:
        raise ValueError(f"A hierarchy takes at most {MOST_ROWS:,} rows; X has {request.count:,}")
    dataset = request.dataset()
    if request.precomputed and not inputs.is_sparse(request.X):
        _require_symmetry(request)
    return build_spanning_tree(dataset, min_samples, weights, alpha)


def _require_symmetry(request: Request) -> None:
    """Refuse a dense matrix that differs from its transpose by more than rounding explains."""
    D, xp, count = request.data, request.backend.xp, request.count
    side = math.isqrt(min(request.backend.chunk_bytes, request.backend.budget // 4) // 16) + 1
    precision = np.finfo(request.X.dtype if request.X.dtype.kind == "f" else float).eps
    tolerance = max(math.sqrt(precision), 1e-7)
    for top in range(0, count, side):
        for left in range(top, count, side):
            upper = D[top : top + side, left : left + side]
            lower = D[left : left + side, top : top + side].T
            if bool((upper == lower).all()):
                continue
            upper, lower = xp.maximum(upper, 0), xp.maximum(lower, 0)  # As the search reads them.
            scale = tolerance * float(xp.where(upper < math.inf, upper, 0).max())
            differs = xp.maximum(upper, lower) > xp.minimum(upper, lower) + scale
            if bool(differs.any()):
                row, column = divmod(int(xp.argmax(differs)), differs.shape[1])
                raise ValueError(
                    "The precomputed distance matrix must be symmetric, but its values at "
                    f"{top + row, left + column} and {left + column, top + row} differ"
                )
