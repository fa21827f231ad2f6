"""What the cell and tile engines share: a frame, a tree for each side, and the walk."""

import copy
import itertools
import math
from abc import abstractmethod
from typing import Any

import numpy as np

from gpudbscan._algorithm.dbscan.cliques import find_crowds, join_leaf
from gpudbscan._backends import ALL_REGISTERS, LIGHT, Array
from gpudbscan._backends.language import constant
from gpudbscan._metrics.contract import SQUARE_NORM, Embedding

from ..contract import Engine, NeighbourVisitor, References
from .boxes import BoxTree, Source, lay_out
from .cell_runs import MOST_COLUMNS, CellRuns, NoRuns, idle_runs
from .coordinates import Band, Projection, ScreenCoordinates
from .pair_test import PairTest
from .selection import Selection, select
from .walk import PlainScreen, Ranges, walk

#: The registers for a GPU thread that may read cell runs: the fewest at which it does not spill.
RUN_REGISTERS = 64
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def _rounded(bound: float, dtype: Any) -> Any:
    """Round a bound to the coordinates' dtype. The band leaves room for that."""
    return dtype(math.inf if dtype is np.float32 and bound > _LARGEST_FLOAT32 else bound)


class TreeEngine(Engine):
    width: int
    #: The most points in a leaf, whatever the data and the backend.
    widest_leaf = 64
    row_bits: int
    #: About a millisecond of the walk, in leaves of queries.
    grain: int
    #: An index serves radii down to this many times smaller than its own.
    most_narrowing: float

    def __init__(self, frame: ScreenCoordinates, X: Array, embedding: Embedding) -> None:
        self.width = min(self.width, self.widest_leaf, frame.backend.widest_leaf)
        self.backend, self.frame, self.eps = frame.backend, frame, frame.eps
        # The embedded points are not kept: the tree holds their coordinates.
        self.stored, self.error = embedding.stored, embedding.error
        self.layout, self.keys = self._lay_out(X, embedding)
        self.references = self.layout.order
        self._aim(embedding, self.layout, self.keys)

    @abstractmethod
    def _arrange(self, points: Array) -> tuple[Projection, Array]:
        """Return the points in the frame, and their keys in the order of the leaves."""

    def _ranges(self, queries: BoxTree, keys: Array, band: Band) -> tuple[Ranges, Any]:
        """Return the ranges of leaves in which each leaf of queries may find neighbours.

        With them come the runs that queries may read directly. By default, every leaf is in range.
        """
        runs: Any = NoRuns(constant(1))
        if (
            self.backend.direct_leaves
            and self.frame.columns <= MOST_COLUMNS
            and self.eps < math.inf
        ):
            runs = idle_runs(self.backend, keys)  # One compiled walk then serves both engines.
        return self._all_leaves(queries, self.layout.sizes[0]), runs

    def _all_leaves(self, queries: BoxTree, stripe: int) -> Ranges:
        count, unused = 3 if queries is self.layout else 1, queries.tree.rows
        return Ranges(count, False, unused, queries.sizes[0], self.layout.sizes[0], stripe)

    def _screen(self, queries: BoxTree) -> Any:
        """Return the test that a walk applies to each tile."""
        return PlainScreen(queries.tree.dims)

    def _lay_out(self, X: Array, embedding: Embedding) -> tuple[BoxTree, Array]:
        frame = self.frame
        projection, keys = self._arrange(embedding.points)
        band = frame.band(max(self.error, embedding.error), self.eps)
        depth = frame.clamp * (1 - band.rounding) - 2 * band.outer
        source = Source(projection, keys, np.int64((1 << self.row_bits) - 1), depth * abs(depth))
        return lay_out(self.backend, source, X, frame.dims, self.width, frame.dtype), keys

    def _aim(self, embedding: Embedding, layout: BoxTree, keys: Array) -> None:
        frame, metric, backend = self.frame, self.frame.metric, self.backend
        band = frame.band(max(self.error, embedding.error), self.eps)
        inner, outer = band.inner if band.inner > 0 else -1.0, band.outer
        if metric.norm == SQUARE_NORM:
            inner, outer = inner * abs(inner), outer * outer
        widening, sets = 1 + band.rounding, frame.sets
        eps = (
            backend.inline(np.array([self.eps], float))
            if sets is None
            else backend.xp.asarray(sets.eps)
        )
        self.queries = layout.order
        self.ranges, self.runs = self._ranges(layout, keys, band)
        self.pair_test = PairTest(
            queries=layout.tree,
            references=self.layout.tree,
            same=layout is self.layout,
            norm=constant(metric.norm),
            single=constant(1),
            span=backend.span(self.width),
            inner=_rounded(inner, frame.dtype),
            outer=_rounded(outer, frame.dtype),
            reach=metric.reach,
            gain=frame.largest_gain * widening,
            slack=band.slack * widening,
            formula=metric.formula(backend, embedding.stored, self.stored),
            grouped=constant(sets is not None),
            set_of_row=layout.order.rows if sets is None else sets.of_row,
            eps=eps,
        )
        self.screen = self._screen(layout)

    def aimed_at(self, X: Array) -> Engine:
        # What a metric learns of these queries, such as that one is far, must not outlast them.
        aimed = copy.copy(self)
        aimed.frame = copy.copy(self.frame)
        aimed.frame.metric = copy.copy(self.frame.metric)
        embedding = aimed.frame.metric.embed(self.backend, X, self.eps)
        aimed._aim(embedding, *aimed._lay_out(X, embedding))
        return aimed

    def narrowed(self, eps: float) -> Engine | None:
        metric = self.frame.metric
        close = metric.reach.at(eps) * self.most_narrowing >= metric.reach.at(self.frame.eps)
        if not (close and metric.embeds_alike(eps, self.frame.eps)):
            return None
        narrowed = copy.copy(self)
        narrowed.eps = eps
        narrowed._aim(Embedding(self.stored, None, self.error), self.layout, self.keys)
        return narrowed

    def select(self, references: References) -> Selection:
        return select(self.backend, self.layout, references)

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Selection) -> None:
        ranges, runs = self.ranges, self.runs
        direct = isinstance(runs, CellRuns)
        leaves, registers = (runs.leaves_per_team, RUN_REGISTERS) if direct else (1, ALL_REGISTERS)
        stripes, per_stripe = (
            -(-ranges.reference_leaves // ranges.stripe),
            -(-ranges.query_leaves // leaves),
        )
        arguments = (
            visitor,
            self.pair_test,
            selected,
            ranges,
            self.screen,
            runs,
            queries,
            per_stripe,
        )
        items, grain = stripes * per_stripe, stripes * self.grain
        self.backend.launch(walk, items, *arguments, grain=grain, tracked=True, registers=registers)

    def crowded(self, enough: int) -> Array:
        marks, levels = self.backend.xp.empty(self.references.size, bool), self.layout.sizes
        level = next(k for k in itertools.count() if self.width ** (k + 1) >= enough)
        if level >= len(levels):
            return super().crowded(enough)
        shift = level * (self.width.bit_length() - 1)
        arguments = self.pair_test, level, shift, levels[0], marks
        self.backend.launch(
            find_crowds, levels[level], *arguments, grain=(LIGHT // self.width >> shift) + 1
        )
        return marks

    def first_forest(self, core: Array) -> Array:
        parent = self.backend.xp.empty(self.references.size, np.int32)
        grain = (1 << 19) // (self.width * self.frame.dims) + 1
        arguments = self.pair_test, core, self.backend.fewest_spokes, parent
        self.backend.launch(join_leaf, self.layout.sizes[0], *arguments, grain=grain)
        return parent
