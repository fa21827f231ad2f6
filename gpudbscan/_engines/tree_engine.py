"""What the cell and tile engines share: a frame, a tree for each side, and the walk."""

import copy
import itertools
from abc import abstractmethod
from typing import Any

import numpy as np

from .._backends import LIGHT, Array
from .._backends.language import constant
from .._metrics.base import SQUARE_NORM, Embedding
from . import tree
from .base import Engine, References, Task
from .frame import Band, Frame, Projection
from .pairs import Pairs
from .shortcuts import find_crowds, find_piles, join_leaf
from .walk import Ranges, walk


class TreeEngine(Engine):
    width: int
    #: The most points in a leaf, whatever the data and the backend.
    widest_leaf = 64
    row_bits: int
    #: About a millisecond of the walk, in leaves of queries.
    grain: int
    #: An index serves radii down to this many times smaller than its own.
    most_narrowing: float

    def __init__(self, frame: Frame, X: Array, embedding: Embedding) -> None:
        self.width = min(self.width, self.widest_leaf, frame.backend.widest_leaf)
        self.backend, self.frame, self.eps = frame.backend, frame, frame.eps
        # The embedded points are not kept: the tree holds their coordinates.
        self.stored, self.error = embedding.stored, embedding.error
        #: `landmarks` is what `_arrange` left for `_ranges`.
        self.layout, self.landmarks = self._lay_out(embedding)
        self.references = self.layout.order
        for level, nodes in enumerate(self.layout.levels):
            arguments = self.layout.tree, level, X, X.shape[1], self.references.count
            self.backend.launch(find_piles, nodes, *arguments, grain=LIGHT // X.shape[1] + 1)
        self._aim(embedding, self.layout, self.landmarks)

    @abstractmethod
    def _arrange(self, points: Array) -> tuple[Projection, Array, Any]:
        """Return the points in the frame, their sorted keys, and what `_ranges` needs of these."""

    @abstractmethod
    def _ranges(self, landmarks: Any, band: Band, same: bool) -> Ranges:
        """Return the ranges of leaves in which each leaf of queries may find neighbours."""

    def _lay_out(self, embedding: Embedding) -> tuple[tree.Layout, Any]:
        frame = self.frame
        projection, keys, landmarks = self._arrange(embedding.points)
        band = frame.band(max(self.error, embedding.error), self.eps)
        depth = frame.clamp * (1 - band.rounding) - 2 * band.outer
        shape = self.row_bits, frame.dims, self.width, frame.dtype
        return tree.lay_out(self.backend, projection, keys, *shape, depth), landmarks

    def _aim(self, embedding: Embedding, layout: tree.Layout, landmarks: Any) -> None:
        frame, metric, xp = self.frame, self.frame.metric, self.backend.xp
        band = frame.band(max(self.error, embedding.error), self.eps)
        inner, outer = band.inner if band.inner > 0 else -1.0, band.outer
        if metric.norm == SQUARE_NORM:
            inner, outer = inner * abs(inner), outer * outer
        widening, sets = 1 + band.rounding, frame.sets
        self.queries = layout.order
        self.ranges = self._ranges(landmarks, band, layout is self.layout)
        self.pairs = Pairs(
            queries=layout.tree,
            references=self.layout.tree,
            same=layout is self.layout,
            norm=constant(metric.norm),
            single=constant(1),
            inner=inner,
            outer=outer,
            reach=metric.reach,
            gain=frame.largest_gain * widening,
            slack=band.slack * widening,
            formula=metric.formula(self.backend, embedding.stored, self.stored),
            grouped=constant(sets is not None),
            set_of_row=layout.order.rows if sets is None else sets.of_row,
            eps=xp.asarray(np.array([self.eps]) if sets is None else sets.eps),
        )

    def aimed_at(self, X: Array) -> Engine:
        embedding = self.frame.metric.embed(self.backend, X, self.eps)
        aimed = copy.copy(self)
        aimed._aim(embedding, *self._lay_out(embedding))
        return aimed

    def narrowed(self, eps: float) -> Engine | None:
        metric = self.frame.metric
        close = metric.reach.at(eps) * self.most_narrowing >= metric.reach.at(self.frame.eps)
        if not (close and metric.embeds_alike(eps, self.frame.eps)):
            return None
        narrowed = copy.copy(self)
        narrowed.eps = eps
        narrowed._aim(Embedding(self.stored, None, self.error), self.layout, self.landmarks)
        return narrowed

    def select(self, references: References) -> tree.Selection:
        return tree.select(self.backend, self.layout, references)

    def scan(self, task: Task, queries: Array, selected: tree.Selection) -> None:
        items = self.queries.size // self.backend.lanes(self.width)
        arguments = task, self.pairs, selected, self.ranges, queries
        self.backend.launch(walk, items, *arguments, grain=self.grain, tracked=True)

    def crowded(self, enough: int) -> Array:
        marks, levels = self.backend.xp.empty(self.references.size, bool), self.layout.levels
        level = next(k for k in itertools.count() if self.width ** (k + 1) >= enough)
        if level >= len(levels):
            return super().crowded(enough)
        shift = level * (self.width.bit_length() - 1)
        arguments = self.pairs, level, shift, levels[0], marks
        self.backend.launch(
            find_crowds, levels[level], *arguments, grain=(LIGHT // self.width >> shift) + 1
        )
        return marks

    def first_forest(self, core: Array) -> Array:
        parent = self.backend.xp.empty(self.references.size, np.int32)
        grain = (1 << 19) // (self.width * self.frame.dims) + 1
        self.backend.launch(join_leaf, self.layout.levels[0], self.pairs, core, parent, grain=grain)
        return parent
