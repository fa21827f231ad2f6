"""Numbering the clusters in order of their lowest core rows, and turning that into labels."""

from typing import Any

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import count_bits, device, fetch_add, fetch_min, low_bits, record
from gpudbscan._search.contract import Search, Sets

from ..union_find import flatten

#: Until the labels are written, a point's cluster is held as a *tag*. That is the cluster's number,
#: mirrored under the "last" border rule, so that under every rule the lowest tag wins.
#: A point without a cluster has this one.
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


def to_labels(tags: np.ndarray, border: str) -> np.ndarray:
    return np.where(tags == UNCLAIMED, -1, to_tags(tags, border))  # Mirroring twice undoes it.


def number_clusters(
    search: Search, core: Array, parent: Array, border: str, input_rows: int
) -> tuple[Array, Numbering]:
    """Turn the union-find forest into tags, in place. Return them and their numbering."""
    backend, xp, order = search.backend, search.backend.xp, search.references
    size = input_rows // 32 + 2
    zeros = xp.zeros(2 * size + order.size, np.int32)
    words, counts, lowest = zeros[:size], zeros[size : 2 * size], zeros[2 * size :]
    backend.launch(_find_lowest_row, order.count, parent, order.rows, lowest)
    backend.launch(_mark_lowest_row, order.count, parent, core, order.rows, lowest, words, counts)
    numbering = Numbering(words, xp.cumsum(counts, dtype=np.int32))
    backend.launch(_tag_core, order.size, parent, core, lowest, numbering, border == "last")
    return parent, numbering


def _write_label(
    point: int, rows: Array, tags: Array, core: Array, mirrored: bool, labels: Array, is_core: Array
) -> None:
    tag = int(tags[point])
    row = int(rows[point])
    labels[row] = -1 if tag == UNCLAIMED else (_mirror(tag) if mirrored else tag)
    is_core[row] = core[point]


def labels_by_row(
    search: Search, tags: Array, core: Array, border: str, input_rows: int
) -> tuple[Array, Array]:
    """Return the queries' labels and core marks in the order of the input."""
    backend, order = search.backend, search.queries
    out = backend.xp.empty(input_rows, np.intp), backend.xp.empty(input_rows, bool)
    backend.launch(_write_label, order.count, order.rows, tags, core, border == "last", *out)
    return out


def _restart(
    row: int, numbering: Numbering, starts: Array, set_of_row: Array, labels: Array
) -> None:
    earlier = numbering.clusters_before(int(starts[set_of_row[row]]))
    labels[row] = max(int(labels[row]) - earlier, -1)


def restart_in_each_set(backend: Backend, numbering: Numbering, sets: Sets, labels: Array) -> None:
    """Count each set's clusters from 0. Until now they follow those of all the sets before it."""
    backend.launch(_restart, len(labels), numbering, sets.starts, sets.of_row, labels)
