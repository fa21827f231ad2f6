"""The contract between the algorithm and the engines.

An engine finds the pairs of a *query* and a *reference* point that are neighbours, and reports
them to a `NeighbourVisitor`. Both sides are numbered by *position*, in an order of the engine's choosing.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, Constant, first_bit, record

#: Tags are int32 and not negative. These stand for no reference at all, and for no single tag.
ABSENT, MIXED = -1, -2
MOST_QUERIES = 1 << 20
#: A pilot takes one in this many runs of queries.
PILOT_STRIDE, _PILOT_RUN = 32, 64


class NeighbourVisitor:
    """What to do with neighbours: the base of records whose methods engines call in kernels.

    All pairs of one query are reported by one thread. A point is never reported with itself.
    """

    def meet(self, i: int, j: int, distance: float) -> bool:
        """Take neighbour `j` of query `i`, and return whether the query needs no more."""
        raise NotImplementedError

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        """Take the neighbours that a mask marks among `width` references from `at` on.

        Not used if the visitor measures.
        """
        while near:
            lane = first_bit(near)
            near ^= 1 << lane
            if self.meet(i, at + lane, 0.0):
                return True
        return False

    def has_given_up(self) -> bool:
        """Return whether no query needs any more neighbours."""
        return False

    def measures(self) -> bool:
        """Return whether `meet` needs true distances."""
        return False

    def limit(self, i: int) -> float:
        """Return a distance beyond which a measuring visitor has no use for neighbours."""
        return INFINITY

    def gains(self, i: int, j: int, distance: float) -> bool:
        """Return whether meeting this neighbour, or a copy of it, could change anything."""
        return True

    def shared_tag(self, base: int, active: int, width: Constant) -> int:
        """Return the tag of references that tell none of a mask's queries anything, or `MIXED`."""
        return MIXED

    def resolve(self, tag: int) -> int:
        """Return the tag that a reference's tag has come to stand for."""
        return tag

    def useful(self, i: int, at: int, width: Constant) -> int:
        """Return a mask that covers the references, from `at` on, that query `i` can use."""
        return -1


@record
class StandIns:
    """The rows that are not indexed are cores, and have the label of their group's leader."""

    indexed: Array
    #: By row; the entry of an indexed row means nothing here.
    groups: Array
    leaders: Array


@dataclass
class Order:
    """The positions of one side: `count` points, then padding up to `size`."""

    count: int
    size: int
    #: The input row at each position, as int32; 0 in the padding.
    rows: Array
    #: True at the positions of points, and false in the padding.
    present: Array
    stand_ins: StandIns | None = None

    @property
    def input_rows(self) -> int:
        return self.count if self.stand_ins is None else len(self.stand_ins.indexed)


class References(NamedTuple):
    """The references of a scan, as boolean arrays by position; None means all.

    Where the two sides are the same points, `before` holds for the positions below the query's
    and `after` for those above, so that a pair can be visited once. `after=False` means none.
    """

    before: Array = None
    after: Any = None
    #: A tag for each reference, by which whole groups of them are skipped.
    tags: Array = None


class PairScan(NamedTuple):
    #: The share of all queries that are done after this scan.
    done: float
    run: Callable[[NeighbourVisitor], None]


class Engine(ABC):
    backend: Backend
    queries: Order
    references: Order
    eps: float
    #: The distance from each point to itself, unless that is always 0.
    diagonal: Array = None
    #: Whether a point is always a neighbour of its neighbours.
    symmetric = True
    #: The share of the cores that each step of the expansion takes as new seeds.
    seed_share = 1 / 4

    def pairs_worth_keeping(self) -> float:
        """Return up to how many pairs it pays to store, so as to find them only once."""
        return 0.0

    def own_graph(self) -> "Engine | None":
        """Return the graph of all neighbours, if this engine has its own way to store them."""
        return None

    def select(self, references: References) -> Any:
        """Prepare references for any number of scans."""
        return references

    @abstractmethod
    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Any) -> None:
        """Report to the visitor the selected neighbours of the queries that a boolean array marks."""

    def pair_scans(self) -> list[PairScan]:
        """Return scans that between them report each pair once; on large input a pilot is first.

        Their visitor must not mind which thread calls it.
        """
        xp, everyone, once = self.backend.xp, self.everyone(), self.select(References(after=False))
        parts = [(1.0, everyone)]
        if self.queries.count >= PILOT_STRIDE * _PILOT_RUN:
            pilot = xp.arange(len(everyone)) // _PILOT_RUN % PILOT_STRIDE == PILOT_STRIDE // 2
            parts = [(1 / PILOT_STRIDE, everyone & pilot), (1.0, everyone & ~pilot)]
        return [
            PairScan(done, functools.partial(self.scan, queries=queries, selected=once))
            for done, queries in parts
        ]

    def aimed_at(self, X: Any) -> "Engine":
        """Return an engine with these references, and up to `MOST_QUERIES` new rows as queries."""
        raise NotImplementedError

    def narrowed(self, eps: float) -> "Engine | None":
        """Return an engine for a smaller radius on the same index, if the index suits it."""
        return None

    def crowded(self, enough: int) -> Array:
        """Mark those points that can cheaply be seen to have enough neighbours."""
        return self.backend.xp.zeros(self.references.size, bool)

    def first_forest(self, core: Array) -> Array:
        """Return a union-find forest in which cores that are cheap to join are joined already."""
        return self.backend.xp.arange(self.references.size, dtype="int32")

    def transposed(self) -> "Engine":
        """Return the engine that reports the points of which a query is a neighbour."""
        return self

    def everyone(self) -> Array:
        """Return the boolean array that marks all queries. It must not be changed."""
        return self.queries.present


def unsorted(backend: Backend, count: int, size: int | None = None) -> Order:
    rows = backend.xp.arange(size or count, dtype="int32")
    present = rows < count
    rows[count:] = 0
    return Order(count, len(rows), rows, present)
