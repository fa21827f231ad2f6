"""All distances within groups of rows, for the sums over them that no search can shorten."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, Matrix
from gpudbscan._backends.forks import imported
from gpudbscan._backends.language import INFINITY, double, record
from gpudbscan._backends.teams import member, members, teamwork
from gpudbscan._metrics.contract import Formula
from gpudbscan._metrics.sparse import Csr, SparseFormula, sparse_form
from gpudbscan._search import Dataset, HostMetric


@record
class MatrixFormula:
    """Reads a dense matrix of distances, whose entries may be just below zero."""

    values: Array
    count: int

    def distance(self, i: int, j: int) -> float:
        return max(double(self.values[i * self.count + j]), 0.0)


@record
class Members:
    """The rows of some groups, one group after another."""

    formula: Formula
    rows: Array
    #: For each of them, where its group starts and stops in `rows`.
    starts: Array
    stops: Array

    def distance(self, at: int, other: int) -> float:
        if at == other:
            return 0.0
        return self.formula.distance(int(self.rows[at]), int(self.rows[other]))


@teamwork
def _fill_line(at: int, groups: Members, line_starts: Array, out: Array) -> None:
    start = int(groups.starts[at])
    for other in range(start + member(), groups.stops[at], members()):
        out[line_starts[at] + other - start] = groups.distance(at, other)


def _sum_line(at: int, groups: Members, weights: Array, sums: Array) -> None:
    total = 0.0
    for other in range(groups.starts[at], groups.stops[at]):
        total += groups.distance(at, other) * weights[groups.rows[other]]
    sums[at] = total


def _formula(dataset: Dataset) -> Formula:
    backend, metric, X, _ = dataset
    assert not isinstance(metric, HostMetric)
    if isinstance(X, Csr):
        assert metric is not None
        form = sparse_form(backend, metric.sparse_kind, X)
        return SparseFormula(form, form)
    if metric is None:
        return MatrixFormula(X if X.flags.c_contiguous else X.T, len(X))
    stored = metric.embed(backend, X, INFINITY).stored
    return metric.formula(backend, stored, stored)


def _members(backend: Backend, formula: Formula, groups: Sequence[np.ndarray]) -> Members:
    sizes = np.array([len(rows) for rows in groups])
    stops = sizes.cumsum()
    arrays = np.concatenate(groups), (stops - sizes).repeat(sizes), stops.repeat(sizes)
    return Members(formula, *map(backend.xp.asarray, arrays))


def _grain(dataset: Dataset, groups: Sequence[np.ndarray]) -> int:
    return LIGHT // (max(map(len, groups)) * min(dataset.X.shape[1], 512)) + 1


def _on_host(metric: HostMetric, X: Matrix, part: slice) -> np.ndarray:
    """Return some lines of a group's matrix, under a metric that scikit-learn computes."""
    pairwise_distances = imported("sklearn.metrics").pairwise_distances
    found = pairwise_distances(X[part], X, metric.metric, **metric.params)
    np.fill_diagonal(found[:, part], 0.0)
    return found


def matrices_within(dataset: Dataset, groups: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield on the host the square float64 matrix of each group of rows, or else its transpose."""
    backend, metric = dataset.backend, dataset.metric
    if isinstance(metric, HostMetric):
        X = metric.rows(dataset.X)
        yield from (_on_host(metric, X[rows], slice(None)) for rows in groups)
        return
    # Many groups share a launch, so that the host seldom waits for a GPU.
    formula, sizes = _formula(dataset), np.array([len(rows) for rows in groups])
    batch_of = np.cumsum(8 * sizes**2) // min(backend.chunk_bytes, backend.budget // 2 + 1)
    for numbers in np.split(np.arange(len(groups)), np.flatnonzero(np.diff(batch_of)) + 1):
        batch, lengths = [groups[k] for k in numbers], sizes[numbers].repeat(sizes[numbers])
        out, line_starts = backend.xp.empty(lengths.sum()), lengths.cumsum() - lengths
        arguments = _members(backend, formula, batch), backend.xp.asarray(line_starts), out
        backend.launch(_fill_line, len(lengths), *arguments, grain=_grain(dataset, batch))
        matrices = np.split(backend.to_host(out), np.cumsum(sizes[numbers] ** 2)[:-1])
        yield from (D.reshape(len(rows), -1) for D, rows in zip(matrices, batch, strict=True))


def sums_within(
    dataset: Dataset, groups: Sequence[np.ndarray], weights: np.ndarray
) -> list[np.ndarray]:
    """Return for each row of each group its distances to the others, times their weights, added."""
    backend, metric = dataset.backend, dataset.metric
    if isinstance(metric, HostMetric):
        X = metric.rows(dataset.X)
        parts = ((rows, at) for rows in groups for at in backend.chunks(len(rows), 16 * len(rows)))
        lines = (_on_host(metric, X[rows], at) * weights[rows] for rows, at in parts)
        sums = np.concatenate([line.sum(axis=1) for line in lines])
    else:
        sums = backend.xp.empty(sum(map(len, groups)))
        arguments = _members(backend, _formula(dataset), groups), backend.xp.asarray(weights), sums
        backend.launch(_sum_line, len(sums), *arguments, grain=_grain(dataset, groups))
    return np.split(backend.to_host(sums), np.cumsum([len(rows) for rows in groups])[:-1])
