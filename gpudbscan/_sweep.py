"""Many radii in one call."""

from functools import partial
from typing import Any

import numpy as np

from . import _algorithm, _backends, _inputs
from ._backends import Array
from ._problem import Problem
from ._settings import Settings, check_count, check_eps, refuse


def check_radii(values: Any, name: str) -> np.ndarray:
    radii = np.asarray(_backends.to_host(values))
    if radii.ndim != 1:
        raise refuse(name, "a 1-D sequence of radii", values)
    return np.array([check_eps(eps, name) for eps in radii.tolist()])


def dbscan_sweep(
    X: Any, eps_values: Any, *, min_samples: int = 5, sample_weight: Any = None, **options: Any
) -> Array:
    """Cluster X at each of many radii, sharing the distance work.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    eps_values : array-like of shape (n_radii,)
        Radii, in any order.
    min_samples, sample_weight, **options
        As for `DBSCAN`.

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
    radii = check_radii(eps_values, "eps_values")
    min_samples = check_count(min_samples, "min_samples")
    settings = Settings(**options)
    problem = Problem(_inputs.as_matrix(X, settings), settings)
    radii = np.array([problem.radius(eps) for eps in radii.tolist()])
    descending = np.unique(radii)[::-1].tolist()

    def work() -> Array:
        weights = _inputs.weights(problem.backend, sample_weight, problem.count)
        labels = _backends.namespace(problem.values).empty((len(radii), problem.count), np.intp)
        engine_at = partial(problem.engine_to_cluster, min_samples=min_samples, weights=weights)
        border = problem.settings.border
        found = _algorithm.sweep(engine_at, descending, min_samples, weights, border)
        for eps, clustering in zip(descending, found, strict=True):
            for row in np.flatnonzero(radii == eps).tolist():
                labels[row] = problem.deliver(clustering.labels)
        return labels

    return problem.run(work)
