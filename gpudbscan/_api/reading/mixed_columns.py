"""Joining columns of different dtypes into one matrix, without rounding whole numbers.

Beside a column of fractions, 64-bit integers such as nanosecond times must become float64, which
rounds them past 2**53. Measured from an *origin*, their lowest value, they are small again.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpudbscan._metrics.contract import exact_difference, is_large

#: What may be done to integers past that. "shift" suits a metric that only takes differences,
#: "round" one that turns each value into float64 anyway, and "keep" any other.
Rule: TypeAlias = Literal["shift", "round", "keep"]
#: The number that has been subtracted from each column, or None if they are all as given.
Origin: TypeAlias = list[int] | None


class Column(NamedTuple):
    """One column of a table, in its own dtype."""

    #: The column as a message calls it.
    name: str
    values: np.ndarray
    #: Whether whole numbers among its cells had to be rounded to give them all one dtype.
    rounded: bool = False


def join(
    columns: list[Column], rule: Rule, ignored: Collection[int] = ()
) -> tuple[np.ndarray, Origin]:
    """Return the columns as one matrix, and the origin that it is measured from.

    The `ignored` columns add nothing to a distance, so they may be rounded under any rule.
    """
    arrays = [column.values for column in columns]
    exact = [k for k in range(len(columns)) if rule != "round" and k not in ignored]
    refuse_rounded([columns[k] for k in exact])
    dtype = np.result_type(*{values.dtype for values in arrays})
    if dtype.kind != "f" or not any(is_large(arrays[k]) for k in exact):
        return np.stack(arrays, axis=1, dtype=dtype), None
    try:
        return as_floats(columns, rule, ignored)
    except ValueError:
        for whole in map(np.dtype, ("int64", "uint64")):
            if (matrix := as_integers(columns, whole)) is not None:
                return matrix, None
        raise


def as_floats(
    columns: list[Column], rule: Rule, ignored: Collection[int]
) -> tuple[np.ndarray, Origin]:
    """Return a float64 matrix that keeps all differences of whole numbers, and its origin."""
    arrays = [column.values for column in columns]
    large = [k for k, values in enumerate(arrays) if k not in ignored and is_large(values)]
    origin = [int(values.min()) if k in large else 0 for k, values in enumerate(arrays)]
    if rule == "shift" and all(_floats_hold(arrays[k], origin[k]) for k in large):
        return measured_from(arrays, origin), origin
    refuse_rounded([columns[k]._replace(rounded=not _floats_hold(arrays[k], 0)) for k in large])
    return np.stack(arrays, axis=1, dtype=np.float64), None


def as_integers(columns: list[Column], dtype: np.dtype) -> np.ndarray | None:
    """Return a matrix of this integer dtype, if it holds every value."""
    if any(c.rounded or not integers_hold(c.values, dtype) for c in columns):
        return None
    return np.stack([column.values.astype(dtype) for column in columns], axis=1)


def refuse_rounded(columns: list[Column]) -> None:
    """Raise an error that names the first column which is marked as `rounded`."""
    for column in columns:
        if column.rounded:
            raise ValueError(
                f"column {column.name} has whole numbers that would be rounded beside the other "
                "values; store it in a coarser unit, or as floats if that rounding is harmless"
            )


def measured_from(arrays: list[np.ndarray], origin: list[int]) -> np.ndarray:
    """Return a float64 matrix of columns less their origins: subtracted exactly, then rounded."""
    matrix = np.stack(arrays, axis=1, dtype=np.float64)
    for k, (values, start) in enumerate(zip(arrays, origin, strict=True)):
        if start and np.isfinite(matrix[:, k]).all():
            matrix[:, k] = exact_difference(values if is_large(values) else matrix[:, k], start)
    return matrix


def _floats_hold(values: np.ndarray, start: int) -> bool:
    """Tell whether each value's distance from `start` has at most 53 significant bits."""
    offsets = values.astype(np.uint64) - np.uint64(start % 2**64)
    sizes = np.where(values < start, -offsets, offsets)  # Unsigned numbers wrap around.
    lowest_set_bits = sizes & -sizes
    # No bit may be set 53 or more places above the lowest that is.
    return bool(((sizes >> 53 < lowest_set_bits) | (sizes == 0)).all())


def integers_hold(values: np.ndarray, dtype: np.dtype | type[np.integer]) -> bool:
    """Tell whether all values are whole numbers within the range of an integer dtype."""
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        return False
    return limits.min <= int(values.min()) and int(values.max()) <= limits.max
