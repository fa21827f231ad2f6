"""The distance from each point to its k-th nearest."""

import math
from typing import Unpack

import numpy as np

from gpudbscan._algorithm.k_nearest import kth_distances
from gpudbscan._backends import Array, to_host
from gpudbscan._search import open_search

from ..entry_point import entry_point
from ..request import Request, open_request
from ..settings import SEARCH_OPTIONS, check_count, read_options
from ..types import MatrixLike, SearchOptions

#: A sample of k-distances has at most this many rows.
_MOST_QUERIES = 5000


@entry_point
def k_distances(X: MatrixLike, k: int = 5, **options: Unpack[SearchOptions]) -> Array:
    """Return the exact distance from each row to its k-th nearest, counting the row itself.

    That is the smallest eps at which the row is a core point for `min_samples=k`.

    Parameters
    ----------
    k : int, default=5
        Which nearest row to measure to: from 1, which gives zeros, to the number of rows.

    Returns
    -------
    distances : ndarray of shape (n_samples,)
        In row order. A row of a precomputed matrix with too few finite entries gets infinity.

    Examples
    --------
    >>> from gpudbscan import k_distances
    >>> k_distances([[0], [1], [3]], k=2)
    array([1., 1., 2.])
    """
    k, settings = check_count(k, "k"), read_options("k_distances", options, SEARCH_OPTIONS)
    return k_distances_of(open_request(X, settings), k)


def k_distances_of(request: Request, k: int, chosen: np.ndarray | None = None) -> Array:
    """Return the k-distances of all rows, or of those that a boolean host array marks."""
    if k > request.count:
        raise ValueError(f"{k} neighbours were asked for, but X has only {request.count} rows")

    def work() -> Array:
        marks = None if chosen is None else request.backend.xp.asarray(chosen)
        return request.deliver(kth_distances(open_search(request.dataset(), math.inf), k, marks))

    return request.run(work)


def seeded_rows(count: int, size: int) -> np.ndarray:
    """Return at most `size` of `count` row numbers, ascending, and the same at every call."""
    return np.sort(np.random.default_rng(0).choice(count, min(size, count), replace=False))


def sampled_k_distances(request: Request, k: int) -> np.ndarray:
    """Return the k-distances of the same seeded sample of rows at each call, on the host."""
    chosen = np.zeros(request.count, bool)
    chosen[seeded_rows(request.count, _MOST_QUERIES)] = True
    return to_host(k_distances_of(request, k, chosen))
