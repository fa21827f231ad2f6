"""One call's data, metric and backend: the way from user input to a search, and back."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import Rules
from gpudbscan._backends import Array, Matrix
from gpudbscan._metrics import Metric, make_metric, takes_sparse
from gpudbscan._metrics.space_time import SpaceTime
from gpudbscan._search import Dataset, HostMetric, Sets

from .reading import inputs, transfer
from .reading.times import time_values, window_in_ticks, with_times
from .reading.transfer import checked_weights
from .settings import WITH_KERNELS, Settings

Result = TypeVar("Result")


class Request:
    """A matrix with the settings of the call that it came in.

    It chooses the backend at once, but moves and checks the data only when some work needs it.
    """

    def __init__(
        self,
        X: Any,
        settings: Settings,
        metric: Metric | HostMetric | None = None,
        dtype: DTypeLike | None = None,
        times: Array | None = None,
    ) -> None:
        """Take a matrix from `read_points`, and its times from `time_values`.

        A `metric` or `dtype` replaces the one that would be chosen for this matrix.
        """
        if times is not None and inputs.is_sparse(X):
            raise ValueError("time_eps takes dense rows only; pass X.toarray()")
        self.X, self.settings, self.times, self.dtype = X, settings, times, dtype
        self.count, self.values = X.shape[0], inputs.stored_values(X)
        self.precomputed = settings.precomputed
        with _backends.device_of(self.values):
            name = self._backend_name()
            self.backend = _backends.choose(name, self.values, settings.n_jobs, settings.budget)
        # Not `functools.cached_property`: in Python 3.11 it holds one lock for all instances, which
        # a child forked during a compilation would wait for without end.
        self._data: Any = None
        self._metric: Metric | HostMetric | None = metric

    def _backend_name(self) -> str:
        """Return the backend that was asked for, or "numpy" where "auto" has no use for a GPU."""
        settings = self.settings
        if not (settings.tuned or self.precomputed):
            if settings.backend == "cupy":
                cause = f'metric={settings.metric!r} runs on the host only, not with backend="cupy"'
                raise ValueError(f"{cause}; {WITH_KERNELS}")
            return "numpy"
        # Reading a matrix of distances gains too little to pay for the copy. Sparse rows have GPU
        # kernels, but are not known to be quicker there.
        gains_little = self.precomputed or inputs.is_sparse(self.X)
        if settings.backend == "auto" and gains_little and not _backends.on_device(self.values):
            return "numpy"
        return settings.backend

    def run(self, work: Callable[[], Result]) -> Result:
        """Do the work of a call, which must look up `backend` and `data` each time it starts.

        Host input that "auto" sent to a GPU goes back to the CPU if it does not fit there.
        """
        try:
            return self.run_in_place(work)
        except MemoryError:
            chosen = self.settings.backend == "auto" and self.backend.name == "cupy"
            if not chosen or _backends.on_device(self.values):
                raise
        self._data = None
        self.backend = _backends.NumpyBackend(self.settings.n_jobs, self.settings.budget)
        return self.run_in_place(work)

    def run_in_place(self, work: Callable[[], Result]) -> Result:
        """Do some work on the present backend, and on the input's device."""
        with _backends.device_of(self.values):
            return self.backend.run(work, self.values.nbytes, self.settings.progress)

    @property
    def data(self) -> Any:
        """X, checked and on the backend."""
        if self._data is None and self.precomputed:
            self._data = transfer.distances(self.backend, self.X)
        elif self._data is None:
            self._data = self.features(self.X)
        return self._data

    def features(self, X: Matrix) -> Any:
        """Check other points, and put them on the backend in the dtype of `data`."""
        return transfer.features(self.backend, X, self.dtype, self.settings.boxsize)

    @property
    def metric(self) -> Metric | HostMetric | None:
        """The metric, with any parameters that it estimates from X. None for distances."""
        if self._metric is not None or self.precomputed:
            return self._metric
        settings, name, params = self.settings, self.settings.metric, self.settings.params
        metric: Metric | HostMetric
        if settings.tuned:
            p = params.get("p") or settings.p or 2
            metric = make_metric(str(name), self.X, p, params, settings.boxsize)
        else:
            metric = HostMetric(name, params, settings.algorithm, settings.leaf_size)
        if inputs.is_sparse(self.X) and not (callable(name) or takes_sparse(metric)):
            raise ValueError(
                f"Metric {name!r} not valid for sparse input X, which takes cosine, jaccard, and "
                "euclidean or manhattan without weights or boxsize; pass X.toarray()"
            )
        self._metric = metric
        return metric

    def radius(self, eps: float) -> float:
        """Return the number that distances are compared with for this eps."""
        return transfer.rounded_like(self.X.dtype, eps) if self.precomputed else eps

    def dataset(self, sets: Sets | None = None) -> Dataset:
        """Return what a search takes. With `sets`, only rows of one set can be neighbours."""
        data = self.data  # Bad values are refused before a metric estimates anything from them.
        metric = self.metric
        if self.times is not None and isinstance(metric, Metric):
            metric = SpaceTime(metric, window_in_ticks(self.settings.time_eps, self.times.dtype))
        return Dataset(self.backend, metric, with_times(self.backend, data, self.times), sets)

    def rules(self, min_samples: int, sample_weight: object, allow_all_zero: bool = False) -> Rules:
        """Check the weights, and return all that defines a clustering besides the neighbours."""
        weights = checked_weights(self.backend, sample_weight, self.count, allow_all_zero)
        sizes = self.settings.size_rules(weighted=weights is not None)
        return Rules(min_samples, weights, self.settings.border, sizes)

    def task(
        self, eps: float, min_samples: int, sample_weight: object
    ) -> tuple[Dataset, float, Rules]:
        """Return the arguments of `cluster`. `eps` and `min_samples` have been checked."""
        rules = self.rules(min_samples, sample_weight)
        return self.dataset(), self.radius(eps), rules

    def rows(self, indices: Array) -> Matrix:
        """Return a copy of some rows of the input."""
        if inputs.is_sparse(self.X):
            return self.X[indices]
        return self.backend.take_rows(self.X, indices)

    def part(self, rows: np.ndarray) -> "Request":
        """Return a request for some rows, under the metric that all rows gave."""
        rows = _backends.namespace(self.values).asarray(rows)
        X = self.rows(rows)
        return Request(X[:, rows] if self.precomputed else X, self.settings, self.metric)

    def deliver(self, array: Array) -> Array:
        """Move a result to where the input lives."""
        return deliver_like(self.values, array)


def open_request(X: object, settings: Settings, times: object = None) -> Request:
    """Return the request for anything that a user may pass."""
    matrix, _ = inputs.read_points(X, settings)
    return Request(matrix, settings, times=time_values(times, settings, matrix.shape[0]))


def deliver_like(given: Array, result: Array) -> Array:
    """Move a result to where another array lives: the host, or that array's GPU."""
    if isinstance(given, np.ndarray):
        return _backends.to_host(result)
    with _backends.device_of(given):
        return _backends.to_current_device(result)
