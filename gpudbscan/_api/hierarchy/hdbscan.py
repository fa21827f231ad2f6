"""`HDBSCAN`, the estimator that chooses clusters from every eps at once."""

import copy
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy.attach import HierarchyClassifier, NewPoints, memberships
from gpudbscan._algorithm.hierarchy.selection import Branches, Choice, FlatClustering
from gpudbscan._backends import Array, Matrix, to_host
from gpudbscan._metrics import Csr
from gpudbscan.typing import Algorithm, BackendName, ColumnLike, MatrixLike, MetricLike, Radius

from ..base_estimator import DensityClusterer
from ..entry_point import entry_point, with_shared_parameters
from ..predict import Question, fitted_options
from ..reading import inputs, transfer
from ..reading.finite_rows import FiniteRows, patch_nulls, read_with_holes
from ..reading.transfer import as_weights
from ..request import Request, deliver_like
from ..settings import check_count, check_positive
from .choosing import (
    ReclusterOptions,
    check_matrix,
    read_choice,
    read_radius,
    read_settings,
    with_size,
)
from .fitted_hierarchy import FittedTree, HierarchyPredictor, find_centres


@with_shared_parameters
@dataclass(repr=False, eq=False)
class HDBSCAN(DensityClusterer):
    """Exact hierarchical density-based clustering, in place of `sklearn.cluster.HDBSCAN`.

    `HDBSCAN("auto")` needs no parameter: it finds the clusters and their number by itself.
    Edges of equal weight are cut together, so the clusters do not depend on the order of the rows.

    Parameters
    ----------
    min_cluster_size : int or "auto", default=5
        A group of fewer rows, or of less weight, is noise and not a cluster. With "auto", the
        clusters are the peaks of density that stand out from chance, with their outskirts. Data
        without structure is then one cluster.
    min_samples : int, default=None
        The number of neighbours, the point itself included, whose distance measures the density
        around a point. A higher value makes more rows noise. None means `min_cluster_size`, or
        with "auto" a number from 2 to 12 that grows with the rows.
    cluster_selection_epsilon : float or str, default=0.0
        Clusters that part only below this distance stay together. With `metric="latlon"` it is
        in metres, or a length such as "50m".
    max_cluster_size : int, default=None
        The "eom" method chooses no larger cluster, unless `cluster_selection_epsilon` then joins
        several into one. The "leaf" method has no limit.
    metric_params : dict, default=None
        The metric's own parameters. The power of "minkowski" is `{"p": ...}`.
    alpha : float, default=1.0
        The length of each edge is divided by this; core distances are not.
    algorithm, leaf_size
        Checked as in scikit-learn. They do not change the result.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Choose the most stable clusters, by excess of mass, or the smallest.
    allow_single_cluster : bool, default=False
        Whether the root of the tree may be chosen. With "auto" or `n_clusters`, it always may.
    store_centers : {"centroid", "medoid", "both"}, default=None
        Which centres of the clusters to keep, as `centroids_` and `medoids_`. Medoids take time
        quadratic in the size of a cluster.
    copy : bool or "warn", default="warn"
        It has no effect: X is never modified.
    n_clusters : int, default=None
        Choose so many peaks, the most prominent ones, or the nearest number that the tree has.
    noise : {"keep", "nearest"}, default="keep"
        "nearest" gives each noise row the cluster of the nearest clustered row, the lowest in a
        tie. Its probability stays 0.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster numbers, in order of each cluster's lowest row. -1 is noise, -2 a row with an
        infinity, and -3 a row with a NaN. Like all arrays here, it is on a GPU if X was.
    probabilities_ : ndarray of shape (n_samples,)
        From 0, for noise, to 1, for the rows that stay in their cluster to its end.
    outlier_scores_ : ndarray of shape (n_samples,)
        GLOSH: from 0, for the densest rows of a cluster, to 1, for rows far from any.
    persistence_ : ndarray of shape (n_clusters,)
        From 0 to 1, over how wide a range of radii each cluster lasts.
    linkage_ : ndarray of shape (n_samples - 1, 4)
        The whole hierarchy, for `scipy.cluster.hierarchy`. It is computed at first use.
    centroids_, medoids_ : ndarray of shape (n_clusters, n_features)
        If `store_centers` asks for them. Rows count by their probability and weight.
    min_samples_ : int
        The `min_samples` that the fit used.
    backend_ : str
        The backend that ran: "numpy" or "cupy".
    n_features_in_, feature_names_in_
        The number of columns seen in `fit`, and their names if all are strings.

    Examples
    --------
    >>> from gpudbscan import HDBSCAN
    >>> X = [[0], [1], [2], [3], [50], [60], [70], [80], [500]]
    >>> model = HDBSCAN(min_cluster_size=3).fit(X)
    >>> model.labels_
    array([ 0,  0,  0,  0,  1,  1,  1,  1, -1])
    >>> model.predict([[4], [90], [300]])
    array([ 0,  1, -1])
    >>> from sklearn.datasets import make_moons
    >>> moons, _ = make_moons(1000, noise=0.07, random_state=0)
    >>> int(HDBSCAN("auto").fit_predict(moons).max()) + 1
    2
    """

    __module__ = "gpudbscan"
    _PRIVATE = ("_tree", "_choice", "_predictor")

    labels_: Array = field(init=False)
    probabilities_: Array = field(init=False)
    outlier_scores_: Array = field(init=False)
    centroids_: Array = field(init=False)
    medoids_: Array = field(init=False)
    backend_: str = field(init=False)
    _predictor: HierarchyPredictor = field(init=False)

    min_cluster_size: int | Literal["auto"] = 5
    min_samples: int | None = None
    cluster_selection_epsilon: Radius = 0.0
    max_cluster_size: int | None = None
    metric: MetricLike = "euclidean"
    metric_params: Mapping[str, object] | None = None
    alpha: float = 1.0
    algorithm: Algorithm = "auto"
    leaf_size: int = 40
    n_jobs: int | None = None
    cluster_selection_method: Literal["eom", "leaf"] = "eom"
    allow_single_cluster: bool = False
    store_centers: Literal["centroid", "medoid", "both"] | None = None
    copy: bool | Literal["warn"] = "warn"
    _: KW_ONLY
    n_clusters: int | None = None
    noise: Literal["keep", "nearest"] = "keep"
    backend: BackendName = "auto"
    boxsize: ArrayLike | None = None
    memory_limit: int | str | None = None
    progress: bool = False

    @entry_point
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ColumnLike | None = None) -> Self:
        """Build the hierarchy of X, and choose clusters from it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Points, on the host or a GPU, or their distances if the metric is "precomputed".
        sample_weight : float or array-like of shape (n_samples,), default=None
            How many rows each row counts as. It may be zero or a fraction, but not negative.
        """
        settings = read_settings(self)
        choice, alpha = read_choice(self, settings), check_positive(self.alpha, "alpha")
        min_samples = None if self.min_cluster_size == "auto" else int(self.min_cluster_size)
        if self.min_samples is not None:
            min_samples = check_count(self.min_samples, "min_samples")
        matrix, origin, finite = read_with_holes(X, settings)
        weights = None
        if sample_weight is not None:
            weights = finite.take(as_weights(sample_weight, matrix.shape[0]))
        points = finite.take(matrix)
        check_matrix(self, points)
        request = Request(points, settings)
        tree, flat = request.run(
            lambda: FittedTree.grow(request, min_samples, alpha, weights, finite, choice)
        )
        self._note_columns(X, matrix)
        self._tree, self.backend_ = tree, request.backend.name
        self._predictor = HierarchyPredictor(
            math.inf, fitted_options(request), tree.points, flat.labels, origin
        )
        self._set_clusters(choice, flat)
        return self

    def _set_clusters(self, choice: Choice, flat: FlatClustering) -> None:
        """Set all that depends on the choice of clusters."""
        tree, finite = self._tree, self._tree.finite
        self._choice = with_size(choice, tree.min_samples)
        flat = FlatClustering(*(deliver_like(tree.tree.core_distances, array) for array in flat))
        self.labels_ = finite.spread(flat.labels)
        self.probabilities_ = finite.spread(flat.probabilities, 0.0, np.nan)
        self.outlier_scores_ = finite.spread(flat.outlier_scores, 1.0, np.nan)
        self._predictor = self._predictor.for_clusters(tree, flat)
        for kind in ("centroid", "medoid"):
            vars(self).pop(f"{kind}s_", None)
            if self.store_centers in (kind, "both"):
                request = Request(tree.points, self._predictor.settings(self._run_options()))
                strengths = flat.probabilities * (1 if tree.weights is None else tree.weights)
                found = find_centres(kind, request, to_host(flat.labels), to_host(strengths))
                origin = self._predictor.origin
                setattr(self, f"{kind}s_", found + np.array(origin, float) if origin else found)

    @entry_point
    def fit_predict(
        self, X: MatrixLike, y: object = None, sample_weight: ColumnLike | None = None
    ) -> Array:
        """Cluster X, and return `labels_`: cluster numbers from 0, and below 0 for noise."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @entry_point
    def recluster(self, **params: Unpack[ReclusterOptions]) -> Self:
        """Return a fitted copy that chooses other clusters from the same tree.

        A parameter that is left out keeps its value. So does the `min_samples` of the fit, even
        where that came from `min_cluster_size`.
        """
        check_is_fitted(self, "labels_")
        if others := sorted(params.keys() - ReclusterOptions.__annotations__):
            allowed = ", ".join(sorted(ReclusterOptions.__annotations__))
            raise ValueError(f"recluster takes only {allowed}; fit again to change {others[0]}")
        model = copy.copy(self).set_params(min_samples=self._tree.min_samples, **params)
        model._tree, choice = self._tree, read_choice(model, read_settings(model))
        settings = self._predictor.settings(self._run_options())
        with _backends.device_of(self._predictor.labels):
            model._set_clusters(choice, self._tree.choose_again(choice, settings))
        return model

    @entry_point
    def dbscan_clustering(self, cut_distance: Radius, min_cluster_size: int = 5) -> Array:
        """Return the labels of `DBSCAN(cut_distance, border="noise")`, read off the tree.

        Parameters
        ----------
        cut_distance : float or str
            Edges of at most this weight are kept. With `metric="latlon"` it is in metres, or a
            length such as "50m".
        min_cluster_size : int, default=5
            A cluster with fewer cores, or with cores of less weight, is noise.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        check_is_fitted(self, "labels_")
        tree, settings = self._tree, self._predictor.settings(self._run_options())
        eps = read_radius(settings, cut_distance, "cut_distance")
        if tree.distance_dtype is not None:
            eps = transfer.rounded_like(tree.distance_dtype, eps)
        least = check_count(min_cluster_size, "min_cluster_size")
        with _backends.device_of(self._predictor.labels):
            # A core's cluster may weigh nothing, so a size of 1 stands for no limit.
            labels = tree.dendrogram(self.n_jobs).cut(eps, least if least > 1 else 0)
            return tree.finite.spread(labels)

    @entry_point
    def predict(self, X: MatrixLike) -> Array:
        """Give each new point the cluster that its lightest edge to a fitted row leads into.

        It is noise if that row is, or if the edge is so heavy that the cluster has merged with
        another by then. The fitted rows get their own labels. They are indexed at the first call.
        As in a fit, a row with an infinity gets -2, and one with a NaN -3.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New points, with the columns of the fit.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
        """
        queries, points, finite = self._read_new(X)
        if finite.kinds is not None and queries.shape[0] == 0:
            return finite.kinds.astype(np.intp)
        return finite.spread(self._predictor.predict(queries, points, self._run_options()))

    @entry_point
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the chance that each point belongs to each cluster.

        A point's largest value is at the cluster that `predict` gives it, or for noise at the one
        that its lightest edge to a clustered row leads into.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New points, or the fitted ones. A row with a NaN or an infinity gets zeros.

        Returns
        -------
        chances : ndarray of shape (n_queries, n_clusters)
            Each row sums to at most 1, and the rest is the chance of noise.
        """
        return self._memberships(*self._read_new(X))

    @entry_point
    def outlier_score(self, X: MatrixLike) -> Array:
        """Return GLOSH for new points. The fitted rows get their `outlier_scores_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New points. A row with an infinity gets 1, and one with a NaN gets NaN.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            From 0, where a cluster is densest, to 1, far from any.
        """
        queries, points, finite = self._read_new(X)
        scores = self._branches().outlier_scores(*self._places(queries, points))
        return finite.spread(deliver_like(inputs.stored_values(queries), scores), 1.0, np.nan)

    @property
    def persistence_(self) -> Array:
        """For each cluster, `1 - end / start`, where it lasts from radius `start` to `end`."""
        check_is_fitted(self, "labels_")
        labels = self._predictor.labels
        return deliver_like(labels, self._branches().persistence(to_host(labels)))

    @property
    def min_samples_(self) -> int:
        """The `min_samples` that the fit used."""
        check_is_fitted(self, "labels_")
        return self._tree.min_samples

    @property
    def linkage_(self) -> Array:
        """The hierarchy as a linkage matrix for `scipy.cluster.hierarchy`."""
        check_is_fitted(self, "labels_")
        with _backends.device_of(self._predictor.labels):
            return self._tree.linkage(self.n_jobs)

    def _read_new(self, X: MatrixLike) -> tuple[Matrix, Matrix, FiniteRows]:
        """Return the finite new points, the fitted ones in their coordinates, and X's holes."""
        check_is_fitted(self, "labels_")
        table, patched = patch_nulls(X, self._predictor.metric)
        matrix, points = self._read_queries(X, table)
        finite = FiniteRows.of(matrix, patched)
        return finite.take(matrix), points, finite

    def _ask(self, queries: Matrix, points: Matrix, question: Question) -> Array:
        if queries.shape[0] and question.result.size:
            self._predictor.predict(queries, points, self._run_options(), question=question)
        return question.result

    def _memberships(self, queries: Matrix, points: Matrix, finite: FiniteRows) -> Array:
        rows = queries.shape[0] if finite.kinds is None else len(finite.kinds)
        xp = _backends.namespace(inputs.stored_values(queries))
        result = xp.zeros((rows, len(self._predictor.radii)))
        return self._ask(queries, points, Question(memberships, result, finite.kept))

    def _fitted_memberships(self) -> Array:
        """Return `predict_proba` of the fitted rows."""
        points = self._predictor.checked_points()
        with _backends.device_of(self._predictor.labels):
            return self._memberships(points, points, self._tree.finite)

    def _branches(self) -> Branches:
        return self._tree.branches(self._choice.min_cluster_size, self.n_jobs)

    def _places(self, queries: Matrix, points: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return a fitted row on which each point hangs, and the radius at which it falls off."""
        branches = self._branches()

        def place(classifier: HierarchyClassifier, X: Array | Csr) -> Array:
            new, xp = NewPoints(classifier, X), classifier.index.backend.xp
            keys = xp.asarray(branches.lowest_companions).take(classifier.index.order.rows)
            weights, rows = new.attach(keys, len(branches.row_radius) - 1, branches.top)
            return xp.stack([new.search.by_row(rows), new.search.by_row(weights)], axis=1)

        found = self._ask(queries, points, Question(place, np.empty((queries.shape[0], 2))))
        rows = found[:, 0].astype(np.intp)
        return rows, np.maximum(found[:, 1], branches.row_radius[rows])

    def _export(self) -> dict[str, Any]:
        return {
            "tree": self._tree.export(),
            "choice": self._choice._asdict(),
            "predictor": self._predictor.export(),
        }

    def _restore(self, fitted: dict[str, Any]) -> None:
        self._tree = FittedTree.restore(fitted["tree"])
        self._choice = Choice(**fitted["choice"])
        self._predictor = HierarchyPredictor(**fitted["predictor"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags
