"""The centroids and medoids that `HDBSCAN` stores on request."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy.all_pairs import AllPairs
from gpudbscan._backends import Array

from . import inputs
from .request import Request


def rows_by_cluster(labels: np.ndarray) -> list[np.ndarray]:
    """Return the ascending rows of each label from 0 to the highest."""
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 2))
    return [order[start:stop] for start, stop in itertools.pairwise(starts)]


def _dense(rows: Any) -> Array:
    return (rows.toarray() if inputs.is_sparse(rows) else rows).astype(np.float64)


def centroids(request: Request, labels: np.ndarray, strengths: np.ndarray) -> Array:
    """Return the mean of each cluster's rows, weighted by their strengths."""
    rows = np.flatnonzero(labels >= 0)
    shares = strengths[rows] / np.bincount(labels[rows], strengths[rows])[labels[rows]]
    shape = int(labels.max()) + 1, request.count
    X = request.X.get() if _backends.on_device(request.X) else request.X
    return request.deliver(_dense(sparse.csr_matrix((shares, (labels[rows], rows)), shape) @ X))


def medoids(request: Request, labels: np.ndarray, strengths: np.ndarray) -> Array:
    """Return each cluster's row with the least sum of distances, times strengths, to the others."""

    def work() -> Array:
        xp, pairs, best = request.backend.xp, AllPairs(request.dataset()), []
        for rows in rows_by_cluster(labels):
            weights = xp.asarray(strengths[rows])
            sums = [(lines * weights).sum(axis=1) for lines in pairs.within(xp.asarray(rows))]
            best.append(rows[int(xp.argmin(xp.concatenate(sums)))])
        return _dense(request.rows(request.deliver(np.array(best, np.intp))))

    return request.run(work)
