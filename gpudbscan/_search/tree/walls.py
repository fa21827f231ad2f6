"""The runs of cells that lie through the walls of a periodic box.

The cells tile the box, so the neighbour through a wall is the cell at the other end of that axis:
one more fixed step. Only the queries beside that wall take it. A set of walls is a mask, in which
bit `2k` is the low wall of screen column `k` and bit `2k + 1` its high wall.
"""

import math

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, record

from ..coordinates import ScreenCoordinates
from .boxes import Tree
from .walk import Ranges


@record
class Walls:
    """Says which runs a query or a leaf needs. In an open box those are all."""

    periodic: Constant
    #: The low and the high corner of the box's inside, which is out of reach of all walls.
    inside: Array
    #: For each run, the walls that lie between it and the query; with a 0 before and after.
    crossed: Array

    def beside(self, tree: Tree, lows: Array, highs: Array, at: int) -> int:
        """Return the walls within reach of a box, or of a point given as both its corners."""
        walls = 0
        for k in range(tree.dims if self.periodic else 0):
            side = tree.offset(at) + k * tree.width
            walls |= int(lows[side] < self.inside[k]) << 2 * k
            walls |= int(highs[side] > self.inside[tree.dims + k]) << 2 * k + 1
        return walls

    def is_needless(self, run: int, beside: int) -> bool:
        """Tell whether a run lies through a wall that is not among those `beside` a query."""
        return self.periodic != 0 and (self.crossed[run + 1] & ~beside) != 0

    def next_needed(self, run: int, step: int, beside: int) -> int:
        """Step on to a run that a query needs, or to just beyond the first or the last."""
        run += step
        while self.is_needless(run, beside):
            run += step
        return run


def find_walls(coordinates: ScreenCoordinates, reach: float, crossed: np.ndarray) -> Walls:
    inline = coordinates.backend.inline
    if coordinates.metric.periods is None:  # No kernel reads the arrays.
        return Walls(Constant(False), inline(np.empty(1)), inline(crossed))
    inside, wraps = (
        np.array([[-math.inf], [math.inf]]) * np.ones(coordinates.dims),
        coordinates.periodic,
    )
    if crossed.any():
        inward = coordinates.extremes + np.array([[1.01], [-1.01]]) * reach
        inside[:, -coordinates.columns :][:, wraps] = inward[:, wraps]
    return Walls(Constant(True), inline(inside), inline(np.pad(crossed, 1)))


def empty_needless_ranges(leaf: int, tree: Tree, walls: Walls, ranges: Ranges) -> None:
    """Empty a leaf's ranges through far walls, at the place that keeps all its ranges ascending."""
    beside = walls.beside(tree, tree.low, tree.high, leaf)
    reached = 0
    for run in range(ranges.count):
        at = 2 * (leaf * ranges.count + run)
        if walls.is_needless(run, beside):
            ranges.bounds[at] = reached
            ranges.bounds[at + 1] = reached
        reached = int(ranges.bounds[at + 1])
