"""Growing clusters in a matrix of distances that is not symmetric.

There one core can reach another that does not reach it, so clusters cannot merge. A core belongs to
the lowest core that reaches it. Each frontier passes those on, until nothing changes.
"""

from gpudbscan._backends import Array, any_true
from gpudbscan._backends.language import fetch_min
from gpudbscan._search.contract import Search
from gpudbscan._search.stored_distances import StoredDistances


def lowest_sources(search: Search, core: Array) -> Array:
    """Return for each core the lowest core that reaches it along directed edges."""
    backend, frontier = search.backend, core
    lowest = backend.xp.arange(len(core), dtype="int32")
    while any_true(frontier):
        reached = backend.xp.zeros_like(core)
        arguments = search.directed_edges, search.eps, core, lowest, frontier, reached
        backend.launch(_carry, len(core), *arguments, grain=256)
        frontier = reached
    return lowest


def _carry(
    start: int,
    matrix: StoredDistances,
    eps: float,
    core: Array,
    lowest: Array,
    frontier: Array,
    reached: Array,
) -> None:
    """Pass the lowest core that reaches a frontier core on to the cores that this one reaches.

    One of those is followed at once, so that a long chain does not cost a launch for each link.
    """
    source = int(lowest[start])
    point = start if frontier[start] else -1
    while point >= 0:
        onward = -1
        for entry in range(matrix.first_entry(point), matrix.last_entry(point)):
            j = matrix.target(entry)
            improves = matrix.value(point, entry) <= eps and core[j] and lowest[j] > source
            if improves and fetch_min(lowest, j, source) > source:
                if onward >= 0:
                    reached[onward] = True
                onward = j
        point = onward
