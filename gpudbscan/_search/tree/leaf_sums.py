"""Bounding sums over each query's neighbours by whole leaves, so that no pair is tested."""

from gpudbscan._backends import Array
from gpudbscan._backends.language import record

from ..contract import NeighbourVisitor
from .scan import Scan
from .walk import Screen


@record
class LeafSums(Screen, NeighbourVisitor):
    """Both the screen and the visitor of a walk, which adds up the leaves that it comes near."""

    box_columns: int
    #: The total of each leaf of references.
    totals: Array
    #: The queries of one team member share a sum, which is kept at the first of them.
    sums: Array

    def report(self, scan: Scan, base: int, leaf: int, candidates: int) -> int:
        if candidates:
            self.sums[base] += self.totals[leaf]
        return 0
