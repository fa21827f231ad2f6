"""The summary of one table in memory: reading it, and choosing the way by its form."""

from dataclasses import replace

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array, Matrix
from gpudbscan._metrics import depends_on_data
from gpudbscan._metrics.contract import is_large

from ..predict import fitted_options
from ..reading import data_frames, geography, inputs
from ..reading.finite_rows import FiniteRows, patch_nulls
from ..reading.labels import as_labels
from ..reading.mixed_columns import Origin
from ..reading.weights import as_weights
from ..request import Request, deliver_like
from ..settings import Settings
from ..types import ColumnLike, MatrixLike
from .dense import describe
from .parts import Origins, Part
from .sparse import summarize_sparse
from .table import Summary, with_arrays
from .walls import walls_of


def summarize_rows(
    X: MatrixLike, labels: ColumnLike, weights: ColumnLike | None, settings: Settings
) -> Summary:
    """Summarize one set of rows, in any form that a fit takes."""
    has_names = data_frames.is_frame(X) and not geography.has_geometry(X)
    names = data_frames.column_names(X) if has_names else None
    labels, patched = as_labels(labels), None
    with _backends.device_of(labels):
        # `HDBSCAN` gives these labels to the rows that hold NaN, nulls or infinity.
        if may_have_holes := len(labels) and int(labels.min()) < -1:
            X, patched = patch_nulls(X, settings.metric)
    matrix, origin = inputs.read_points(X, settings, allow_empty=True)
    labels = as_labels(labels, count=matrix.shape[0])
    finite = FiniteRows.of(matrix, patched) if may_have_holes else FiniteRows()
    if finite.kept is None:
        return _of_matrix(matrix, labels, weights, settings, names, origin)
    finite.require_noise(labels)
    weights = None if weights is None else finite.take(as_weights(weights, len(labels)))
    found = _of_matrix(finite.take(matrix), finite.take(labels), weights, settings, names, origin)
    return replace(found, representative=finite.kept.take(found.representative))


def _of_matrix(
    X: Matrix,
    labels: Array,
    weights: ColumnLike | None,
    settings: Settings,
    names: list[object] | None,
    origin: Origin,
) -> Summary:
    """Summarize finite rows. Their columns have these names, and are measured from this origin."""
    if inputs.is_sparse(X):
        return summarize_sparse(X, labels, weights, settings)
    start = None if origin is None else np.array(origin, np.float64)
    if not len(X):  # One row of noise gives the right shapes and names.
        X, labels, weights = deliver_like(X, np.zeros((1, X.shape[1]))), np.full(1, -1), None
        on_sphere = walls_of(settings, X.shape[1]).sphere_radius
        settings = Settings(settings.metric if on_sphere else "euclidean")
    if settings.large_integers == "shift" and is_large(X):
        on_host = _backends.to_host(X), _backends.to_host(labels)
        if depends_on_data(settings.metric, settings.params):  # Estimate before the clusters move.
            estimated = fitted_options(Request(on_host[0], settings.on("numpy")))
            settings = Settings(**estimated).on(settings.backend)
        origins = Origins.of(*on_host)
        X, start = deliver_like(X, origins.offsets(*on_host)), origins.row.astype(np.float64)
    if settings.backend == "auto" and not _backends.on_device(X):
        settings = settings.on("numpy")  # Two passes take less time than sending rows to a GPU.
    request = Request(X, settings, dtype=np.float32 if X.dtype == np.float32 else np.float64)

    def work() -> Summary:
        part = Part(request, labels, weights)
        return describe(part, part.weigh(), names, start)

    return with_arrays(request.run(work), request.deliver)
