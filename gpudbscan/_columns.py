"""Joining columns of different dtypes into one matrix, without rounding whole numbers.

Beside a column of fractions, 64-bit integers such as nanosecond times must become float64, which
rounds them past 2**53. Measured from an *origin*, their lowest value, they are small again.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

#: float64 holds every whole number up to this.
EXACT_FLOATS = 2**53

#: What may be done to integers past that. "shift" suits a metric that only takes differences,
#: "round" one that turns each value into float64 anyway, and "keep" any other.
Rule: TypeAlias = Literal["shift", "round", "keep"]
#: The number that has been subtracted from each column, or None if they are all as given.
Origin: TypeAlias = list[int] | None


class Column(NamedTuple):
    #: The column as a message calls it.
    name: str
    values: np.ndarray


def join(columns: list[Column], rule: Rule) -> tuple[np.ndarray, Origin]:
    """Return the columns as one matrix, and the origin that it is measured from."""
    arrays = [column.values for column in columns]
    dtype = np.result_type(*{values.dtype for values in arrays})
    large = [k for k, values in enumerate(arrays) if dtype.kind == "f" and is_large(values)]
    if rule == "round" or not large:
        return np.stack(arrays, axis=1, dtype=dtype), None
    origin = [int(values.min()) if k in large else 0 for k, values in enumerate(arrays)]
    if rule == "shift" and all(_floats_hold(arrays[k], origin[k]) for k in large):
        return measured_from(arrays, origin), origin
    rounded = [k for k in large if not _floats_hold(arrays[k], 0)]
    if not rounded:
        return np.stack(arrays, axis=1, dtype=dtype), None
    for whole in (np.int64, np.uint64):
        if all(_integers_hold(values, np.iinfo(whole)) for values in arrays):
            return np.stack([values.astype(whole) for values in arrays], axis=1), None
    raise ValueError(
        f"column {columns[rounded[0]].name} has whole numbers that would be rounded beside the "
        "other columns; store it in a coarser unit, or as floats if that rounding is harmless"
    )


def is_large(values: np.ndarray) -> bool:
    """Tell whether these are integers, some of which float64 may round."""
    wide = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and values.size > 0
    return wide and max(-int(values.min()), int(values.max())) > EXACT_FLOATS


def measured_from(arrays: list[np.ndarray], origin: list[int]) -> np.ndarray:
    """Return a float64 matrix of columns less their origins: subtracted exactly, then rounded."""
    matrix = np.stack(arrays, axis=1, dtype=np.float64)
    for k, (values, start) in enumerate(zip(arrays, origin, strict=True)):
        if start and np.isfinite(matrix[:, k]).all():
            # Each half of a 64-bit integer fits a float64, so only their sum rounds.
            high, low = np.divmod(values if is_large(values) else matrix[:, k], 2**32)
            start_high, start_low = map(float, divmod(start, 2**32))
            matrix[:, k] = (high - start_high) * 2**32 + (low - start_low)
    return matrix


def _floats_hold(values: np.ndarray, start: int) -> bool:
    """Tell whether each value's distance from `start` has at most 53 significant bits."""
    offsets = values.astype(np.uint64) - np.uint64(start % 2**64)
    sizes = np.where(values < start, -offsets, offsets)
    lowest_bits = sizes & -sizes
    return bool(((sizes >> 53 < lowest_bits) | (sizes == 0)).all())


def _integers_hold(values: np.ndarray, limits: np.iinfo) -> bool:
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        return False
    return limits.min <= int(values.min()) and int(values.max()) <= limits.max
