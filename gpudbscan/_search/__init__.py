"""Finding the pairs of rows that are within a radius. `build_index` picks the engine."""

from typing import Any, NamedTuple

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr, Metric
from gpudbscan._metrics.contract import PackedForm
from gpudbscan._metrics.discrete import Discrete

from .contract import Dataset, HostMetric, Index, Search, Sets
from .coordinates import ScreenCoordinates, fit_coordinates
from .graph import index_distances
from .host import HostIndex
from .inverted import BlockIndex, index_sparse, pack_for_blocks
from .tree.cell_runs import MOST_COLUMNS
from .tree.cells import CellIndex, fit_grid
from .tree.tiles import TileIndex

__all__ = [
    "Dataset",
    "HostMetric",
    "Index",
    "Prepared",
    "Search",
    "Sets",
    "build_index",
    "open_search",
    "prepare",
]

#: If cells would have to be more than this many times wider than eps, they hold so many points
#: that the tile engine's splits do better.
_MOST_COARSENING = 4


class Prepared(NamedTuple):
    """A data set whose rows have been through their metric, for a search within eps."""

    dataset: Dataset
    eps: float
    #: An `Embedding` of dense rows, a `SparseForm` of sparse ones, or a `PackedForm` of either.
    #: None for the engines that need no preparation, from which no rows are left out.
    embedding: Any = None
    #: For an `Embedding`.
    coordinates: ScreenCoordinates | None = None


def prepare(dataset: Dataset, eps: float) -> Prepared:
    """Take the first half of indexing, after which a caller may choose rows to leave out."""
    backend, metric, X, sets = dataset
    backend.stage("index")
    if not isinstance(metric, Metric):
        return Prepared(dataset, eps)
    if isinstance(metric, Discrete) and (form := pack_for_blocks(backend, metric, X, eps)):
        return Prepared(dataset, eps, form)
    if isinstance(X, Csr):
        return Prepared(dataset, eps, metric.sparse_form(backend, X, eps))
    embedding = metric.embed(backend, X, dataset.eps_by_row(eps))
    return Prepared(dataset, eps, *fit_coordinates(backend, metric, embedding, eps, sets))


def build_index(prepared: Prepared, rows: Array | None = None) -> Index:
    """Index all rows. Under a metric with kernels, `rows` may list fewer, in ascending order."""
    (backend, metric, X, sets), eps, embedding, coordinates = prepared
    if metric is None:
        return index_distances(backend, X)
    if isinstance(metric, HostMetric):
        return HostIndex(backend, metric, X)
    if isinstance(embedding, PackedForm):
        assert isinstance(metric, Discrete)
        return BlockIndex(backend, metric, embedding, eps, sets, rows)
    if coordinates is None:
        return index_sparse(backend, metric, X, eps, embedding, rows)
    preferred = backend.thresholds.engine
    if coordinates.columns <= MOST_COLUMNS and eps < INFINITY and preferred != "tile":
        grid = fit_grid(coordinates, embedding)
        if grid.coarsening <= _MOST_COARSENING or preferred == "cell":
            return CellIndex(coordinates, X, embedding, rows, grid)
    return TileIndex(coordinates, X, embedding, rows)


def open_search(dataset: Dataset, eps: float) -> Search:
    """Index a data set, and search it for the neighbours of its own rows."""
    return build_index(prepare(dataset, eps)).search(eps)
