"""The searches of a clustering: which rows are indexed, and when their neighbours are stored."""

from gpudbscan._backends import Array
from gpudbscan._search import Dataset, Index, Search, prepare
from gpudbscan._search.neighbour_cache import cache_neighbours

from .reduce import Reduction, reduce_rows


class Indexer:
    """Searches one data set at each of some descending radii.

    Nearby radii share an index. Once the neighbours are worth storing, they serve all the rest.
    """

    def __init__(
        self, dataset: Dataset, min_samples: int | None, radii: int = 1, measured: bool = False
    ) -> None:
        """Expect so many radii. If `measured`, the searches will be asked for true distances.

        Given `min_samples`, cores deep inside a cluster may be left out of the index.
        """
        self.dataset, self.min_samples, self.measured = dataset, min_samples, measured
        self.radii_left = radii
        #: The name of the engine that last found neighbours, whether or not they were then stored.
        self.engine = ""
        self.index: Index | None = None
        self.reduction: Reduction | None = None

    def search(self, eps: float) -> Search:
        is_for_one_radius = self.reduction is not None and not self.reduction.any_radius
        if self.index is None or is_for_one_radius or not self.index.suits(eps):
            self.index = None  # Free it before the next is built.
            self.index = self._build(eps)
        search, uses = self.index.search(eps), self.radii_left
        self.radii_left -= 1
        if graph := cache_neighbours(search, self.measured or uses > 1, uses):
            self.index, search = graph, graph.search(eps)
        return search

    def known_cores(self, search: Search) -> Array | None:
        """Mark the positions whose points are cores thanks to rows that were left out."""
        if self.reduction is None:
            return None
        return self.reduction.known_cores(search.backend, search.references)

    def label_omitted_rows(self, labels: Array, is_core: Array) -> None:
        if self.reduction:
            self.reduction.label_omitted_rows(self.dataset.backend, labels, is_core)

    def _build(self, eps: float) -> Index:
        prepared = prepare(self.dataset, eps)
        self.reduction = reduce_rows(prepared, self.min_samples) if self.min_samples else None
        index = prepared.build(self.reduction.rows if self.reduction else None)
        self.engine = index.engine
        return index
