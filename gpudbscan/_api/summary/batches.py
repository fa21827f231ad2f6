"""The summaries of many sets. Where they can be joined, they are summarized as one table."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._metrics import depends_on_data

from ..reading import data_frames
from ..reading.labels import as_labels
from ..reading.sets import read_batch, read_each, read_groups
from ..request import deliver_like
from ..settings import Settings
from ..types import ColumnLike, MatrixLike
from .rows import summarize_rows
from .spans import with_spans
from .table import Summary, with_arrays


def _is_plain(X: Any) -> bool:
    return not data_frames.is_frame(X) and getattr(X, "dtype", object) != np.dtype(object)


def _in_one_numbering(labels: Array, set_of_row: Array) -> tuple[Array, int]:
    """Give each set a range of labels of its own. Also return the length of such a range."""
    if not len(labels):
        return labels, 1
    with _backends.device_of(labels):
        xp, span = _backends.namespace(labels), max(int(labels.max()) + 1, 1)
        if span * (int(set_of_row.max()) + 1) >= 2**63:
            raise ValueError(f"labels as large as {span - 1} cannot be told apart in so many sets")
        return xp.where(labels < 0, labels, deliver_like(labels, set_of_row) * span + labels), span


def summarize_groups(
    X: MatrixLike,
    labels: ColumnLike,
    weights: ColumnLike | None,
    groups: ColumnLike,
    times: ColumnLike | None,
    settings: Settings,
) -> Summary:
    """Return one summary, with a `group` for each cluster."""
    if depends_on_data(settings.metric, settings.params):
        raise ValueError(
            f"metric={settings.metric!r} differs from group to group; pass V or VI in "
            "metric_params, or a list of sets"
        )
    labels = as_labels(labels)
    found = read_groups(groups, len(labels))
    labels, span = _in_one_numbering(labels, found.of_row())
    whole = with_spans(summarize_rows(X, labels, weights, settings), labels, times)
    group = found.keys[_backends.to_host(whole.label) // span]
    return replace(whole, label=whole.label % span, group=group)


def summarize_sets(
    sets: Any, given: Sequence[ColumnLike], sample_weight: ColumnLike | None, settings: Settings
) -> list[Summary]:
    """Return a summary for each set."""
    points, weights, _ = read_batch(sets, sample_weight, None, settings)
    lengths, filled = points.lengths, np.flatnonzero(points.lengths)
    labels = read_each("labels", given, lengths.tolist(), lambda own, n: as_labels(own, count=n))

    def shares(numbers: np.ndarray) -> Array | None:
        return None if weights is None else weights.joined(numbers)

    # A table's columns have their own names, and like objects may be measured from an origin.
    plain = settings.metric == "latlon" or all(map(_is_plain, sets))
    joinable = plain and not depends_on_data(settings.metric, settings.params)
    if not joinable or len(set(points.kinds()[filled].tolist())) != 1:
        # An empty list has no columns of its own.
        empty = np.empty((0, points.joined(filled[:1]).shape[1] if len(filled) else 2))
        tables = (X if n or np.ndim(X) == 2 else empty for X, n in zip(sets, lengths, strict=True))
        return [
            summarize_rows(X, labels.joined(k), shares(k), settings)
            for X, k in zip(tables, np.arange(len(lengths))[:, None], strict=True)
        ]

    numbered, span = _in_one_numbering(labels.joined(filled), filled.repeat(lengths[filled]))
    whole = summarize_rows(points.joined(filled), numbered, shares(filled), settings)
    set_of_cluster = _backends.to_host(whole.label) // span
    starts = deliver_like(whole.label, (np.cumsum(lengths) - lengths)[set_of_cluster])
    whole = replace(whole, label=whole.label % span, representative=whole.representative - starts)
    ends = np.searchsorted(set_of_cluster, np.arange(len(lengths) + 1)).tolist()
    return [
        replace(with_arrays(whole, itemgetter(slice(start, stop))), _first=start)
        for start, stop in itertools.pairwise(ends)
    ]
