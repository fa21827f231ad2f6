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

from ..reading import data_frames, inputs
from ..reading.groups import read_groups
from ..reading.labels import as_labels
from ..reading.sets import joined, one_set, weights_by_set
from ..request import deliver_like
from ..settings import Settings
from ..types import ColumnLike, MatrixLike
from .rows import summarize_rows
from .spans import with_spans
from .table import Summary, with_arrays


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


def spans_of_sets(found: list[Summary], labels: Sequence[ColumnLike], times: Any) -> list[Summary]:
    if len(times) != len(found):
        raise ValueError(f"times has {len(times)} entries for {len(found)} sets")
    return list(map(with_spans, found, labels, times))


def summarize_sets(
    sets: Any, given: Sequence[ColumnLike], sample_weight: ColumnLike | None, settings: Settings
) -> list[Summary]:
    """Return a summary for each set."""
    if len(sets) != len(given):
        raise ValueError(f"labels has {len(given)} entries for {len(sets)} sets")
    arrays = [one_set(points, number, settings) for number, points in enumerate(sets)]
    lengths = [array.shape[0] for array in arrays]
    labels = [
        as_labels(own, f"labels of set {number}", length)
        for number, (own, length) in enumerate(zip(given, lengths, strict=True))
    ]
    weights = weights_by_set(sample_weight, lengths)
    filled = [array for array in arrays if array.shape[0]]
    forms = {(type(array), array.dtype, array.shape[1]) for array in filled}
    # The columns of a frame have their own names, and may have been measured from an origin.
    named = settings.metric != "latlon" and any(map(data_frames.is_frame, sets))
    alone = named or depends_on_data(settings.metric, settings.params)
    if len(forms) != 1 or inputs.is_sparse(filled[0]) or alone:
        unweighted: list[Array | None] = [None] * len(sets)
        each = zip(sets, labels, weights or unweighted, strict=True)
        # An empty list has no columns of its own.
        empty = np.empty((0, filled[0].shape[1] if filled else 2))
        return [
            summarize_rows(X if len(own) or np.ndim(X) == 2 else empty, own, shares, settings)
            for X, own, shares in each
        ]

    set_of_row = np.repeat(np.arange(len(sets)), lengths)
    numbered, span = _in_one_numbering(joined(labels), set_of_row)
    whole = summarize_rows(joined(filled), numbered, weights and joined(weights), settings)
    set_of_cluster = _backends.to_host(whole.label) // span
    starts = deliver_like(whole.label, (np.cumsum(lengths) - lengths)[set_of_cluster])
    whole = replace(whole, label=whole.label % span, representative=whole.representative - starts)
    ends = np.searchsorted(set_of_cluster, np.arange(len(sets) + 1)).tolist()
    return [
        replace(with_arrays(whole, itemgetter(slice(start, stop))), _first=start)
        for start, stop in itertools.pairwise(ends)
    ]
