"""The references of one scan, summarised on a tree so that a walk can skip whole nodes."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import (
    Constant,
    device,
    first_bit,
    low_bits,
    matching,
    record,
    small_integers,
    teamwork,
)

from ..contract import ABSENT, MIXED, References
from .boxes import BoxTree, Tree


@record
class Selection:
    """The references of a scan, as masks by leaf, and for each node the tag that they all have."""

    #: For each leaf, the mask of its selected points.
    masks: Array
    #: For each node, the tag of all its selected points; else `MIXED`, or `ABSENT` without any.
    node_tags: Array
    #: Whether all points are selected, without tags. The arrays are then not read.
    everything: bool
    #: Whether a query takes only the references before it, and then whether any in its own leaf.
    earlier_only: bool
    own_leaf: bool

    def tag(self, node: int) -> int:
        return MIXED if self.everything else int(self.node_tags[node])

    def tagged(self, first: int, tag: int, width: Constant) -> int:
        """A meeting: return the mask of the siblings from `first` on that have a certain tag."""
        return 0 if self.everything else matching(self.node_tags, first, tag, width)

    def mask(self, leaf: int) -> int:
        return -1 if self.everything else int(self.masks[leaf])


@device
def _tag_of_all(tags: Array, first: int, present: int, width: Constant) -> int:
    """A meeting: return the one tag of the `present` entries from `first` on, if they have one."""
    if not present:
        return ABSENT
    tag = int(tags[first + first_bit(present)])
    return MIXED if present & ~matching(tags, first, tag, width) else tag


@small_integers
@teamwork
def _select_leaf(
    leaf: int, selection: Selection, width: Constant, marks: Array, tags: Array
) -> None:
    mask = matching(marks, leaf * width, 1, width)
    selection.masks[leaf] = mask
    selection.node_tags[leaf] = _tag_of_all(tags, leaf * width, mask, width)


@small_integers
@teamwork
def _select_parent(node: int, node_tags: Array, tree: Tree, level: int, size_below: int) -> None:
    width = tree.width
    first = int(tree.level_starts[level - 1]) + node * width
    children = low_bits(min(size_below - node * width, width))
    present = children & ~matching(node_tags, first, ABSENT, width)
    node_tags[tree.level_starts[level] + node] = _tag_of_all(node_tags, first, present, width)


def select(backend: Backend, boxes: BoxTree, references: References) -> Selection:
    xp, tree, sizes = backend.xp, boxes.tree, boxes.sizes
    marks, tags, earlier_only, leaves_joined = references
    own_leaf = not leaves_joined or backend.thresholds.fewest_joined > 0
    if marks is None:  # The arrays are not read, so any of the right types will do.
        return Selection(tree.unclamped, tree.rows, True, earlier_only, own_leaf)
    masks, node_tags = xp.empty(sizes[0], np.int64), xp.empty(boxes.nodes, np.int32)
    selection, grain = Selection(masks, node_tags, False, earlier_only, own_leaf), LIGHT // 4
    backend.launch(_select_leaf, sizes[0], selection, tree.width, marks, tags, grain=grain)
    for level in range(1, len(sizes)):
        arguments = node_tags, tree, level, sizes[level - 1]
        backend.launch(_select_parent, sizes[level], *arguments, grain=grain)
    return selection
