"""The references of one scan, summarised on a tree so that a walk can skip whole nodes."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import (
    Constant,
    device,
    first_bit,
    low_bits,
    record,
    small_integers,
    teamwork,
)

from ..contract import ABSENT, MIXED, References
from .boxes import BoxTree, Levels, Tree, matching
from .pair_test import PairTest


@record
class Selection:
    """The references of a scan, as masks by leaf, and for each node the tag that they all have."""

    #: For each leaf, the points that serve queries at later positions, and at earlier ones.
    before: Array
    after: Array
    #: For each node, the tag of all its selected points; else `MIXED`, or `ABSENT` without any.
    node_tags: Array
    #: Whether all points are selected, without tags. The arrays are then not read.
    everything: bool
    #: Whether a query takes only the references before it.
    halved: bool

    def tag(self, node: int) -> int:
        return MIXED if self.everything else int(self.node_tags[node])

    def tagged(self, first: int, tag: int, width: Constant) -> int:
        """A meeting: return the mask of the siblings from `first` on that have a certain tag."""
        return 0 if self.everything else matching(self.node_tags, first, tag, width)

    def wanted(self, pair_test: PairTest, i: int, leaf: int) -> int:
        """Return the mask of a leaf's references that are selected for a query."""
        width = pair_test.references.width
        lane = i - leaf * width
        earlier = low_bits(width) if self.everything else int(self.before[leaf]) & low_bits(width)
        if lane >= width or not pair_test.same:
            return earlier
        later = 0
        if not self.halved:
            later = earlier if self.everything else int(self.after[leaf]) & low_bits(width)
        if lane < 0:
            return later
        return (earlier & low_bits(lane)) | (later & ~low_bits(lane + 1))


@device
def _shared_tag(tags: Array, first: int, present: int, width: Constant) -> int:
    if not present:
        return ABSENT
    tag = int(tags[first + first_bit(present)])
    return MIXED if present & ~matching(tags, first, tag, width) else tag


@small_integers
@teamwork
def _select_leaf(
    leaf: int, selection: Selection, width: Constant, before: Array, after: Array, tags: Array
) -> None:
    earlier = matching(before, leaf * width, 1, width)
    later = 0 if selection.halved else matching(after, leaf * width, 1, width)
    selection.before[leaf] = earlier
    selection.after[leaf] = later
    selection.node_tags[leaf] = _shared_tag(tags, leaf * width, earlier | later, width)


@small_integers
@teamwork
def _select_upper_levels(node: int, node_tags: Array, tree: Tree, levels: Levels) -> None:
    width = tree.width
    for level in range(1, levels.count):
        first = int(tree.level_starts[level - 1]) + node * width
        children = low_bits(min(int(levels.sizes[level - 1]) - node * width, width))
        present = children & ~matching(node_tags, first, ABSENT, width)
        node_tags[tree.level_starts[level] + node] = _shared_tag(node_tags, first, present, width)
        if not levels.finishes_parent(tree, level, node):
            return
        node >>= first_bit(width)


def select(backend: Backend, layout: BoxTree, references: References) -> Selection:
    xp, tree, sizes = backend.xp, layout.tree, layout.sizes
    before, after, tags = references
    halved = after is False
    if before is None:
        return Selection(tree.deep, tree.deep, tree.rows, True, halved)  # Any arrays of the types.
    masks = xp.empty(sizes[0], np.int64), xp.empty(sizes[0], np.int64)
    selection = Selection(*masks, xp.empty(layout.nodes, np.int32), False, halved)
    marks = before, before if halved else after
    grain = LIGHT // 4
    backend.launch(_select_leaf, sizes[0], selection, tree.width, *marks, tags, grain=grain)
    if len(sizes) > 1:
        arguments = selection.node_tags, tree, layout.levels
        backend.launch(_select_upper_levels, sizes[1], *arguments, grain=grain)
    return selection
