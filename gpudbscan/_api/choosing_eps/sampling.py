"""Seeded samples of the rows of a request."""

import numpy as np

from gpudbscan import _backends

from ..request import Request
from .k_distances import k_distances_of

#: k-distances are measured from at most this many rows.
_MOST_QUERIES = 5000


def seeded_rows(count: int, size: int) -> np.ndarray:
    """Return at most `size` of `count` row numbers, ascending, and the same at every call."""
    return np.sort(np.random.default_rng(0).choice(count, min(size, count), replace=False))


def sampled_k_distances(request: Request, k: int, size: int = _MOST_QUERIES) -> np.ndarray:
    """Return the k-distances of the same seeded sample of rows at each call, on the host."""
    chosen = np.zeros(request.count, bool)
    chosen[seeded_rows(request.count, size)] = True
    return _backends.to_host(k_distances_of(request, k, chosen))
