"""What the cell and tile engines share: a tree of boxes for each side, and the walk over them."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import ALL_REGISTERS, Array
from gpudbscan._backends.language import Constant, record
from gpudbscan._metrics.contract import SQUARE_NORM, Embedding

from ..contract import Index, NearestVisitor, NeighbourVisitor, References, Search
from ..coordinates import Band, Projection, ScreenCoordinates
from ..neighbour_rule import neighbour_rule
from .boxes import BoxTree, SortedRows, build_tree
from .cell_runs import MOST_COLUMNS, CellRuns, NoRuns, idle_runs
from .joined_leaves import join_leaves
from .measuring_screen import measuring_screen
from .nearest_leaves import from_nearest_leaf
from .pair_test import ExactBoxes, NodeTest, PairTest
from .scan import Scan, Selection, select
from .walk import BOX_COLUMNS, Ranges, Screen, walk

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
#: A formula measures about so many pairs in a millisecond.
_MEASURED_PAIRS = 1 << 15
#: Up to so many rows, measuring all pairs takes too little time to delay Ctrl-C.
_FEW_ROWS = 2048


class Side(NamedTuple):
    """The queries or the references, in a tree."""

    boxes: BoxTree
    #: What the engine keeps of the keys that sorted them.
    keys: Array
    #: Their embedding, less its points: the tree holds those.
    embedding: Embedding


class Route(NamedTuple):
    """Where each leaf of queries looks for its neighbours."""

    ranges: Ranges
    runs: CellRuns | NoRuns
    leaves_per_team: int = 1
    registers: int = ALL_REGISTERS


class TreeIndex(Index[Array]):
    """Dense rows in a tree of boxes. A subclass says how they are ordered, and where to look."""

    #: The points in a leaf.
    width: int
    #: About a millisecond of the walk, in leaves of queries.
    grain: float
    #: An index suits radii down to this many times smaller than its own.
    most_narrowing: float

    def __init__(
        self, coordinates: ScreenCoordinates, X: Array, embedding: Embedding, rows: Array | None
    ) -> None:
        self.backend, self.coordinates = coordinates.backend, coordinates
        self.width = min(self.width, self.backend.thresholds.widest_leaf)
        self.references = self._side(X, embedding, rows)
        self.order = self.references.boxes.order
        if embedding.blurred > _FEW_ROWS:
            self.grain = min(self.grain, _MEASURED_PAIRS / (self.width * embedding.blurred))

    @abstractmethod
    def _sort(self, embedding: Embedding, rows: Array | None) -> tuple[Projection, Array]:
        """Return the points in screen coordinates, and the keys of the rows in leaf order.

        The lowest `coordinates.row_bits` of a key hold its row number. No `rows` means all.
        """

    def _keys_to_keep(self, keys: Array) -> Array:
        return self.backend.xp.empty(0, np.int64)

    def route(self, queries: Side, band: Band) -> Route:
        """Say where to look. By default, each leaf of queries walks the whole tree."""
        runs: CellRuns | NoRuns = NoRuns(Constant(1))
        may_use_cells = self.coordinates.columns <= MOST_COLUMNS and band.outer < math.inf
        if self.backend.thresholds.direct_leaves and may_use_cells:
            runs = idle_runs(self.coordinates, queries.keys)  # Both engines share a compiled walk.
        leaves, own = self.references.boxes.sizes[0], queries.boxes
        if queries is not self.references and band.outer == math.inf:
            return Route(from_nearest_leaf(self.backend, own, self.references.boxes), runs)
        count = 3 if queries is self.references else 1
        return Route(Ranges(count, False, own.tree.rows, own.sizes[0], leaves, leaves), runs)

    def screen(self, queries: Side) -> Screen:
        """Return the test that the walk applies to a leaf of queries and a leaf of references."""
        return Screen(queries.boxes.tree.dims)

    def search(self, eps: float, queries: Array | None = None) -> "TreeSearch":
        return TreeSearch(self, eps, self.side_of(queries, eps))

    def suits(self, eps: float) -> bool:
        metric, own = self.coordinates.metric, self.coordinates.eps
        close = metric.reach.at(eps) * self.most_narrowing >= metric.reach.at(own)
        return close and metric.embeds_alike(eps, own)

    def side_of(self, queries: Array | None, eps: float) -> Side:
        if queries is None:
            return self.references
        basis = self.references.embedding.basis
        embedding = self.coordinates.metric.embed(self.backend, queries, eps, basis)
        if self.coordinates.voids is not None:
            embedding = self.coordinates.voids.apply(self.backend, embedding)[0]
        return self._side(queries, embedding, None, self.references.embedding)

    def _side(self, X: Array, embedding: Embedding, rows: Array | None, *others: Embedding) -> Side:
        coordinates = self.coordinates
        projection, keys = self._sort(embedding, rows)
        band = coordinates.band(coordinates.eps, embedding, *others)
        # A point this near the centre has no clamped point among its neighbours.
        radius = coordinates.clamp * (1 - band.rounding) - 2 * band.outer
        row_mask = np.int64((1 << coordinates.row_bits) - 1)
        source = SortedRows(projection, keys, row_mask, radius * abs(radius))
        boxes = build_tree(coordinates, source, embedding.copies_in(X), self.width)
        return Side(boxes, self._keys_to_keep(keys), embedding._replace(points=None))  # type: ignore[arg-type]


def screened_bound(coordinates: ScreenCoordinates, radius: float) -> float:
    """Return a radius as the screen compares it. The band leaves room for this rounding."""
    bound = radius * abs(radius) if coordinates.metric.norm == SQUARE_NORM else radius
    too_large = coordinates.dtype is np.float32 and bound > _LARGEST_FLOAT32
    return coordinates.dtype(math.inf if too_large else bound)


def _exact_boxes(index: TreeIndex, eps: float, queries: Side) -> NodeTest:
    backend, metric, rows = index.backend, index.coordinates.metric, queries.boxes.tree.rows
    corners = queries.boxes.corners, index.references.boxes.corners
    bounds = eps == math.inf and metric.box_bounds(backend, queries.embedding.stored, *corners)
    if not bounds:
        return NodeTest(rows)
    from_row, from_box = (neighbour_rule(backend, bound, eps, None) for bound in bounds)
    return ExactBoxes(rows, from_row, from_box)


class TreeSearch(Search[Selection]):
    """A walk of the references' tree by each leaf of queries."""

    def __init__(self, index: TreeIndex, eps: float, queries: Side) -> None:
        super().__init__(index, eps, queries.boxes.order)
        backend, coordinates, references = index.backend, index.coordinates, index.references
        metric = coordinates.metric
        band = coordinates.band(eps, queries.embedding, references.embedding)
        formula = metric.formula(backend, queries.embedding.stored, references.embedding.stored)
        rule = neighbour_rule(backend, formula, eps, coordinates.sets)
        self.boxes, self.grain = references.boxes, index.grain
        self.stored = queries.embedding.stored
        self.leaf_size = index.width
        if coordinates.columns <= BOX_COLUMNS:  # Here a wider search would meet many more boxes.
            self.foresight = 1.0
        self.route, self.screen = index.route(queries, band), index.screen(queries)
        self.pair_test = PairTest(
            queries=queries.boxes.tree,
            references=references.boxes.tree,
            same=queries is references,
            gaps=coordinates.gaps(),
            single=Constant(1),
            span=backend.span(index.width),
            inner=screened_bound(coordinates, band.inner if band.inner > 0 else -1.0),
            outer=screened_bound(coordinates, band.outer),
            reach=metric.reach if eps < math.inf else metric.long_reach,
            gain=coordinates.largest_gain * (1 + band.rounding),
            # The nearest row in space may be a whole radius away in time.
            slack=math.inf if metric.timed else band.slack * (1 + band.rounding),
            rule=rule,
            exact_boxes=_exact_boxes(index, eps, queries),
        )

    def select(self, references: References) -> Selection:
        return select(self.backend, self.boxes, references)

    def join_leaves(self, marks: Array) -> Array:
        return join_leaves(self.backend, self.boxes, self.pair_test, marks)

    def bound_sums(self, weights: Array) -> Array:
        backend, ranges, queries = self.backend, self.route.ranges, self.queries
        totals = weights.reshape(-1, self.leaf_size).sum(axis=1)
        adder = LeafSums(self.screen.box_columns, totals, backend.xp.zeros(queries.size))
        selected = self.select(References(weights > 0, self.references.rows))
        scan, leaves = Scan(adder, self.pair_test, selected), ranges.query_leaves
        arguments = scan, ranges, adder, NoRuns(Constant(1)), queries.present, leaves
        backend.launch(walk, leaves, *arguments, grain=self.grain)
        sharing = backend.lane_count(self.leaf_size)
        return adder.sums[::sharing].repeat(sharing)

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Selection) -> None:
        self.walk(self.route.ranges, visitor, queries, selected)

    def walk(
        self, ranges: Ranges, visitor: NeighbourVisitor, queries: Array, selected: Selection
    ) -> None:
        _, runs, leaves_per_team, registers = self.route
        stripes = -(-ranges.reference_leaves // ranges.stripe)
        teams = -(-ranges.query_leaves // leaves_per_team)
        screen = self.screen
        if self.backend.team == 1 and isinstance(visitor, NearestVisitor):
            own = self.queries, self.stored, visitor.keeps()
            screen = measuring_screen(self.backend, self.pair_test, screen, *own)
        arguments = Scan(visitor, self.pair_test, selected), ranges, screen, runs, queries, teams
        items, grain = stripes * teams, stripes * self.grain
        self.backend.launch(walk, items, *arguments, grain=grain, tracked=True, registers=registers)


@record
class LeafSums(Screen, NeighbourVisitor):
    """Both the screen and the visitor of a walk, which adds up the leaves that it comes near."""

    #: The total of each leaf of references.
    totals: Array
    #: The queries of one team member share a sum, which is kept at the first of them.
    sums: Array

    def report(self, scan: Scan, base: int, leaf: int, candidates: int) -> int:
        if candidates:
            self.sums[base] += self.totals[leaf]
        return 0
