"""The names and conventions of the `hdbscan` package and of cuML, on `gpudbscan.HDBSCAN`.

`import gpudbscan.hdbscan as hdbscan` ports a program.
"""

from typing import Any

import numpy as np

from gpudbscan._algorithm.hierarchy.selection import share
from gpudbscan._api.entry_point import entry_point, with_parameters_of, with_shared_parameters
from gpudbscan._api.hierarchy.dbcv import dbcv
from gpudbscan._api.reading.inputs import stored_values
from gpudbscan._api.request import deliver_like
from gpudbscan._api.settings import warn_user
from gpudbscan._backends import Array, to_host
from gpudbscan.typing import ColumnLike, MatrixLike, MetricLike

from ._estimator import HDBSCAN, Model, refuse_unsupported

__all__ = [
    "HDBSCAN",
    "all_points_membership_vectors",
    "approximate_predict",
    "approximate_predict_scores",
    "hdbscan",
    "membership_vector",
    "validity_index",
]


@with_parameters_of(HDBSCAN)
def hdbscan(
    X: MatrixLike,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    alpha: float = 1.0,
    **options: Any,
) -> tuple[Array, Array, Array, np.ndarray, np.ndarray, np.ndarray | None]:
    """Fit `HDBSCAN`, and return its labels, probabilities, persistence and three trees as arrays.

    The last, the spanning tree, is None without `gen_min_span_tree=True`.

    Parameters
    ----------
    options
        Further parameters of this module's `HDBSCAN`. The default metric is Minkowski with `p=2`.
    """
    options = {"metric": "minkowski", "p": 2, **options}
    fit = HDBSCAN(min_cluster_size, min_samples, alpha=alpha, **options).fit(X)
    trees = fit.condensed_tree_.to_numpy(), fit.single_linkage_tree_.to_numpy()
    edges = fit.minimum_spanning_tree_.to_numpy() if options.get("gen_min_span_tree") else None
    return fit.labels_, fit.probabilities_, fit.cluster_persistence_, *trees, edges


def _model_of(clusterer: HDBSCAN) -> Model:
    model = clusterer._predicting()
    if not len(model._predictor.radii):
        warn_user("Clusterer does not have any defined clusters: all points are noise", UserWarning)
    return model


@entry_point
def approximate_predict(
    clusterer: HDBSCAN, points_to_predict: MatrixLike, return_connecting_points: bool = False
) -> tuple[Array, Array]:
    """Return the labels and the probabilities that new points would have had in the fit.

    Parameters
    ----------
    clusterer : HDBSCAN
        A model that was fitted with `prediction_data=True`.
    points_to_predict : array-like or sparse matrix of shape (n_queries, n_features)
        New points, with the columns of the fit.
    return_connecting_points : bool, default=False
        Only False is supported.
    """
    refuse_unsupported(return_connecting_points=return_connecting_points)
    model, labels = _model_of(clusterer), clusterer.predict(points_to_predict)
    queries, points, finite = model._read_new(points_to_predict)
    ends = np.append(clusterer.condensed_tree_._strengths()[1], 0.0)  # The last is for noise.
    own = to_host(finite.take(labels))
    strengths = share(ends[own], model._places(queries, points)[1]) * (own >= 0)
    strengths = finite.spread(deliver_like(stored_values(queries), strengths), 0, 0)
    return labels, clusterer._deliver(strengths)


@with_parameters_of(approximate_predict)
def approximate_predict_scores(clusterer: HDBSCAN, points_to_predict: MatrixLike) -> Array:
    """Return GLOSH for new points: from 0, where a cluster is densest, to 1, far from any."""
    return clusterer._deliver(_model_of(clusterer).outlier_score(points_to_predict), 1.0)


@with_parameters_of(approximate_predict)
def membership_vector(
    clusterer: HDBSCAN, points_to_predict: MatrixLike, batch_size: int = 4096
) -> Array:
    """Return the chance that each new point belongs to each cluster.

    Parameters
    ----------
    batch_size : int, default=4096
        It is cuML's, and changes nothing.
    """
    return clusterer._deliver(clusterer._predicting().predict_proba(points_to_predict))


@with_parameters_of(membership_vector)
def all_points_membership_vectors(clusterer: HDBSCAN, batch_size: int = 4096) -> Array:
    """Return the chance that each fitted row belongs to each cluster, or 0 if there is none."""
    chances = clusterer._deliver(clusterer._predicting()._fitted_memberships())
    return chances if chances.shape[1] else chances.sum(axis=1)


@with_shared_parameters
def validity_index(
    X: MatrixLike,
    labels: ColumnLike,
    metric: MetricLike = "euclidean",
    d: int | None = None,
    per_cluster_scores: bool = False,
    mst_raw_dist: bool = False,
    verbose: bool = False,
    **kwd_args: object,
) -> float | tuple[float, np.ndarray]:
    """Return the DBCV score of a clustering: from -1 to 1, and higher is better.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        Each row's cluster, or -1 for noise.
    d : int, default=None
        The power that turns distances into densities. None means the number of columns.
    per_cluster_scores : bool, default=False
        Also return a score for each cluster.
    mst_raw_dist, verbose : bool, default=False
        The first must be False, and the second changes nothing.
    kwd_args
        The metric's own parameters.
    """
    refuse_unsupported(mst_raw_dist=mst_raw_dist)
    found = dbcv(X, labels, dimension=d, per_cluster=True, metric=metric, metric_params=kwd_args)
    return found if per_cluster_scores else found[0]
