"""Lock-free union-find over an int32 array of parents.

A parent is never greater than its child, so there are no cycles, and sets only ever merge. A
stale read therefore gives a point of the right set, at worst one that is no longer its root.
"""

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import compare_and_swap


def find(parent: Array, point: int) -> int:
    """Return the root of a point, halving the path to it.

    The writes race harmlessly: they touch no root, and any ancestor is as good a parent.
    """
    above = int(parent[point])
    while True:
        beyond = int(parent[above])
        if beyond == above:
            return above
        parent[point] = beyond
        point = beyond
        above = int(parent[beyond])


def unite(parent: Array, a: int, b: int) -> int:
    """Merge the sets of two points, and return their root."""
    a = find(parent, a)
    b = find(parent, b)
    while a != b:
        low = min(a, b)
        high = max(a, b)
        found = compare_and_swap(parent, high, high, low)
        if found == high:
            return low
        # Someone hung `high` elsewhere. Go on from what the swap saw: a plain load may be stale.
        a = find(parent, found)
        b = low
    return a


def flatten(parent: Array, point: int) -> int:
    """Point straight at the root, while no sets merge.

    Halving here could overwrite a root that another thread has just stored with a mere ancestor.
    """
    root = int(parent[point])
    while parent[root] != root:
        root = int(parent[root])
        # Other threads climbing through this point get the shortcut at once.
        parent[point] = root
    return root


def _note_root(item: int, parent: Array, last: int, roots: Array) -> None:
    # In a dendrogram the ancestors come last. Taken first, they leave short paths for the rest.
    roots[last - item] = find(parent, last - item)
    parent[last - item] = roots[last - item]


def roots_of(backend: Backend, parent: Array) -> Array:
    """Return the root of each point in any forest, whose paths get shorter meanwhile."""
    roots = backend.xp.empty_like(parent)
    backend.launch(_note_root, len(parent), parent, len(parent) - 1, roots, grain=LIGHT // 2)
    return roots
