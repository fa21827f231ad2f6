"""`match_labels`: cluster numbers that last from one fit to the next."""

from numbers import Integral

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan.typing import LabelsLike

from .entry_point import entry_point
from .reading.labels import as_labels, compact, fitted_labels
from .request import deliver_like
from .settings import refuse


@entry_point
def match_labels(previous: LabelsLike, current: LabelsLike, *, first_new: int = 0) -> Array:
    """Renumber the clusters of a new fit, so that they keep the numbers that they had before.

    Overlaps, which are counts of shared rows, are taken from the largest down, and ties by the
    lowest previous number and then the lowest current one. A cluster that has no number yet keeps
    that of the earlier cluster, if that is still free. The rest get new numbers, in their order.

    Parameters
    ----------
    previous : array-like of shape (n_previous,), or fitted estimator
        The labels whose numbers are to last.
    current : array-like of shape (n_current,), or fitted estimator
        The labels to renumber. Its first `n_previous` rows are those of `previous`. For a sliding
        window, cut the rows that have left from `previous`.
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
        old_numbers, old = compact(deliver_like(current, previous))
        numbers, new = compact(current)
        if not len(numbers):
            return current.copy()
        pairs = _by_overlap(old, new, len(numbers))
        partners = _match_greedily(*pairs, len(old_numbers), len(numbers))

        # These tables have a last entry for noise, whose place is -1.
        old_numbers, in_use = _backends.to_host(old_numbers), xp.zeros(len(numbers) + 1, bool)
        in_use[new] = True
        renamed = np.append(old_numbers, -1)[np.append(partners, -1)]
        fresh = np.flatnonzero(_backends.to_host(in_use)[:-1] & (partners < 0))
        start = max(int(first_new), int(old_numbers.max(initial=-1)) + 1)
        renamed[fresh] = start + np.arange(len(fresh))
        return xp.where(current < 0, current, xp.asarray(renamed).take(new))


def _by_overlap(old: Array, new: Array, new_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return on the host the pairs of clusters that share rows, from the largest overlap down."""
    shared = new[: len(old)]
    pairs = (old * new_count + shared)[(old >= 0) & (shared >= 0)]
    counted = _backends.namespace(new).unique(pairs, return_counts=True)
    pairs, overlaps = map(_backends.to_host, counted)
    return np.divmod(pairs[np.argsort(-overlaps, kind="stable")], new_count)


def _match_greedily(old: np.ndarray, new: np.ndarray, old_count: int, new_count: int) -> np.ndarray:
    """Take pairs in order while both their clusters are free. Return each new cluster's partner."""
    turn = np.arange(len(old))
    first_of_old, first_of_new = np.full(old_count, len(old)), np.full(new_count, len(old))
    np.minimum.at(first_of_old, old, turn)
    np.minimum.at(first_of_new, new, turn)
    # Most pairs are the first of both their clusters, and so need not wait for their turn.
    certain = (first_of_old[old] == turn) & (first_of_new[new] == turn)
    partners, taken = np.full(new_count, -1), np.zeros(old_count, bool)
    partners[new[certain]], taken[old[certain]] = old[certain], True
    waiting = ~taken[old] & (partners[new] < 0)
    for earlier, later in zip(old[waiting].tolist(), new[waiting].tolist(), strict=True):
        if not taken[earlier] and partners[later] < 0:
            partners[later], taken[earlier] = earlier, True
    return partners
