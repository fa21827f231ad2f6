"""Assigning new points to fitted clusters."""

from typing import Any

import numpy as np
from scipy import sparse

from . import _backends, _inputs
from ._algorithm import Classifier
from ._backends import Array
from ._engines.base import MOST_QUERIES
from ._problem import Problem, deliver_like
from ._settings import Settings


class Predictor:
    """The fitted parameters, and the indexes of the core points that calls have needed so far."""

    def __init__(self, settings: Settings, metric: Any, eps: float) -> None:
        self.settings, self.metric, self.eps = settings, metric, eps
        self.indexes: dict[np.dtype, tuple[Problem, Classifier]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "indexes": {}}

    def predict(self, X: Any, cores: Any, labels: Array, core_rows: Array) -> Array:
        given = _inputs.stored_values(X)
        if cores.shape[0] == 0:
            _inputs.features(Problem(X, self.settings, self.metric).backend, X)
            return _backends.namespace(given).full(X.shape[0], -1, np.intp)
        dtype = np.promote_types(_inputs.working_dtype(cores.dtype), _inputs.working_dtype(X.dtype))
        if dtype not in self.indexes:
            self.indexes[dtype] = self._index(cores, labels[core_rows], dtype)
        problem, classifier = self.indexes[dtype]
        backend = problem.backend
        # Sparse rows meeting dense cores are made dense, a part at a time.
        rows = min(max(backend.budget // (16 * X.shape[1]), 1), MOST_QUERIES)
        if _inputs.is_sparse(X) and _inputs.is_sparse(cores):
            rows = MOST_QUERIES

        def work() -> Array:
            parts = (
                [X]
                if X.shape[0] <= rows
                else (X[at : at + rows] for at in range(0, X.shape[0], rows))
            )
            queries = (_inputs.features(backend, _in_form_of(cores, part), dtype) for part in parts)
            return backend.xp.concatenate([classifier.classify(part) for part in queries])

        return deliver_like(given, problem.run(work))

    def _index(self, cores: Any, labels: Array, dtype: np.dtype) -> tuple[Problem, Classifier]:
        problem = Problem(cores, self.settings, self.metric, dtype)

        def work() -> Classifier:
            numbers = _inputs.moved(problem.backend, labels, np.intp)
            return Classifier(problem.engine(self.eps), numbers, self.settings.border)

        return problem, problem.run(work)


def _in_form_of(cores: Any, X: Any) -> Any:
    if _inputs.is_sparse(cores) == _inputs.is_sparse(X):
        return X
    if _inputs.is_sparse(X):
        return X.toarray()
    return sparse.csr_matrix(_backends.to_host(X).astype(_inputs.working_dtype(X.dtype)))
