"""DBSCAN on the centroids of a k-means partition."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudbscan._api import data_frames
from gpudbscan._api.estimator import DBSCAN
from gpudbscan._api.saving import Saved
from gpudbscan._api.settings import Settings, check_count, check_eps, refuse
from gpudbscan._backends import choose, serial_blas

from . import neighbours, selection
from .distances import PLAIN_METRICS, all_distances
from .groups import Groups
from .matrices import on_host
from .scores import Judge, absorb_noise

_NOISE_RULES = ("nearest", "cluster", "keep")
#: Shares of the total weight that min_samples="auto" tries: 1, 2 and 4 average groups of 200.
_DENSITIES = (0.005, 0.01, 0.02)


class CentroidDBSCAN(Saved, ClusterMixin, BaseEstimator):
    """Reduce the rows to small groups with k-means, then cluster the centroids with DBSCAN.

    Each row takes the cluster of its group's centroid. Time and memory are linear in the rows.

    Parameters
    ----------
    eps : float or "auto", default="auto"
        DBSCAN's radius. "auto" scores every distinct clustering, without labels, and takes the
        best.
    min_samples : int or "auto", default="auto"
        The rows, or the centroids if `weighted` is false, within eps of a core centroid. "auto"
        tries 0.5%, 1% and 2% of them.
    n_clusters : int, default=None
        A hint: the "auto" parameters are chosen to come closest to this many clusters.
    noise : {"nearest", "cluster", "keep"}, default="nearest"
        Rows of noise centroids join the cluster of the nearest clustered centroid, form one extra
        last cluster, or stay -1. If all are noise, the first two rules give cluster 0.
    n_centroids : int, default=200
        The number of groups that the default first stage makes, at most one for each row.
    first_stage : estimator, default=None
        Replaces `MiniBatchKMeans(n_centroids)`. It must set `cluster_centers_` and `labels_`.
    weighted : bool, default=True
        Whether a centroid counts as many times as its group has rows, or once.
    metric : str or callable, default="auto"
        Any metric of `DBSCAN` but "precomputed". "auto" is cosine for sparse input and Euclidean
        for dense. Under cosine the rows are scaled to unit length first.
    metric_params, backend
        As for `DBSCAN`, on the centroids. The first stage always runs on the host.
    random_state : int, RandomState or None, default=0
        Seeds the sample that scores clusterings, and a first stage that has no seed of its own.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    groups_ : ndarray of shape (n_samples,)
        The centroid of each row.
    centroids_ : ndarray or sparse array of shape (n_groups, n_features)
        Sparse for sparse input. Groups without rows are left out.
    centroid_sizes_, centroid_labels_, centroid_roles_ : ndarray of shape (n_groups,)
        Each centroid's row count, its DBSCAN label (-1 for noise), and "core", "border" or "noise".
    n_clusters_ : int
        The number of clusters in `labels_`.
    eps_, min_samples_, metric_, backend_
        What DBSCAN ran with.
    scores_ : dict
        The internal scores of the result.
    sweep_ : dict of ndarray
        Columns "eps", "min_samples" and the scores, with a row for each clustering tried. "cuts"
        marks those that cut up a cluster found at a higher `min_samples`; they need a clear lead.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from gpudbscan import CentroidDBSCAN
    >>> X, _ = make_blobs(3000, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    >>> CentroidDBSCAN().fit(X).n_clusters_
    3
    """

    __module__ = "gpudbscan"
    _PRIVATE = ("_groups", "_clusters")

    def __init__(
        self,
        eps: float | str = "auto",
        *,
        min_samples: int | str = "auto",
        n_clusters: int | None = None,
        noise: str = "nearest",
        n_centroids: int = 200,
        first_stage: Any = None,
        weighted: bool = True,
        metric: Any = "auto",
        metric_params: dict[str, Any] | None = None,
        backend: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.n_clusters = n_clusters
        self.noise = noise
        self.n_centroids = n_centroids
        self.first_stage = first_stage
        self.weighted = weighted
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, graph: Any = None) -> Self:
        """Cluster X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        graph : sparse matrix of shape (n_samples, n_samples), default=None
            Links between similar rows, which a good clustering keeps inside its clusters. By
            default they join the nearest neighbours in a sample of X.
        """
        check_parameters(self)
        with serial_blas():
            return self._fit(self._checked(X, reset=True), graph)

    def predict(self, X: Any) -> np.ndarray:
        """Give each row the cluster of the centroid that the first stage assigns it to.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        labels : ndarray of shape (n_queries,)
        """
        check_is_fitted(self, "labels_")
        with serial_blas():
            return self._clusters[self._groups.predict(self._checked(X, reset=False))]

    def _export(self) -> dict[str, Any]:
        return {"groups": self._groups.export(), "clusters": self._clusters}

    def _restore(self, fitted: dict[str, Any]) -> None:
        with serial_blas():
            self._groups, self._clusters = Groups.restore(fitted["groups"]), fitted["clusters"]

    def _fit(self, X: Any, graph: Any) -> Self:
        usual = "cosine" if sparse.issparse(X) else "euclidean"
        self.metric_ = usual if self.metric == "auto" else self.metric
        self._groups = Groups(X, angular=self.metric_ == "cosine")
        rows = self._groups.prepare(X)
        self.groups_ = self._groups.fit(rows, self.first_stage, self.n_centroids, self.random_state)
        self.centroids_, self.centroid_sizes_ = self._groups.centroids(), np.bincount(self.groups_)
        weights = self.centroid_sizes_ if self.weighted else np.ones_like(self.centroid_sizes_)

        points = self._points()
        distances = all_distances(points, self.metric_, self.metric_params)
        graph = self._sample_graph(rows) if graph is None else graph
        judge = Judge(rows, self.groups_, distances, graph, self._groups.angular)
        eps = None if self.eps == "auto" else float(self.eps)
        self.sweep_ = selection.sweep(judge, weights, eps, self._thresholds(int(weights.sum())))
        best = selection.best(self.sweep_, self.n_clusters)
        self.eps_ = float(self.sweep_["eps"][best])
        if self.metric_ == "haversine":  # The sweep ends beyond the longest distance.
            self.eps_ = min(self.eps_, math.pi)
        self.min_samples_ = int(self.sweep_["min_samples"][best])

        search: dict[str, Any] = {"metric": self.metric_, "metric_params": self.metric_params}
        second = DBSCAN(self.eps_, min_samples=self.min_samples_, backend=self.backend, **search)
        labels = second.fit_predict(points, sample_weight=weights)
        self.centroid_labels_, self.backend_ = labels, second.backend_
        self.centroid_roles_ = np.where(labels < 0, "noise", "border")
        self.centroid_roles_[second.core_sample_indices_] = "core"
        self.scores_ = judge.scores(labels)
        if self.noise == "nearest":
            labels = absorb_noise(labels, distances)
        elif self.noise == "cluster":
            labels = np.where(labels < 0, labels.max() + 1, labels)
        self._clusters, self.n_clusters_ = labels, int(labels.max()) + 1
        self.labels_ = labels[self.groups_]
        return self

    def _checked(self, X: Any, reset: bool) -> Any:
        floats = [np.float64, np.float32]
        rows = check_array(on_host(X), "csr", dtype=floats, estimator=self, input_name="X")
        validate_data(
            self, X if data_frames.is_frame(X) else rows, reset=reset, skip_check_array=True
        )
        return rows

    def _thresholds(self, total: int) -> list[int]:
        if self.min_samples != "auto":
            return [int(self.min_samples)]
        tried = {min(max(2, math.ceil(share * total)), total) for share in _DENSITIES}
        # A hint may ask for more clusters than those densities allow.
        return sorted(tried | {1} if self.n_clusters else tried)

    def _points(self) -> Any:
        """Return the centroids in a form that the metric takes."""
        if not sparse.issparse(self.centroids_):
            return self.centroids_
        if self.metric_ in PLAIN_METRICS and not self.metric_params:
            return self._groups.centres.astype(np.float64, copy=False)
        return self.centroids_.toarray().astype(np.float64, copy=False)

    def _sample_graph(self, rows: Any) -> sparse.csr_array:
        chosen = neighbours.sample_rows(rows.shape[0], check_random_state(self.random_state))
        sample = rows[chosen].astype(np.float64)
        graph = neighbours.link(choose("numpy", sample, None, None), sample, sample)
        return neighbours.renumbered(graph, chosen, rows.shape[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def check_parameters(model: CentroidDBSCAN) -> None:
    """Refuse a bad parameter, before any work is done."""
    for name, check in (("eps", check_eps), ("min_samples", check_count)):
        value = getattr(model, name)
        if not isinstance(value, str):
            check(value, name)
        elif value != "auto":
            raise refuse(name, 'a number or "auto"', value)
    check_count(model.n_centroids, "n_centroids")
    if model.n_clusters is not None:
        check_count(model.n_clusters, "n_clusters")
        if model.eps != "auto":
            raise ValueError("n_clusters is a hint for choosing eps: give only one of the two")
    if model.noise not in _NOISE_RULES:
        raise refuse("noise", f"one of {', '.join(map(repr, _NOISE_RULES))}", model.noise)
    if model.weighted not in (True, False):
        raise refuse("weighted", "True or False", model.weighted)
    if model.first_stage is not None and not hasattr(model.first_stage, "fit"):
        raise refuse("first_stage", "None or an estimator", model.first_stage)
    if model.metric == "precomputed":
        raise ValueError('centroids need coordinates, so metric cannot be "precomputed"')
    metric = "cosine" if model.metric == "auto" else model.metric
    settings = Settings(metric, model.metric_params, backend=model.backend)
    if model.eps != "auto":
        settings.check_radius(float(model.eps))
