"""Numbering clusters, and giving border points theirs."""

import numpy as np

from .._backends import Array, Backend
from .._backends.language import (
    INFINITY,
    Constant,
    at_most,
    equal,
    fetch_min,
    first_bit,
    load,
    record,
)
from .._engines.base import MIXED, Engine, Order, References, StandIns, Task
from .._engines.forest import flatten

BORDER_RULES = ("first", "last", "nearest", "noise")
#: The tag of a point without a cluster. A *tag* is a cluster number, mirrored under the "last"
#: rule, so that the lowest tag always wins.
UNCLAIMED = 2**31 - 1


def _find_lowest_row(
    point: int, parent: Array, core: Array, rows: Array, lowest: Array, is_root: Array
) -> None:
    root = flatten(parent, point)
    is_root[point] = core[point] and root == point
    if rows[point] < lowest[root]:
        fetch_min(lowest, root, rows[point])


def _tag_core(point: int, parent: Array, core: Array, tag_of_root: Array) -> None:
    tag = int(tag_of_root[parent[point]])
    parent[point] = tag if core[point] else UNCLAIMED


def to_tags(numbers: Array, border: str) -> Array:
    return UNCLAIMED - 1 - numbers if border == "last" else numbers


def number_clusters(engine: Engine, core: Array, parent: Array, border: str) -> tuple[Array, Array]:
    """Turn the forest into tags. Return them, and the clusters' lowest core rows, ascending."""
    backend, xp, order = engine.backend, engine.backend.xp, engine.references
    lowest, is_root = order.rows.copy(), xp.empty(order.count, bool)
    backend.launch(_find_lowest_row, order.count, parent, core, order.rows, lowest, is_root)
    roots = xp.flatnonzero(is_root)
    keys = lowest.take(roots).astype(np.int64) << 32 | roots
    backend.sort(keys)
    lowest[keys & 0xFFFFFFFF] = to_tags(xp.arange(len(keys), dtype=np.int32), border)
    backend.launch(_tag_core, order.size, parent, core, lowest)
    return parent, keys >> 32


@record
class ClaimLowest(Task):
    claims: Array
    tags: Array

    def shared_tag(self, base: int, active: int, width: Constant) -> int:
        tag = int(self.claims[base + first_bit(active)])
        others = active & ~equal(load(self.claims, base, width), tag)
        return MIXED if others or tag == UNCLAIMED else tag

    def useful(self, i: int, at: int, width: Constant) -> int:
        return at_most(load(self.tags, at, width), self.claims[i] - 1)

    def meet(self, i: int, j: int, distance: float) -> bool:
        self.claims[i] = min(self.claims[i], self.tags[j])
        return self.claims[i] == 0


@record
class ClaimNearest(Task):
    claims: Array
    tags: Array
    nearest: Array

    def measures(self) -> bool:
        return True

    def limit(self, i: int) -> float:
        return self.nearest[i]

    def gains(self, i: int, j: int, distance: float) -> bool:
        tie = distance == self.nearest[i] and self.tags[j] < self.claims[i]
        return tie or distance < self.nearest[i]

    def meet(self, i: int, j: int, distance: float) -> bool:
        if self.gains(i, j, distance):
            self.nearest[i] = distance
            self.claims[i] = self.tags[j]
        return False


def select_cores(engine: Engine, core: Array, tags: Array) -> object:
    return engine.select(References(core, core, tags))


def claim(
    engine: Engine, queries: Array, cores: object, tags: Array, claims: Array, border: str
) -> None:
    """Write into `claims` the tag that each query takes from the selected cores near it."""
    if border == "nearest":
        task: Task = ClaimNearest(claims, tags, engine.backend.xp.full(len(claims), INFINITY))
    else:
        task = ClaimLowest(claims, tags)
    engine.scan(task, queries, cores)


def _deliver(point: int, rows: Array, tags: Array, mirrored: bool, labels: Array) -> None:
    tag = int(tags[point])
    labels[rows[point]] = -1 if tag == UNCLAIMED else (UNCLAIMED - 1 - tag if mirrored else tag)


def _follow(row: int, stand_ins: StandIns, labels: Array) -> None:
    if not stand_ins.indexed[row]:
        labels[row] = labels[stand_ins.leaders[stand_ins.groups[row]]]


def labels_by_row(engine: Engine, tags: Array, border: str) -> Array:
    backend, order = engine.backend, engine.queries
    labels = backend.xp.empty(order.input_rows, np.intp)
    backend.launch(_deliver, order.count, order.rows, tags, border == "last", labels)
    if order.stand_ins is not None:
        backend.launch(_follow, len(labels), order.stand_ins, labels)
    return labels


def _mark_non_core(point: int, rows: Array, core: Array, by_row: Array) -> None:
    if not core[point]:
        by_row[rows[point]] = False


def cores_by_row(backend: Backend, order: Order, core: Array) -> Array:
    by_row = backend.xp.ones(order.input_rows, bool)
    backend.launch(_mark_non_core, order.count, order.rows, core, by_row)
    return by_row
