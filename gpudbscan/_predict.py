"""Assigning new points to fitted clusters."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from . import _backends, _inputs
from ._algorithm import Classifier
from ._backends import Array
from ._columns import Origin
from ._engines.base import MOST_QUERIES
from ._metrics import TUNED, takes_differences
from ._problem import Problem, deliver_like
from ._settings import Settings


@dataclass
class Predictor:
    """What a fit leaves for `predict`, and the indexes of the cores that calls have needed."""

    eps: float
    #: The fit's settings as plain data, with the metric's estimates filled in.
    options: dict[str, Any]
    #: If the fit measured a table from an origin: that origin, and the cores as measured from it.
    origin: Origin = None
    cores: np.ndarray | None = None
    indexes: dict[tuple[np.dtype, str], tuple[Problem, Classifier]] = field(default_factory=dict)

    def export(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "indexes"}

    def read(self, X: Any) -> Any:
        """Return new points as a matrix in the coordinates of the cores."""
        if self.origin is not None:
            return _inputs.matrix_from(X, self.origin)
        return _inputs.read_matrix(X, "keep" if takes_differences(self.metric) else "round")[0]

    @property
    def metric(self) -> Any:
        return self.options["metric"]

    def predict(self, X: Any, cores: Any, labels: Array, core_rows: Array, where: str) -> Array:
        """Label X on the backend named `where`, which need not be the one of the fit."""
        given, cores = _inputs.stored_values(X), cores if self.cores is None else self.cores
        where = "cupy" if where == "auto" and self._stays_on_device(given) else where
        if cores.shape[0] == 0:
            Problem(X, self._settings(where)).features(X)
            return _backends.namespace(given).full(X.shape[0], -1, np.intp)
        dtype = _common_dtype(_inputs.working_dtype(cores.dtype), given)
        if (dtype, where) not in self.indexes:
            with _backends.device_of(labels):
                self.indexes[dtype, where] = self._index(cores, labels[core_rows], dtype, where)
        problem, classifier = self.indexes[dtype, where]
        backend = problem.backend
        # Sparse rows meeting dense cores are made dense, a part at a time.
        rows = min(max(backend.budget // (16 * X.shape[1]), 1), MOST_QUERIES)
        if _inputs.is_sparse(X) and _inputs.is_sparse(cores):
            rows = MOST_QUERIES

        def work() -> Array:
            starts = range(0, X.shape[0], rows)
            parts = (X[at : at + rows] for at in starts) if len(starts) > 1 else [X]
            queries = (problem.features(_in_form_of(cores, part)) for part in parts)
            return backend.xp.concatenate([classifier.classify(part) for part in queries])

        try:
            return deliver_like(given, problem.run_in_place(work))
        except MemoryError:
            if where != "auto" or backend.name == "numpy":
                raise
        # The index fitted on the GPU that "auto" chose, but left no room for the queries.
        del self.indexes[dtype, where]
        return self.predict(X, cores, labels, core_rows, "numpy")

    def _stays_on_device(self, values: Array) -> bool:
        return _backends.on_device(values) and isinstance(self.metric, str) and self.metric in TUNED

    def _settings(self, where: str) -> Settings:
        return replace(Settings(**self.options), backend=where)

    def _index(
        self, cores: Any, labels: Array, dtype: np.dtype, where: str
    ) -> tuple[Problem, Classifier]:
        problem = Problem(cores, self._settings(where), dtype=dtype)

        def work() -> Classifier:
            numbers = _inputs.moved(problem.backend, labels, np.intp)
            return Classifier(problem.engine(self.eps), numbers, problem.settings.border)

        return problem, problem.run(work)


def _common_dtype(fitted: np.dtype, values: Array) -> np.dtype:
    if fitted.kind in "iu" and values.dtype.kind in "iu" and values.size:
        limits = np.iinfo(fitted)
        if limits.min <= int(values.min()) and int(values.max()) <= limits.max:
            return fitted  # Promotion would round where int64 meets uint64.
    return np.promote_types(fitted, _inputs.working_dtype(values.dtype))


def _in_form_of(cores: Any, X: Any) -> Any:
    if _inputs.is_sparse(cores) == _inputs.is_sparse(X):
        return X
    if _inputs.is_sparse(X):
        return X.toarray()
    return sparse.csr_matrix(_backends.to_host(X).astype(_inputs.working_dtype(X.dtype)))
