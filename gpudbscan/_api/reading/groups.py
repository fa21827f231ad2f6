"""Telling which rows of a table belong to one set, from a key for each row."""

from typing import Any, NamedTuple

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._metrics.contract import EXACT_FLOATS

from .inputs import as_array


class GroupedRows(NamedTuple):
    """The sets of a table, in the sorted order of their keys."""

    #: The key of each set, as a NumPy array or a pandas index.
    keys: Any
    #: The rows, set after set, where the groups were given.
    order: Array
    #: How many rows each set has.
    lengths: np.ndarray

    def of_row(self) -> Array:
        """Return the number of each row's set."""
        xp = _backends.namespace(self.order)
        opens_set, numbers = xp.zeros_like(self.order), xp.empty_like(self.order)
        opens_set[xp.asarray(np.cumsum(self.lengths)[:-1])] = 1
        numbers[self.order] = opens_set.cumsum()
        return numbers


def _coded(groups: Any) -> tuple[np.ndarray, Any]:
    """Return keys that NumPy sorts quickly. If these are only codes, also return what they mean.

    Sorting Python objects, such as the strings, zoned dates and periods of pandas, takes ten times
    as long as a fit. So they are hashed, and only the distinct ones are sorted.
    """
    if hasattr(groups, "factorize") and getattr(groups, "ndim", 0) == 1:
        codes, distinct = groups.factorize()
        return codes, np.asarray(distinct) if hasattr(distinct, "categories") else distinct
    keys = as_array(groups, "groups")
    if _backends.on_device(keys):
        return _backends.to_current_device(keys), None
    # From a list, NumPy spells out NaN and numbers beside a string, and may round long integers.
    if isinstance(groups, list | tuple) and (
        keys.dtype.kind == "U" or (keys.dtype.kind == "f" and (abs(keys) >= EXACT_FLOATS).any())
    ):
        keys = np.array(groups, object)
    if keys.dtype != object or keys.ndim != 1:
        return keys, None
    known: dict[object, int] = {}
    codes = np.array([known.setdefault(key, len(known)) for key in keys.tolist()], np.intp)
    codes[np.array([key is None or key != key for key in known], bool)[codes]] = -1
    return codes, np.fromiter(known, object, len(known))


def read_groups(groups: object, count: int) -> GroupedRows:
    """Take a key of any sortable kind for each of `count` rows."""
    try:
        keys, distinct = _coded(groups)
        if keys.shape != (count,):
            raise ValueError(f"groups must have shape {(count,)}, a value a row; got {keys.shape}")
        if _backends.any_true(keys != keys if distinct is None else keys < 0):
            raise ValueError("groups has missing values")
        if distinct is not None:
            ascending = distinct.argsort()
            keys = np.argsort(ascending).astype(np.min_scalar_type(len(distinct))).take(keys)
    except TypeError as error:
        raise ValueError(f"groups has missing values, or values of mixed types: {error}") from error
    xp = _backends.namespace(keys)
    order = xp.argsort(keys, kind="stable")
    keys, opens_set = keys[order], xp.ones(count, bool)
    opens_set[1:] = keys[1:] != keys[:-1]
    starts = xp.flatnonzero(opens_set)
    named = _backends.to_host(keys[starts]) if distinct is None else distinct[ascending]
    return GroupedRows(named, order, np.diff(_backends.to_host(starts), append=count))
