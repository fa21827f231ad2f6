"""Connecting the cores: first inside each part, then between the rims of two parts.

A *fragment* is a set of cores that are connected inside one part. Its *name* is its lowest row.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._algorithm.dbscan.expansion import expand
from gpudbscan._algorithm.dbscan.indexer import Indexer
from gpudbscan._algorithm.dbscan.numbering import labels_by_row, number_clusters
from gpudbscan._algorithm.lowest_rows import first_rows
from gpudbscan._backends import Array
from gpudbscan._search.contract import Search

from ._cores import CoreFinder
from ._numbering import as_links
from ._search import Searcher, by_row
from ._tables import Table, take


class Fragments(NamedTuple):
    """The result of clustering one part."""

    #: For each row, its "fragments" number, or -1 unless it is a core; and "at_border", which is
    #: false only if the row is no border point and near none.
    of_rows: Table
    #: The name of each fragment.
    names: np.ndarray
    #: The cores on the rim, with their "points", "fragments" and "names".
    rim_cores: Table
    #: The "points" of the rim's other rows.
    rim_others: Table


def find_fragments(
    searcher: Searcher, finder: CoreFinder, part: Table, outside: np.ndarray
) -> Fragments:
    """Cluster a part, given the tally of its rim's neighbours in other parts."""
    points, rim = part["points"], np.flatnonzero(part["on_rim"])
    search, indexer = searcher.within(points, None if "weights" in part else finder.min_samples)
    core, maybe_border = finder.decide(search, part, outside, indexer.known_cores(search))
    # Rows that are left out of the index have only cores as neighbours in this part.
    at_border = by_row(search, core | maybe_border, len(points)) | part["on_rim"]
    fragments, lowest = _connect(search, core, indexer, len(points))
    del search, indexer  # The copies below can be as large as the part.

    names, is_core = part["rows"].take(lowest), fragments[rim] >= 0
    cores = take({"points": points, "fragments": fragments}, _distinct(points, rim[is_core]))
    cores["names"] = names.take(cores["fragments"])
    others = take({"points": points}, rim[~is_core])
    return Fragments({"fragments": fragments, "at_border": at_border}, names, cores, others)


def find_links(searcher: Searcher, left: Table, right: Table) -> Table:
    """Link the fragments that meet among the cores of two rims."""
    ours, theirs = searcher.space.facing(left["points"], right["points"])
    names = np.concatenate([left["names"][ours], right["names"][theirs]])
    if not len(names):
        return as_links(names, names)
    points = np.concatenate([left["points"][ours], right["points"][theirs]])
    search, indexer = searcher.within(points, min_samples=1)
    components, lowest = _connect(search, search.queries.present, indexer, len(points))
    return as_links(names, names[lowest][components])


def _connect(
    search: Search, core: Array, indexer: Indexer, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the component of each of `count` rows, or -1, and each component's first row."""
    backend = search.backend
    tags, numbering = number_clusters(search, core, expand(search, core), "first", count)
    components, is_core = labels_by_row(search, tags, core, "first", count)
    indexer.label_omitted_rows(components, is_core)
    return backend.to_host(components).astype(np.int32), first_rows(backend, numbering)


def _distinct(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Keep one of each set of equal rows. To other parts, one such core is as good as all."""
    whole_rows = points[rows].view(np.dtype((np.void, points[0].nbytes))).ravel()
    return rows[np.unique(whole_rows, return_index=True)[1]]
