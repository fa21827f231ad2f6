"""How a task on a worker searches its points."""

from collections.abc import Iterator

import numpy as np

from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends import Array
from gpudbscan._search import Search, build_index, prepare
from gpudbscan._search.contract import Order

from ._space import Space, as_searched
from ._tables import unpack_times


class Searcher:
    """What a worker needs in order to search: the call's settings, and its space."""

    def __init__(self, settings: Settings, space: Space) -> None:
        self.settings, self.space = settings, space

    def _request(self, points: np.ndarray) -> Request:
        X, times = unpack_times(points)
        return Request(X, self.settings, times=times)

    def within(self, points: np.ndarray) -> Search:
        return self._request(points).search(self.space.eps)

    def across(
        self, queries: np.ndarray, references: np.ndarray
    ) -> Iterator[tuple[Search, np.ndarray, np.ndarray]]:
        """Yield searches that between them find all neighbours of the queries among the references.

        With each come the indices of its queries and of its references.
        """
        ours, theirs = self.space.facing(queries, references)
        if len(ours):
            dataset = self._request(references.take(theirs, axis=0)).dataset()
            index, backend = build_index(prepare(dataset, self.space.eps)), dataset.backend
            if not index.serves(len(ours)):
                index = build_index(prepare(dataset, self.space.eps))
            del dataset
            for start in range(0, len(ours), backend.thresholds.most_queries):
                some = ours[start : start + backend.thresholds.most_queries]
                rows = as_searched(backend, queries.take(some, axis=0))
                yield index.search(self.space.eps, rows), some, theirs


def by_position(search: Search, order: Order, values: np.ndarray) -> Array:
    """Take values by row on the host to the positions of one side of a search."""
    return search.backend.xp.asarray(values).take(order.rows)


def by_row(search: Search, values: Array) -> np.ndarray:
    """Bring values by query position to the host, in row order."""
    order = search.queries
    result = search.backend.xp.empty(order.count, values.dtype)
    result[order.rows[: order.count]] = values[: order.count]
    return search.backend.to_host(result)
