"""Measuring 64-bit integers from the first row of their cluster, where float64 holds them."""

from typing import NamedTuple

import numpy as np

from gpudbscan._metrics.contract import exact_difference


class Origins(NamedTuple):
    """By cluster: the values of its first row."""

    label: np.ndarray
    row: np.ndarray


def first_rows(X: np.ndarray, labels: np.ndarray) -> Origins:
    label, first = np.unique(labels, return_index=True)
    return Origins(label[label >= 0], X[first[label >= 0]])


def offsets(origins: Origins, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row less its origin, with 0 for noise."""
    found, members = np.zeros(X.shape), np.flatnonzero(labels >= 0)
    own = origins.row[np.searchsorted(origins.label, labels[members])]
    found[members] = exact_difference(X[members], own)
    return found
