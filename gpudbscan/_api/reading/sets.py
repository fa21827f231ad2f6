"""Reading the sets of a batch: a sequence of them, or one table with a group for each row."""

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array, Matrix
from gpudbscan._metrics.contract import EXACT_FLOATS

from ..request import deliver_like
from ..settings import Settings
from . import data_frames, inputs
from .times import as_times
from .transfer import as_weights


class Listed:
    """Sets of points, or their weights or times, as one array for each set."""

    def __init__(self, arrays: Sequence[Matrix]) -> None:
        self.arrays, self.lengths = arrays, np.array([array.shape[0] for array in arrays], np.intp)

    def kinds(self) -> np.ndarray:
        """Return a number for each set. Sets with equal numbers can be joined into one array."""
        known: dict[object, int] = {}
        forms = (
            number if inputs.is_sparse(X) else (type(X), X.dtype, X.shape[1:])
            for number, X in enumerate(self.arrays)
        )
        return np.array([known.setdefault(form, len(known)) for form in forms], np.intp)

    def joined(self, numbers: np.ndarray) -> Any:
        """Return the rows of the sets with these ascending numbers, on a GPU if any is."""
        arrays: list[Any] = [self.arrays[number] for number in numbers.tolist()]
        if len(arrays) == 1:
            return arrays[0]
        example = next(filter(_backends.on_device, arrays), None)
        if example is None:
            return np.concatenate(arrays)
        with _backends.device_of(example):
            moved = list(map(_backends.to_current_device, arrays))
            return _backends.namespace(example).concatenate(moved)


class Stacked:
    """Like `Listed`, but held in one array, set after set, so that no Python runs for each set."""

    def __init__(self, array: Matrix, lengths: np.ndarray) -> None:
        self.array, self.lengths, self.stops = array, lengths, np.cumsum(lengths)

    def kinds(self) -> np.ndarray:
        count = len(self.lengths)
        return np.arange(count) if inputs.is_sparse(self.array) else np.zeros(count, np.intp)

    def rows(self, numbers: np.ndarray) -> slice | np.ndarray:
        """Return the rows of the sets with these ascending numbers, as a slice or an array."""
        stops, lengths = self.stops[numbers], self.lengths[numbers]
        if numbers[-1] - numbers[0] < len(numbers):  # The sets are consecutive.
            return slice(int(stops[0] - lengths[0]), int(stops[-1]))
        # Each row is its place in the result, plus the rows left out before its set.
        return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())

    def joined(self, numbers: np.ndarray) -> Any:
        return self.array[self.rows(numbers)]


class BatchInput(NamedTuple):
    """The sets, and what comes with each of their rows."""

    points: Listed | Stacked
    weights: Listed | Stacked | None
    times: Listed | Stacked | None

    def kinds(self) -> np.ndarray:
        """Return a number for each set that is equal where both points and times can be joined."""
        kinds = self.points.kinds()
        return kinds if self.times is None else kinds * len(kinds) + self.times.kinds()


def read_batch(
    sets: object, sample_weight: object, times: object, settings: Settings
) -> BatchInput:
    """Read a sequence of sets, or a 3-D array, with weights and times that are laid out alike."""
    points = _read_points(sets, settings)
    lengths = points.lengths.tolist()
    weights = when = None
    if sample_weight is not None:
        is_scalar = np.isscalar(sample_weight) or getattr(sample_weight, "ndim", 1) == 0
        each = [sample_weight] * len(lengths) if is_scalar else sample_weight
        weights = read_each(
            "sample_weight", each, lengths, lambda w, n: as_weights(1.0 if w is None else w, n)
        )
    if times is not None:
        when = read_each("times", times, lengths, as_times)
    return BatchInput(points, weights, when)


def _read_points(sets: Any, settings: Settings) -> Listed | Stacked:
    data_frames.refuse_lazy(sets)
    if isinstance(sets, Mapping):
        raise ValueError("sets must be a list of 2-D arrays, not a mapping; pass its values()")
    holds_arrays = getattr(sets, "dtype", None) == np.dtype(object)
    if hasattr(sets, "shape") and len(sets.shape) != 3 and not holds_arrays:
        raise ValueError(
            f"sets must be a list of 2-D arrays or a 3-D array; got shape {sets.shape}. "
            "For one 2-D array, pass groups="
        )
    sets = inputs.plain_tensor(sets)
    sets = _backends.adopt(sets) if _backends.on_device(sets) else sets
    plain = type(sets) is np.ndarray or _backends.on_device(sets)
    if plain and sets.dtype.kind in "biuf" and 0 < sets.size <= inputs.MOST_ROWS * sets.shape[2]:
        count, length, columns = sets.shape
        return Stacked(sets.reshape(-1, columns), np.full(count, length))
    return Listed([_one_set(X, number, settings) for number, X in enumerate(sets)])


def _one_set(points: Any, number: int, settings: Settings) -> Matrix:
    """Return one set of a batch as a matrix. It may be empty, and then has any shape."""
    try:
        data_frames.refuse_lazy(points)
        if not inputs.is_sparse(points) and len(points) == 0:
            return _backends.namespace(points).empty((0, 1))
        return inputs.read_points(points, settings, allow_empty=True)[0]
    except (TypeError, ValueError) as error:
        raise in_set(number, error) from error


def in_set(number: int, error: Exception) -> ValueError:
    """Return an error that also says which set caused it."""
    return ValueError(f"set {number}: {error}")


def read_each(
    name: str, given: Any, lengths: list[int], read: Callable[[object, int], Array]
) -> Listed:
    """Return `read(entry, length)` for each set's entry in the argument of that name."""
    entries = len(given) if isinstance(given, Sized) else 0
    if entries != len(lengths):
        raise ValueError(f"{name} has {entries} entries for {len(lengths)} sets")
    arrays = []
    for number, (entry, length) in enumerate(zip(given, lengths, strict=True)):
        try:
            arrays.append(read(entry, length))
        except ValueError as error:
            raise in_set(number, error) from None
    return Listed(arrays)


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
        numbers, starts = xp.empty_like(self.order), np.cumsum(self.lengths) - self.lengths
        numbers[self.order] = set_of_row(xp.asarray(starts), len(numbers))
        return numbers

    def stacked(self, values: Matrix) -> Stacked:
        """Sort a matrix, or an array with a value for each row, into the sets."""
        rows = deliver_like(inputs.stored_values(values), self.order)
        ordered = values[rows] if inputs.is_sparse(values) else values.take(rows, axis=0)
        return Stacked(ordered, self.lengths)


def set_of_row(starts: Array, count: int) -> Array:
    """Number the sets, none of them empty, that begin at these of so many rows."""
    opens_set = _backends.namespace(starts).zeros(count, np.int32)
    opens_set[starts[1:]] = 1
    return opens_set.cumsum(dtype=np.int32)


def _coded(groups: Any) -> tuple[np.ndarray, Any]:
    """Return keys that NumPy sorts quickly. If these are only codes, also return what they mean.

    Sorting Python objects, such as the strings, zoned dates and periods of pandas, takes ten times
    as long as a fit. So they are hashed, and only the distinct ones are sorted.
    """
    if hasattr(groups, "factorize") and getattr(groups, "ndim", 0) == 1:
        codes, distinct = groups.factorize()
        return codes, np.asarray(distinct) if hasattr(distinct, "categories") else distinct
    keys = inputs.as_array(groups, "groups")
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
