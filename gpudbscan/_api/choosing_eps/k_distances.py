"""The distance from each point to its k-th nearest."""

import math
from typing import Unpack

import numpy as np

from gpudbscan._algorithm.k_nearest import kth_distances
from gpudbscan._backends import Array

from ..entry_point import entry_point
from ..request import Request, open_request
from ..settings import SEARCH_OPTIONS, check_count, read_options
from ..types import MatrixLike, SearchOptions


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
        return request.deliver(kth_distances(request.search(math.inf), k, marks))

    return request.run(work)
