"""Numbering the clusters, by their lowest core rows or by size, and turning that into labels."""

import math
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, bincount, namespace
from gpudbscan._backends.simd import prefetch
from gpudbscan._search.contract import Order, Search, Sets

from ..exact_sums import rounded_totals, weight_slices
from ..lowest_rows import NO_ROW, Numbering, note_row, numbering_of
from ..union_find import flatten

#: Until the labels are written, a point's cluster is held as a *tag*. That is the cluster's number,
#: mirrored under the "last" border rule, so that under every rule the lowest tag wins.
#: A point without a cluster has this one.
UNCLAIMED = 2**31 - 1
#: A CPU thread lists the cores among so many rows at a time.
_BLOCK = 1024
Numbers = TypeVar("Numbers", int, Array)
NUMBERINGS = ("row", "size")


def _mirror(number: Numbers) -> Numbers:
    """Turn cluster numbers into the tags of the "last" rule, or back."""
    return UNCLAIMED - 1 - number


def _note_core(point: int, parent: Array, core: Array, rows: Array, lowest: Array) -> None:
    root = flatten(parent, point)
    note_row(lowest, root, int(rows[point]) if core[point] else NO_ROW)


def _tag_core(
    point: int, parent: Array, core: Array, lowest: Array, numbering: Numbering, mirrored: bool
) -> None:
    # Other points have no number, but finding that of row 0 for them is quicker than a branch.
    number = numbering.groups_before(int(lowest[parent[point]]) * int(core[point]))
    tag = _mirror(number) if mirrored else number
    parent[point] = tag if core[point] else UNCLAIMED


def to_tags(numbers: Array, border: str) -> Array:
    return _mirror(numbers) if border == "last" else numbers


def to_labels(tags: np.ndarray, border: str) -> np.ndarray:
    return np.where(tags == UNCLAIMED, -1, to_tags(tags, border))  # Mirroring twice undoes it.


def number_clusters(
    search: Search, core: Array, parent: Array, border: str, input_rows: int
) -> tuple[Array, Numbering]:
    """Turn the union-find forest into tags, in place. Return them and their numbering."""
    backend, order = search.backend, search.references
    lowest = backend.xp.full(order.size, NO_ROW, np.int32)
    backend.launch(_note_core, order.count, parent, core, order.rows, lowest)
    numbering = numbering_of(backend, lowest, input_rows)
    backend.launch(_tag_core, order.size, parent, core, lowest, numbering, border == "last")
    return parent, numbering


def _write_label(
    point: int, order: Order, tags: Array, core: Array, last: bool, labels: Array, is_core: Array
) -> None:
    prefetch(labels, order.upcoming(point))
    prefetch(is_core, order.upcoming(point))
    tag = int(tags[point])
    row = int(order.rows[point])
    labels[row] = -1 if tag == UNCLAIMED else (_mirror(tag) if last else tag)
    is_core[row] = core[point]


def labels_by_row(
    search: Search, tags: Array, core: Array, border: str, input_rows: int
) -> tuple[Array, Array]:
    """Return the queries' labels and core marks in the order of the input."""
    backend, order = search.backend, search.queries
    out = backend.xp.empty(input_rows, np.intp), backend.xp.empty(input_rows, bool)
    backend.launch(_write_label, order.count, order, tags, core, border == "last", *out)
    return out


def _count_cores(block: int, size: int, is_core: Array, rows: int, counts: Array) -> None:
    count = 0
    for row in range(block * size, min((block + 1) * size, rows)):
        count += int(is_core[row])
    counts[block + 1] = count


def _list_cores(
    block: int, size: int, is_core: Array, labels: Array, starts: Array, rows: Array, out: Array
) -> None:
    row = block * size
    at = int(starts[block])
    stop = int(starts[block + 1])
    while at < stop:  # Writing every row, for the next to overwrite, is quicker than a branch.
        rows[at] = row
        out[at] = labels[row]
        at += int(is_core[row])
        row += 1


def list_cores(backend: Backend, labels: Array, is_core: Array) -> tuple[Array, Array]:
    """Return the ascending rows of the cores, and their labels as int32."""
    xp, size = backend.xp, backend.lane_count(_BLOCK)
    blocks, grain = -(-len(labels) // size), LIGHT // size
    counts = xp.zeros(blocks + 1, np.int32)
    backend.launch(_count_cores, blocks, size, is_core, len(labels), counts, grain=8 * grain)
    starts = counts.cumsum(dtype=np.int32)
    out = xp.empty(cores := int(starts[-1]), np.intp), xp.empty(cores, np.int32)
    backend.launch(_list_cores, blocks, size, is_core, labels, starts, *out, grain=grain)
    return out


def _restart(
    row: int, numbering: Numbering, starts: Array, set_of_row: Array, labels: Array
) -> None:
    earlier = numbering.groups_before(int(starts[set_of_row[row]]))
    labels[row] = max(int(labels[row]) - earlier, -1)


def restart_in_each_set(backend: Backend, numbering: Numbering, sets: Sets, labels: Array) -> None:
    """Count each set's clusters from 0. Until now they follow those of all the sets before it."""
    backend.launch(_restart, len(labels), numbering, sets.starts, sets.of_row, labels)


class SizeRules(NamedTuple):
    """Which clusters are kept, and in what order they are numbered."""

    least: float = -math.inf
    most: float = math.inf
    numbering: str = "row"

    @property
    def apply(self) -> bool:
        return self != SizeRules()

    def keeps(self, sizes: Array) -> Array:
        return (sizes >= self.least) & (sizes <= self.most)


def sums_by_cluster(labels: Array, slices: Iterable[Array | None], clusters: int) -> list[Array]:
    """Return each cluster's exact sum of each slice of the weights. A slice of None counts rows."""
    bins = labels + 1
    return [bincount(bins, part, clusters + 1)[1:] for part in slices]


def _sizes(labels: Array, weights: Array | None, clusters: int) -> Array:
    if weights is None:
        return sums_by_cluster(labels, [None], clusters)[0]
    slices = (part for _, part in weight_slices(weights, len(weights)))
    return rounded_totals(sums_by_cluster(labels, slices, clusters))


def renumber_by_size(
    labels: Array, is_core: Array, weights: Array | None, rules: SizeRules, sets: Sets | None
) -> tuple[Array, Array]:
    """Return the labels and cores that the rules leave.

    The clusters of all sets come in one numbering, and leave counted from 0 in each set.
    """
    xp, clusters = namespace(labels), int(labels.max()) + 1
    if not clusters:
        return labels, is_core
    sizes = _sizes(labels, weights, clusters)
    kept = xp.flatnonzero(rules.keeps(sizes))
    if rules.numbering == "size":
        kept = kept[xp.argsort(-sizes[kept], kind="stable")]
    numbers = xp.arange(len(kept))
    if sets is not None:
        set_of_cluster = xp.empty(clusters + 1, np.int32)
        set_of_cluster[labels] = sets.of_row
        kept = kept[xp.argsort(set_of_cluster[kept], kind="stable")]
        numbers -= xp.searchsorted(set_of_cluster[kept], set_of_cluster[kept])
    renamed = xp.full(clusters + 1, -1, np.intp)  # Noise finds the last entry.
    renamed[kept] = numbers
    labels = renamed.take(labels)
    return labels, is_core & (labels >= 0)
