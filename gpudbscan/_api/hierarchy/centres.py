"""The centroids and medoids that `HDBSCAN` stores on request."""

import numpy as np

from gpudbscan._algorithm.hierarchy.all_pairs import sums_within
from gpudbscan._algorithm.hierarchy.selection import FlatClustering
from gpudbscan._backends import Array, Matrix, to_host

from ..reading import inputs
from ..reading.labels import rows_by_cluster
from ..request import Request
from ..settings import METRIC_OPTIONS
from ..summary import summarize


def _dense(rows: Matrix) -> Array:
    return (rows.toarray() if inputs.is_sparse(rows) else rows).astype(np.float64)


def _centroids(request: Request, labels: np.ndarray, strengths: np.ndarray) -> Array:
    """Return the centre that `summarize` gives each cluster, with the strengths as weights."""
    options = request.settings.pick((*METRIC_OPTIONS, "n_jobs", "memory_limit"))
    return _dense(summarize(request.X, labels, sample_weight=strengths, **options).center)


def _medoids(request: Request, labels: np.ndarray, strengths: np.ndarray) -> Array:
    """Return each cluster's row with the least sum of distances, times strengths, to the others."""
    clusters = rows_by_cluster(labels)
    sums = request.run(lambda: sums_within(request.dataset(), clusters, strengths))
    best = [rows[own.argmin()] for rows, own in zip(clusters, sums, strict=True)]
    return _dense(request.rows(request.deliver(np.array(best))))


CENTRES = {"centroid": _centroids, "medoid": _medoids}


def find_centres(
    request: Request, kind: str, flat: FlatClustering, weights: Array | None
) -> dict[str, Array]:
    """Return the attributes that a value of `store_centers` asks for."""
    labels, strengths = to_host(flat.labels), to_host(flat.probabilities)
    strengths = strengths if weights is None else strengths * to_host(weights)
    none = request.deliver(np.empty((0, request.X.shape[1])))
    return {
        f"{name}s_": find(request, labels, strengths) if labels.max() >= 0 else none
        for name, find in CENTRES.items()
        if kind in (name, "both")
    }
