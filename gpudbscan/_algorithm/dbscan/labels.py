"""Numbering clusters, and giving border points theirs."""

from typing import Any

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import (
    INFINITY,
    Constant,
    at_most,
    count_bits,
    device,
    equal,
    fetch_add,
    fetch_min,
    first_bit,
    load,
    low_bits,
    record,
)
from gpudbscan._search.contract import MIXED, Engine, NeighbourVisitor, References, StandIns

from ..union_find import flatten

BORDER_RULES = ("first", "last", "nearest", "noise")
#: The tag of a point without a cluster. A *tag* is a cluster number, mirrored under the "last"
#: rule, so that the lowest tag always wins.
UNCLAIMED = 2**31 - 1


@device
def _mirror(number: Any) -> Any:
    """Turn cluster numbers into the tags of the "last" rule, or back."""
    return UNCLAIMED - 1 - number


@record
class Numbering:
    """The lowest core row of each cluster, as one bit for each row of the input, 32 to a word.

    A cluster's number is the count of the bits before its own, so no sort is needed.
    """

    words: Array
    #: For each word, the bits in all words before it.
    earlier: Array

    def clusters_before(self, row: int) -> int:
        below = int(self.words[row >> 5]) & low_bits(row & 31)
        return int(self.earlier[row >> 5]) + count_bits(below)


def first_rows(backend: Backend, numbering: Numbering) -> np.ndarray:
    """Return the clusters' lowest core rows, ascending, on the host."""
    words = backend.to_host(numbering.words).astype("<i4", copy=False)
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def _find_lowest_row(point: int, parent: Array, rows: Array, lowest: Array) -> None:
    """Note each tree's lowest row less its root's row, so that the array can start as zeros."""
    root = flatten(parent, point)
    if rows[point] - rows[root] < lowest[root]:
        fetch_min(lowest, root, rows[point] - rows[root])


def _mark_lowest_row(
    point: int, parent: Array, core: Array, rows: Array, lowest: Array, words: Array, counts: Array
) -> None:
    if int(parent[point] == point) & int(core[point]):
        row = int(lowest[point]) + int(rows[point])
        lowest[point] = row
        fetch_add(words, row >> 5, 1 << (row & 31))
        fetch_add(counts, (row >> 5) + 1, 1)


def _tag_core(
    point: int, parent: Array, core: Array, lowest: Array, numbering: Numbering, mirrored: bool
) -> None:
    # Other points have no number, but finding one for them is quicker than a branch.
    number = numbering.clusters_before(max(int(lowest[parent[point]]), 0))
    tag = _mirror(number) if mirrored else number
    parent[point] = tag if core[point] else UNCLAIMED


def to_tags(numbers: Array, border: str) -> Array:
    return _mirror(numbers) if border == "last" else numbers


def number_clusters(
    engine: Engine, core: Array, parent: Array, border: str
) -> tuple[Array, Numbering]:
    """Turn the forest into tags. Return them, and the numbering that they follow."""
    backend, xp, order = engine.backend, engine.backend.xp, engine.references
    size = order.input_rows // 32 + 2
    zeros = xp.zeros(2 * size + order.size, np.int32)
    words, counts, lowest = zeros[:size], zeros[size : 2 * size], zeros[2 * size :]
    backend.launch(_find_lowest_row, order.count, parent, order.rows, lowest)
    backend.launch(_mark_lowest_row, order.count, parent, core, order.rows, lowest, words, counts)
    numbering = Numbering(words, xp.cumsum(counts, dtype=np.int32))
    backend.launch(_tag_core, order.size, parent, core, lowest, numbering, border == "last")
    return parent, numbering


@record
class ClaimLowest(NeighbourVisitor):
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
class ClaimNearest(NeighbourVisitor):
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
        visitor: NeighbourVisitor = ClaimNearest(
            claims, tags, engine.backend.xp.full(len(claims), INFINITY)
        )
    else:
        visitor = ClaimLowest(claims, tags)
    engine.scan(visitor, queries, cores)


@record
class ByRow:
    """The results, in the order of the input."""

    labels: Array
    is_core: Array


def _deliver(point: int, rows: Array, tags: Array, core: Array, mirrored: bool, out: ByRow) -> None:
    tag = int(tags[point])
    row = int(rows[point])
    out.labels[row] = -1 if tag == UNCLAIMED else (_mirror(tag) if mirrored else tag)
    out.is_core[row] = core[point]


def _follow(row: int, stand_ins: StandIns, out: ByRow) -> None:
    if not stand_ins.indexed[row]:
        out.labels[row] = out.labels[stand_ins.leaders[stand_ins.groups[row]]]
        out.is_core[row] = True


def by_row(engine: Engine, tags: Array, core: Array, border: str) -> ByRow:
    backend, order = engine.backend, engine.queries
    out = ByRow(
        backend.xp.empty(order.input_rows, np.intp), backend.xp.empty(order.input_rows, bool)
    )
    backend.launch(_deliver, order.count, order.rows, tags, core, border == "last", out)
    if order.stand_ins is not None:
        backend.launch(_follow, order.input_rows, order.stand_ins, out)
    return out


def restart_numbers(
    row: int, numbering: Numbering, starts: Array, set_of_row: Array, labels: Array
) -> None:
    """Count each set's clusters from 0. They follow those of all sets before it."""
    earlier = numbering.clusters_before(int(starts[set_of_row[row]]))
    labels[row] = max(int(labels[row]) - earlier, -1)
