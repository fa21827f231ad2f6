"""DBSCAN on the centroids of a k-means partition."""

import copy
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudbscan import _backends
from gpudbscan._api.base_estimator import Clusterer
from gpudbscan._api.entry_point import entry_point, with_shared_parameters
from gpudbscan._api.estimator import DBSCAN
from gpudbscan._api.reading import data_frames, geography
from gpudbscan._api.settings import Settings, check_choice, check_count, check_positive, refuse
from gpudbscan.typing import BackendName, MatrixLike, MetricLike, Seed

from . import neighbours, selection
from .first_stage import FirstStage
from .matrices import Rows, Sample, backend_for, finite_floats
from .one_cloud import is_one_cloud
from .selection import PLAIN_METRICS, Scorer, Sweep, absorb_noise, all_distances

Noise: TypeAlias = Literal["nearest", "cluster", "keep"]
#: A function from the centroids' clusters to their scores, and one that makes it from `groups_`.
Score: TypeAlias = Callable[[np.ndarray], dict[str, float]]
Scoring: TypeAlias = Callable[[np.ndarray], Score]

_NOISE_RULES = ("nearest", "cluster", "keep")
#: min_samples="auto" tries these shares of the total weight, and one average group if that is less.
_DENSITIES = (0.005, 0.01, 0.02)
#: How many radii are tried for each of those, besides one for each number of clusters.
_MOST_RADII = 256
#: The most rows whose neighbours are linked to score clusterings.
_LINKED_ROWS = 3000
#: The pieces of one Gaussian cloud have a `separation` of up to about 0.25, by chance.
_CLEAR_SEPARATION = 0.35


@with_shared_parameters
@dataclass(repr=False, eq=False)
class CentroidDBSCAN(Clusterer):
    """Reduce the rows to small groups with k-means, then cluster the centroids with DBSCAN.

    Each row takes the cluster of its group's centroid. Time and memory are linear in the rows.

    Parameters
    ----------
    eps : float or "auto", default="auto"
        DBSCAN's radius. "auto" scores the clusterings of many radii, without labels, and takes
        the best. Dense rows that are as well connected as one Gaussian cloud stay one cluster.
    min_samples : int or "auto", default="auto"
        The rows, or the centroids if `weighted` is false, within eps of a core centroid. "auto"
        tries 0.5%, 1% and 2% of them, and one average group if that is less.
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
    metric_params : dict, default=None
        Arguments of the metric, such as `p` or the column weights `w` of "minkowski".
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where dense rows are assigned to centroids, and DBSCAN runs. The default first stage is
        fitted on the host, on a sample of dense input.
    random_state : int, RandomState or None, default=0
        Seeds the samples, and a first stage that has no seed of its own.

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
    _PRIVATE = ("_first_stage", "_clusters")
    groups_: np.ndarray = field(init=False)
    centroids_: np.ndarray = field(init=False)
    centroid_sizes_: np.ndarray = field(init=False)
    centroid_labels_: np.ndarray = field(init=False)
    centroid_roles_: np.ndarray = field(init=False)
    n_clusters_: int = field(init=False)
    eps_: float = field(init=False)
    min_samples_: int = field(init=False)
    metric_: MetricLike = field(init=False)
    backend_: str = field(init=False)
    scores_: dict[str, float] = field(init=False)
    sweep_: Sweep = field(init=False)

    eps: float | Literal["auto"] = "auto"
    _: KW_ONLY
    min_samples: int | Literal["auto"] = "auto"
    n_clusters: int | None = None
    noise: Noise = "nearest"
    n_centroids: int = 200
    first_stage: BaseEstimator | None = None
    weighted: bool = True
    metric: MetricLike = "auto"
    metric_params: Mapping[str, object] | None = None
    backend: BackendName = "auto"
    random_state: Seed = 0

    @entry_point
    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        *,
        graph: sparse.csr_array | None = None,
        scoring: Scoring | None = None,
    ) -> Self:
        """Cluster X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            On the host or a GPU.
        graph : sparse matrix of shape (n_samples, n_samples), default=None
            Links between similar rows, which a good clustering keeps inside its clusters. By
            default they join the nearest neighbours in a sample of X.
        scoring : callable, default=None
            Replaces the scores of `sweep_`. It takes `groups_`, and returns a function from the
            clusters of the centroids to a dictionary of numbers. The highest "score" wins.
        """
        return self._fit(X, graph, scoring)

    def _fit(
        self,
        given: object,
        graph: sparse.csr_array | None,
        scoring: Scoring | None = None,
        landmarks: Sample | None = None,
        topic_powers: tuple[float, float] | None = None,
    ) -> Self:
        """Fit. With `topic_powers`, the clusterings are scored as topics of the `landmarks`."""
        check_parameters(self)
        X = self._checked(given, reset=True)
        if graph is not None and getattr(graph, "shape", None) != (square := (X.shape[0],) * 2):
            raise ValueError(f"graph must be a sparse matrix of shape {square}")
        usual = "cosine" if sparse.issparse(X) else "euclidean"
        self.metric_ = usual if self.metric == "auto" else self.metric
        with _backends.serial_blas():
            stage = self._first_stage = FirstStage(X, angular=self.metric_ == "cosine")
            self.groups_, sample = stage.fit(
                self.backend, X, self.first_stage, self.n_centroids, self.random_state
            )
            self.centroids_, self.centroid_sizes_ = stage.centroids(), np.bincount(self.groups_)
            distances = all_distances(self._points(), self.metric_, self.metric_params)
            random = check_random_state(self.random_state)
            few = landmarks or sample.part(random, _LINKED_ROWS)
            links = self._linked(few) if graph is None else graph
            scorer = Scorer(self.groups_, landmarks or sample, links, distances, stage.angular)
            if topic_powers is not None:
                score: Score | None = functools.partial(scorer.topic_scores, powers=topic_powers)
            else:
                score = scoring(self.groups_) if scoring else None
            self.sweep_, hint = self._sweep(distances, scorer, score), self.n_clusters
            if self.eps == "auto" and not hint and not sparse.issparse(few.points):
                # Smoothing makes gaps of its own, and a user's graph or scores know better.
                doubtful = landmarks or (graph is None and not score and not _has_gaps(self.sweep_))
                hint = 1 if doubtful and is_one_cloud(few.points, stage.angular, random) else None
            self._label(distances, hint)
            labels = self.centroid_labels_
            self.scores_ = scorer.scores(labels, absorb_noise(labels, distances)[0]) | self.scores_
        return self

    def recut(self, n_clusters: int) -> Self:
        """Return a copy at a finer or coarser level, without fitting again.

        Parameters
        ----------
        n_clusters : int
            Of the clusterings in `sweep_`, the best that comes closest to this many is taken.
        """
        check_is_fitted(self, "labels_")
        model = copy.copy(self)
        with _backends.serial_blas():
            distances = all_distances(self._points(), self.metric_, self.metric_params)
        model._label(distances, check_count(n_clusters, "n_clusters"))
        return model

    @entry_point
    def predict(self, X: MatrixLike) -> np.ndarray:
        """Give each row the cluster of the centroid that the first stage assigns it to.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            On the host or a GPU.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
        """
        check_is_fitted(self, "labels_")
        with _backends.serial_blas():
            groups = self._first_stage.predict(self.backend, self._checked(X, reset=False))
        return self._clusters[groups]

    def _export(self) -> dict[str, object]:
        return {"groups": vars(self._first_stage), "clusters": self._clusters}

    def _restore(self, fitted: dict[str, Any]) -> None:
        self._first_stage, self._clusters = FirstStage.__new__(FirstStage), fitted["clusters"]
        vars(self._first_stage).update(fitted["groups"])

    def _sweep(self, distances: np.ndarray, scorer: Scorer, score: Score | None) -> Sweep:
        """Return `sweep_`: the clusterings of the centroids that are tried, and their scores."""
        weights, sizes = self._weights(), self.centroid_sizes_
        eps = None if self.eps == "auto" else float(self.eps)
        tried: list[selection.Clustering] = []
        # Only our usual scores see the noise, which is most of what changes within a level.
        others = 0 if score else _MOST_RADII
        for least in self._min_samples_to_try(int(weights.sum())):
            tried += selection.clusterings(distances, weights, least, eps, self.n_clusters, others)
        if score:
            scores = [score(found.without_noise) for found in tried]
            return selection.tabulate(tried, scores, sizes) | {"cuts": np.zeros(len(tried), bool)}
        scores = [scorer.scores(found.labels, found.without_noise) for found in tried]
        table = selection.tabulate(tried, scores, sizes)
        return table | {"cuts": selection.mark_cuts(table, tried)}

    def _label(self, distances: np.ndarray, n_clusters: int | None) -> None:
        """Run DBSCAN on the centroids with the best parameters of the sweep, and label the rows."""
        best = selection.best(self.sweep_, n_clusters)
        row = {name: column[best].item() for name, column in self.sweep_.items() if name != "cuts"}
        self.eps_, self.min_samples_, self.scores_ = row.pop("eps"), row.pop("min_samples"), row
        if self.metric_ == "haversine":  # The sweep ends beyond the longest distance.
            self.eps_ = min(self.eps_, math.pi)
        second = DBSCAN(self.eps_, min_samples=self.min_samples_, backend=self.backend)
        second.set_params(metric=self.metric_, metric_params=self.metric_params)
        labels = second.fit_predict(self._points(), sample_weight=self._weights())
        self.centroid_labels_, self.backend_ = labels, second.backend_
        self.centroid_roles_ = np.where(labels < 0, "noise", "border")
        self.centroid_roles_[second.core_sample_indices_] = "core"
        if self.noise == "nearest":
            labels = absorb_noise(labels, distances)[0]
        elif self.noise == "cluster":
            labels = np.where(labels < 0, labels.max() + 1, labels)
        #: The cluster of each centroid, after the noise rule.
        self._clusters, self.n_clusters_ = labels.copy(), int(labels.max()) + 1
        self.labels_ = labels[self.groups_]

    def _checked(self, X: object, reset: bool) -> Rows:
        """Return finite floats. Dense ones stay on their GPU, if the first stage is ours."""
        X = geography.coordinates(X) if self.metric == "latlon" else X
        rows = finite_floats(X, keep_device=self.first_stage is None and self.backend != "numpy")
        named = X if data_frames.is_frame(X) else rows
        validate_data(self, named, reset=reset, skip_check_array=True)
        return rows

    def _weights(self) -> np.ndarray:
        return self.centroid_sizes_ if self.weighted else np.ones_like(self.centroid_sizes_)

    def _min_samples_to_try(self, total: int) -> list[int]:
        if self.min_samples != "auto":
            return [int(self.min_samples)]
        shares = [*_DENSITIES, min(1 / self.n_centroids, _DENSITIES[0])]
        tried = {min(max(2, math.ceil(share * total)), total) for share in shares}
        # A hint may ask for more clusters than those densities allow.
        return sorted(tried | {1} if self.n_clusters else tried)

    def _points(self) -> np.ndarray:
        """Return the centroids in a form that the metric takes."""
        if not sparse.issparse(self.centroids_):
            return self.centroids_
        if self.metric_ in PLAIN_METRICS and not self.metric_params:
            return self._first_stage.centres.astype(np.float64, copy=False)
        return sparse.csr_array(self.centroids_).toarray().astype(np.float64, copy=False)

    def _linked(self, sample: Sample) -> sparse.csr_array:
        """Return a graph of all rows that links the nearest neighbours within a sample."""
        points = sample.points.astype(np.float64)
        count = neighbours.neighbour_count(len(sample.rows), most=_LINKED_ROWS)
        found = neighbours.nearest(backend_for(self.backend, points), points, points, count)
        return neighbours.renumbered(neighbours.as_graph(found), sample.rows, len(self.groups_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _has_gaps(sweep: Sweep) -> bool:
    return sweep["separation"][selection.best(sweep, None)] >= _CLEAR_SEPARATION


def check_parameters(model: CentroidDBSCAN) -> None:
    """Refuse a bad parameter, before any work is done."""
    for name, check in (("eps", check_positive), ("min_samples", check_count)):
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
    check_choice(model.noise, "noise", _NOISE_RULES)
    if model.weighted not in (True, False):
        raise refuse("weighted", "True or False", model.weighted)
    if model.first_stage is not None and not hasattr(model.first_stage, "fit"):
        raise refuse("first_stage", "None or an estimator", model.first_stage)
    if model.metric == "precomputed":
        raise ValueError('centroids need coordinates, so metric cannot be "precomputed"')
    metric = "cosine" if model.metric == "auto" else model.metric
    settings = Settings(metric, model.metric_params, backend=model.backend)
    if model.eps != "auto":
        settings.read_eps(float(model.eps))
