"""Many independent point sets in one call."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, Unpack, overload

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan import cluster
from gpudbscan._backends import Array
from gpudbscan._metrics import depends_on_data
from gpudbscan._search import Sets
from gpudbscan.typing import ColumnLike, DBSCANOptions, MatrixLike, Radius

from .entry_point import entry_point
from .fit import check_radii
from .reading import inputs
from .reading.sets import BatchInput, in_set, read_batch, read_groups, set_of_row
from .reading.times import check_presence, time_values
from .reading.transfer import as_weights
from .request import Request, deliver_like
from .settings import ALL_OPTIONS, Settings, check_count, read_options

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
    if groups is None:
        batch = read_batch(sets, sample_weight, times, settings)
        return _Fits(batch, eps, min_samples, settings).by_set()
    if settings.precomputed:
        raise ValueError('groups cannot be used with metric="precomputed"; pass a list of matrices')
    X, _ = inputs.read_points(sets, settings)
    values, count = inputs.stored_values(X), X.shape[0]
    found = read_groups(groups, count)
    weights = None if sample_weight is None else as_weights(sample_weight, count)
    points, beside = found.stacked(X), (weights, time_values(times, settings, count))
    batch = BatchInput(points, *(None if each is None else found.stacked(each) for each in beside))
    fits = _Fits(batch, _in_order_of(found.keys, eps), min_samples, settings, found.keys)
    rows = deliver_like(values, found.order)
    labels = _backends.namespace(values).empty(count, np.intp)
    for part in fits.parts():
        labels[rows[points.rows(part)]] = fits.labels(part)
    return labels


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


class _Fits:
    """The fits of a batch. A *part* is the ascending numbers of some sets that share a search."""

    def __init__(
        self, batch: BatchInput, eps: object, min_samples: int, settings: Settings, keys: Any = None
    ) -> None:
        """Sets that are groups have `keys`, by which an error names them."""
        self.batch, self.min_samples, self.settings, self.keys = batch, min_samples, settings, keys
        self.lengths, count = batch.points.lengths, len(batch.points.lengths)
        if np.isscalar(eps) or eps is None:
            self.radii = np.full(count, settings.read_eps(eps))
        else:
            self.radii = check_radii(eps, "eps", settings)
        if len(self.radii) != count:
            raise ValueError(f"eps has {len(self.radii)} radii for {count} sets")

    def by_set(self) -> list[Array]:
        results = [np.empty(0, np.intp)] * len(self.lengths)
        for empty in np.argwhere(self.lengths == 0):
            xp = _backends.namespace(self.batch.points.joined(empty))
            results[empty[0]] = xp.empty(0, np.intp)
        for part in self.parts():
            labels, start = self.labels(part), 0
            for number, length in zip(part.tolist(), self.lengths[part].tolist(), strict=True):
                results[number], start = labels[start : start + length], start + length
        return results

    def parts(self) -> Iterator[np.ndarray]:
        """Sort the sets that have rows into parts of one kind, whose radii are of one scale."""
        settings, filled = self.settings, np.flatnonzero(self.lengths)
        if not len(filled):
            return
        joinable = settings.tuned and not depends_on_data(settings.metric, settings.params)
        kinds = self.batch.kinds()[filled] if joinable else filled  # Else each is its own kind.
        orders = _EPS_ORDERS if settings.boxsize is None else _PERIODIC_EPS_ORDERS
        scales = (np.log2(self.radii.max()) - np.log2(self.radii[filled])) // orders
        order = np.lexsort((scales, kinds))
        changes = (np.diff(kinds[order]) != 0) | (np.diff(scales[order]) != 0)
        for alike in np.split(filled[order], np.flatnonzero(changes) + 1):
            yield from self._cut(alike)

    def _cut(self, alike: np.ndarray) -> Iterator[np.ndarray]:
        """Cut alike sets into runs that one search has the memory for."""
        first, lengths = self.batch.points.joined(alike[:1]), self.lengths[alike]
        backend = Request(first, self.settings).backend
        row_bytes = _BYTES_PER_ROW + _BYTES_PER_VALUE * first.shape[1]
        room = min(backend.budget // row_bytes, inputs.MOST_ROWS)
        # A set that is quicker to search alone counts as filling a part.
        lengths = np.where(lengths < backend.thresholds.fewest_rows_alone, lengths, room + 1)
        rows_before, start = np.concatenate([[0], np.cumsum(lengths)]), 0
        while start < len(alike):
            fitting = int(np.searchsorted(rows_before, rows_before[start] + room, "right")) - 1
            stop = min(max(fitting, start + 1), start + _MOST_SETS)
            yield alike[start:stop]
            start = stop

    def labels(self, part: np.ndarray) -> Array:
        """Return the labels of a part, set after set."""
        try:
            X, weights, times = (None if sets is None else sets.joined(part) for sets in self.batch)
            request = Request(X, self.settings, times=times)
            return request.run(lambda: self._cluster(request, part, weights))
        except ValueError as error:
            if len(part) == 1 and self.keys is not None:
                raise ValueError(f"among the rows of group {self.keys[part[0]]}: {error}") from None
            if len(part) == 1:
                raise in_set(part[0], error) from None
            for half in np.array_split(part, 2):  # Halve it until the set to blame is alone.
                self.labels(half)
            raise

    def _cluster(self, request: Request, part: np.ndarray, weights: Array | None) -> Array:
        xp, lengths, radii = request.backend.xp, self.lengths[part], self.radii[part]
        rules = request.rules(self.min_samples, weights, allow_all_zero=True)
        starts = xp.asarray(np.cumsum(lengths) - lengths)
        sets = Sets(starts, set_of_row(starts, request.count), radii) if len(part) > 1 else None
        found = cluster(request.dataset(sets), request.radius(float(radii.max())), rules)
        return request.deliver(found.labels)
