"""Many independent point sets in one call."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, Unpack, overload

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import cluster
from gpudbscan._backends import Array, Matrix
from gpudbscan._metrics import depends_on_data
from gpudbscan._search import Sets

from .entry_point import entry_point
from .reading import inputs
from .reading.sets import BatchInput, Stacked, in_set, read_batch, read_groups
from .reading.times import check_presence, time_values
from .reading.weights import as_weights
from .request import Request, deliver_like
from .settings import ALL_OPTIONS, Settings, check_count, read_options
from .sweep import check_radii
from .types import ColumnLike, DBSCANOptions, MatrixLike, Radius

#: Sets share a search while their radii are within this many binary orders of magnitude.
_EPS_ORDERS = 8
#: In a periodic box they cannot be scaled to one radius, so all are searched at the largest.
_PERIODIC_EPS_ORDERS = 0.5
#: The most sets in one search, and about how much scratch memory their rows take there.
_MOST_SETS = 1 << 20
_BYTES_PER_ROW, _BYTES_PER_VALUE = 100, 24


#: One radius, or one for each set: in their order, or by group.
SetRadii: TypeAlias = Radius | ColumnLike | Mapping[Any, Radius]


@overload
def dbscan_batch(
    sets: MatrixLike | Iterable[MatrixLike],
    eps: SetRadii = ...,
    *,
    min_samples: int = ...,
    groups: None = ...,
    sample_weight: ColumnLike | None = ...,
    times: ColumnLike | None = ...,
    **options: Unpack[DBSCANOptions],
) -> list[Array]: ...
@overload
def dbscan_batch(
    sets: MatrixLike,
    eps: SetRadii = ...,
    *,
    min_samples: int = ...,
    groups: ColumnLike,
    sample_weight: ColumnLike | None = ...,
    times: ColumnLike | None = ...,
    **options: Unpack[DBSCANOptions],
) -> Array: ...
@entry_point
def dbscan_batch(
    sets: MatrixLike | Iterable[MatrixLike],
    eps: SetRadii = 0.5,
    *,
    min_samples: int = 5,
    groups: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
    times: ColumnLike | None = None,
    **options: Unpack[DBSCANOptions],
) -> list[Array] | Array:
    """Cluster many independent point sets at once. Each result equals a separate fit's.

    Parameters
    ----------
    sets : sequence of arrays, array of shape (n_sets, n_points, n_features), or 2-D array
        The sets, of any lengths, each an array, sparse matrix or data frame. One array or data
        frame that holds the rows of all sets needs `groups`.
    eps : float, array-like of shape (n_sets,) or mapping, default=0.5
        One radius, or one for each set. With `groups`, the sets are in the sorted order of the
        group values. A mapping from group value to radius works too, or a Series indexed by them.
    groups : array-like of shape (n_samples,), default=None
        The set that each row of a 2-D array belongs to.
    sample_weight : float, or laid out like the points, default=None
        What each point counts toward `min_samples`: an array for each set, or with `groups` one.
    times : laid out like the points, default=None
        With `time_eps`, each row's time: an array for each set, or with `groups` one.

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
    min_samples = check_count(min_samples, "min_samples")
    settings = read_options("dbscan_batch", options, ALL_OPTIONS)
    check_presence(times, settings)
    if groups is not None:
        X = inputs.as_matrix(sets, settings)
        return _by_groups(X, groups, eps, min_samples, sample_weight, times, settings)
    batch = read_batch(sets, sample_weight, times, settings)
    points, lengths = batch.points, batch.points.lengths.tolist()
    results = [np.empty(0, np.intp)] * len(lengths)
    for number in np.flatnonzero(points.lengths == 0):
        results[number] = _backends.namespace(points.joined(np.array([number]))).empty(0, np.intp)
    radii = _radii(eps, len(lengths), settings)
    for numbers, labels in _cluster_sets(batch, radii, min_samples, settings):
        start = 0
        for number in numbers.tolist():
            stop = start + lengths[number]
            results[number], start = labels[start:stop], stop
    return results


def _radii(eps: object, count: int, settings: Settings) -> np.ndarray:
    """Return a checked radius for each of `count` sets."""
    if np.isscalar(eps) or eps is None:
        return np.full(count, settings.read_eps(eps))
    radii = check_radii(eps, "eps", settings)
    if len(radii) != count:
        raise ValueError(f"eps has {len(radii)} radii for {count} sets")
    return radii


def _in_order_of(keys: np.ndarray, eps: Any) -> object:
    """Look up the radius of each group in a mapping, or in a pandas Series that names them all."""
    is_series = hasattr(eps, "loc") and getattr(eps, "ndim", 0) == 1
    if not (is_series or isinstance(eps, Mapping)):
        return eps
    known, radii = (eps.index, eps.loc) if is_series else (eps, eps)
    # NumPy's dates do not equal the plain values that `tolist` makes of them.
    names = [key if key in known else plain for key, plain in zip(keys, keys.tolist(), strict=True)]
    if not (missing := [name for name in names if name not in known]):
        return [radii[name] for name in names]
    if is_series and (len(missing) == len(names) or list(known) == list(range(len(eps)))):
        return eps  # Its index has nothing to do with the groups.
    raise ValueError(f"eps has no radius for group {missing[0]!r}")


def _by_groups(
    X: Matrix,
    groups: ColumnLike,
    eps: SetRadii,
    min_samples: int,
    sample_weight: object,
    times: object,
    settings: Settings,
) -> Array:
    """Sort the rows by group, cluster those sets, and return the labels in the order of X."""
    if settings.precomputed:
        raise ValueError('groups cannot be used with metric="precomputed"; pass a list of matrices')
    keys, order, lengths = read_groups(groups, X.shape[0])
    xp = _backends.namespace(inputs.stored_values(X))
    radii = _radii(_in_order_of(keys, eps), len(lengths), settings)
    weights = None if sample_weight is None else as_weights(sample_weight, len(order))

    def stacked(values: Array | None) -> Stacked | None:
        if values is None:
            return None
        return Stacked(values[deliver_like(values, order)], lengths)

    rows, labels = deliver_like(inputs.stored_values(X), order), xp.empty(len(order), np.intp)
    points = Stacked(X[rows] if inputs.is_sparse(X) else X.take(rows, axis=0), lengths)
    batch = BatchInput(points, stacked(weights), stacked(time_values(times, settings, len(order))))
    for numbers, found in _cluster_sets(batch, radii, min_samples, settings, keys):
        labels[rows[points.rows(numbers)]] = found
    return labels


def _alike_sets(batch: BatchInput, radii: np.ndarray, settings: Settings) -> list[np.ndarray]:
    """Sort the sets that have rows into groups of one kind, whose radii are of one scale."""
    filled = np.flatnonzero(batch.points.lengths)
    if not len(filled):
        return []
    joinable = settings.tuned and not depends_on_data(settings.metric, settings.params)
    kinds = batch.kinds()[filled] if joinable else filled  # Otherwise each is a kind of its own.
    orders = _EPS_ORDERS if settings.boxsize is None else _PERIODIC_EPS_ORDERS
    scales = (np.log2(radii.max()) - np.log2(radii[filled])) // orders
    order = np.lexsort((scales, kinds))
    changes = (np.diff(kinds[order]) != 0) | (np.diff(scales[order]) != 0)
    return np.split(filled[order], np.flatnonzero(changes) + 1)


def _parts(batch: BatchInput, numbers: np.ndarray, settings: Settings) -> Iterator[np.ndarray]:
    """Cut the ascending numbers of alike sets into runs that one search has the memory for."""
    first, lengths = batch.points.joined(numbers[:1]), batch.points.lengths[numbers]
    backend = Request(first, settings).backend
    row_bytes = _BYTES_PER_ROW + _BYTES_PER_VALUE * first.shape[1]
    room = min(backend.budget // row_bytes, inputs.MOST_ROWS)
    # A set that is quicker to search alone counts as filling a part.
    lengths = np.where(lengths < backend.thresholds.fewest_rows_alone, lengths, room + 1)
    rows_before, start = np.concatenate([[0], np.cumsum(lengths)]), 0
    while start < len(numbers):
        fitting = int(np.searchsorted(rows_before, rows_before[start] + room, "right")) - 1
        stop = min(max(fitting, start + 1), start + _MOST_SETS)
        yield numbers[start:stop]
        start = stop


def _cluster_sets(
    batch: BatchInput,
    radii: np.ndarray,
    min_samples: int,
    settings: Settings,
    keys: np.ndarray | None = None,
) -> Iterator[tuple[np.ndarray, Array]]:
    """Yield the numbers of some sets that are not empty, and their labels, set after set.

    Sets that are groups have `keys`, by which an error names them.
    """

    def labels_of(part: np.ndarray) -> Array:
        try:
            X, weights, times = (None if sets is None else sets.joined(part) for sets in batch)
            request, lengths = Request(X, settings, times=times), batch.points.lengths[part]
            return _cluster_part(request, lengths, radii[part], min_samples, weights)
        except ValueError as error:
            if len(part) == 1 and keys is not None:
                raise ValueError(f"among the rows of group {keys[part[0]]}: {error}") from None
            if len(part) == 1:
                raise in_set(part[0], error) from None
            # Halve the part until the set to blame is alone.
            labels_of(part[: len(part) // 2])
            labels_of(part[len(part) // 2 :])
            raise

    for alike in _alike_sets(batch, radii, settings):
        for part in _parts(batch, alike, settings):
            yield part, labels_of(part)


def _cluster_part(
    request: Request,
    lengths: np.ndarray,
    radii: np.ndarray,
    min_samples: int,
    weights: Array | None,
) -> Array:
    """Label the rows of sets that lie one after another in a request, by one search."""

    def work() -> Array:
        xp, rules = request.backend.xp, request.rules(min_samples, weights, allow_all_zero=True)
        starts = xp.asarray(np.cumsum(lengths) - lengths)
        of_row = xp.zeros(request.count, np.int32)
        of_row[starts[1:]] = 1
        of_row = xp.cumsum(of_row, dtype=np.int32)
        sets = Sets(starts, of_row, radii) if len(lengths) > 1 else None
        eps = request.radius(float(radii.max()))
        return request.deliver(cluster(request.dataset(sets), eps, rules).labels)

    return request.run(work)
