"""When each cluster starts and ends."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpudbscan._backends import Array, to_host
from gpudbscan._backends.forks import imported

from ..reading import dask_inputs, inputs
from ..reading.labels import as_labels, compact
from ..reading.times import as_times, check_times_shape, ticks
from ..types import ColumnLike
from .table import Summary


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
