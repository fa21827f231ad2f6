"""How a task on a worker searches its points."""

from collections.abc import Iterator

import numpy as np

from gpudbscan._algorithm.dbscan.indexer import Indexer
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends import Array
from gpudbscan._search import Search, build_index
from gpudbscan._search.contract import Order

from ._space import SplitSpace, with_backend
from ._tables import unpack_times


def request_for(points: np.ndarray, settings: Settings) -> Request:
    """Return the request for a table's "points"."""
    X, times = unpack_times(points)
    return Request(X, settings, times=times)


class Searcher:
    """What a worker needs in order to search: the call's settings, and its space."""

    def __init__(self, settings: Settings, space: SplitSpace) -> None:
        self.settings, self.space = settings, space

    def within(self, points: np.ndarray, min_samples: int | None) -> tuple[Search, Indexer]:
        """Return a search of some points among themselves, and the `Indexer` that made it."""
        indexer = Indexer(request_for(points, self.settings).dataset(), min_samples)
        return indexer.search(self.space.eps), indexer

    def across(
        self, queries: np.ndarray, references: np.ndarray, mingled: bool = False
    ) -> Iterator[tuple[Search, np.ndarray, np.ndarray]]:
        """Yield searches that between them find all neighbours of the queries among the references.

        With each come the indices of its queries and of its references. Unless the two sides are
        `mingled`, as in one part, only the rows that lie near the other side are searched.
        """
        if mingled:
            ours, theirs = np.arange(len(queries)), np.arange(len(references))
        else:
            ours, theirs = self.space.facing(queries, references)
            references = references.take(theirs, axis=0)
        if not len(ours) or not len(theirs):
            return
        dataset = request_for(references, self.settings).dataset()
        index, backend = build_index(dataset, self.space.eps), dataset.backend
        del dataset, references
        for start in range(0, len(ours), backend.thresholds.most_queries):
            some = ours[start : start + backend.thresholds.most_queries]
            rows = with_backend(backend, queries.take(some, axis=0))
            yield index.search(self.space.eps, rows), some, theirs


def by_position(search: Search, order: Order, values: np.ndarray) -> Array:
    """Take values by row on the host to the positions of one side of a search."""
    return search.backend.xp.asarray(values).take(order.rows)


def by_row(search: Search, values: Array, count: int) -> np.ndarray:
    """Bring values by query position to the host, for `count` rows. Rows left out get zeros."""
    order = search.queries
    result = search.backend.xp.zeros(count, values.dtype)
    result[order.rows[: order.count]] = values[: order.count]
    return search.backend.to_host(result)
