"""Giving each border point the cluster of one of the cores near it."""

from typing import NamedTuple

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, Constant, at_most, equal, first_bit, load, record
from gpudbscan._search.contract import MIXED, NearestVisitor, NeighbourVisitor, References, Search

from .numbering import UNCLAIMED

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
