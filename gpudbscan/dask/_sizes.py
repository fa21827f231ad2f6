"""Size limits and numbering by size, for clusters that are too many for one task.

The cluster numbers are cut into *ranges*. The sizes of one range meet in one task, and a cluster's
new number is the count of kept clusters, in all ranges, that come before it.
"""

import functools

import dask
import numpy as np
from dask.delayed import Delayed

from gpudbscan._algorithm.dbscan.cores import weight_slices
from gpudbscan._algorithm.dbscan.sizes import SizeRules, rounded_totals, sums_by_cluster

from ._tables import Columns, fold, shuffle, task
from ._tally import Tallies


def _shares(tallies: Tallies, part: Columns, labelled: Columns) -> Columns:
    """Return the clusters of a part, with its exact share of each slice of their sizes."""
    rows = np.flatnonzero(labelled["labels"] >= 0)
    clusters, places = np.unique(labelled["labels"][rows], return_inverse=True)
    sums = np.zeros((len(clusters), len(tallies.exponents) or 1))
    if "weights" not in part:
        sums[:, 0] = sums_by_cluster(places, [None], len(clusters))[0]
    else:
        for exponent, weights in weight_slices(part["weights"], tallies.test.count):
            line = sums_by_cluster(places, [weights[rows]], len(clusters))[0]
            sums[:, tallies.exponents.index(exponent)] = line
    return {"clusters": clusters, "sums": sums}


def _range_of(length: int, shares: Columns) -> np.ndarray:
    return shares["clusters"] // length


def _kept(rules: SizeRules, shares: Columns) -> Columns:
    """Return the kept clusters of a range in their new order, with the keys that they sort by."""
    clusters, places = np.unique(shares["clusters"], return_inverse=True)
    sizes = rounded_totals(sums_by_cluster(places, shares["sums"].T, len(clusters)))
    kept = np.flatnonzero(rules.keeps(sizes))
    keys = -sizes[kept] if rules.numbering == "size" else np.zeros(len(kept))
    order = np.argsort(keys, kind="stable")
    return {"clusters": clusters[kept[order]], "keys": keys[order], "numbers": np.arange(len(kept))}


def _count_before(own: Columns, other: Columns) -> Columns:
    """Add to the numbers of a range the clusters of another that come first. Ties go by range."""
    if not len(own["keys"]) or not len(other["keys"]):
        return own
    earlier = other["clusters"][0] < own["clusters"][0]
    before = np.searchsorted(other["keys"], own["keys"], "right" if earlier else "left")
    return own | {"numbers": own["numbers"] + before}


def _all_noise(labelled: Columns) -> np.ndarray:
    return np.full(len(labelled["labels"]), -1)


def _rename(length: int, labelled: Columns, labels: np.ndarray, kept: Columns) -> np.ndarray:
    if not len(kept["clusters"]):
        return labels
    old, numbers = labelled["labels"], np.full(length, -1)
    numbers[kept["clusters"] % length] = kept["numbers"]
    return np.where(old // length == kept["clusters"][0] // length, numbers[old % length], labels)


def _relabelled(labelled: Columns, labels: np.ndarray) -> Columns:
    return labelled | {"labels": labels, "core": labelled["core"] & (labels >= 0)}


def renumber_by_size(
    rules: SizeRules, tallies: Tallies, length: int, parts: list[Delayed], labelled: list[Delayed]
) -> list[Delayed]:
    """Return the labelled tables of the parts as the rules leave them. A range has this length."""
    (labelled,) = dask.persist(labelled)
    shares = [task(_shares, tallies, *both) for both in zip(parts, labelled, strict=True)]
    most_ranges = -(-tallies.test.count // length)
    ranges = shuffle(shares, functools.partial(_range_of, length), most_ranges, length)
    kept = [task(_kept, rules, table) for table in ranges.values()]
    numbered = [fold(_count_before, own, kept[:k] + kept[k + 1 :]) for k, own in enumerate(kept)]
    return [
        task(_relabelled, table, fold(_rename, task(_all_noise, table), numbered, length, table))
        for table in labelled
    ]
