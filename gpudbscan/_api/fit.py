"""One clustering of one matrix: the function `dbscan`, and what it shares with the estimator."""

from typing import Any, NamedTuple

from gpudbscan._algorithm.dbscan import cluster
from gpudbscan._backends import Array

from .request import Request, open_request
from .settings import Settings, check_count


class Fit(NamedTuple):
    """The result of a fit, where its input lives, and the names of what ran it."""

    core_rows: Array
    labels: Array
    backend: str
    engine: str


def fit_request(request: Request, eps: float, min_samples: int, sample_weight: Any) -> Fit:
    """Cluster a request's rows. `eps` and `min_samples` have been checked."""

    def work() -> Fit:
        rules, radius = request.rules(min_samples, sample_weight), request.radius(eps)
        found = cluster(request.dataset(), radius, rules)
        core_rows = request.deliver(request.backend.marked(found.is_core))
        return Fit(core_rows, request.deliver(found.labels), request.backend.name, found.engine)

    return request.run(work)


def fit(
    X: Any,
    eps: float | str,
    *,
    min_samples: int = 5,
    sample_weight: Any = None,
    times: Any = None,
    **options: Any,
) -> Fit:
    """Cluster anything that a user may pass. The options are those of `DBSCAN`."""
    settings = Settings(**options)
    eps, min_samples = settings.read_eps(eps), check_count(min_samples, "min_samples")
    return fit_request(open_request(X, settings, times), eps, min_samples, sample_weight)


def dbscan(
    X: Any,
    eps: float | str = 0.5,
    *,
    min_samples: int = 5,
    metric: Any = "minkowski",
    metric_params: dict[str, Any] | None = None,
    algorithm: str = "auto",
    leaf_size: int = 30,
    p: float | None = 2,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    backend: str = "auto",
    border: str = "first",
    boxsize: Any = None,
    memory_limit: int | str | None = None,
    progress: bool = False,
    min_cluster_size: float | None = None,
    max_cluster_size: float | None = None,
    numbering: str = "row",
    time_eps: Any = None,
    times: Any = None,
) -> tuple[Array, Array]:
    """Cluster X by exact DBSCAN, with the results of `sklearn.cluster.dbscan`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Points, on the host or a GPU, or their distances if the metric is "precomputed".
    eps : float or str, default=0.5
        Points at a distance of at most `eps` are neighbours.
    min_samples : int, default=5
        The number, or total weight, of neighbours that makes a core point, itself included.
    metric, metric_params, p
        As for `DBSCAN`. The default, Minkowski with a power of 2, is the Euclidean distance.
    sample_weight, times
        As for `DBSCAN.fit`.
    algorithm, leaf_size, n_jobs, backend, border, boxsize, memory_limit, progress
        As for `DBSCAN`.
    min_cluster_size, max_cluster_size, numbering, time_eps
        As for `DBSCAN`.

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
    found = fit(
        X,
        eps,
        min_samples=min_samples,
        metric=metric,
        metric_params=metric_params,
        algorithm=algorithm,
        leaf_size=leaf_size,
        p=p,
        sample_weight=sample_weight,
        n_jobs=n_jobs,
        backend=backend,
        border=border,
        boxsize=boxsize,
        memory_limit=memory_limit,
        progress=progress,
        min_cluster_size=min_cluster_size,
        max_cluster_size=max_cluster_size,
        numbering=numbering,
        time_eps=time_eps,
        times=times,
    )
    return found.core_rows, found.labels
