"""Many independent point sets in one call."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import cluster
from gpudbscan._backends import Array
from gpudbscan._metrics import TUNED, depends_on_data
from gpudbscan._search import Sets

from .reading import inputs
from .reading.groups import read_groups
from .reading.times import check_presence, time_values
from .request import Request
from .settings import Settings, check_count
from .sweep import check_radii

#: Sets share a search while their radii are within this many binary orders of magnitude.
_EPS_ORDERS = 8
#: In a periodic box they cannot be scaled to one radius, so all are searched at the largest.
_PERIODIC_EPS_ORDERS = 0.5
_MOST_SETS = 1 << 20


class _Listed:
    """Sets of points, or their weights or times, as one array for each set."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self.arrays, self.lengths = arrays, np.array([array.shape[0] for array in arrays], np.intp)

    def kinds(self) -> np.ndarray:
        """Number the sets so that those which can be joined have one number."""
        known: dict[Any, int] = {}
        forms = (
            number if inputs.is_sparse(X) else (type(X), X.dtype, X.shape[1:])
            for number, X in enumerate(self.arrays)
        )
        return np.array([known.setdefault(form, len(known)) for form in forms], np.intp)

    def joined(self, numbers: np.ndarray) -> Any:
        return inputs.joined([self.arrays[number] for number in numbers.tolist()])


class _Stacked:
    """The same in one array, set after set, so that no work is done for each set."""

    def __init__(self, array: Any, lengths: np.ndarray) -> None:
        self.array, self.lengths, self.stops = array, lengths, np.cumsum(lengths)

    def kinds(self) -> np.ndarray:
        return np.arange(len(self.lengths)) * inputs.is_sparse(self.array)

    def rows(self, numbers: np.ndarray) -> Any:
        """Return the index of the rows of some sets, whose numbers ascend."""
        stops, lengths = self.stops[numbers], self.lengths[numbers]
        if numbers[-1] - numbers[0] < len(numbers):
            return slice(int(stops[0] - lengths[0]), int(stops[-1]))
        return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())

    def joined(self, numbers: np.ndarray) -> Any:
        with _backends.device_of(inputs.stored_values(self.array)):
            return self.array[self.rows(numbers)]


class _Batch(NamedTuple):
    """The sets, and what comes with each of their rows."""

    points: _Listed | _Stacked
    weights: _Listed | _Stacked | None
    times: _Listed | _Stacked | None

    def kinds(self) -> np.ndarray:
        kinds = self.points.kinds()
        return kinds if self.times is None else kinds * len(kinds) + self.times.kinds()


def dbscan_batch(
    sets: Any,
    eps: Any = 0.5,
    *,
    min_samples: int = 5,
    groups: Any = None,
    sample_weight: Any = None,
    times: Any = None,
    **options: Any,
) -> Any:
    """Cluster many independent point sets at once. Each result equals a separate fit's.

    Parameters
    ----------
    sets : sequence of arrays, array of shape (n_sets, n_points, n_features), or 2-D array
        The sets, of any lengths. A 2-D array needs `groups`.
    eps : float, array-like of shape (n_sets,) or mapping, default=0.5
        One radius, or one for each set. With `groups`, the sets are in the sorted order of the
        group values, and a mapping from group value to radius works too.
    groups : array-like of shape (n_samples,), default=None
        The set that each row of a 2-D array belongs to.
    sample_weight, times : default=None
        Laid out like the points: one array for each set, or with `groups` one in all.
    min_samples, **options
        As for `DBSCAN`.

    Returns
    -------
    labels : list of ndarray, or with `groups` one ndarray in row order
        Each set's clusters are numbered from 0.

    Examples
    --------
    >>> from gpudbscan import dbscan_batch
    >>> dbscan_batch([[[0], [1], [5]], [[7], [7]]], eps=1, min_samples=2)
    [array([ 0,  0, -1]), array([0, 0])]
    """
    min_samples, settings = check_count(min_samples, "min_samples"), Settings(**options)
    check_presence(times, settings)
    if groups is not None:
        X = inputs.as_matrix(sets, settings)
        return _by_groups(X, groups, eps, min_samples, sample_weight, times, settings)
    if getattr(sets, "ndim", 3) != 3 and getattr(sets, "dtype", None) != np.dtype(object):
        raise ValueError(
            f"sets must be a list of 2-D arrays or a 3-D array; got shape {sets.shape}. "
            "For one 2-D array, pass groups="
        )
    sets = inputs.plain_tensor(sets)
    points = _as_sets(_backends.adopt(sets) if _backends.on_device(sets) else sets, settings)
    lengths = points.lengths.tolist()
    each = inputs.weights_by_set(sample_weight, lengths)
    weights = None if each is None else _Listed(each)
    batch = _Batch(points, weights, _times_by_set(times, lengths, settings))
    results: list[Any] = [None] * len(lengths)
    for number in np.flatnonzero(points.lengths == 0):
        results[number] = _backends.namespace(points.joined(np.array([number]))).empty(0, np.intp)
    radii = _radii(eps, len(lengths), settings)
    for numbers, labels in _cluster_sets(batch, radii, min_samples, settings):
        start = 0
        for number in numbers.tolist():
            stop = start + lengths[number]
            results[number], start = labels[start:stop], stop
    return results


def _as_sets(sets: Any, settings: Settings) -> _Listed | _Stacked:
    plain = type(sets) is np.ndarray or _backends.on_device(sets)
    if plain and sets.dtype.kind in "biuf" and 0 < sets.size <= inputs.MOST_ROWS * sets.shape[2]:
        count, length, columns = sets.shape
        with _backends.device_of(sets):
            return _Stacked(sets.reshape(-1, columns), np.full(count, length))
    return _Listed([inputs.one_set(X, number, settings) for number, X in enumerate(sets)])


def _times_by_set(times: Any, lengths: list[int], settings: Settings) -> _Listed | None:
    if times is None:
        return None
    if len(times) != len(lengths):
        raise ValueError(f"times has {len(times)} entries for {len(lengths)} sets")
    arrays = []
    for number, (own, length) in enumerate(zip(times, lengths, strict=True)):
        try:
            arrays.append(time_values(own, settings, length))
        except ValueError as error:
            raise ValueError(f"set {number}: {error}") from None
    return _Listed(arrays)


def _radii(eps: Any, count: int, settings: Settings) -> np.ndarray:
    if np.isscalar(eps) or eps is None:
        return np.full(count, settings.read_eps(eps))
    radii = check_radii(eps, "eps", settings)
    if len(radii) != count:
        raise ValueError(f"eps has {len(radii)} radii for {count} sets")
    return radii


def _by_groups(
    X: Any,
    groups: Any,
    eps: Any,
    min_samples: int,
    sample_weight: Any,
    times: Any,
    settings: Settings,
) -> Array:
    if settings.metric == "precomputed":
        raise ValueError('groups cannot be used with metric="precomputed"; pass a list of matrices')
    keys, order, lengths = read_groups(groups, X.shape[0])
    if isinstance(eps, Mapping):
        names = keys.tolist()
        if missing := [name for name in names if name not in eps]:
            raise ValueError(f"eps has no radius for group {missing[0]!r}")
        eps = [eps[name] for name in names]
    given = inputs.stored_values(X)
    xp, radii = _backends.namespace(given), _radii(eps, len(lengths), settings)
    weights = None if sample_weight is None else inputs.as_weights(sample_weight, len(order))

    def stacked(values: Array | None) -> _Stacked | None:
        if values is None:
            return None
        return _Stacked(values[_backends.namespace(values).asarray(order)], lengths)

    with _backends.device_of(given):
        rows, labels = xp.asarray(order), xp.empty(len(order), np.intp)
        points = _Stacked(X[rows] if inputs.is_sparse(X) else X.take(rows, axis=0), lengths)
        batch = _Batch(points, stacked(weights), stacked(time_values(times, settings, len(order))))
        for numbers, found in _cluster_sets(batch, radii, min_samples, settings):
            labels[rows[points.rows(numbers)]] = found
    return labels


def _parts(batch: _Batch, radii: np.ndarray, settings: Settings) -> Iterator[np.ndarray]:
    """Yield the ascending numbers of sets that can share one search within the memory budget."""
    sets = batch.points
    filled = np.flatnonzero(sets.lengths)
    if not len(filled):
        return
    joinable = isinstance(settings.metric, str) and settings.metric in TUNED
    joinable = joinable and not depends_on_data(settings.metric, settings.params)
    kinds = batch.kinds()[filled] if joinable else filled
    orders = _EPS_ORDERS if settings.boxsize is None else _PERIODIC_EPS_ORDERS
    scales = (np.log2(radii.max()) - np.log2(radii[filled])) // orders
    order = np.lexsort((scales, kinds))
    changes = (np.diff(kinds[order]) != 0) | (np.diff(scales[order]) != 0)
    for numbers in np.split(filled[order], np.flatnonzero(changes) + 1):
        first = sets.joined(numbers[:1])
        budget = Request(first, settings).backend.budget
        room = min(budget // (100 + 24 * first.shape[1]), inputs.MOST_ROWS)
        rows_before, start = np.concatenate([[0], np.cumsum(sets.lengths[numbers])]), 0
        while start < len(numbers):
            fitting = int(np.searchsorted(rows_before, rows_before[start] + room, "right")) - 1
            stop = min(max(fitting, start + 1), start + _MOST_SETS)
            yield numbers[start:stop]
            start = stop


def _cluster_sets(
    batch: _Batch, radii: np.ndarray, min_samples: int, settings: Settings
) -> Iterator[tuple[np.ndarray, Array]]:
    """Yield the numbers of some sets that are not empty, and their labels, set after set."""

    def labels_of(part: np.ndarray) -> Array:
        try:
            X, weights, times = (None if sets is None else sets.joined(part) for sets in batch)
            request, lengths = Request(X, settings, times=times), batch.points.lengths[part]
            return _cluster_part(request, lengths, radii[part], min_samples, weights)
        except ValueError as error:
            if len(part) == 1:
                raise ValueError(f"set {part[0]}: {error}") from None
            # Halve the part until the set to blame is alone.
            labels_of(part[: len(part) // 2])
            labels_of(part[len(part) // 2 :])
            raise

    for part in _parts(batch, radii, settings):
        yield part, labels_of(part)


def _cluster_part(
    request: Request, lengths: np.ndarray, radii: np.ndarray, min_samples: int, weights: Any
) -> Array:
    def work() -> Array:
        xp, rules = request.backend.xp, request.rules(min_samples, weights, all_zero=True)
        starts = xp.asarray(np.cumsum(lengths) - lengths)
        of_row = xp.zeros(request.count, np.int32)
        of_row[starts[1:]] = 1
        of_row = xp.cumsum(of_row, dtype=np.int32)
        sets = Sets(starts, of_row, radii) if len(lengths) > 1 else None
        eps = request.radius(float(radii.max()))
        return request.deliver(cluster(request.dataset(sets), eps, rules).labels)

    return request.run(work)
