"""Finding the pairs of rows that are within a radius. `prepare` picks the engine."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics.contract import Embedding, PackedForm
from gpudbscan._metrics.discrete import Discrete
from gpudbscan._metrics.sparse import Csr, SparseForm, sparse_form

from .contract import Dataset, HostMetric, Index, Search, Sets
from .coordinates import ScreenCoordinates, fit_coordinates
from .graph import GraphIndex
from .host import HostIndex
from .inverted import index_sparse
from .inverted.blocks import BlockIndex, pack_for_blocks
from .tree.cell_runs import MOST_COLUMNS
from .tree.cells import CellIndex, fit_grid
from .tree.tiles import TileIndex

__all__ = ["Dataset", "HostMetric", "Index", "Search", "Sets"]

#: If cells would have to be more than this many times wider than eps, they hold so many points
#: that the tile engine's splits do better.
_MOST_COARSENING = 4


class Prepared(NamedTuple):
    """A data set whose engine is chosen, but not yet built, so that rows can still be left out."""

    dataset: Dataset
    eps: float
    #: Builds the index of all rows, given None. With a `form` it also takes ascending row numbers.
    build: Callable[[Array | None], Index]
    #: What a metric with kernels has made of the rows.
    form: Embedding | SparseForm | PackedForm | None = None
    #: Those of an `Embedding`.
    coordinates: ScreenCoordinates | None = None


def prepare(dataset: Dataset, eps: float) -> Prepared:
    """Choose the engine for a search within eps, and put the rows in the form that it takes."""
    backend, metric, X, sets = dataset
    backend.stage("index")
    preferred, chosen = backend.thresholds.engine, partial(Prepared, dataset, eps)
    if metric is None:
        return chosen(lambda _: GraphIndex(backend, X))
    if isinstance(metric, HostMetric):
        return chosen(lambda _: HostIndex(backend, metric, X))
    if isinstance(metric, Discrete) and preferred != "tile":
        packed = pack_for_blocks(backend, metric, X, eps)
        if packed is not None:
            return chosen(partial(BlockIndex, dataset, packed, eps), packed)
    if isinstance(X, Csr):
        form = sparse_form(backend, metric.sparse_kind, X)
        return chosen(partial(index_sparse, backend, X, eps, form), form)

    radii = eps if sets is None else backend.xp.asarray(sets.eps).take(sets.of_row)
    embedding = metric.embed(backend, X, radii)
    embedding, coordinates = fit_coordinates(backend, metric, embedding, eps, sets)
    if coordinates.columns <= MOST_COLUMNS and eps < INFINITY and preferred != "tile":
        grid = fit_grid(coordinates, embedding)
        if grid.coarsening <= _MOST_COARSENING or preferred == "cell":
            cells = partial(CellIndex, coordinates, X, embedding, grid=grid)
            return chosen(cells, embedding, coordinates)
    return chosen(partial(TileIndex, coordinates, X, embedding), embedding, coordinates)


def build_index(dataset: Dataset, eps: float) -> Index:
    """Index all rows."""
    return prepare(dataset, eps).build(None)


def open_search(dataset: Dataset, eps: float) -> Search:
    """Index all rows, and search them for their own neighbours."""
    return build_index(dataset, eps).search(eps)
