"""The summary of one table in memory: reading it, and choosing the way by its form."""

from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._metrics import depends_on_data
from gpudbscan._metrics.contract import is_large

from ..predict import fitted_options
from ..reading import data_frames, geography, inputs, mixed_columns
from ..reading.finite_rows import FiniteRows, patch_nulls
from ..reading.labels import as_labels
from ..reading.mixed_columns import Origin
from ..reading.weights import as_weights
from ..request import Request, deliver_like
from ..settings import Settings
from .dense import summarize_dense
from .sparse import summarize_sparse
from .table import Summary


def _names(X: Any) -> list[Any] | None:
    return data_frames.column_names(X) if data_frames.is_frame(X) else None


def summarize_rows(X: Any, labels: Any, weights: Any, settings: Settings) -> Summary:
    """Summarize one set of rows, in any form that a fit takes."""
    names = None if geography.has_geometry(X) else _names(X)
    labels, patched = as_labels(labels), None
    with _backends.device_of(labels):
        # `HDBSCAN` gives these labels to the rows that hold NaN, nulls or infinity.
        if may_have_holes := len(labels) and int(labels.min()) < -1:
            X, patched = patch_nulls(X, settings.metric)
    matrix, origin = inputs.read_points(X, settings, allow_empty=True)
    labels = as_labels(labels, count=matrix.shape[0])
    with _backends.device_of(inputs.stored_values(matrix)):
        finite = FiniteRows.of(matrix, patched) if may_have_holes else FiniteRows()
        if finite.kept is None:
            return _of_matrix(matrix, labels, weights, settings, names, origin)
        finite.require_noise(labels)
        weights = None if weights is None else finite.take(as_weights(weights, len(labels)))
        found = _of_matrix(
            finite.take(matrix), finite.take(labels), weights, settings, names, origin
        )
        return found.changed(representative=finite.kept.take(found.representative))


def _of_matrix(
    matrix: Any, labels: Array, weights: Any, settings: Settings, names: Any, origin: Origin
) -> Summary:
    """Summarize finite rows. Their columns have these names, and are measured from this origin."""
    if inputs.is_sparse(matrix):
        return summarize_sparse(matrix, labels, weights, settings)
    if settings.large_integers == "shift" and is_large(matrix):
        rows = _backends.to_host(matrix)
        if depends_on_data(settings.metric, settings.params):  # Estimate before the clusters move.
            estimated = fitted_options(Request(rows, settings.on("numpy")))
            settings = Settings(**estimated).on(settings.backend)
        offsets, origins = _from_own_origins(rows, _backends.to_host(labels))
        return summarize_dense(
            deliver_like(matrix, offsets), labels, weights, settings, names, origins
        )
    return summarize_dense(matrix, labels, weights, settings, names, origin)


def _from_own_origins(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return integers less the first row of their cluster, with 0 for noise, and those rows."""
    members = np.flatnonzero(labels >= 0)
    _, first, cluster = np.unique(labels[members], return_index=True, return_inverse=True)
    origins, offsets = rows[members[first]], np.zeros(rows.shape)
    offsets[members] = mixed_columns.difference(rows[members], origins[cluster])
    return offsets, origins
