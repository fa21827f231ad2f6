"""From linked fragments to cluster numbers.

A *link* says that two fragments, known by their names, belong to one cluster. A name is a
fragment's lowest row, so the lowest name in a cluster is its lowest core row, by which clusters
are numbered. A table of links has the columns "old" and "new".
"""

import dask
import numpy as np
from dask.delayed import Delayed
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudbscan._api.reading.dask_inputs import task

from ._tables import Table, fold, persist_and_join, take


def number_fragments(names: list[Delayed], links: list[Delayed], most: int) -> list[Delayed]:
    """Return the cluster number of each part's fragments.

    There can be as many links and clusters as points, so both are taken `most` at a time.
    """
    merged = names
    # Resolve the first table of links, and apply it to all names and to the other links.
    while links := persist_and_join(links, most):
        resolved = task(_resolve, links[0])
        merged, links = dask.persist(
            [task(_rename, own, resolved) for own in merged],
            [task(_rename_links, others, resolved) for others in links[1:]],
        )
    # Each cluster has one fragment that kept its name. Its number is the count of lower such names.
    kept = [task(_unchanged, *both) for both in zip(names, merged, strict=True)]
    ascending = [task(np.sort, table["names"]) for table in persist_and_join(kept, most)]
    return rank_among(merged, ascending)


def rank_among(arrays: list[Delayed], ascending: list[Delayed]) -> list[Delayed]:
    """Count for each value of some arrays the lower values in all the `ascending` arrays."""
    return [fold(_count_lower, task(np.zeros_like, own, np.intp), ascending, own) for own in arrays]


def as_links(old: np.ndarray, new: np.ndarray) -> Table:
    """Return the distinct links that join two different names, in order of `old`."""
    differ = np.flatnonzero(old != new)
    links = take({"old": old, "new": new}, differ[np.lexsort((new[differ], old[differ]))])
    fresh = (np.diff(links["old"], prepend=-1) != 0) | (np.diff(links["new"], prepend=-1) != 0)
    return take(links, np.flatnonzero(fresh))


def _resolve(links: Table) -> Table:
    """Return links from each name straight to the lowest one that it is connected with."""
    names, ends = np.unique(np.concatenate([links["old"], links["new"]]), return_inverse=True)
    edges = np.ones(len(ends) // 2, bool), tuple(ends.reshape(2, -1))
    _, components = connected_components(sparse.coo_array(edges, (len(names),) * 2), directed=False)
    lowest = names[np.unique(components, return_index=True)[1]]
    return as_links(names, lowest[components])


def _rename(names: np.ndarray, resolved: Table) -> np.ndarray:
    at = np.searchsorted(resolved["old"][:-1], names)  # Without the last, no place is past the end.
    return np.where(resolved["old"][at] == names, resolved["new"][at], names)


def _rename_links(links: Table, resolved: Table) -> Table:
    return as_links(_rename(links["old"], resolved), _rename(links["new"], resolved))


def _unchanged(names: np.ndarray, merged: np.ndarray) -> Table:
    return {"names": names[names == merged]}


def _count_lower(values: np.ndarray, counts: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return counts + np.searchsorted(ascending, values)
