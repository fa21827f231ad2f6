"""Size limits and numbering by size.

There may be too many clusters for one task, so their numbers are cut into *spans*; usually one is
enough. A cluster's new number is the count of kept clusters, in all spans, that come before it.
"""

import dask
import numpy as np
from dask.delayed import Delayed

from gpudbscan._algorithm.dbscan.sizes import SizeRules, rounded_totals, sums_by_cluster
from gpudbscan._algorithm.dbscan.weighted_cores import weight_slices
from gpudbscan._api.reading.dask_inputs import merge_all, task

from ._cores import CoreFinder
from ._numbering import rank_among
from ._tables import Table, fold


def renumber_by_size(
    rules: SizeRules, finder: CoreFinder, most: int, parts: list[Delayed], labelled: list[Delayed]
) -> list[Delayed]:
    """Apply the rules to the labelled tables of the parts, in spans of `most` clusters."""
    labelled, highest = dask.persist(labelled, [task(_highest_label, table) for table in labelled])
    clusters = range(max(dask.compute(*highest)) + 1)
    if not clusters:
        return labelled
    spans = [clusters[start : start + most] for start in clusters[::most]]
    keys = []
    for span in spans:
        shares = [task(_sizes, finder, span, *both) for both in zip(parts, labelled, strict=True)]
        keys.append(task(_keys, rules, span, merge_all(sum, shares)))
    ranks = rank_among(keys, [task(np.sort, own) for own in keys])
    numbered = [task(_numbered, *each) for each in zip(spans, keys, ranks, strict=True)]
    return [task(_relabelled, table, fold(_renumber, -1, numbered, table)) for table in labelled]


def _highest_label(labelled: Table) -> int:
    return int(labelled["labels"].max())


def _places(span: range, labelled: Table) -> np.ndarray:
    """Return the place of each row's cluster in a span, or -1 if it is not there."""
    labels = labelled["labels"]
    return np.where((labels >= span.start) & (labels < span.stop), labels - span.start, -1)


def _sizes(finder: CoreFinder, span: range, part: Table, labelled: Table) -> np.ndarray:
    """Return a part's share of each cluster's size, with a line for each slice of the weights."""
    places = _places(span, labelled)
    if "weights" not in part:
        return np.array(sums_by_cluster(places, [None], len(span)))
    sums = np.zeros((len(finder.exponents), len(span)))
    for exponent, weights in weight_slices(part["weights"], finder.test.count):
        sums[finder.exponents.index(exponent)] = sums_by_cluster(places, [weights], len(span))[0]
    return sums


def _keys(rules: SizeRules, span: range, sums: np.ndarray) -> np.ndarray:
    """Return keys that sort a span's clusters into their new order, with the dropped ones last.

    NumPy sorts complex numbers by their real part and then the imaginary one, so each is a pair.
    """
    sizes = rounded_totals(list(sums))
    first = np.where(rules.keeps(sizes), -sizes if rules.numbering == "size" else 0, np.inf)
    return first + 1j * np.arange(span.start, span.stop)


def _numbered(span: range, keys: np.ndarray, ranks: np.ndarray) -> tuple[range, np.ndarray]:
    """Return a span with the new number of each cluster, and a last -1 for rows outside it."""
    return span, np.append(np.where(keys.real < np.inf, ranks, -1), -1)


def _renumber(
    labelled: Table, labels: np.ndarray | int, numbered: tuple[range, np.ndarray]
) -> np.ndarray:
    """Fill in the new labels of the rows whose clusters are in one span."""
    span, numbers = numbered
    return np.maximum(labels, numbers.take(_places(span, labelled)))


def _relabelled(labelled: Table, labels: np.ndarray) -> Table:
    return labelled | {"labels": labels, "core": labelled["core"] & (labels >= 0)}
