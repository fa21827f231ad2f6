"""The estimator, which translates its parameters for `gpudbscan.HDBSCAN` and its results back."""

import math
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from gpudbscan import _backends
from gpudbscan._api.base_estimator import Clusterer
from gpudbscan._api.entry_point import entry_point, with_parameters_of
from gpudbscan._api.hierarchy.choosing import read_choice, read_settings
from gpudbscan._api.hierarchy.fitted_hierarchy import find_centres
from gpudbscan._api.hierarchy.hdbscan import HDBSCAN as Model
from gpudbscan._api.reading import inputs
from gpudbscan._api.reading.finite_rows import read_with_holes
from gpudbscan._api.request import Request
from gpudbscan._api.settings import check_choice, check_count, check_positive, refuse
from gpudbscan._backends import Array, Matrix, to_host
from gpudbscan.typing import BackendName, MatrixLike, MetricLike

from . import _trees

#: Each method is checked like the one of scikit-learn that takes the same metrics.
_ALGORITHMS = {"best": "auto", "generic": "brute"} | {
    f"{method}_{tree}tree": f"{tree}_tree"
    for method in ("prims", "boruvka")
    for tree in ("kd", "ball")
}
_SAME_PARAMETERS = (
    *("min_cluster_size", "cluster_selection_epsilon", "cluster_selection_method", "metric"),
    *("allow_single_cluster", "alpha", "leaf_size", "backend", "memory_limit"),
)


def refuse_unsupported(**options: object) -> None:
    """Refuse each of these options that is switched on."""
    for name, value in options.items():
        if value:
            raise ValueError(f"gpudbscan.hdbscan does not support {name}={value!r}")


@with_parameters_of(Model)
class HDBSCAN(Clusterer):
    """`gpudbscan.HDBSCAN` with the parameters and attributes of `hdbscan.HDBSCAN` and of cuML's.

    Rows with a NaN or an infinity are noise, and so are too few rows.

    Parameters
    ----------
    min_samples : int, default=None
        The number of neighbours, without the row itself. None means `min_cluster_size`.
    max_cluster_size, cluster_selection_epsilon_max
        "eom" chooses no cluster with more rows, unless that is 0, or that forms at a larger radius.
    p, kwargs
        The power of "minkowski", and the metric's other parameters.
    core_dist_n_jobs : int, default=None
        CPU threads. None and -1 mean all cores.
    prediction_data : bool, default=False
        Allow this module's functions for new points. It costs nothing.
    output_type : {"input", "numpy", "cupy"}, default=None
        The type of the resulting arrays. None is "input".
    full_probabilities : bool, default=False
        Make `probabilities_` the matrix of `all_points_membership_vectors`, as BERTopic needs.
    cluster_selection_persistence, match_reference_implementation
        Only their defaults are supported.
    algorithm, leaf_size, memory, approx_min_span_tree, gen_min_span_tree, branch_detection_data
        They change nothing: the tree is always exact, and always kept.
    verbose, handle, connectivity, build_algo, build_kwds, device_ids
        These are cuML's, and change nothing.
    """

    __module__ = "gpudbscan.hdbscan"
    _PRIVATE = ("_model",)
    _model: Model | None
    _metric_names: list[str]
    output_type: str | None

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        cluster_selection_persistence: float = 0.0,
        max_cluster_size: int | None = 0,
        metric: MetricLike = "euclidean",
        alpha: float = 1.0,
        p: float | None = None,
        algorithm: str = "best",
        leaf_size: int = 40,
        memory: object = None,
        approx_min_span_tree: bool = True,
        gen_min_span_tree: bool = False,
        core_dist_n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        prediction_data: bool = False,
        branch_detection_data: bool = False,
        match_reference_implementation: bool = False,
        cluster_selection_epsilon_max: float = math.inf,
        *,
        verbose: bool | int = False,
        output_type: str | None = None,
        handle: object = None,
        connectivity: str = "knn",
        build_algo: str = "brute_force",
        build_kwds: dict[str, object] | None = None,
        device_ids: object = None,
        full_probabilities: bool = False,
        backend: BackendName = "auto",
        memory_limit: int | str | None = None,
        **kwargs: object,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "kwargs")}
        vars(self).update(given | kwargs, _metric_names=list(kwargs))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with those of the metric, so that `clone` keeps them."""
        return super().get_params(deep) | {name: vars(self)[name] for name in self._metric_names}

    def _translated(self) -> Model:
        """Return the unfitted model that the parameters describe, but for its `min_samples`."""
        given = self.get_params()
        refuse_unsupported(
            cluster_selection_persistence=given["cluster_selection_persistence"],
            match_reference_implementation=given["match_reference_implementation"],
        )
        check_choice(given["algorithm"], "algorithm", tuple(_ALGORITHMS))
        check_choice(given["output_type"], "output_type", (None, "input", "numpy", "cupy"))
        if given["metric"] == "minkowski" and given["p"] is None:
            raise refuse("p", 'a number, with metric="minkowski"', None)
        power = {"p": given["p"]} if given["metric"] == "minkowski" else {}
        return Model(**{name: given[name] for name in _SAME_PARAMETERS}).set_params(
            max_cluster_size=given["max_cluster_size"] or None,
            metric_params={name: given[name] for name in self._metric_names} | power,
            algorithm=_ALGORITHMS[given["algorithm"]],
            n_jobs=given["core_dist_n_jobs"],
        )

    @entry_point
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Cluster X."""
        given, model = self.get_params(), self._translated()
        settings = read_settings(model)
        read_choice(model, settings)  # Bad parameters are refused even with too few rows.
        if (widest := given["cluster_selection_epsilon_max"]) != math.inf:
            widest = check_positive(widest, "cluster_selection_epsilon_max")
        matrix, _, finite = read_with_holes(X, settings)
        rows = matrix.shape[0] if finite.kept is None else len(finite.kept)
        others = given["min_cluster_size"] if given["min_samples"] is None else given["min_samples"]
        if others != "auto":
            model.min_samples = min(check_count(others, "min_samples") + 1, rows)
        self._model = model.fit(X) if rows > 1 else None
        self._has_prediction_data, self.n_features_in_ = given["prediction_data"], matrix.shape[1]
        if self._model is None:
            zeros = _backends.namespace(inputs.stored_values(matrix)).zeros(matrix.shape[0])
            return self._set_results(zeros.astype(np.intp) - 1, zeros, zeros.copy())
        if widest < math.inf:
            choice = model._choice._replace(widest_radius=widest)
            model._set_clusters(choice, model._tree.choose_again(choice, settings))
        full = given["full_probabilities"]
        probabilities = model._fitted_memberships() if full else model.probabilities_
        return self._set_results(model.labels_, probabilities, model.outlier_scores_)

    def _set_results(self, labels: Array, probabilities: Array, scores: Array) -> Self:
        self.labels_ = self._deliver(labels)
        self.probabilities_ = self._deliver(probabilities, 0.0)
        self.outlier_scores_ = self._deliver(scores, 1.0)
        return self

    def _deliver(self, array: Array, for_nan: float | None = None) -> Array:
        """Return a result in the `output_type`. Integers are labels, whose noise is all -1."""
        with _backends.device_of(array):
            if array.dtype.kind == "i":
                array = array.clip(-1)
            elif for_nan is not None and array.ndim == 1:
                array = _backends.namespace(array).nan_to_num(array, nan=for_nan)
        if self.output_type == "cupy" and not _backends.on_device(array):
            return _backends.to_current_device(array)
        return to_host(array) if self.output_type == "numpy" else array

    @property
    def model_(self) -> Model:
        """The fitted `gpudbscan.HDBSCAN`."""
        check_is_fitted(self, "labels_")
        if self._model is None:
            raise NotFittedError("X had fewer than two finite rows, so there is no hierarchy")
        return self._model

    @with_parameters_of(Model.predict)
    def predict(self, X: MatrixLike) -> Array:
        """Return the labels of `approximate_predict`."""
        return self._deliver(self.model_.predict(X))

    @with_parameters_of(Model.dbscan_clustering)
    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """Return the clusters of core points at one radius."""
        return self._deliver(self.model_.dbscan_clustering(cut_distance, min_cluster_size))

    def generate_prediction_data(self) -> None:
        """Do what `prediction_data=True` does, after a fit."""
        self._has_prediction_data = True

    def _predicting(self) -> Model:
        model = self.model_
        if not self._has_prediction_data:
            raise NotFittedError("Set prediction_data=True, or call generate_prediction_data()")
        return model

    @property
    def prediction_data_(self) -> SimpleNamespace:
        """Its `raw_data` is a copy of the finite rows."""
        return SimpleNamespace(raw_data=_trees.rows_of(self._predicting()).copy())

    @property
    def condensed_tree_(self) -> _trees.CondensedView:
        return _trees.CondensedView(self.model_)

    @property
    def single_linkage_tree_(self) -> _trees.LinkageView:
        return _trees.LinkageView(self.model_)

    @property
    def minimum_spanning_tree_(self) -> _trees.SpanningView:
        return _trees.SpanningView(self.model_)

    @property
    def cluster_persistence_(self) -> Array:
        """Each cluster's stability for each row, as a share of the highest density of all."""
        return self._deliver(self.condensed_tree_._persistence())

    @property
    def exemplars_(self) -> list[Matrix]:
        """For each cluster, the rows that last to the end of its finest branches."""
        rows = _trees.rows_of(self.model_)
        return [rows[own] for own in self.condensed_tree_._exemplars()]

    @property
    def relative_validity_(self) -> float:
        """A quick likeness of DBCV, read off the spanning tree, for comparing parameters."""
        return self.minimum_spanning_tree_._validity()

    def weighted_cluster_centroid(self, cluster_id: int) -> Array:
        """Return the mean of a cluster's rows, weighted by their probabilities.

        Parameters
        ----------
        cluster_id : int
            The cluster's label.
        """
        return self._centre("centroid", cluster_id)

    @with_parameters_of(weighted_cluster_centroid)
    def weighted_cluster_medoid(self, cluster_id: int) -> Array:
        """Return the row of a cluster with the least weighted sum of distances to the others."""
        return self._centre("medoid", cluster_id)

    def _centre(self, kind: str, cluster_id: int) -> Array:
        model = self.model_
        if cluster_id not in range(len(model._predictor.radii)):
            raise refuse("cluster_id", "the label of a cluster", cluster_id)
        own = np.flatnonzero(to_host(model._predictor.labels) == cluster_id)
        strengths = to_host(model._tree.finite.take(model.probabilities_))[own]
        request = Request(_trees.rows_of(model)[own], model._predictor.settings({}))
        return self._deliver(find_centres(kind, request, np.zeros_like(own), strengths)[0])

    def _export(self) -> dict[str, Any]:
        return {"model": self._model}

    def _restore(self, fitted: dict[str, Any]) -> None:
        self._model = fitted["model"]
