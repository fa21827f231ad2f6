"""Engines find the pairs that are neighbours. `open_engine` picks one for the input."""

from typing import Any

from gpudbscan._algorithm.dbscan.dense_bins import thin
from gpudbscan._backends import Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr, Metric

from .contract import Engine
from .graph import precomputed
from .host import HostEngine, HostMetric
from .sparse import SparseEngine
from .tree.cell_runs import MOST_COLUMNS
from .tree.cells import CellEngine, fit_grid
from .tree.coordinates import ScreenCoordinates, Sets
from .tree.tiles import TileEngine

__all__ = ["Engine", "HostMetric", "Sets", "open_engine"]

NAMES = ("cells", "tiles")
#: Beyond this, cells hold so many points that the tile engine's splits do better.
_MOST_COARSENING = 4


def open_engine(
    backend: Backend,
    metric: Metric | HostMetric | None,
    X: Any,
    eps: float,
    sets: Sets | None = None,
    prefer: str | None = None,
    thin_for: int | None = None,
) -> Engine:
    """Index X for a search within eps. Without a metric, X holds the distances.

    `prefer` names the engine for dense features, where that engine can take them. With
    `thin_for`, it serves only an unweighted clustering at that `min_samples`, and may omit cores.
    """
    backend.stage("index")
    if metric is None:
        return precomputed(backend, X, eps)
    if isinstance(metric, HostMetric):
        return HostEngine(backend, metric, X, eps)
    if isinstance(X, Csr):
        return SparseEngine(backend, metric, X, eps, thin_for)
    eps_of_row = eps if sets is None else backend.xp.asarray(sets.eps).take(sets.of_row)
    embedding = metric.embed(backend, X, eps_of_row)
    frame = ScreenCoordinates(backend, metric, embedding.points, eps, sets)
    if frame.columns <= MOST_COLUMNS and eps < INFINITY and prefer != "tiles":
        grid = fit_grid(frame, embedding)
        if grid.coarsening <= _MOST_COARSENING or prefer == "cells":
            thinned = None if thin_for is None else thin(frame, X, embedding, thin_for)
            return CellEngine(frame, X, embedding, grid, thinned)
    return TileEngine(frame, X, embedding)
