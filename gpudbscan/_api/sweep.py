"""Many radii in one call."""

from typing import Unpack

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import sweep
from gpudbscan._backends import Array

from .entry_point import entry_point
from .request import open_request
from .settings import ALL_OPTIONS, Settings, check_count, read_options, refuse
from .types import ColumnLike, DBSCANOptions, MatrixLike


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
