"""From linked fragments to cluster numbers.

A *link* says that two fragments, known by their names, belong to one cluster. A name is a
fragment's lowest row, so the lowest name in a cluster is its lowest core row, by which clusters
are numbered. A table of links has the columns "old" and "new".

There may be too many links or clusters for one task, so both are taken `most` at a time.
"""

import dask
import numpy as np
from dask.delayed import Delayed
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudbscan._algorithm.dbscan.numbering import UNCLAIMED, SizeRules, sums_by_cluster
from gpudbscan._algorithm.exact_sums import rounded_totals, weight_slices
from gpudbscan._api.reading.dask_inputs import merge_all, task

from ._tables import Table, fold, join_small, take, with_lengths


def number_fragments(
    names: list[Delayed], links: list[Delayed], most: int
) -> tuple[list[Delayed], int]:
    """Return the cluster number of each part's fragments, and the number of clusters."""
    merged = names
    # Resolve the first table of links, and apply it to all names and to the other links.
    while links := join_small(with_lengths(links), most):
        resolved = task(_resolve, links[0])
        merged, links = dask.persist(
            [task(_rename, own, resolved) for own in merged],
            [task(_rename_links, others, resolved) for others in links[1:]],
        )
    # Each cluster has one fragment that kept its name. Its number is the count of lower such names.
    kept = with_lengths([task(_unchanged, *both) for both in zip(names, merged, strict=True)])
    if (clusters := sum(count for _, count in kept)) > UNCLAIMED:
        raise ValueError(f"X has more than {UNCLAIMED:,} clusters, which is the most for one call")
    return _ranks(merged, [table["names"] for table in join_small(kept, most)]), clusters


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


def _ranks(arrays: list[Delayed], among: list[Delayed]) -> list[Delayed]:
    """Count for each value of some arrays the lower values in all the arrays `among`."""
    ascending = [task(np.sort, values) for values in among]
    return [
        fold(_count_lower, task(np.zeros_like, own, np.int32), ascending, own) for own in arrays
    ]


def _count_lower(values: np.ndarray, counts: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return counts + np.searchsorted(ascending, values).astype(np.int32)


def renumber_by_size(
    rules: SizeRules, spans: list[range], shares: list[list[Delayed]], labelled: list[Delayed]
) -> list[Delayed]:
    """Apply the rules to the labelled tables, given `sizes_in_part` for each span of clusters.

    A cluster's new number is the count of kept clusters, in all spans, that come before it.
    """
    totals = (merge_all(sum, own) for own in shares)
    keys = [task(_keys, rules, *each) for each in zip(spans, totals, strict=True)]
    ranks = _ranks(keys, keys)
    ranked = [task(_new_numbers, *each) for each in zip(spans, keys, ranks, strict=True)]
    return [fold(_renumber, table, ranked, table) for table in labelled]


def _places(span: range, labelled: Table) -> np.ndarray:
    """Return the place of each row's cluster in a span, or -1 if it is not there."""
    labels = labelled["labels"]
    return np.where((labels >= span.start) & (labels < span.stop), labels - span.start, -1)


def sizes_in_part(
    exponents: list[int], count: int, span: range, part: Table, labelled: Table
) -> np.ndarray:
    """Return a part's share of each cluster's size, with a line for each slice of the weights."""
    places = _places(span, labelled)
    if "weights" not in part:
        return np.array(sums_by_cluster(places, [None], len(span)))
    sums = np.zeros((len(exponents), len(span)))
    for exponent, weights in weight_slices(part["weights"], count):
        sums[exponents.index(exponent)] = sums_by_cluster(places, [weights], len(span))[0]
    return sums


def _keys(rules: SizeRules, span: range, sums: np.ndarray) -> np.ndarray:
    """Return keys that sort a span's clusters into their new order, with the dropped ones last.

    NumPy sorts complex numbers by their real part and then the imaginary one, so each is a pair.
    """
    sizes = rounded_totals(list(sums))
    first = np.where(rules.keeps(sizes), -sizes if rules.numbering == "size" else 0, np.inf)
    return first + 1j * np.arange(span.start, span.stop)


def _new_numbers(span: range, keys: np.ndarray, ranks: np.ndarray) -> tuple[range, np.ndarray]:
    return span, np.where(keys.real < np.inf, ranks, -1)


def _renumber(old: Table, new: Table, numbered: tuple[range, np.ndarray]) -> Table:
    """Give their new labels to the rows whose old ones are in one span."""
    span, numbers = numbered
    places = _places(span, old)
    labels = np.where(places < 0, new["labels"], numbers.take(places))
    return new | {"labels": labels, "core": new["core"] & (labels >= 0)}
