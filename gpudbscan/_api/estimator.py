"""`DBSCAN`, the scikit-learn estimator."""

import functools
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import cluster
from gpudbscan._backends import Array
from gpudbscan.typing import (
    Algorithm,
    BackendName,
    Border,
    ColumnLike,
    MatrixLike,
    MetricLike,
    Numbering,
    Radius,
    TimeSpan,
)

from .base_estimator import DensityClusterer
from .entry_point import entry_point, with_shared_parameters
from .fit import delivered
from .predict import Predictor, fitted_options
from .reading import inputs
from .reading.times import read_times
from .request import Request
from .settings import ALL_OPTIONS, Settings, check_count


@with_shared_parameters
@dataclass(repr=False, eq=False)
class DBSCAN(DensityClusterer):
    """Exact density-based clustering, with the labels of `sklearn.cluster.DBSCAN`.

    Parameters
    ----------
    eps : float or str, default=0.5
        Points at a distance of at most `eps` are neighbours. With `metric="latlon"` it is in
        metres, or a length such as "50m" or "2 km".
    min_samples : int, default=5
        The number, or total weight, of neighbours that makes a core point, itself included.
    metric : str or callable, default="euclidean"
        Any metric that scikit-learn's DBSCAN takes, "precomputed", or "latlon" for rows of
        (latitude, longitude) in degrees. "latlon" finds those two columns of a data frame by
        name, and reads GeoPandas points through their CRS.
    metric_params : dict, default=None
        Arguments of the metric: column weights `w` for the Minkowski family, variances `V` for
        "seuclidean", or the inverse covariance `VI` for "mahalanobis".
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Checked as in scikit-learn. Its only effect is that "ball_tree" declares a callable
        metric to obey the triangle inequality.
    leaf_size : int, default=30
        It never changes the result. Only the metrics that are left to scikit-learn use it.
    p : float, default=None
        The power of `metric="minkowski"`; None means 2. As in scikit-learn, other metrics
        ignore it.
    n_jobs : int, default=None
        CPU threads. None and -1 mean all cores that this process may use.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        "auto" keeps GPU input on its GPU, and sends large host input to a usable one.
    border : {"first", "last", "nearest", "noise"}, default="first"
        Which cluster a border point takes from its core neighbours: the lowest number, as in
        scikit-learn, the highest, the nearest core's, or none.
    boxsize : float or array-like of shape (n_features,), default=None
        Side lengths of a periodic box, as in `scipy.spatial.KDTree`; 0 leaves a column open.
    memory_limit : int or str, default=None
        Scratch memory, in bytes or as a size like "2GB". The default is 512 MiB on the CPU and
        a quarter of the free memory on a GPU.
    progress : bool, default=False
        Show a progress bar.
    min_cluster_size, max_cluster_size : int or float, default=None
        A cluster with fewer or more rows than this, border points included, becomes noise. With
        `sample_weight`, a cluster's size is its weight.
    numbering : {"row", "size"}, default="row"
        Number the clusters in order of their lowest core rows, or from the largest down.
    time_eps : float, duration or str, default=None
        With `times` for the rows, neighbours must also be at most this far apart in time. It is
        a number for times that are numbers, and else a duration or a text such as "30min".

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster numbers from 0; -1 is noise. Like the next two, it is a CuPy array for input on
        a GPU.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        The rows of the core points, ascending.
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features)
        A copy of the core points.
    backend_ : str
        The backend that ran: "numpy" or "cupy".
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from gpudbscan import DBSCAN
    >>> model = DBSCAN(eps=3, min_samples=2).fit([[1, 2], [2, 2], [8, 7], [8, 8], [25, 80]])
    >>> model.labels_
    array([ 0,  0,  1,  1, -1])
    >>> model.predict([[7, 7], [50, 50]])
    array([ 1, -1])
    """

    __module__ = "gpudbscan"
    _PRIVATE = ("_predictor",)

    eps: Radius = 0.5
    _: KW_ONLY
    min_samples: int = 5
    metric: MetricLike = "euclidean"
    metric_params: Mapping[str, object] | None = None
    algorithm: Algorithm = "auto"
    leaf_size: int = 30
    p: float | None = None
    n_jobs: int | None = None
    backend: BackendName = "auto"
    border: Border = "first"
    boxsize: ArrayLike | None = None
    memory_limit: int | str | None = None
    progress: bool = False
    min_cluster_size: float | None = None
    max_cluster_size: float | None = None
    numbering: Numbering = "row"
    time_eps: TimeSpan | None = None

    @entry_point
    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        sample_weight: ColumnLike | None = None,
        times: ColumnLike | None = None,
    ) -> Self:
        """Cluster X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Points, on the host or a GPU, or their distances if the metric is "precomputed".
        y : None
            It is ignored, and only there for scikit-learn's pipelines.
        sample_weight : float or array-like of shape (n_samples,), default=None
            What each point counts toward `min_samples`. It may be zero or negative.
        times : array-like of shape (n_samples,), default=None
            With `time_eps`, each row's time: numbers, dates or durations.
        """
        settings = Settings(**{name: getattr(self, name) for name in ALL_OPTIONS})
        eps, min_samples = settings.read_eps(self.eps), check_count(self.min_samples, "min_samples")
        matrix, origin = inputs.read_points(X, settings)
        when = read_times(times, settings, matrix.shape[0])
        request = Request(matrix, settings, times=None if when is None else when.values)
        found = request.run(
            lambda: delivered(request, cluster(*request.task(eps, min_samples, sample_weight)))
        )
        self._note_columns(X, matrix)
        self.core_sample_indices_, self.labels_, self.backend_ = found[:3]
        self.__dict__.pop("components_", None)
        cores = request.rows(found.core_rows), request.deliver(found.core_labels)
        self._predictor = Predictor(eps, fitted_options(request), *cores, origin)
        if when is not None:
            self._predictor.keep_times(when, found.core_rows)
        return self

    @functools.cached_property
    def components_(self) -> Array:
        """A copy of the core points, made at first use."""
        check_is_fitted(self, "labels_")
        points, origin = self._predictor.points, self._predictor.origin
        with _backends.device_of(self._predictor.labels):
            return points.copy() if origin is None else points + np.array(origin, np.float64)

    @entry_point
    def fit_predict(
        self,
        X: MatrixLike,
        y: object = None,
        sample_weight: ColumnLike | None = None,
        times: ColumnLike | None = None,
    ) -> Array:
        """Cluster X, and return `labels_`: cluster numbers from 0, with -1 for noise."""
        return self.fit(X, sample_weight=sample_weight, times=times).labels_

    @entry_point
    def predict(self, X: MatrixLike, times: ColumnLike | None = None) -> Array:
        """Give each new point the cluster of the core points within eps, or -1.

        The fitted border rule chooses among clusters, with "noise" taken as "first". The core
        points are indexed at the first call. After a fit, `set_params` can still change `backend`,
        `n_jobs`, `memory_limit` and `progress`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New points, with the columns of the fit.
        times : array-like of shape (n_queries,), default=None
            Their times, which are needed after a fit with `time_eps`.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
        """
        matrix, cores = self._read_queries(X, X)
        return self._predictor.predict(matrix, cores, self._run_options(), times)

    def _export(self) -> dict[str, Any]:
        return self._predictor.export()

    def _restore(self, fitted: dict[str, Any]) -> None:
        self._predictor = Predictor(**fitted)
