"""DBSCAN itself, on any engine: find cores, expand clusters, number them, assign borders."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpudbscan._backends import Array
from gpudbscan._search import Dataset

from .borders import assign_borders
from .cores import find_cores
from .expansion import expand
from .indexer import Indexer
from .numbering import (
    SizeRules,
    labels_by_row,
    number_clusters,
    renumber_by_size,
    restart_in_each_set,
)


class Rules(NamedTuple):
    """What defines a clustering, besides the neighbours."""

    min_samples: int
    #: Checked float64 weights by row, on the backend, or None.
    weights: Array | None = None
    border: str = "first"
    sizes: SizeRules = SizeRules()


class Labelling(NamedTuple):
    """The result for each row, on the backend, and the name of the engine that found it."""

    labels: Array
    is_core: Array
    engine: str


def cluster(
    dataset: Dataset, eps: float, rules: Rules, indexer: Indexer | None = None
) -> Labelling:
    """Cluster the rows at one radius. An `indexer` brings the work done for a larger one."""
    indexer = indexer or _indexer(dataset, rules, radii=1)
    search, rows, sets = indexer.search(eps), dataset.X.shape[0], dataset.sets

    core, others = find_cores(search, rules.min_samples, rules.weights, indexer.known_cores(search))
    forest = expand(search, core)
    tags, numbering = number_clusters(search, core, forest, rules.border, rows)
    assign_borders(search, core, others, tags, rules.border)

    labels, is_core = labels_by_row(search, tags, core, rules.border, rows)
    indexer.label_omitted_rows(labels, is_core)
    if rules.sizes.apply:
        labels, is_core = renumber_by_size(labels, is_core, rules.weights, rules.sizes, sets)
    elif sets:
        restart_in_each_set(dataset.backend, numbering, sets, labels)
    return Labelling(labels, is_core, indexer.engine)


def sweep(dataset: Dataset, radii: Sequence[float], rules: Rules) -> Iterator[Labelling]:
    """Cluster the rows at each of some descending radii."""
    indexer = _indexer(dataset, rules, len(radii))
    return (cluster(dataset, eps, rules, indexer) for eps in radii)


def _indexer(dataset: Dataset, rules: Rules, radii: int) -> Indexer:
    # With weights, no count of rows proves a row to be a core.
    min_samples = rules.min_samples if rules.weights is None else None
    return Indexer(dataset, min_samples, radii, measured=rules.border == "nearest")
