"""Checking single rows against the definition, where the whole reference would take too long."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from gpudbscan._api.reading.inputs import is_sparse
from gpudbscan._api.settings import Settings
from gpudbscan._backends import Matrix, SparseMatrix

from .cases import Case
from .reference_distances import distances_by_row, within_time
from .report import Outcome

#: The reference gets through about this many values in ten seconds.
_WORK = 5e8
_FEWEST_ROWS, _MOST_ROWS = 30, 1000
#: Sparse rows are made dense this many at a time.
_SPARSE_PART = 32


def _work_per_row(case: Case) -> int:
    count, columns = case.X.shape
    return count * (2 if case.options.get("metric") == "precomputed" else columns + 2)


def suits_reference(case: Case) -> bool:
    return case.X.shape[0] * _work_per_row(case) <= _WORK


def sample_size(case: Case) -> int:
    return min(max(int(_WORK / _work_per_row(case)), _FEWEST_ROWS), _MOST_ROWS, case.X.shape[0])


def _sample_rows(case: Case, outcomes: list[Outcome]) -> list[int]:
    """Pick rows that runs disagree on, then noise, borders and cores in equal shares."""
    rng, size, first = np.random.default_rng(0), sample_size(case), outcomes[0]
    disputed = [row for other in outcomes[1:] for row in list(other.faults_against(first))[:5]]
    kinds = first.labels < 0, ~first.core & (first.labels >= 0), first.core
    shares = [rng.permutation(np.flatnonzero(kind))[: size // 3] for kind in kinds]
    others = rng.choice(len(first.core), size, replace=False)
    return sorted(
        list(dict.fromkeys([*disputed, *np.concatenate([*shares, others]).tolist()]))[:size]
    )


def _sparse_distances(
    X: SparseMatrix, by_row: Callable[[Matrix], Callable[[int], np.ndarray]], row: int
) -> np.ndarray:
    """Return one row's distances to all rows of a sparse matrix, however wide that is.

    A few rows at a time are cut down to the columns that they use: the others add exactly nothing.
    """
    parts = []
    for start in range(0, X.shape[0], _SPARSE_PART):
        part = X[np.r_[row, start : min(start + _SPARSE_PART, X.shape[0])]]
        used, columns = np.unique(part.indices, return_inverse=True)
        narrow = sparse.csr_matrix(
            (part.data, columns, part.indptr), (part.shape[0], len(used) + 1)
        )
        parts.append(by_row(narrow)(0)[1:])
    distances = np.concatenate(parts)
    distances[row] = 0
    return distances


class Definition:
    """Checks labels by the definition on a sample of rows, where the reference is too slow."""

    def __init__(self, case: Case, settings: Settings, weights: np.ndarray | None) -> None:
        def by_row(X: Matrix) -> Callable[[int], np.ndarray]:
            metric = settings.metric, settings.metric_params, settings.p, settings.boxsize
            return distances_by_row(X, case.eps, *metric)[1]

        self.case, self.border = case, settings.border
        self.weights = np.ones(case.X.shape[0]) if weights is None else weights
        #: The distances from a row to all rows; and from all rows to it, where those may differ.
        self.outward = by_row(case.X)
        self.inward = by_row(case.X.T) if settings.metric == "precomputed" else None
        if is_sparse(case.X) and self.inward is None and not callable(settings.metric):
            self.outward = functools.partial(_sparse_distances, case.X, by_row)
        times = case.options.get("times")
        self.outward = within_time(self.outward, times, settings.time_eps, case.X.shape[0])

    def faults(self, outcomes: list[Outcome]) -> list[dict[int, str]]:
        """Return for each outcome what is wrong with its numbering and with the sampled rows."""
        found = [_misnumbered(outcome) for outcome in outcomes]
        for row in _sample_rows(self.case, outcomes):
            outward = self.outward(row)
            inward = outward if self.inward is None else self.inward(row)
            for outcome, faults in zip(outcomes, found, strict=True):
                if fault := self._fault(outcome, row, outward, inward):
                    faults[row] = f"{outcome.describe(row)}, but {fault}"
        return [dict(sorted(faults.items())) for faults in found]

    def _fault(self, outcome: Outcome, row: int, outward: np.ndarray, inward: np.ndarray) -> str:
        """Say what is wrong with one row, or return an empty string."""
        labels, core = outcome
        near = outward <= self.case.eps
        weight = math.fsum(self.weights[near])
        if core[row] != (weight >= self.case.min_samples):
            return f"its neighbours count {weight:g}"
        claims = core & (inward <= self.case.eps)
        if core[row]:
            # A core passes its cluster on to the cores that it reaches, unless theirs is lower. So
            # where reaching is mutual, the two must be in one cluster.
            apart = (near & core & (labels > labels[row])) | (claims & (labels < labels[row]))
            other = int(apart.argmax())
            return f"its neighbour {other} is {outcome.describe(other)}" if apart[other] else ""
        right = -1
        if claims.any() and self.border != "noise":
            if self.border == "nearest":
                claims &= inward == inward[claims].min()
            right = labels[claims].max() if self.border == "last" else labels[claims].min()
        return "" if labels[row] == right else f"its core neighbours give it the label {right}"


def _misnumbered(outcome: Outcome) -> dict[int, str]:
    """Return the cores that are noise, or whose cluster comes before its turn."""
    cores = np.flatnonzero(outcome.core)
    labels = outcome.labels[cores]
    highest_before = np.maximum.accumulate(np.r_[-1, labels])[:-1]
    wrong = cores[(labels < 0) | (labels > highest_before + 1)]
    return dict.fromkeys(wrong.tolist(), "clusters must count from 0 by their lowest core row")
