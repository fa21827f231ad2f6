"""`match_labels`: cluster numbers that last from one fit to the next."""

from numbers import Integral
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array

from .reading.labels import as_labels, compact, fitted_labels
from .request import deliver_like
from .settings import refuse


def match_labels(previous: Any, current: Any, *, first_new: int = 0) -> Array:
    """Renumber the clusters of a new fit, so that they keep the numbers that they had before.

    Overlaps, which are counts of shared rows, are taken from the largest down, and ties by the
    lowest previous number and then the lowest current one. A cluster that has no number yet keeps
    that of the earlier cluster, if that is still free. The rest get new numbers, in their order.

    Parameters
    ----------
    previous : array-like of shape (n_previous,), or fitted estimator
    current : array-like of shape (n_current,), or fitted estimator
        Its first `n_previous` rows are those of `previous`. For a sliding window, cut the rows
        that have left from `previous`.
    first_new : int, default=0
        New numbers start here, or above all in `previous` if that is higher. Pass one more than the
        highest number ever given, so that those of vanished clusters are not given again.

    Returns
    -------
    labels : ndarray of shape (n_current,)
        Noise keeps its label.

    Examples
    --------
    >>> from gpudbscan import match_labels
    >>> match_labels([0, 0, 1, 1, -1], [1, 1, 0, 0, 2, 2, -1])
    array([ 0,  0,  1,  1,  2,  2, -1])
    """
    previous = as_labels(fitted_labels(previous), "previous")
    current = as_labels(fitted_labels(current), "current")
    if not isinstance(first_new, Integral) or first_new < 0:
        raise refuse("first_new", "an integer of at least 0", first_new)
    if len(current) < len(previous):
        raise ValueError(
            f"current has {len(current):,} rows, fewer than the {len(previous):,} of previous, "
            "which must be its first rows; cut the rows that have left from previous"
        )
    with _backends.device_of(current):
        xp = _backends.namespace(current)
        (old_numbers, old), (numbers, new) = (
            compact(deliver_like(current, previous)),
            compact(current),
        )
        if not len(numbers):
            return current.copy()
        shared = new[: len(old)]
        pairs = (old * len(numbers) + shared)[(old >= 0) & (shared >= 0)]
        pairs, overlaps = map(_backends.to_host, xp.unique(pairs, return_counts=True))
        ranked = np.divmod(pairs[np.argsort(-overlaps, kind="stable")], len(numbers))
        partners = _match_greedily(*ranked, len(old_numbers), len(numbers))

        old_numbers, present = _backends.to_host(old_numbers), xp.zeros(len(numbers) + 1, bool)
        places = xp.maximum(new, -1)  # All noise finds the last entry of a table.
        present[places] = True
        fresh = _backends.to_host(present)[:-1] & (partners < 0)
        renamed = np.append(old_numbers, -1)[np.append(partners, -1)]
        start = max(int(first_new), int(old_numbers.max(initial=-1)) + 1)
        renamed[:-1][fresh] = start + np.arange(np.count_nonzero(fresh))
        return xp.where(current < 0, current, xp.asarray(renamed).take(places))


def _match_greedily(old: np.ndarray, new: np.ndarray, olds: int, news: int) -> np.ndarray:
    """Take pairs in order while both their clusters are free. Return each new cluster's partner."""
    turn, firsts = np.arange(len(old)), (np.full(olds, len(old)), np.full(news, len(old)))
    np.minimum.at(firsts[0], old, turn)
    np.minimum.at(firsts[1], new, turn)
    # Most pairs are the first of both their clusters, and so need not wait for their turn.
    certain = (firsts[0][old] == turn) & (firsts[1][new] == turn)
    partners, taken = np.full(news, -1), np.zeros(olds, bool)
    partners[new[certain]], taken[old[certain]] = old[certain], True
    waiting = ~taken[old] & (partners[new] < 0)
    for earlier, later in zip(old[waiting].tolist(), new[waiting].tolist(), strict=True):
        if not taken[earlier] and partners[later] < 0:
            partners[later], taken[earlier] = earlier, True
    return partners
