"""What the estimators have in common as those of scikit-learn."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudbscan import _backends
from gpudbscan._backends import Array, Matrix
from gpudbscan._backends.forks import imported
from gpudbscan.typing import MatrixLike, MetricLike

from .entry_point import entry_point
from .predict import Predictor
from .reading import data_frames, geography
from .saving import Saved
from .settings import RUN_OPTIONS, SEARCH_OPTIONS

if TYPE_CHECKING:
    # scikit-learn has no types, and a subclass of an unknown class passes for having any attribute.
    class Clusterer(Saved):
        labels_: Array
        n_features_in_: int
        feature_names_in_: np.ndarray

        def fit_predict(self, X: MatrixLike, y: object = None) -> Array: ...
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: object) -> Self: ...
        def get_metadata_routing(self) -> object: ...
        def set_fit_request(self, **requests: bool | str | None) -> Self: ...
        def set_predict_request(self, **requests: bool | str | None) -> Self: ...
        def set_score_request(self, **requests: bool | str | None) -> Self: ...
        def __sklearn_tags__(self) -> Tags: ...
else:

    class Clusterer(Saved, ClusterMixin, BaseEstimator):
        """A clusterer of scikit-learn that is saved in our own format."""

        def __setattr__(self, name: str, value: object) -> None:
            """Keep a number that CuPy computed, such as an eps, as if NumPy had."""
            super().__setattr__(name, _backends.number_on_host(value))


class DensityClusterer(Clusterer):
    """An estimator that has a `metric` and the options that say where it runs."""

    metric: MetricLike
    predict: Callable[..., Array]
    _predictor: Predictor

    @entry_point
    def score(self, X: MatrixLike, y: object = None) -> float:
        """Return `dbcv` of the labels that `predict` gives X: from -1 to 1, and higher is better.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New points, or the fitted ones.
        """
        labels = self.predict(X)
        options = self._predictor.settings(self._run_options()).pick(SEARCH_OPTIONS)
        return imported("._api.hierarchy.dbcv").dbcv(X, labels, **options)

    def _run_options(self) -> dict[str, Any]:
        """Return the options that may be changed between a fit and `predict`."""
        return {name: getattr(self, name) for name in RUN_OPTIONS}

    def _note_columns(self, given: object, matrix: Matrix) -> None:
        """Set `n_features_in_` and `feature_names_in_`, from X as it was given and as read."""
        if self._without_names(given):
            self.n_features_in_ = matrix.shape[1]
        else:
            validate_data(self, _with_names(given, matrix), reset=True, skip_check_array=True)

    def _read_queries(self, given: object, X: MatrixLike) -> tuple[Matrix, Matrix]:
        """Return what `Predictor.read` does, if the columns as given are those of the fit."""
        check_is_fitted(self, "labels_")
        matrix, references = self._predictor.read(X)
        is_alike = self._without_names(given) and matrix.shape[1] == self.n_features_in_
        if not is_alike and self._predictor.metric != "latlon":  # It finds its columns anywhere.
            validate_data(self, _with_names(given, matrix), reset=False, skip_check_array=True)
        return matrix, references

    def _without_names(self, given: object) -> bool:
        """Tell whether scikit-learn's check of names, which is slow, has nothing to look at."""
        is_array = type(given) is np.ndarray or _backends.on_device(given)
        return is_array and not hasattr(self, "feature_names_in_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = True
        return tags


def _with_names(given: object, matrix: Matrix) -> object:
    """Return X as it was given, unless scikit-learn would fail to read its names."""
    unreadable = _backends.on_device, data_frames.repeats_a_name, geography.has_geometry
    return matrix if any(test(given) for test in unreadable) else given
