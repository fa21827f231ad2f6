"""Keeping the squares and products of a cluster's values within the range of floats."""

import numpy as np

#: Values from one over this up to this can be raised to the fourth power.
_ORDINARY = 2.0**200


def all_ordinary(values: np.ndarray) -> bool:
    """Tell whether no value is so huge, or so tiny without being 0, that it needs scaling."""
    sizes = np.abs(values)
    return not ((sizes > _ORDINARY) | ((sizes < 1 / _ORDINARY) & (sizes > 0))).any()


def exponents_by_cluster(values: np.ndarray, cluster: np.ndarray, count: int) -> np.ndarray:
    """Return for each of `count` clusters the binary exponent of its largest value."""
    largest = np.zeros(count)
    np.maximum.at(largest, cluster, np.abs(values))
    return np.frexp(largest)[1]
