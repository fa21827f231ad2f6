"""Assigning new points to fitted clusters."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan.borders import Classifier
from gpudbscan._algorithm.hierarchy.attach import HierarchyClassifier
from gpudbscan._backends import Array, Matrix
from gpudbscan._metrics import Metric
from gpudbscan.typing import ColumnLike, MatrixLike, MetricLike

from .reading import inputs, transfer
from .reading.mixed_columns import Origin
from .reading.new_points import NewPointReader, common_dtype, in_form_of
from .reading.times import Times, comparable, converted, read_times, with_times
from .request import Request, deliver_like
from .settings import ALL_OPTIONS, RUN_OPTIONS, Settings


class ReferenceIndex(NamedTuple):
    """The references on one backend, ready for queries."""

    request: Request
    classifier: Classifier | HierarchyClassifier


class Question(NamedTuple):
    """Something other than their labels to find out about new points."""

    #: It takes the classifier and some of the points, and gives an answer for each.
    answer: Callable[..., Array]
    #: The array for the answers, and each point's row in it, unless they fill it in order.
    result: Array
    rows: Array | None = None


def fitted_options(request: Request) -> dict[str, Any]:
    """Return the options of a fit, with the parameters that its metric estimated from the rows."""
    options = request.settings.pick(ALL_OPTIONS)
    if isinstance(request.metric, Metric):
        return options | request.metric.options
    return options | {"metric_params": request.settings.params}


@dataclass
class Predictor:
    """What a fit leaves for `predict`. All but the last two fields are saved with the model.

    It shares no array with the model's public attributes, which the user is free to change.
    """

    eps: float
    #: From `fitted_options`.
    options: dict[str, Any]
    #: The *references*, among which new points are looked up. For DBSCAN they are the cores.
    points: Any
    labels: Array
    #: If the fit measured a table from an origin, the references are measured from it too.
    origin: Origin = None
    #: False if large integer cores are rounded to meet floats, as in models saved by 0.1.0.
    exact: bool = True
    #: With `time_eps`, the fields of the cores' `Times`.
    times: tuple[Array, bool] | None = None
    #: What calls have needed so far: an index for each dtype, type of times and run options.
    indexes: dict[object, ReferenceIndex] = field(default_factory=dict)
    reader: NewPointReader | None = None

    def export(self) -> dict[str, object]:
        return {name: v for name, v in vars(self).items() if name not in ("indexes", "reader")}

    @property
    def metric(self) -> MetricLike:
        return self.options["metric"]

    def settings(self, run_options: dict[str, Any]) -> Settings:
        """Return the settings of the fit, but with the model's present `RUN_OPTIONS`."""
        return Settings(**self.options | run_options)

    def keep_times(self, times: Times, core_rows: Array) -> None:
        with _backends.device_of(times.values):
            values = times.values.take(deliver_like(times.values, core_rows))
        on_host = isinstance(core_rows, np.ndarray)  # Such a model must load without CuPy.
        self.times = _backends.to_host(values) if on_host else values, times.zoned

    def checked_points(self) -> Matrix:
        if self.metric == "precomputed":
            raise ValueError('predict needs points, so it cannot follow metric="precomputed"')
        return self.points

    def read(self, X: MatrixLike) -> tuple[Matrix, Matrix]:
        """Return new points as a matrix, and the references in the same coordinates."""
        if self.reader is None:
            points = self.checked_points()
            self.reader = NewPointReader(points, self.origin, self.settings({}), self.exact)
        return self.reader.read(X)

    def predict(
        self,
        X: Matrix,
        references: Matrix,
        run_options: dict[str, Any],
        times: ColumnLike | None = None,
        question: Question | None = None,
    ) -> Array:
        """Label new points, given both matrices from `read`. Any backend will do."""
        given, settings = inputs.stored_values(X), self.settings(run_options)
        if settings.backend == "auto" and settings.tuned and _backends.on_device(given):
            settings = settings.on("cupy")
        own_times = new_times = None
        if (new := read_times(times, settings, X.shape[0])) and self.times:
            own_times, new_times = self.times[0], comparable(new, Times(*self.times))
        if references.shape[0] == 0:
            Request(X, settings).features(X)  # Bad values are refused all the same.
            return _backends.namespace(given).full(X.shape[0], -1, np.intp)
        dtype, time_type = common_dtype(references.dtype, given), getattr(new_times, "dtype", None)
        if (key := (dtype, time_type, *settings.pick(RUN_OPTIONS).values())) not in self.indexes:
            own_times = None if own_times is None else converted(own_times, np.dtype(time_type))
            request = Request(references, settings, dtype=dtype, times=own_times)
            self.indexes[key] = request.run(functools.partial(self._index, request))
            del request  # Only the index may hold it, for the fallback below to free its memory.
        try:
            return _classify(self.indexes[key], X, new_times, question)
        except MemoryError:
            if settings.backend != "auto" or self.indexes[key].request.backend.name == "numpy":
                raise
        # The index fitted on the GPU that "auto" chose, but left no room for the queries.
        del self.indexes[key]
        return self.predict(X, references, run_options | {"backend": "numpy"}, times, question)

    def _index(self, request: Request) -> ReferenceIndex:
        """Index the references. This is work for `Request.run`."""
        labels, settings = transfer.moved(request.backend, self.labels, np.intp), request.settings
        found = Classifier(request.dataset(), self.eps, labels, settings.border, settings.numbering)
        return ReferenceIndex(request, found)


def _classify(
    index: ReferenceIndex, X: Matrix, times: Array | None, question: Question | None
) -> Array:
    """Label new points on the backend of an index, in parts that fit its memory budget."""
    request, classifier = index
    backend, count, xp = request.backend, X.shape[0], _backends.namespace(inputs.stored_values(X))
    answer, result, rows = question or Question(type(classifier).classify, xp.empty(count, np.intp))
    stays_sparse = inputs.is_sparse(X) and inputs.is_sparse(request.X)
    row_bytes = 4 * result[:1].nbytes + (0 if stays_sparse else 16 * X.shape[1])

    def work() -> Array:
        most = min(max(backend.budget // row_bytes, 1), backend.thresholds.most_queries)
        for part in (slice(at, at + most) for at in range(0, count, most)):
            points = request.features(in_form_of(request.X, X[part] if count > most else X))
            points = with_times(backend, points, None if times is None else times[part])
            found = deliver_like(result, answer(classifier, points))
            with _backends.device_of(result):
                result[part if rows is None else rows[part]] = found
        return result

    return request.run_in_place(work)
