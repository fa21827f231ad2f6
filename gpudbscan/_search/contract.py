"""What the algorithms may ask of a neighbour search.

An `Index` holds the *references*: the rows among which neighbours are looked for. It never
changes. A `Search` of it has one radius and one set of *queries*, which may be the references
themselves. A search returns no lists of neighbours. It hands each pair to a `NeighbourVisitor`,
so that memory does not grow with the radius.

Both sides are numbered by *position*, in whatever order suits the index; see `Order`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast

import numpy as np
from scipy import sparse

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, Constant, record
from gpudbscan._backends.simd import first_bit, prefetch
from gpudbscan._metrics import Csr, Metric

from .grouping import StoredDistances

#: A *tag* is an int32, not negative, that names a group of references, such as their cluster.
#: These two stand for no reference at all, and for references with different tags.
ABSENT, MIXED = -1, -2
#: Rows in the order of an index lie far apart in memory, so each is asked for so many places early.
LOOK_AHEAD = 48
#: These metrics of scikit-learn's take rows of booleans.
_BOOLEAN_METRICS = ("dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
#: The form in which an engine takes rows, and what it makes of a choice of `References`.
Rows = TypeVar("Rows")
Selected = TypeVar("Selected")


class NeighbourVisitor:
    """What to do with neighbours: the base of records whose methods a search calls in its kernel.

    Only `meet` is required; the other methods let a search skip work. All pairs of one query are
    reported by one thread, and a point is never reported as its own neighbour.
    """

    def meet(self, i: int, j: int, distance: float) -> bool:
        """Take reference `j` as a neighbour of query `i`. Return True if `i` needs no more."""
        raise NotImplementedError

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        """Take several neighbours at once: bit `k` of `near` stands for reference `at + k`.

        The result is that of `meet`. A visitor that `measures` gets them one by one instead.
        """
        while near:
            lane = first_bit(near)
            near ^= 1 << lane
            if self.meet(i, at + lane, 0.0):
                return True
        return False

    def measures(self) -> bool:
        """Return True if `meet` needs the true distance. Otherwise it may be given 0."""
        return False

    def limit(self, i: int) -> float:
        """If this visitor measures, return the distance beyond which `i` can use no neighbour."""
        return INFINITY

    def gains(self, i: int, j: int, distance: float) -> bool:
        """Return False if meeting `j`, or any copy of its row, would change nothing."""
        return True

    def may_use(self, i: int, distance: float, tag: int) -> bool:
        """Return False if no reference at this distance, or beyond it, would change anything.

        Only references with this tag are meant, unless it is `MIXED`.
        """
        return distance <= self.limit(i)

    def shared_tag(self, base: int, active: int, width: Constant) -> int:
        """If all these queries are in one cluster, return its tag; otherwise `MIXED`.

        The search then skips the references in that cluster. Bit `k` of `active` stands for
        query `base + k`.
        """
        return MIXED

    def resolve(self, tag: int) -> int:
        """If clusters merge during the scan, return the tag that this one has become."""
        return tag

    def useful(self, i: int, at: int, width: Constant) -> int:
        """Return a mask of references from `at` on. Those outside it are of no use to query `i`."""
        return -1


class NearestVisitor(NeighbourVisitor):
    """A visitor that looks for the nearest neighbours, so its `limit` falls as it meets them."""

    def measures(self) -> bool:
        return True

    def keeps(self) -> int:
        """If this visitor keeps the nearest so many neighbours, return that number.

        A search may then report those first. With 0, it reports a leaf's in order of position.
        This method is called on the host.
        """
        return 0


@record
class Order:
    """The positions of the queries or of the references: `count` points, padded up to `size`."""

    count: int
    size: int
    #: The input row at each position, as int32; 0 in the padding.
    rows: Array
    #: True at the positions of points, and false in the padding.
    present: Array

    @property
    def unpadded_rows(self) -> Array:
        return self.rows[: self.count]

    def upcoming(self, position: int) -> int:
        """In a kernel: return the row of a later position, in time to `prefetch` what it needs."""
        return int(self.rows[min(position + LOOK_AHEAD, self.count - 1)])


def _put_by_row(position: int, order: Order, values: Array, by_row: Array) -> None:
    prefetch(by_row, order.upcoming(position))
    by_row[order.rows[position]] = values[position]


def input_order(backend: Backend, count: int, size: int | None = None) -> Order:
    """Return the order in which each row's position is its row number."""
    rows = backend.xp.arange(size or count, dtype="int32")
    present = rows < count
    rows[count:] = 0
    return Order(count, len(rows), rows, present)


class References(NamedTuple):
    """Which references a scan reports. By default, all."""

    #: A boolean for each position.
    marks: Array | None = None
    #: With `marks`, a tag for each position. Groups with one tag can be skipped whole.
    tags: Array | None = None
    #: Report only references at lower positions than the query, so that each pair comes once.
    earlier_only: bool = False
    #: With `earlier_only`: the pairs that `Search.join_leaves` has settled may be left out.
    leaves_joined: bool = False


@record
class Marks:
    """The `References` of a scan without their tags, for engines that test them one at a time."""

    selected: Array
    earlier_only: bool
    #: Whether the queries are the references.
    same: bool

    def admits(self, i: int, j: int) -> bool:
        """Tell whether reference `j` is selected for query `i`. A point never is for itself."""
        if j < i or not self.same:
            return self.selected[j] != 0
        return j > i and self.selected[j] != 0 and not self.earlier_only

    def ends_at(self, i: int, j: int) -> bool:
        """Tell whether a query takes no reference from `j` on."""
        return self.earlier_only and self.same and j >= i


class Sets(NamedTuple):
    """Independent point sets, stored one after another. Rows of two sets are never neighbours."""

    #: The first row of each set, and the int32 set number of each row.
    starts: Array
    of_row: Array
    #: The eps of each set, on the host.
    eps: np.ndarray

    def sizes(self, backend: Backend) -> np.ndarray:
        """Return the number of rows in each set, on the host."""
        return np.diff(backend.to_host(self.starts), append=len(self.of_row))


class HostMetric(NamedTuple):
    """A metric without kernels of ours, as the arguments of scikit-learn's neighbour search."""

    metric: str | Callable[..., float]
    params: dict[str, object]
    algorithm: str
    leaf_size: int

    def rows(self, X: Array | Csr) -> Array | sparse.csr_matrix:
        """Return rows in the form in which scikit-learn takes them for this metric."""
        if isinstance(X, Csr):
            return sparse.csr_matrix((X.values, X.columns, X.starts), X.shape, np.float64)
        return X != 0 if self.metric in _BOOLEAN_METRICS else X.astype(np.float64)


class Dataset(NamedTuple):
    """Checked rows on a backend, and their metric. Without a metric, X holds the distances."""

    backend: Backend
    metric: Metric | HostMetric | None
    X: Any
    sets: Sets | None = None


class Index(ABC, Generic[Rows]):
    """References, arranged for searches at some radius. Each *engine* is one kind of index."""

    #: The engine's name, as `verify` reports it.
    engine: ClassVar[str]
    backend: Backend
    order: Order

    @abstractmethod
    def search(self, eps: float, queries: Rows | None = None) -> "Search":
        """Prepare to find the neighbours of some new rows, or else of the references themselves.

        `eps` is the radius that the index was built for, or a smaller one that it `suits`. New
        rows have the form and dtype of the references, and number at most `most_queries`.
        """

    def suits(self, eps: float) -> bool:
        """Tell whether a search at this smaller radius would be about as fast as on a new index."""
        return False


class Search(ABC, Generic[Selected]):
    """The neighbours within eps of some queries, ready to be scanned any number of times."""

    #: The distance from each point to itself, unless that is always 0.
    diagonal: Array | None = None
    #: If a point need not be a neighbour of its neighbours, the matrix that holds the distances.
    directed_edges: StoredDistances | None = None
    #: The neighbours of a *leaf*, of so many consecutive queries, are found together. A power of 2.
    leaf_size = 1
    #: How many times as long it takes to store a pair with its distance as without.
    measuring_cost: float = 1.0
    #: Looking this many times as far as a visitor must costs a scan without a radius little more.
    foresight: float = 1.05

    def __init__(self, index: Index, eps: float, queries: Order) -> None:
        self.backend, self.eps = index.backend, eps
        self.queries, self.references = queries, index.order

    def by_row(self, values: Array, rows: int | None = None) -> Array:
        """Put the queries' values in the order of so many `rows`. Those left out get zeros."""
        result = self.backend.xp.zeros(rows or self.queries.count, values.dtype)
        self.backend.launch(_put_by_row, self.queries.count, self.queries, values, result)
        return result

    def select(self, references: References) -> Selected:
        """Prepare a choice of references for any number of scans.

        If the queries are new rows, it also serves other searches of new rows on the same index.
        """
        return cast(Selected, self.marks(references))

    def marks(self, references: References) -> Marks:
        marks = self.references.present if references.marks is None else references.marks
        return Marks(marks, references.earlier_only, self.queries is self.references)

    @abstractmethod
    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Selected) -> None:
        """Show the visitor the selected neighbours of the queries that a boolean array marks."""

    def join_leaves(self, marks: Array) -> Array:
        """Return a forest over the positions, which joins marked neighbours that share a leaf.

        It may join other marked neighbours, and leave some out. No parent is above its child.
        """
        return self.backend.xp.arange(self.references.size, dtype="int32")

    def bound_sums(self, weights: Array) -> Array:
        """Return for each query at least the sum of its neighbours' weights, but for rounding.

        The weights are by position, and none is negative.
        """
        return self.backend.xp.full(self.queries.size, float(weights.sum()))

    def scan_pairs(self, visitor: NeighbourVisitor, queries: Array) -> None:
        """Show the visitor these queries' earlier neighbours, from whichever thread finds them."""
        self.scan(visitor, queries, self.select(References(earlier_only=True)))

    def pairs_worth_storing(self) -> float | None:
        """Return up to how many pairs it is quicker to store them than to search a second time.

        None means that this engine's pairs are never to be collected.
        """
        return None

    def stored_graph(self) -> Index | None:
        """Return the graph of all neighbours, if this engine has its own way to store them."""
        return None

    def transposed(self) -> "Search":
        """Return the search that reports the points of which a query is a neighbour."""
        return self
