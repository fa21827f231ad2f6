"""DBSCAN itself, on any engine: find cores, expand clusters, number them, assign borders."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._search.contract import Engine
from gpudbscan._search.neighbour_cache import keep_neighbours

from .cores import find_cores
from .expansion import expand
from .labels import UNCLAIMED, Numbering, by_row, claim, number_clusters, select_cores, to_tags


class Clustering(NamedTuple):
    labels: Array
    is_core: Array
    numbering: Numbering


def cluster(engine: Engine, min_samples: int, weights: Array | None, border: str) -> Clustering:
    kept = keep_neighbours(engine, measured=border == "nearest")
    return _cluster(kept or engine, min_samples, weights, border)


def _cluster(engine: Engine, min_samples: int, weights: Array | None, border: str) -> Clustering:
    engine.backend.stage("cores")
    core, candidates = find_cores(engine, min_samples, weights)
    engine.backend.stage("clusters")
    forest = expand(engine, core)
    tags, numbering = number_clusters(engine, core, forest, border)
    if border != "noise" and all(map(engine.backend.may_hold_any, (core, candidates))):
        engine.backend.stage("borders")
        inward = engine.transposed()
        claim(inward, candidates, select_cores(inward, core, tags), tags, tags, border)
    found = by_row(engine, tags, core, border)
    return Clustering(found.labels, found.is_core, numbering)


def sweep(
    engine_at: Callable[[float], Engine],
    radii: Sequence[float],
    min_samples: int,
    weights: Array | None,
    border: str,
) -> Iterator[Clustering]:
    """Cluster at each of some descending radii.

    Nearby radii share an index, and the first whose neighbours are worth keeping, with their
    distances, serves all the rest.
    """
    engine: Engine | None = None
    for done, eps in enumerate(radii):
        # In two steps, so that an unfit index is freed before the next is built.
        engine = engine and engine.narrowed(eps)
        engine = engine or engine_at(eps)
        left = len(radii) - done
        measured = left > 1 or border == "nearest"
        engine = keep_neighbours(engine, measured, searches=left) or engine
        yield _cluster(engine, min_samples, weights, border)


class Classifier:
    """Gives new points the cluster of the cores near them. The engine's rows are those cores."""

    def __init__(self, engine: Engine, labels: Array, border: str) -> None:
        self.engine, self.border = engine, border
        self.tags = to_tags(labels.take(engine.references.rows).astype(np.int32), border)
        self.cores = select_cores(engine, engine.everyone(), self.tags)

    def classify(self, X: Any) -> Array:
        engine = self.engine.aimed_at(X)
        claims = engine.backend.xp.full(engine.queries.size, UNCLAIMED, np.int32)
        claim(engine, engine.everyone(), self.cores, self.tags, claims, self.border)
        return by_row(engine, claims, engine.everyone(), self.border).labels
