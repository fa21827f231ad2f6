"""Choosing the documents that represent a topic."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..matrices import Sample, membership

#: This many documents are kept of each group, and shown for each topic.
_EXAMPLES = 3


@dataclass
class Examples:
    """The few documents nearest to the middle of each group."""

    rows: np.ndarray
    #: Their unit vectors. A few documents that have no vector come last in `rows` and `texts`.
    points: Any
    texts: list[str] | None

    @classmethod
    def of(cls, sample: Sample, groups: np.ndarray, unusable: np.ndarray, texts: Any) -> Self:
        """Choose among a sample, and among the `unusable` rows, which have no vector."""
        own = groups[sample.rows]
        chosen = _most_central(sample.points, own, np.ones(len(own)))
        if texts:  # Blank documents show nothing, so they go last.
            blank = [not texts[row].strip() for row in unusable]
            unusable = unusable[np.argsort(blank, stable=True)]
        rows = np.append(sample.rows[chosen], unusable[:_EXAMPLES])
        return cls(rows, sample.points[chosen], texts and [texts[row] for row in rows])

    def of_topics(self, groups: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        """Return each topic's examples as indices into `rows`, the most typical first."""
        count = self.points.shape[0]
        own, topics = groups[self.rows[:count]], labels[self.rows]
        # Together, the examples of a group weigh as much as all of its documents.
        weights = np.bincount(groups)[own] / np.bincount(own)[own]
        central = _most_central(self.points, topics[:count] + 1, weights)
        places = np.append(central, np.arange(count, len(self.rows)))
        return [places[topics[places] == topic][:_EXAMPLES] for topic in range(labels.max() + 1)]


def _most_central(points: Any, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows of each label that are most similar to its weighted mean, best first."""
    if not len(labels):
        return labels
    sums = (membership(labels, labels.max() + 1) * weights).astype(points.dtype) @ points
    if sparse.issparse(points):  # A copy of its label's sum for each row would be nearly dense.
        similarity = (points @ sums.T).toarray()[np.arange(len(labels)), labels]
    else:
        similarity = np.einsum("ij,ij->i", points, sums[labels])
    order = np.lexsort((-similarity, labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[ranks < _EXAMPLES]
