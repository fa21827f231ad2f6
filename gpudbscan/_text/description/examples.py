"""Choosing the documents that represent a topic."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpudbscan._api.reading import inputs

from ..matrices import Rows, Sample, membership

#: This many documents are kept of each group, and shown for each topic.
_EXAMPLES = 3


@dataclass
class Examples:
    """The few documents nearest to the middle of each group."""

    rows: np.ndarray
    #: Their unit vectors. A few documents that have no vector come last in `rows`.
    points: Rows
    #: By row. A saved model has only those that its table of topics shows.
    texts: dict[int, str]

    @classmethod
    def of(
        cls, sample: Sample, groups: np.ndarray, unusable: np.ndarray, texts: list[str] | None
    ) -> Self:
        """Choose among a sample, and among the `unusable` rows, which have no vector."""
        own = groups[sample.rows]
        order = _by_centrality(sample.points, own, np.ones(len(own)))
        ranks = np.arange(len(order)) - np.searchsorted(own[order], own[order])
        chosen = order[ranks < _EXAMPLES]
        if texts:  # Blank documents show nothing, so they go last.
            blank = [not texts[row].strip() for row in unusable]
            unusable = unusable[np.argsort(blank, stable=True)]
        rows = np.append(sample.rows[chosen], unusable[:_EXAMPLES])
        return cls(rows, sample.points[chosen], {row: texts[row] for row in rows.tolist() if texts})

    def of_topics(self, groups: np.ndarray, labels: np.ndarray) -> list[list[int]]:
        """Return each topic's examples: those with a text first, and then the most typical."""
        count = self.points.shape[0]
        own, topics = groups[self.rows[:count]], labels[self.rows[:count]]
        # Together, the examples of a group weigh as much as all of its documents.
        weights = np.bincount(groups)[own] / np.bincount(own)[own]
        central = _by_centrality(self.points, topics + 1, weights)
        rows = np.append(self.rows[central], self.rows[count:])
        rows = rows[np.argsort([row not in self.texts for row in rows], stable=True)]
        return [rows[labels[rows] == k][:_EXAMPLES].tolist() for k in range(labels.max() + 1)]


def _by_centrality(points: Rows, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Order the rows by label, and then from the most similar to its weighted mean down."""
    if not len(labels):
        return labels
    sums = (membership(labels, labels.max() + 1) * weights).astype(points.dtype) @ points
    if inputs.is_sparse(points):  # A copy of its label's sum for each row would be nearly dense.
        similarity = (points @ sums.T).toarray()[np.arange(len(labels)), labels]
    else:
        similarity = np.einsum("ij,ij->i", points, sums[labels])
    return np.lexsort((-similarity, labels))
