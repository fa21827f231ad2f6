"""`summarize`: a table with an entry for each cluster. Here it reads its many forms of input."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, Unpack, overload

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array, to_host
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import depends_on_data
from gpudbscan.typing import ColumnLike, LabelsLike, MatrixLike, SearchOptions

from ..entry_point import entry_point
from ..reading import dask_inputs, data_frames, geography, inputs
from ..reading.finite_rows import FiniteRows, patch_nulls
from ..reading.labels import as_labels, compact, fitted_labels, metric_options, seen_by_model
from ..reading.sets import read_batch, read_each, read_groups
from ..reading.times import as_times, check_times_shape, ticks
from ..reading.transfer import as_weights
from ..request import deliver_like
from ..settings import SEARCH_OPTIONS, Settings, read_options
from .dense import describe, summarize_dense
from .parts import Chunks
from .sparse import summarize_sparse
from .table import Summary, with_arrays


@overload
def summarize(  # type: ignore[overload-overlap]
    X: Sequence[MatrixLike] | np.ndarray,
    labels_or_model: Sequence[np.ndarray],
    *,
    sample_weight: ColumnLike | None = None,
    times: ColumnLike | None = None,
    **options: Unpack[SearchOptions],
) -> list[Summary]: ...
@overload
def summarize(
    X: MatrixLike,
    labels_or_model: LabelsLike,
    *,
    sample_weight: ColumnLike | None = None,
    groups: ColumnLike | None = None,
    times: ColumnLike | None = None,
    **options: Unpack[SearchOptions],
) -> Summary: ...
@entry_point
def summarize(
    X: Any,
    labels_or_model: LabelsLike,
    *,
    sample_weight: ColumnLike | None = None,
    groups: ColumnLike | None = None,
    times: Any = None,
    **options: Unpack[SearchOptions],
) -> Summary | list[Summary]:
    """Describe each cluster by its size, centre, radius, box and most central row.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        The rows that were clustered. For a batch, the sets that `dbscan_batch` took.
    labels_or_model : array-like of shape (n_samples,), list of them, or fitted estimator
        Negative labels are noise. A model supplies the defaults of the metric and the box. If it
        is the last step of a pipeline, X goes through the earlier ones.
    sample_weight : float or array-like of shape (n_samples,), default=None
        A model does not keep the weights of its fit, so pass them again. For a batch, they are
        laid out like the sets. The centre of a cluster whose weights add up to 0 is its plain mean.
    groups : array-like of shape (n_samples,), default=None
        The set that each row is in, if `dbscan_batch` was given these. The summary then has a
        `group` for each cluster.
    times : array-like of shape (n_samples,), default=None
        Numbers, dates or durations, which give each cluster a `start` and an `end`. For a batch,
        they are laid out like the sets.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        "auto" works where X is. Sparse and Dask input is summarized on the host.

    Returns
    -------
    summary : Summary, or for a list of sets a list of them
        Its arrays `label`, `size`, `weight`, `center`, `radius`, `spread`, `low`, `high` and
        `representative` have an entry for each cluster, and lie where X does. pandas and Polars
        take it as a table, and `__geo_interface__` gives outlines to GeoPandas and Folium.

    Examples
    --------
    >>> from gpudbscan import summarize
    >>> table = summarize([[0, 0], [2, 0], [1, 0], [9, 9]], [0, 0, 0, -1])
    >>> table.size, table.center, table.radius, table.representative
    (array([3]), array([[1., 0.]]), array([1.]), array([2]))
    """
    unset = [name for name in ("metric", "boxsize") if options.get(name) is None]
    given = {name: value for name, value in options.items() if name not in unset}
    settings = read_options("summarize", metric_options(labels_or_model, given), SEARCH_OPTIONS)
    if settings.precomputed:
        raise ValueError(
            "a summary needs points, not their distances; pass them with their metric="
        )
    labels = fitted_labels(labels_or_model)
    X = seen_by_model(X, labels_or_model)
    if groups is not None:
        return _of_groups(X, labels, sample_weight, groups, times, settings)
    if not _is_batch(X, labels):
        return with_spans(_of_rows(X, labels, sample_weight, settings), labels, times)
    found = _of_sets(X, labels, sample_weight, settings)
    if times is not None and len(times) != len(found):
        raise ValueError(f"times has {len(times)} entries for {len(found)} sets")
    return found if times is None else list(map(with_spans, found, labels, times))


def _is_batch(X: object, labels: object) -> bool:
    """Tell whether the labels are laid out as those of `dbscan_batch`, with an array a set."""
    if len(getattr(X, "shape", ())) == 2:
        return False
    if isinstance(labels, list | tuple):
        return np.ndim(labels[0]) == 1 if labels else isinstance(X, list | tuple)
    return getattr(labels, "ndim", 1) == 2 and getattr(X, "ndim", 3) == 3


def _of_rows(
    X: MatrixLike, labels: ColumnLike, weights: ColumnLike | None, settings: Settings
) -> Summary:
    """Summarize one set of rows, in any form that a fit takes."""
    if dask_inputs.is_dask(X):
        return describe(Chunks(X, labels, weights, settings), list(getattr(X, "columns", ())))
    has_names = data_frames.is_frame(X) and not geography.has_geometry(X)
    names = data_frames.column_names(X) if has_names else ()
    labels, patched = as_labels(labels), None
    with _backends.device_of(labels):
        # `HDBSCAN` gives these labels to the rows that hold NaN, nulls or infinity.
        if may_have_holes := len(labels) and int(labels.min()) < -1:
            X, patched = patch_nulls(X, settings.metric)
    matrix, origin = inputs.read_points(X, settings, allow_empty=True)
    labels = as_labels(labels, count=matrix.shape[0])
    finite = FiniteRows.of(matrix, patched) if may_have_holes else FiniteRows()
    finite.require_noise(labels)
    weights = None if weights is None else finite.take(as_weights(weights, len(labels)))
    given = finite.take(matrix), finite.take(labels), weights, settings
    is_sparse = inputs.is_sparse(matrix)
    found = summarize_sparse(*given) if is_sparse else summarize_dense(*given, names, origin)
    rows = found.representative
    return replace(found, representative=rows if finite.kept is None else finite.kept.take(rows))


def _in_one_numbering(labels: Array, set_of_row: Array) -> tuple[Array, int]:
    """Give each set a range of labels of its own. Also return the length of such a range."""
    if not len(labels):
        return labels, 1
    with _backends.device_of(labels):
        xp, span = _backends.namespace(labels), max(int(labels.max()) + 1, 1)
        if span * (int(set_of_row.max()) + 1) >= 2**63:
            raise ValueError(f"labels as large as {span - 1} cannot be told apart in so many sets")
        return xp.where(labels < 0, labels, deliver_like(labels, set_of_row) * span + labels), span


def _of_groups(
    X: MatrixLike,
    labels: ColumnLike,
    weights: ColumnLike | None,
    groups: ColumnLike,
    times: ColumnLike | None,
    settings: Settings,
) -> Summary:
    """Return one summary, with a `group` for each cluster."""
    if dask_inputs.is_dask(X):
        raise ValueError("groups cannot be used with Dask input")
    if depends_on_data(settings.metric, settings.params):
        raise ValueError(
            f"metric={settings.metric!r} differs from group to group; pass V or VI in "
            "metric_params, or a list of sets"
        )
    labels = as_labels(labels)
    found = read_groups(groups, len(labels))
    labels, span = _in_one_numbering(labels, found.of_row())
    whole = with_spans(_of_rows(X, labels, weights, settings), labels, times)
    group = found.keys[_backends.to_host(whole.label) // span]
    return replace(whole, label=whole.label % span, group=group)


def _of_sets(
    sets: Any, given: Sequence[ColumnLike], sample_weight: ColumnLike | None, settings: Settings
) -> list[Summary]:
    """Return a summary for each set. Where they can be joined, they are summarized as one."""
    points, weights, _ = read_batch(sets, sample_weight, None, settings)
    lengths, filled = points.lengths, np.flatnonzero(points.lengths)
    labels = read_each("labels", given, lengths.tolist(), lambda own, n: as_labels(own, count=n))

    def shares(numbers: np.ndarray) -> Array | None:
        return None if weights is None else weights.joined(numbers)

    # A table's columns have their own names, and like objects may be measured from an origin.
    plain = settings.metric == "latlon" or not any(
        data_frames.is_frame(X) or getattr(X, "dtype", object) == np.dtype(object) for X in sets
    )
    joinable = plain and not depends_on_data(settings.metric, settings.params)
    if not joinable or len(set(points.kinds()[filled].tolist())) != 1:
        # An empty list has no columns of its own.
        empty = np.empty((0, points.joined(filled[:1]).shape[1] if len(filled) else 2))
        tables = (X if n or np.ndim(X) == 2 else empty for X, n in zip(sets, lengths, strict=True))
        return [
            _of_rows(X, labels.joined(k), shares(k), settings)
            for X, k in zip(tables, np.arange(len(lengths))[:, None], strict=True)
        ]

    numbered, span = _in_one_numbering(labels.joined(filled), filled.repeat(lengths[filled]))
    whole = _of_rows(points.joined(filled), numbered, shares(filled), settings)
    set_of_cluster = _backends.to_host(whole.label) // span
    starts = deliver_like(whole.label, (np.cumsum(lengths) - lengths)[set_of_cluster])
    whole = replace(whole, label=whole.label % span, representative=whole.representative - starts)
    ends = np.searchsorted(set_of_cluster, np.arange(len(lengths) + 1)).tolist()
    return [
        replace(with_arrays(whole, itemgetter(slice(start, stop))), _first=start)
        for start, stop in itertools.pairwise(ends)
    ]


def with_spans(summary: Summary, labels: ColumnLike, times: ColumnLike | None) -> Summary:
    """Add `start` and `end` to the summary of these labels, if there are times."""
    if times is None:
        return summary
    if dask_inputs.is_dask(times):
        labels, times = _ends_in_chunks(labels, times)
    labels = to_host(as_labels(labels))
    first, last = _end_rows(labels, to_host(as_times(times, len(labels))))
    return replace(summary, start=_taken(times, first), end=_taken(times, last))


def _end_rows(labels: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return two lines: for each cluster a row with its earliest time, and one with its latest."""
    rows, (numbers, places) = np.flatnonzero(labels >= 0), compact(labels)
    cluster, values = places[rows], ticks(times)[rows]
    ends, found = np.empty(len(numbers), values.dtype), np.full((2, len(numbers)), -1)
    ends[cluster] = values
    for extreme, line in zip((np.minimum, np.maximum), found, strict=True):
        extreme.at(ends, cluster, values)
        reached = values == ends[cluster]
        line[cluster[reached]] = rows[reached]
    return found[:, found[0] >= 0]


def _taken(times: Any, rows: np.ndarray) -> Array:
    """Return some times in their own type. NumPy lacks the time zones of the other libraries."""
    if hasattr(times, "factorize") and not isinstance(times.dtype, np.dtype):  # pandas
        return imported("pandas").Index(times).take(rows)
    if hasattr(times, "to_pylist"):  # Arrow
        return times.take(rows)
    return (times if hasattr(times, "to_arrow") else inputs.as_array(times, "times"))[rows]


def _ends_in_chunk(labels: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = _end_rows(as_labels(labels), as_times(times, len(times))).ravel()
    return labels[rows], times[rows]


def _ends_in_chunks(given: ColumnLike, times: Any) -> tuple[np.ndarray, ColumnLike]:
    """Return the labels and times of only the rows at which a cluster starts or ends in a chunk."""
    dask, labels = imported("dask"), dask_inputs.as_array(given, as_labels)
    values = dask_inputs.as_array(times, lambda partition: as_times(partition, len(partition)))
    check_times_shape(values.shape, len(labels))
    rows = tuple(filter(None, values.chunks[0]))
    blocks = (dask_inputs.row_blocks(column, rows, len(rows)) for column in (labels, values))
    found = dask.compute(*map(dask.delayed(_ends_in_chunk), *blocks))
    own, ends = map(np.concatenate, zip(*found, strict=True))
    if zone := getattr(times.dtype, "tz", None):
        return own, imported("pandas").DatetimeIndex(ends, tz="UTC").tz_convert(zone)
    return own, ends
