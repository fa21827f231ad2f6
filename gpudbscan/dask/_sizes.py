"""Size limits and numbering by size.

There may be too many clusters for one task, so their numbers are cut into *spans*; usually one is
enough. A cluster's new number is the count of kept clusters, in all spans, that come before it.
"""

from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from gpudbscan._algorithm.dbscan.sizes import SizeRules, rounded_totals, sums_by_cluster
from gpudbscan._algorithm.dbscan.weighted_cores import weight_slices

from ._cores import CoreFinder
from ._tables import Table
from ._tasks import add_up, fold, task


class Kept(NamedTuple):
    """The clusters of one span that are within the size limits, in their new order."""

    span: range
    #: Each one's place in the span, the key that it is sorted by, and its new number.
    places: np.ndarray
    keys: np.ndarray
    numbers: np.ndarray


def renumber_by_size(
    rules: SizeRules, finder: CoreFinder, most: int, parts: list[Delayed], labelled: list[Delayed]
) -> list[Delayed]:
    """Apply the rules to the labelled tables of the parts, in spans of `most` clusters."""
    labelled, highest = dask.persist(labelled, [task(_highest_label, table) for table in labelled])
    clusters, kept = range(max(dask.compute(*highest)) + 1), []
    for start in clusters[::most]:
        span = clusters[start : start + most]
        shares = [task(_sizes, finder, span, *both) for both in zip(parts, labelled, strict=True)]
        kept.append(task(_keep, rules, span, add_up(shares)))
    numbered = [fold(_count_before, own, kept[:k] + kept[k + 1 :]) for k, own in enumerate(kept)]
    return [
        task(_relabelled, table, fold(_renumber, task(_all_noise, table), numbered, table))
        for table in labelled
    ]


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


def _keep(rules: SizeRules, span: range, sums: np.ndarray) -> Kept:
    sizes = rounded_totals(list(sums))
    places = np.flatnonzero(rules.keeps(sizes))
    keys = -sizes[places] if rules.numbering == "size" else np.zeros(len(places))
    order = np.argsort(keys, kind="stable")
    return Kept(span, places[order], keys[order], np.arange(len(places)))


def _count_before(own: Kept, other: Kept) -> Kept:
    """Add to the new numbers of one span the clusters of another that come first."""
    wins_ties = other.span.start < own.span.start
    before = np.searchsorted(other.keys, own.keys, "right" if wins_ties else "left")
    return own._replace(numbers=own.numbers + before)


def _all_noise(labelled: Table) -> np.ndarray:
    return np.full_like(labelled["labels"], -1)


def _renumber(labelled: Table, labels: np.ndarray, kept: Kept) -> np.ndarray:
    """Fill in the new labels of the rows whose clusters are in one span."""
    numbers = np.full(len(kept.span) + 1, -1, labels.dtype)  # The other rows find the last entry.
    numbers[kept.places] = kept.numbers
    return np.maximum(labels, numbers.take(_places(kept.span, labelled)))


def _relabelled(labelled: Table, labels: np.ndarray) -> Table:
    return labelled | {"labels": labels, "core": labelled["core"] & (labels >= 0)}
