"""Choosing a few rows to stand for all. A sample only guides the work, and decides no label."""

import functools

import numpy as np

from .contract import Backend
from .language import Array

_GOLDEN_STEP = 0.6180339887498949


@functools.lru_cache(maxsize=64)
def spread_rows(count: int, size: int) -> np.ndarray:
    """Return `size` ascending numbers below `count`, or all of them if there are no more.

    They are taken at golden-ratio steps, which fall in with no period of the input. The array is
    cached, so callers must not change it.
    """
    if count <= size:
        return np.arange(count)
    return np.sort(np.arange(size) * _GOLDEN_STEP % 1 * count).astype(np.intp)


def sample_rows(backend: Backend, array: Array, size: int) -> Array:
    """Return a copy of the `spread_rows` of an array, still on the backend."""
    return array.take(backend.xp.asarray(spread_rows(len(array), size)), axis=0)
