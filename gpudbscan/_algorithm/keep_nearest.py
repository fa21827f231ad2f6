"""The visitor that keeps the `k` smallest distances of each query, and whose they are.

Each query has a *line* of `stride` entries. In the end its first `k` are the nearest, with the
farthest of them first.
"""

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, at_most, load, record, rolled_range, shift_in
from gpudbscan._search.contract import MIXED, NearestVisitor

#: The ways to keep a line. A *heap* is a max-heap. A *sorted* line descends, and is padded with
#: zeros to whole blocks. To a *buffer* neighbours are appended, until it is full and is cut back.
HEAP, SORTED, BUFFER = range(3)


@record
class KeepNearest(NearestVisitor):
    """The first entry of a query's line is always its limit."""

    distances: Array
    neighbours: Array
    k: int
    stride: int
    #: The number of each query's line.
    line_of: Array
    way: int
    #: The entries of a sorted line that move in one step.
    block: Constant
    #: How many entries of each buffer are in use.
    filled: Array

    def top(self, i: int) -> int:
        return int(self.line_of[i]) * self.stride

    def limit(self, i: int) -> float:
        return self.distances[self.top(i)]

    def keeps(self) -> int:
        return self.k - 1

    def may_use(self, i: int, distance: float, tag: int) -> bool:
        return distance < self.limit(i)

    def gains(self, i: int, j: int, distance: float) -> bool:
        return self.may_use(i, distance, MIXED)

    def meet(self, i: int, j: int, distance: float) -> bool:
        top = self.top(i)
        if self.way == SORTED:
            self.insert(top, j, distance)
        elif self.way == BUFFER:
            self.append(int(self.line_of[i]), j, distance)
        elif distance < self.distances[top]:
            self.sift(top, j, distance)
        return self.distances[top] == 0.0

    def sift(self, top: int, j: int, distance: float) -> None:
        """Put a neighbour in place of a heap's farthest."""
        hole = 0
        while 2 * hole + 1 < self.k:
            child = 2 * hole + 1
            if child + 1 < self.k:
                child += int(self.distances[top + child + 1] > self.distances[top + child])
            if self.distances[top + child] <= distance:
                break
            self.distances[top + hole] = self.distances[top + child]
            self.neighbours[top + hole] = self.neighbours[top + child]
            hole = child
        self.distances[top + hole] = distance
        self.neighbours[top + hole] = j

    def insert(self, top: int, j: int, distance: float) -> None:
        """Do the same to a descending line if the neighbour is nearer, without any branch."""
        for at in rolled_range(top, top + self.stride, self.block):
            farther = ~at_most(load(self.distances, at, self.block), distance)
            after = at + self.block
            goes_on = int(after < top + self.k) & int(self.distances[after] > distance)
            marks = (farther & ((1 << self.block) - 1)) | (goes_on << self.block)
            shift_in(self.distances, at, marks, distance, self.block)
            shift_in(self.neighbours, at, marks, j, self.block)

    def append(self, line: int, j: int, distance: float) -> None:
        top = line * self.stride
        self.distances[top + self.filled[line]] = distance
        self.neighbours[top + self.filled[line]] = j
        self.filled[line] += int(distance < self.distances[top])
        if self.filled[line] == self.stride:
            self.cut_back(line)

    def swap(self, one: int, other: int) -> None:
        distance = self.distances[one]
        neighbour = self.neighbours[one]
        self.distances[one] = self.distances[other]
        self.neighbours[one] = self.neighbours[other]
        self.distances[other] = distance
        self.neighbours[other] = neighbour

    def partition(self, low: int, high: int, pivot: float, with_ties: bool) -> int:
        """Move the entries below a pivot to the front of a range, and return where they end."""
        for at in rolled_range(low, high):
            distance = self.distances[at]
            self.swap(at, low)  # Swapping all of them is quicker than a branch.
            low += int(distance <= pivot if with_ties else distance < pivot)
        return low

    def cut_back(self, line: int) -> None:
        """Find the k nearest by quickselect, and put the farthest of them first."""
        top = line * self.stride
        last = top + self.k - 1
        low = top
        high = top + max(int(self.filled[line]), self.k)
        while low <= last:
            pivot = self.distances[low + (high - low) * 5 // 8]
            middle = self.partition(low, high, pivot, False)
            if middle > last:
                high = middle
            else:  # If the pivot is the least, its ties are settled all at once.
                low = middle if middle > low else self.partition(low, high, pivot, True)
        self.swap(top, last)
        self.filled[line] = self.k
