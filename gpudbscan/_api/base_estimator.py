"""What `DBSCAN` and `HDBSCAN` have in common as scikit-learn estimators."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from gpudbscan import _backends

from .reading import data_frames, geography
from .saving import Saved
from .settings import RUN_OPTIONS


class DensityClusterer(Saved, ClusterMixin, BaseEstimator):
    """An estimator that has a `metric` and the options that say where it runs."""

    metric: Any

    def _run_options(self) -> dict[str, Any]:
        """Return the options that may be changed between a fit and `predict`."""
        return {name: getattr(self, name) for name in RUN_OPTIONS}

    def _note_columns(self, given: Any, matrix: Any) -> None:
        """Set `n_features_in_` and `feature_names_in_`, from X as it was given and as read."""
        if self._without_names(given):
            self.n_features_in_ = matrix.shape[1]
        else:
            validate_data(self, _with_names(given, matrix), reset=True, skip_check_array=True)

    def _check_columns(self, given: Any, matrix: Any) -> None:
        """Compare the columns of new points with those of the fit, as scikit-learn does."""
        if not self._without_names(given) or matrix.shape[1] != self.n_features_in_:
            validate_data(self, _with_names(given, matrix), reset=False, skip_check_array=True)

    def _without_names(self, given: Any) -> bool:
        """Tell whether scikit-learn's check of names, which is slow, has nothing to look at."""
        is_array = type(given) is np.ndarray or _backends.on_device(given)
        return is_array and not hasattr(self, "feature_names_in_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = True
        return tags


def _with_names(given: Any, matrix: Any) -> Any:
    """Return X as it was given, unless scikit-learn would fail to read its names."""
    unreadable = _backends.on_device, data_frames.repeats_a_name, geography.has_geometry
    return matrix if any(test(given) for test in unreadable) else given
