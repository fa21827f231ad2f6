"""The searches of a clustering: which rows are indexed, and when their neighbours are stored."""

from gpudbscan._backends import Array
from gpudbscan._metrics.contract import Embedding
from gpudbscan._search import Dataset, Index, Prepared, Search, prepare
from gpudbscan._search.neighbour_cache import cache_neighbours

from ..copies import Reduction, drop_duplicates
from .dense_bins import thin_dense_regions


def reduce_rows(prepared: Prepared, min_samples: int) -> Reduction | None:
    """Return the rows that a clustering needs, or None where leaving out others would not pay."""
    if isinstance(prepared.form, Embedding) and prepared.coordinates:
        X = prepared.dataset.X
        return thin_dense_regions(prepared.coordinates, X, prepared.form, min_samples)
    return drop_duplicates(prepared, min_samples)


def _mark_core(
    at: int, rows: Array, present: Array, groups: Array, cores: Array, out: Array
) -> None:
    out[at] = present[at] and cores[abs(int(groups[rows[at]]))] != 0


def _follow_leader(
    row: int, indexed: Array, groups: Array, leaders: Array, labels: Array, is_core: Array
) -> None:
    if not indexed[row]:
        labels[row] = labels[leaders[groups[row]]]
        is_core[row] = True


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
        is_for_one_radius = self.reduction is not None and self.reduction.core_groups is not None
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
        if self.reduction is None or self.reduction.core_groups is None:
            return None
        order, found = search.references, self.reduction
        marks = search.backend.xp.empty(order.size, bool)
        arguments = order.rows, order.present, found.groups, found.core_groups, marks
        search.backend.launch(_mark_core, order.size, *arguments)
        return marks

    def label_omitted_rows(self, labels: Array, is_core: Array) -> None:
        if found := self.reduction:
            arguments = found.indexed, found.groups, found.leaders, labels, is_core
            self.dataset.backend.launch(_follow_leader, len(labels), *arguments)

    def _build(self, eps: float) -> Index:
        prepared = prepare(self.dataset, eps)
        self.reduction = reduce_rows(prepared, self.min_samples) if self.min_samples else None
        index = prepared.build(self.reduction.rows if self.reduction else None)
        self.engine = index.engine
        return index
