"""The condensed tree of Campello et al.: the dendrogram without its parts that are too light.

As the radius falls, a *cluster* sheds rows and stays itself, until it falls apart into two or more
heavy parts, which are its children, or into none.

A *stage* is a stretch of radii over which a cluster keeps one mass: a heavy node of the dendrogram
that is lower than its parent. A cluster is a run of stages, each the only part of the one above.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY, fetch_add, record

from ..lowest_rows import NO_ROW, note_row
from ..union_find import find
from .dendrogram import Dendrogram

#: A positive radius counts as at least this, so that masses divided by it stay finite.
_SMALLEST_RADIUS = 1e-280


class Clusters(NamedTuple):
    """Host arrays with an entry for each cluster. Children come first, and the root last."""

    #: The root is its own parent.
    parent: np.ndarray
    #: A cluster exists below the radius of its birth, down to and at that of its death.
    birth: np.ndarray
    death: np.ndarray
    #: Its mass at each of the two.
    mass: np.ndarray
    last_mass: np.ndarray
    #: The integral of its mass over the *density*, which is one over the radius.
    stability: np.ndarray
    #: The lowest of the rows that it is the last to hold, or `NO_ROW`.
    lowest_row: np.ndarray


class Stages(NamedTuple):
    """The cluster, lowest radius and mass of each stage."""

    cluster: Array
    radius: Array
    mass: Array


@record
class Nodes:
    """The nodes of a dendrogram, and what condensing has learnt of them."""

    parent: Array
    heights: Array
    masses: Array
    root: int
    #: The number of stages right below each stage.
    parts: Array
    #: The next stage above each node.
    next_stage: Array
    #: A union-find forest. Its roots are first the stages, and then the highest of each cluster.
    links: Array
    is_stage: Array


@record
class Findings:
    """What `_describe` writes. The first six are those of `Clusters`."""

    parent: Array
    birth: Array
    death: Array
    mass: Array
    last_mass: Array
    lowest_row: Array
    #: For each node, its cluster, and what it adds to the stability of that.
    node_cluster: Array
    stability: Array
    row_radius: Array


class CondensedTree(NamedTuple):
    """The clusters, and on the backend where each row leaves them."""

    clusters: Clusters
    #: For each row, the last cluster that holds it, and the lowest radius at which that does.
    row_cluster: Array
    row_radius: Array
    #: For each node of the dendrogram, its cluster, and whether it is a stage of that.
    node_cluster: Array
    is_stage: Array

    def stages(self, dendrogram: Dendrogram) -> Stages:
        by_node = self.node_cluster, dendrogram.heights, dendrogram.masses
        return Stages(*(values[self.is_stage] for values in by_node))


def _density(radius: float) -> float:
    return 1.0 / max(radius, _SMALLEST_RADIUS) if radius > 0.0 else INFINITY


def _mark_stage(node: int, nodes: Nodes, least_mass: float) -> None:
    parent = int(nodes.parent[node])
    is_heavy = nodes.masses[node] >= least_mass
    is_lower = nodes.heights[node] < nodes.heights[parent]
    nodes.is_stage[node] = node == parent or (is_heavy and is_lower)
    nodes.parts[node] = 0
    nodes.links[node] = node if nodes.is_stage[node] else parent


def _count_parts(item: int, nodes: Nodes) -> None:
    node = nodes.root - item  # Ancestors that go first leave short paths for the rest.
    above = find(nodes.links, int(nodes.parent[node]))
    nodes.next_stage[node] = above
    if not nodes.is_stage[node]:
        nodes.links[node] = above
    elif node != nodes.root:
        fetch_add(nodes.parts, above, 1)


def _mark_birth(node: int, nodes: Nodes, births: Array) -> None:
    """A cluster is born at a stage whose next one up has several parts."""
    above = int(nodes.next_stage[node])
    is_born = node == nodes.root or (nodes.is_stage[node] and nodes.parts[above] > 1)
    births[node] = is_born
    nodes.links[node] = node if is_born else above


def _describe(item: int, nodes: Nodes, births_so_far: Array, found: Findings) -> None:
    """Find a node's cluster, and note what the node says of that."""
    node = nodes.root - item
    above = int(nodes.next_stage[node])
    top = find(nodes.links, node)
    nodes.links[node] = top
    cluster = int(births_so_far[top]) - 1
    found.node_cluster[node] = cluster
    found.stability[node] = 0.0
    if 2 * node <= nodes.root:  # It is a row.
        note_row(found.lowest_row, cluster, node)
        found.row_radius[node] = nodes.heights[node if nodes.is_stage[node] else above]
    if not nodes.is_stage[node]:
        return
    end = INFINITY if node == nodes.root else nodes.heights[above]
    found.stability[node] = nodes.masses[node] * (_density(nodes.heights[node]) - _density(end))
    if node == top:
        found.parent[cluster] = births_so_far[find(nodes.links, above)] - 1
        found.birth[cluster] = end
        found.mass[cluster] = nodes.masses[node]
    if nodes.parts[node] != 1:  # A cluster dies at the stage that has no heavy part, or several.
        found.death[cluster] = nodes.heights[node]
        found.last_mass[cluster] = nodes.masses[node]


def condense(dendrogram: Dendrogram, least_mass: float) -> CondensedTree:
    """Condense a dendrogram. A node is *heavy* if its mass, in rows or weight, is at least this."""
    backend, parent, heights, masses = dendrogram
    xp, size, rows = backend.xp, len(parent), dendrogram.rows
    parts, next_stage, links, births = (xp.empty(size, np.int32) for _ in range(4))
    nodes = Nodes(parent, heights, masses, size - 1, parts, next_stage, links, xp.empty(size, bool))
    backend.launch(_mark_stage, size, nodes, float(least_mass))
    backend.launch(_count_parts, size, nodes, grain=LIGHT // 2)
    backend.launch(_mark_birth, size, nodes, births)
    births = births.cumsum(dtype=np.int32)

    count = int(births[-1])
    # The lines of one table go to the host in one copy.
    table, lowest_row = xp.zeros((6, count)), xp.full(count, NO_ROW, np.int32)
    arrays = *table[:-1], lowest_row, xp.empty(size, np.int32), xp.empty(size), xp.empty(rows)
    found = Findings(*arrays)
    backend.launch(_describe, size, nodes, births, found, grain=LIGHT // 2)
    with np.errstate(over="ignore"):
        xp.add.at(table[-1], found.node_cluster, found.stability)
    parents, *others = backend.to_host(table)
    fields = parents.astype(np.intp), *others, backend.to_host(lowest_row)
    clusters, by_node = Clusters(*fields), found.node_cluster
    return CondensedTree(clusters, by_node[:rows], found.row_radius, by_node, nodes.is_stage)
