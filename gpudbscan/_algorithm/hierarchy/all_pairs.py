"""All distances within a group of rows, for the sums over them that no search can shorten."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.forks import imported
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr, Metric
from gpudbscan._search import Dataset, HostMetric


def _measure_pair(
    item: int, formula: Any, rows: Array, others: Array, count: int, out: Array
) -> None:
    row = int(rows[item // count])
    other = int(others[item % count])
    out[item] = 0.0 if row == other else formula.distance(row, other)


class AllPairs:
    """Measures any rows of a data set against any others. A matrix of distances must be dense."""

    def __init__(self, dataset: Dataset) -> None:
        backend, metric, X, _ = dataset
        self.backend, self.metric, self.X = backend, metric, X
        if isinstance(metric, HostMetric):
            self.X = metric.rows(X)
        elif isinstance(metric, Metric) and isinstance(X, Csr):
            stored = metric.sparse_form(backend, X, INFINITY).stored
            self.formula = metric.sparse_formula(stored, stored)
        elif isinstance(metric, Metric):
            stored = metric.embed(backend, X, INFINITY).stored
            self.formula = metric.formula(backend, stored, stored)

    def between(self, rows: Array, others: Array) -> Array:
        """Return a float64 matrix with a line for each of `rows`."""
        if self.metric is None:
            found = self.X[rows[:, None], others].astype(np.float64)
            return self.backend.xp.where((rows[:, None] == others) | (found < 0), 0.0, found)
        if isinstance(self.metric, HostMetric):
            pairwise_distances = imported("sklearn.metrics").pairwise_distances
            name, params = self.metric[:2]
            found = pairwise_distances(self.X[rows], self.X[others], name, **params)
            return np.where(rows[:, None] == others, 0.0, found)
        out = self.backend.xp.empty((len(rows), len(others)))
        grain = LIGHT // min(self.X.shape[1], 512)
        arguments = self.formula, rows, others, len(others), out
        self.backend.launch(_measure_pair, out.size, *arguments, grain=grain)
        return out

    def within(self, rows: Array) -> Iterator[Array]:
        """Yield the lines of the square matrix of some rows, a budgeted part at a time."""
        for part in self.backend.chunks(len(rows), 16 * len(rows)):
            yield self.between(rows[part], rows)
