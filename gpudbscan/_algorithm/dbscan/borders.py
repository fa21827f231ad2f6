"""Giving each border point, or a new point, the cluster of one of the cores near it."""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, Constant, record
from gpudbscan._backends.simd import at_most, equal, first_bit, load
from gpudbscan._metrics import Csr
from gpudbscan._search import Dataset, prepare
from gpudbscan._search.contract import MIXED, NearestVisitor, NeighbourVisitor, References, Search

from ..copies import drop_duplicates
from ..lowest_rows import number_by_lowest_row
from .numbering import UNCLAIMED, labels_by_row, to_tags

BORDER_RULES = ("first", "last", "nearest", "noise")


class Cores(NamedTuple):
    """The cores among a search's references: its selection of them, and their tags."""

    selected: object
    tags: Array


@record
class ClaimLowest(NeighbourVisitor):
    """Each query takes the lowest tag among its neighbours."""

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
class ClaimNearest(NearestVisitor):
    """Each query takes the tag of its nearest neighbour, and the lowest of those that tie."""

    claims: Array
    tags: Array
    nearest: Array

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


def assign_borders(search: Search, core: Array, others: Array, tags: Array, border: str) -> None:
    """Give those of the `others` that are within eps of a core a tag, by the border rule."""
    backend = search.backend
    if border != "noise" and backend.may_hold_any(core) and backend.may_hold_any(others):
        backend.stage("borders")
        inward = search.transposed()
        claim(inward, others, select_cores(inward, core, tags), tags, border)


def select_cores(search: Search, core: Array, tags: Array) -> Cores:
    return Cores(search.select(References(core, tags)), tags)


def claim(
    search: Search,
    queries: Array,
    cores: Cores,
    claims: Array,
    border: str,
    nearest: Array | None = None,
) -> None:
    """Improve the claims of the marked queries: the tag of the best core that each has met.

    `nearest` may hold the distances to those cores, and is then kept up to date.
    """
    visitor: NeighbourVisitor = ClaimLowest(claims, cores.tags)
    if border == "nearest":
        nearest = search.backend.xp.full(len(claims), INFINITY) if nearest is None else nearest
        visitor = ClaimNearest(claims, cores.tags, nearest)
    search.scan(visitor, queries, cores.selected)


class Classifier:
    """Gives new points the cluster of the cores near them, for any threads and CUDA streams."""

    def __init__(
        self, cores: Dataset, eps: float, labels: Array, border: str, numbering: str = "row"
    ) -> None:
        self.renamed, xp = None, cores.backend.xp
        if numbering == "size":
            # The border rules go by the order of the clusters' lowest rows, as in the fit.
            labels, old = number_by_lowest_row(cores.backend, labels, int(labels.max()) + 1)
            self.renamed = xp.concatenate([old, xp.full(1, -1, np.intp)])  # The last is for noise.
        prepared = prepare(cores, eps)
        # A tree of boxes settles a pile of copies at once, so only lists gain from this.
        distinct = None if prepared.coordinates else drop_duplicates(prepared, 1)
        self.index = prepared.build(distinct.rows if distinct else None)
        self.eps, self.border = eps, border
        self.tags = to_tags(labels.take(self.index.order.rows).astype(np.int32), border)
        self.cores: Cores | None = None
        self.index.backend.finish()

    def classify(self, X: Array | Csr) -> Array:
        search = self.index.search(self.eps, X)
        queries = search.queries
        cores = self.cores or select_cores(search, search.references.present, self.tags)
        claims = search.backend.xp.full(queries.size, UNCLAIMED, np.int32)
        claim(search, queries.present, cores, claims, self.border)
        labels, _ = labels_by_row(search, claims, queries.present, self.border, queries.count)
        search.backend.finish()
        self.cores = cores
        return labels if self.renamed is None else self.renamed.take(labels)
