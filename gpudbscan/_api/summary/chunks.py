"""The summary of a Dask array. Each chunk is a part, and only tables of clusters leave a task."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends.forks import imported

from ..reading import dask_inputs
from ..reading.labels import as_labels
from ..request import Request
from ..settings import Settings
from .dense import describe
from .outlines import Outlines
from .parts import Part, space_of
from .table import Summary

#: One task merges the answers of this many others.
_FAN_IN = 8


def _answer(
    question: Callable[..., Any], settings: Settings, start: int, block: Any, *given: Any
) -> Any:
    """The task that puts one question to one chunk, whose first row is `start`."""
    points, labels, weights = block
    request = Request(dask_inputs.dense_block(points), settings, dtype=np.float64)
    with dask_inputs.naming_block(start):
        return question(Part(request, as_labels(labels), weights, start), *given)


def summarize_chunks(X: Any, labels: Any, sample_weight: Any, settings: Settings) -> Summary:
    """Summarize a Dask array or frame. The labels and weights may be Dask's or in memory."""
    dask, names = imported("dask"), list(getattr(X, "columns", ())) or None
    dask_inputs.check_metric(settings)
    if settings.backend == "cupy":
        raise ValueError('Dask input is summarized on the host, not with backend="cupy"')
    settings = settings.on("numpy", n_jobs=settings.n_jobs or 1)
    X, labels = dask_inputs.as_points(X, settings), dask_inputs.as_array(labels, as_labels)
    if labels.shape != X.shape[:1]:
        raise ValueError(f"labels has shape {labels.shape}, but X has {len(X):,} rows")
    weights = dask_inputs.as_weights(sample_weight, len(X))
    rows = tuple(filter(None, X.chunks[0]))
    columns = (dask_inputs.row_blocks(values, rows, len(rows)) for values in (X, labels, weights))
    blocks, starts = list(zip(*columns, strict=True)), np.cumsum([0, *rows[:-1]]).tolist()

    def ask(question: Callable[..., Any], merge: Callable[..., Any], *given: Any) -> Any:
        shared = [dask.delayed(value, traverse=False) for value in given]
        answers = [
            dask.delayed(_answer, pure=False)(question, settings, start, block, *shared)
            for start, block in zip(starts, blocks, strict=True)
        ]
        while len(answers) > 1:
            runs = (answers[at : at + _FAN_IN] for at in range(0, len(answers), _FAN_IN))
            answers = [dask.delayed(merge, pure=False)(*run) for run in runs]
        return answers[0].compute()

    signed = weights is not None and bool((weights < 0).any())
    host = _backends.NumpyBackend(settings.n_jobs, None)
    found = describe(ask, host, settings, X.shape[1], signed, names)
    if X.shape[1] != 2:
        return found
    parts = [block[:2] for block in blocks]
    return found.changed(outlines=Outlines(parts, found, space_of(settings, 2), None))
