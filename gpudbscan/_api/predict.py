"""Assigning new points to fitted clusters."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import Classifier
from gpudbscan._backends import Array
from gpudbscan._metrics import TUNED
from gpudbscan._metrics.contract import is_large

from .reading import geography, inputs, mixed_columns, transfer
from .reading.mixed_columns import Column, Origin
from .reading.times import Times, common_type, converted, read_times, with_times
from .request import Request, deliver_like
from .settings import Settings


class _Index(NamedTuple):
    """The cores on one backend, ready for queries."""

    request: Request
    classifier: Classifier
    #: Border rules go by the order of the clusters' first rows, as they did in the fit. If the
    #: clusters are numbered otherwise, this holds their numbers in that order.
    numbers: Array | None


@dataclass
class Predictor:
    """What a fit leaves for `predict`, and the indexes of the cores that calls have needed."""

    eps: float
    #: The fit's settings as plain data, with the metric's estimates filled in.
    options: dict[str, Any]
    #: If the fit measured a table from an origin: that origin, and the cores as measured from it.
    origin: Origin = None
    cores: np.ndarray | None = None
    #: False if large integer cores are rounded to meet floats, as in models saved by 0.1.0.
    exact: bool = True
    #: With `time_eps`, the fields of the cores' `Times`.
    times: tuple[Array, bool] | None = None
    indexes: dict[tuple[Any, ...], _Index] = field(default_factory=dict)
    #: Large integer cores as floats, and their origin, once a call has needed them.
    floats: tuple[Any, Origin] | None = None

    def export(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("indexes", "floats")}

    def keep_times(self, times: Times, core_rows: Array) -> None:
        with _backends.device_of(times.values):
            values = times.values.take(deliver_like(times.values, core_rows))
        on_host = isinstance(core_rows, np.ndarray)  # Such a model must load without CuPy.
        self.times = _backends.to_host(values) if on_host else values, times.zoned

    def read(self, X: Any, cores: Any) -> tuple[Any, Any]:
        """Return new points as a matrix, and the cores in the same coordinates."""
        if self.metric == "latlon":
            return _two_columns(inputs.read_matrix(geography.coordinates(X), "round")[0]), cores
        if self.origin is None and not self._must_stay_exact(cores):
            return inputs.read_matrix(X, "round")[0], cores
        found = inputs.read(X)
        given = found[0].values if isinstance(found, list) else inputs.stored_values(found)
        if self.origin is None and not isinstance(found, list) and _fits(given, cores.dtype):
            return found, cores
        if self.origin is None and inputs.is_sparse(found) and inputs.is_sparse(cores):
            return found, self._as_floats(cores)[0]
        matrix, cores = self._join_like(cores, inputs.host_columns(found))
        return deliver_like(given, matrix), cores

    def _must_stay_exact(self, cores: Any) -> bool:
        """Tell whether the cores are integers that the metric subtracts and floats would round."""
        if not self.exact or cores.dtype.kind not in "iu":
            return False
        values = inputs.stored_values(cores)
        with _backends.device_of(values):
            return is_large(values) and self._settings("auto").large_integers != "round"

    def _join_like(self, cores: Any, columns: list[Column]) -> tuple[np.ndarray, Any]:
        """Return new points as integers like the cores, or else both as floats from one origin."""
        if len(columns) != cores.shape[1]:
            raise ValueError(f"X has {len(columns)} features, but the fit had {cores.shape[1]}")
        if self.origin is not None:
            cores, origin = self.cores, self.origin
        elif (whole := mixed_columns.as_integers(columns, cores.dtype)) is not None:
            return whole, cores
        else:
            cores, shift = self._as_floats(cores)
            origin = shift or [0] * len(columns)
        mixed_columns.refuse_rounded([c for c, start in zip(columns, origin, strict=True) if start])
        return mixed_columns.measured_from([column.values for column in columns], origin), cores

    def _as_floats(self, cores: Any) -> tuple[Any, Origin]:
        if self.floats is None and inputs.is_sparse(cores):  # A shift would fill in the zeros.
            mixed_columns.as_floats([Column("of X", _backends.to_host(cores.data))], "keep", ())
            self.floats = cores, None
        elif self.floats is None:
            settings, columns = self._settings("auto"), inputs.host_columns(cores)
            rule, ignored = settings.large_integers, settings.ignored_columns
            self.floats = mixed_columns.as_floats(columns, rule, ignored)
        return self.floats

    @property
    def metric(self) -> Any:
        return self.options["metric"]

    def predict(
        self, X: Any, cores: Any, labels: Array, core_rows: Array, where: str, times: Any = None
    ) -> Array:
        """Label X on the backend named `where`, which need not be the one of the fit."""
        given = inputs.stored_values(X)
        where = "cupy" if where == "auto" and self._stays_on_device(given) else where
        new_times = self._read_times(times, X.shape[0])
        time_type = None if new_times is None else new_times.dtype
        if cores.shape[0] == 0:
            Request(X, self._settings(where)).features(X)
            return _backends.namespace(given).full(X.shape[0], -1, np.intp)
        dtype = _common_dtype(inputs.working_dtype(cores.dtype), given)
        known = self.indexes.get(key := (dtype, where, str(time_type)))
        unpaid = X.shape[0]
        for _ in range(2):  # A first index may suit only few new points, but a second suits any.
            if known is not None and known[1].index.serves(unpaid):
                break
            own = converted(self.times[0], time_type) if self.times else None
            with _backends.device_of(labels):
                request = Request(cores, self._settings(where), dtype=dtype, times=own)
                known = self.indexes[key] = self._index(request, labels[core_rows])
            unpaid = max(unpaid - cores.shape[0], 0)  # Its engine was chosen for so many queries.
        request, classifier, numbers = self.indexes[key]
        backend = request.backend
        # Sparse rows meeting dense cores are made dense, a part at a time.
        rows = backend.thresholds.most_queries
        if not (inputs.is_sparse(X) and inputs.is_sparse(cores)):
            rows = min(max(backend.budget // (16 * X.shape[1]), 1), rows)

        def classify(part: slice) -> Array:
            points = request.features(_in_form_of(cores, X[part] if X.shape[0] > rows else X))
            own_times = None if new_times is None else new_times[part]
            return classifier.classify(with_times(backend, points, own_times))

        def work() -> Array:
            parts = [classify(slice(at, at + rows)) for at in range(0, X.shape[0], rows)]
            found = backend.xp.concatenate(parts)
            return found if numbers is None else numbers.take(found)

        try:
            return deliver_like(given, request.run_in_place(work))
        except MemoryError:
            if where != "auto" or backend.name == "numpy":
                raise
        # The index fitted on the GPU that "auto" chose, but left no room for the queries.
        del self.indexes[key]
        return self.predict(X, cores, labels, core_rows, "numpy", times)

    def _read_times(self, times: Any, count: int) -> Array | None:
        """Return the times of new rows in a type that also holds those of the cores."""
        if times is None and self.times is None:
            return None
        new = read_times(times, Settings(**self.options), count)
        assert new is not None
        assert self.times is not None
        return converted(new.values, common_type(Times(*self.times), new))

    def _stays_on_device(self, values: Array) -> bool:
        return _backends.on_device(values) and isinstance(self.metric, str) and self.metric in TUNED

    def _settings(self, where: str) -> Settings:
        return Settings(**self.options).on(where)

    def _index(self, request: Request, labels: Array) -> _Index:
        def work() -> _Index:
            ranks, numbers = transfer.moved(request.backend, labels, np.intp), None
            if request.settings.numbering == "size":
                ranks, numbers = _ranked_by_row(request.backend.xp, ranks)
            classifier = Classifier(request.dataset(), self.eps, ranks, request.settings.border)
            return _Index(request, classifier, numbers)

        return request.run(work)


def _two_columns(X: Any) -> Any:
    if X.shape[1] != 2:
        raise ValueError(f"X has {X.shape[1]} features, but latlon takes (latitude, longitude)")
    return X


def _ranked_by_row(xp: Any, labels: Array) -> tuple[Array, Array]:
    """Renumber the cores' clusters by their first rows. Also return the way back, ending in -1."""
    numbers = xp.argsort(xp.unique(labels, return_index=True)[1])
    return xp.argsort(numbers).take(labels), xp.concatenate([numbers, xp.full(1, -1, np.intp)])


def _fits(values: Array, dtype: np.dtype) -> bool:
    """Tell whether these are integers, and the dtype is one of integers that holds them all."""
    if dtype.kind not in "iu" or values.dtype.kind not in "iu" or not values.size:
        return False
    with _backends.device_of(values):
        return mixed_columns.integers_hold(values, dtype)


def _common_dtype(fitted: np.dtype, values: Array) -> np.dtype:
    if _fits(values, fitted):
        return fitted  # Promotion would round where int64 meets uint64.
    return np.promote_types(fitted, inputs.working_dtype(values.dtype))


def _in_form_of(cores: Any, X: Any) -> Any:
    if inputs.is_sparse(cores) == inputs.is_sparse(X):
        return X
    if inputs.is_sparse(X):
        return X.toarray()
    return sparse.csr_matrix(_backends.to_host(X).astype(inputs.working_dtype(X.dtype)))
