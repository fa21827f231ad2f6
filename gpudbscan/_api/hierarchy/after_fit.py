"""What a fitted `HDBSCAN` can say besides labels: soft membership, outlier scores, persistence."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy.attach import HierarchyClassifier, NewPoints
from gpudbscan._algorithm.hierarchy.branches import Branches
from gpudbscan._algorithm.hierarchy.membership import memberships
from gpudbscan._algorithm.hierarchy.selection import Choice
from gpudbscan._backends import Array, Matrix, to_host
from gpudbscan._metrics import Csr

from ..base_estimator import DensityClusterer
from ..entry_point import entry_point
from ..predict import Question
from ..reading import inputs
from ..reading.finite_rows import FiniteRows, patch_nulls
from ..request import deliver_like
from ..types import MatrixLike
from .fitted_hierarchy import FittedTree, HierarchyPredictor


class AfterFit(DensityClusterer):
    """The methods of `HDBSCAN` that only read what a fit left."""

    n_jobs: int | None
    _tree: FittedTree
    _choice: Choice
    _predictor: HierarchyPredictor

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
        """Return the condensed tree of the finite rows."""
        least = self._choice.min_cluster_size
        if (name := f"branches of {least}") not in self._tree.cache:
            with _backends.device_of(self._predictor.labels):
                self._tree.cache[name] = Branches(self._tree.dendrogram(self.n_jobs), least)
        return self._tree.cache[name]

    def _places(self, queries: Matrix, points: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return a fitted row on which each point hangs, and the radius at which it falls off."""
        branches = self._branches()

        def place(classifier: HierarchyClassifier, X: Array | Csr) -> Array:
            new, xp = NewPoints(classifier, X), classifier.index.backend.xp
            keys = xp.asarray(branches.lowest_companions).take(classifier.index.order.rows)
            weights, rows = new.attach(keys, len(branches.row_radius) - 1, branches.top)
            return xp.stack([new.by_row(rows), new.by_row(weights)], axis=1)

        found = self._ask(queries, points, Question(place, np.empty((queries.shape[0], 2))))
        rows = found[:, 0].astype(np.intp)
        return rows, np.maximum(found[:, 1], branches.row_radius[rows])
