"""Clustering one matrix: the functions `dbscan` and `dbscan_sweep`, and what `DBSCAN` shares."""

from collections.abc import Mapping
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import Labelling, cluster, sweep
from gpudbscan._algorithm.dbscan.numbering import list_cores
from gpudbscan._backends import Array
from gpudbscan.typing import (
    Algorithm,
    BackendName,
    Border,
    ColumnLike,
    DBSCANOptions,
    MatrixLike,
    MetricLike,
    Numbering,
    Radius,
    TimeSpan,
)

from .entry_point import entry_point
from .request import Request, open_request
from .settings import ALL_OPTIONS, Settings, check_count, read_options, refuse


class Fit(NamedTuple):
    """The result of a fit, where its input lives, and the names of what ran it."""

    core_rows: Array
    labels: Array
    backend: str
    engine: str
    #: The labels of the cores, which are still on the backend.
    core_labels: Array


def delivered(request: Request, found: Labelling) -> Fit:
    core_rows, core_labels = list_cores(request.backend, found.labels, found.is_core)
    results = request.deliver(core_rows), request.deliver(found.labels)
    return Fit(*results, request.backend.name, found.engine, core_labels)


def fit_request(request: Request, eps: float, min_samples: int, sample_weight: object) -> Fit:
    """Cluster a request's rows. `eps` and `min_samples` have been checked."""
    return request.run(
        lambda: delivered(request, cluster(*request.task(eps, min_samples, sample_weight)))
    )


def fit(
    X: MatrixLike,
    eps: Radius,
    *,
    min_samples: int = 5,
    sample_weight: ColumnLike | None = None,
    times: ColumnLike | None = None,
    **options: Unpack[DBSCANOptions],
) -> Fit:
    """Cluster anything that a user may pass. The options are those of `DBSCAN`."""
    settings = Settings(**options)
    eps, min_samples = settings.read_eps(eps), check_count(min_samples, "min_samples")
    return fit_request(open_request(X, settings, times), eps, min_samples, sample_weight)


@entry_point
def dbscan(
    X: MatrixLike,
    eps: Radius = 0.5,
    *,
    min_samples: int = 5,
    metric: MetricLike = "minkowski",
    metric_params: Mapping[str, object] | None = None,
    algorithm: Algorithm = "auto",
    leaf_size: int = 30,
    p: float | None = 2,
    sample_weight: ColumnLike | None = None,
    n_jobs: int | None = None,
    backend: BackendName = "auto",
    border: Border = "first",
    boxsize: ArrayLike | None = None,
    memory_limit: int | str | None = None,
    progress: bool = False,
    min_cluster_size: float | None = None,
    max_cluster_size: float | None = None,
    numbering: Numbering = "row",
    time_eps: TimeSpan | None = None,
    times: ColumnLike | None = None,
) -> tuple[Array, Array]:
    """Cluster X by exact DBSCAN, with the results of `sklearn.cluster.dbscan`.

    Parameters
    ----------
    metric : str or callable, default="minkowski"
        Any metric that scikit-learn's DBSCAN takes, "precomputed", or "latlon" for rows of
        (latitude, longitude) in degrees. With the default `p`, "minkowski" is Euclidean.
    p : float, default=2
        The power of `metric="minkowski"`. As in scikit-learn, other metrics ignore it.

    Returns
    -------
    core_indices : ndarray of shape (n_core_samples,)
        The rows of the core points, ascending.
    labels : ndarray of shape (n_samples,)
        Cluster numbers from 0; -1 is noise. Both are CuPy arrays for input on a GPU.

    Examples
    --------
    >>> from gpudbscan import dbscan
    >>> dbscan([[0.0], [0.4], [9.0]], eps=0.5, min_samples=2)
    (array([0, 1]), array([ 0,  0, -1]))
    """
    found = fit(**locals())  # All the parameters, by name.
    return found.core_rows, found.labels


def check_radii(values: object, name: str, settings: Settings) -> np.ndarray:
    """Check the sequence of radii in the argument of that name, and return them as floats."""
    radii = np.asarray(_backends.parameter_on_host(values), object)
    if radii.ndim != 1:
        raise refuse(name, "a 1-D sequence of radii", values)
    return np.array([settings.read_eps(eps, name) for eps in radii.tolist()])


@entry_point
def dbscan_sweep(
    X: MatrixLike,
    eps_values: ColumnLike,
    *,
    min_samples: int = 5,
    sample_weight: ColumnLike | None = None,
    times: ColumnLike | None = None,
    **options: Unpack[DBSCANOptions],
) -> Array:
    """Cluster X at each of many radii, sharing the distance work.

    Parameters
    ----------
    eps_values : array-like of shape (n_radii,)
        Radii, in any order. With `metric="latlon"` each is in metres, or a length such as "50m".

    Returns
    -------
    labels : ndarray of shape (n_radii, n_samples)
        Row `k` equals the labels of a fit with `eps_values[k]`.

    Examples
    --------
    >>> from gpudbscan import dbscan_sweep
    >>> dbscan_sweep([[0], [1], [3]], [2, 1], min_samples=2)
    array([[ 0,  0,  0],
           [ 0,  0, -1]])
    """
    min_samples = check_count(min_samples, "min_samples")
    settings = read_options("dbscan_sweep", options, ALL_OPTIONS)
    radii = check_radii(eps_values, "eps_values", settings)
    request = open_request(X, settings, times)
    radii = np.array([request.radius(eps) for eps in radii.tolist()])
    descending = np.unique(radii)[::-1].tolist()

    def work() -> Array:
        rules = request.rules(min_samples, sample_weight)
        labels = _backends.namespace(request.values).empty((len(radii), request.count), np.intp)
        found = sweep(request.dataset(), descending, rules)
        for eps, clustering in zip(descending, found, strict=True):
            for row in np.flatnonzero(radii == eps).tolist():
                labels[row] = request.deliver(clustering.labels)
        return labels

    return request.run(work)
