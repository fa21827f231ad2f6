"""From cores to cluster numbers.

A *fragment* is a set of cores that are connected inside one part. Its *name* is its lowest row.
A *link* says that two names belong to one cluster, which takes the lowest of its names.
"""

import dask
import numpy as np
from dask.delayed import Delayed
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudbscan._algorithm.dbscan.expansion import expand
from gpudbscan._algorithm.dbscan.numbering import first_rows, number_clusters
from gpudbscan._backends import Array
from gpudbscan._search.contract import Search

from ._search import Searcher, by_position, by_row
from ._tables import Columns, fold, repack, take, task
from ._tally import Tallies


def _connect(search: Search, core: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the component of each row, `UNCLAIMED` unless it is a core, and their first rows."""
    tags, numbering = number_clusters(
        search, core, expand(search, core), "first", search.queries.count
    )
    return by_row(search, tags), first_rows(search.backend, numbering)


def find_fragments(
    searcher: Searcher, tallies: Tallies, part: Columns, outside: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Columns, Columns]:
    """Cluster a part, given the tally of its rim's neighbours in other parts.

    Return each row's fragment, the fragments' names, the rim's cores and the rim's other rows.
    """
    points, rim = part["points"], np.flatnonzero(part["on_rim"])
    search = searcher.within(points)
    tally = tallies.scan(search, part.get("weights"), itself=True)
    tally[:, rim] += outside
    core = tallies.cores(tally)
    marks = by_position(search, search.queries, core) & search.queries.present
    fragments, lowest = _connect(search, marks)
    del search, tally  # The copies below can be as large as the part.
    names = part["rows"].take(lowest)
    # To other parts, one of several equal cores is as good as all.
    shown = rim[core[rim]]
    whole_rows = np.dtype((np.void, points[0].nbytes))
    shown = shown[np.unique(points[shown].view(whole_rows).ravel(), return_index=True)[1]]
    cores = take({"points": points, "fragments": fragments}, shown)
    cores["names"] = names.take(cores["fragments"])
    return fragments, names, cores, take({"points": points}, rim[~core[rim]])


def _links(old: np.ndarray, new: np.ndarray) -> Columns:
    """Return the distinct links that join two different names, in order of `old`."""
    differ = np.flatnonzero(old != new)
    links = take({"old": old, "new": new}, differ[np.lexsort((new[differ], old[differ]))])
    fresh = (np.diff(links["old"], prepend=-1) != 0) | (np.diff(links["new"], prepend=-1) != 0)
    return take(links, np.flatnonzero(fresh))


def find_links(searcher: Searcher, left: Columns, right: Columns) -> Columns:
    """Link the fragments that meet among the cores of two rims."""
    ours, theirs = searcher.space.facing(left["points"], right["points"])
    names = np.concatenate([left["names"][ours], right["names"][theirs]])
    if not len(names):
        return _links(names, names)
    search = searcher.within(np.concatenate([left["points"][ours], right["points"][theirs]]))
    components, lowest = _connect(search, search.queries.present)
    return _links(names, names[lowest][components])


def _solve(links: Columns) -> Columns:
    """Return links from each name straight to the lowest one that it is connected with."""
    names, ends = np.unique(np.concatenate([links["old"], links["new"]]), return_inverse=True)
    edges = np.ones(len(ends) // 2, bool), tuple(ends.reshape(2, -1))
    _, components = connected_components(sparse.coo_array(edges, (len(names),) * 2), directed=False)
    return _links(names, names[np.unique(components, return_index=True)[1]][components])


def _rename(names: np.ndarray, solved: Columns) -> np.ndarray:
    at = np.searchsorted(solved["old"][:-1], names)
    return np.where(solved["old"][at] == names, solved["new"][at], names)


def _rename_links(links: Columns, solved: Columns) -> Columns:
    return _links(_rename(links["old"], solved), _rename(links["new"], solved))


def _unchanged(names: np.ndarray, merged: np.ndarray) -> Columns:
    return {"names": names[names == merged]}


def _sorted_names(table: Columns) -> np.ndarray:
    return np.sort(table["names"])


def _count_lower(names: np.ndarray, counts: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    return counts + np.searchsorted(clusters, names)


def number_fragments(names: list[Delayed], links: list[Delayed], most: int) -> list[Delayed]:
    """Return the cluster number of each part's fragments.

    There can be as many links and clusters as points, so both are taken `most` at a time.
    """
    merged = names
    while links := repack(links, most):
        solved = task(_solve, links[0])
        merged, links = dask.persist(
            [task(_rename, own, solved) for own in merged],
            [task(_rename_links, others, solved) for others in links[1:]],
        )
    # Each cluster has one fragment that kept its name.
    kept = repack([task(_unchanged, *both) for both in zip(names, merged, strict=True)], most)
    clusters = [task(_sorted_names, table) for table in kept]
    return [fold(_count_lower, task(np.zeros_like, own), clusters, own) for own in merged]
