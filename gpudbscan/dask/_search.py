"""How a task on a worker gets an engine."""

from collections.abc import Iterator

import numpy as np

from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends import Array
from gpudbscan._search.contract import MOST_QUERIES, Engine, Order

from ._space import Space


class Search:
    def __init__(self, settings: Settings, space: Space) -> None:
        self.settings, self.space = settings, space

    def engine(self, points: np.ndarray) -> Engine:
        return Request(points, self.settings).engine(self.space.eps)

    def across(
        self, queries: np.ndarray, references: np.ndarray
    ) -> Iterator[tuple[Engine, np.ndarray, np.ndarray]]:
        """Yield engines that between them find all neighbours of the queries among the references.

        With each come the indices of its queries and of its references.
        """
        ours, theirs = self.space.facing(queries, references)
        if len(ours):
            engine = self.engine(references.take(theirs, axis=0))
            for start in range(0, len(ours), MOST_QUERIES):
                some = ours[start : start + MOST_QUERIES]
                aimed = engine.aimed_at(engine.backend.xp.asarray(queries.take(some, axis=0)))
                yield aimed, some, theirs


def by_position(engine: Engine, order: Order, values: np.ndarray) -> Array:
    """Take values by row on the host to the positions of one side of an engine."""
    return engine.backend.xp.asarray(values).take(order.rows)


def by_row(engine: Engine, values: Array) -> np.ndarray:
    """Bring values by query position to the host, in row order."""
    order = engine.queries
    result = engine.backend.xp.empty(order.count, values.dtype)
    result[order.rows[: order.count]] = values[: order.count]
    return engine.backend.to_host(result)
