"""The condensed tree of Campello et al.: the dendrogram without its parts that are too light.

As the radius falls, a *cluster* sheds rows and stays itself, until it falls apart into two or more
heavy parts, which are its children, or into none.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, bincount
from gpudbscan._backends.language import INFINITY

from .dendrogram import Dendrogram, first_ancestors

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


class Stages(NamedTuple):
    """A *stage* is a stretch of radii over which a cluster keeps one mass. Each has its lowest."""

    cluster: Array
    radius: Array
    mass: Array


class CondensedTree(NamedTuple):
    """The clusters, and on the backend their stages and where each row leaves them."""

    clusters: Clusters
    stages: Stages
    #: For each row, the last cluster that holds it, and the lowest radius at which that does.
    row_cluster: Array
    row_radius: Array


def _density(xp: ModuleType, radii: Array) -> Array:
    return xp.where(radii > 0, 1 / xp.maximum(radii, _SMALLEST_RADIUS), INFINITY)


def condense(dendrogram: Dendrogram, least_mass: float) -> CondensedTree:
    """Condense a dendrogram. A node is *heavy* if its mass, in rows or weight, is at least this."""
    backend, xp = dendrogram.backend, dendrogram.backend.xp
    # From here on only the heavy nodes are numbered. They are the top of the dendrogram.
    is_heavy = dendrogram.masses >= least_mass
    is_heavy[-1] = True
    heavy, numbers = xp.flatnonzero(is_heavy), xp.cumsum(is_heavy, dtype=dendrogram.parent.dtype)
    numbers -= 1
    # Going up, each row enters the condensed tree at the first heavy node.
    entered = numbers.take(first_ancestors(backend, dendrogram.parent, is_heavy)[: dendrogram.rows])
    parent, heights = numbers.take(dendrogram.parent.take(heavy)), dendrogram.heights.take(heavy)

    # A node below its parent is a stage. The stage after it is found past the ties above it.
    is_stage = heights < heights.take(parent)
    is_stage[-1] = True
    stages = xp.flatnonzero(is_stage)
    following = first_ancestors(backend, parent, is_stage).take(parent.take(stages))
    parts = bincount(following, None, len(heavy))
    parts[-1] -= 1  # The root follows itself.

    # A cluster is born at a stage whose next one up has several parts.
    is_first = xp.zeros(len(heavy), bool)
    is_first[stages] = parts.take(following) > 1
    is_first[-1] = True
    firsts = xp.flatnonzero(is_first)
    cluster = xp.cumsum(is_first, dtype=np.int32) - 1
    cluster = cluster.take(first_ancestors(backend, parent, is_first))

    # Each stage adds its mass, times the densities that it spans, to its cluster's stability.
    masses = dendrogram.masses.take(heavy)
    found = Stages(cluster.take(stages), heights.take(stages), masses.take(stages))
    ends = heights.take(following)
    ends[-1] = INFINITY
    with np.errstate(over="ignore"):
        lives = found.mass * (_density(xp, found.radius) - _density(xp, ends))
    # A cluster dies at the stage that has no heavy part, or several.
    lasts = xp.empty(len(firsts), np.intp)
    last_stages = stages[parts.take(stages) != 1]
    lasts[cluster.take(last_stages)] = last_stages
    clusters = Clusters(
        parent=cluster.take(parent.take(firsts)),
        birth=ends[is_first.take(stages)],
        death=heights.take(lasts),
        mass=masses.take(firsts),
        last_mass=masses.take(lasts),
        stability=bincount(found.cluster, lives, len(firsts)),
    )
    clusters = Clusters(*map(backend.to_host, clusters))
    return CondensedTree(clusters, found, cluster.take(entered), heights.take(entered))
