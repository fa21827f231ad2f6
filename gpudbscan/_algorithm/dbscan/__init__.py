"""DBSCAN itself, on any engine: find cores, expand clusters, number them, assign borders."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpudbscan._backends import Array
from gpudbscan._search import Dataset, Index, Search, build_index, prepare
from gpudbscan._search.neighbour_cache import cache_neighbours

from .borders import Claims, claim, select_cores
from .cores import find_cores
from .expansion import expand
from .numbering import labels_by_row, number_clusters, restart_in_each_set
from .reduce import Reduction, reduce_rows
from .sizes import SizeRules, renumber_by_size


class Rules(NamedTuple):
    """What defines a clustering, besides the neighbours."""

    min_samples: int
    #: Checked float64 weights by row, on the backend, or None.
    weights: Array | None = None
    border: str = "first"
    sizes: SizeRules = SizeRules()


class Clustering(NamedTuple):
    """The result for each row, on the backend, and the name of the engine that found it."""

    labels: Array
    is_core: Array
    engine: str


def cluster(dataset: Dataset, eps: float, rules: Rules) -> Clustering:
    return next(sweep(dataset, [eps], rules))


def sweep(dataset: Dataset, radii: Sequence[float], rules: Rules) -> Iterator[Clustering]:
    """Cluster at each of some descending radii.

    Nearby radii share an index. Once the neighbours are worth storing, they serve all the rest.
    """
    index: Index | None = None
    reduction: Reduction | None = None
    for done, eps in enumerate(radii):
        if index is None or not index.suits(eps) or (reduction and not reduction.any_radius):
            index = search = None  # Free them before the next are built.
            index, reduction = _reduce_and_index(dataset, eps, rules)
            engine = index.engine
        search, left = index.search(eps), len(radii) - done
        if graph := cache_neighbours(search, left > 1 or rules.border == "nearest", uses=left):
            index, search = graph, graph.search(eps)
        yield Clustering(*_label_rows(dataset, search, reduction, rules), engine)


def _reduce_and_index(dataset: Dataset, eps: float, rules: Rules) -> tuple[Index, Reduction | None]:
    prepared = prepare(dataset, eps)
    reduction = reduce_rows(prepared, rules.min_samples) if rules.weights is None else None
    return build_index(prepared, reduction.rows if reduction else None), reduction


def _label_rows(
    dataset: Dataset, search: Search, reduction: Reduction | None, rules: Rules
) -> tuple[Array, Array]:
    """Return each row's label, and whether it is a core."""
    backend, rows, border = search.backend, dataset.X.shape[0], rules.border
    backend.stage("cores")
    known = reduction.known_cores(backend, search.references) if reduction else None
    core, maybe_border = find_cores(search, rules.min_samples, rules.weights, known)
    tags, numbering = number_clusters(search, core, expand(search, core), border, rows)
    if border != "noise" and backend.may_hold_any(core) and backend.may_hold_any(maybe_border):
        backend.stage("borders")
        inward = search.transposed()
        claim(inward, maybe_border, select_cores(inward, core, tags), Claims(tags), border)
    labels, is_core = labels_by_row(search, tags, core, border, rows)
    if reduction:
        reduction.label_omitted_rows(backend, labels, is_core)
    if rules.sizes.apply:
        return renumber_by_size(labels, is_core, rules.weights, rules.sizes, dataset.sets)
    if dataset.sets:
        restart_in_each_set(backend, numbering, dataset.sets, labels)
    return labels, is_core
