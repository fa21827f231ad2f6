"""Dropping clusters by their size, and numbering them by it. With weights, size is weight."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, bincount, namespace
from gpudbscan._search.contract import Sets

from ..exact_sums import rounded_totals, weight_slices

NUMBERINGS = ("row", "size")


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
