"""`summarize`: a table with an entry for each cluster."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

import numpy as np

from ..entry_point import entry_point
from ..reading import dask_inputs
from ..reading.labels import fitted_labels, metric_options, seen_by_model
from ..settings import SEARCH_OPTIONS, read_options
from ..types import ColumnLike, LabelsLike, MatrixLike, SearchOptions
from .batches import summarize_groups, summarize_sets
from .chunks import summarize_chunks
from .rows import summarize_rows
from .spans import with_spans
from .table import Summary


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
    if dask_inputs.is_dask(X):
        if groups is not None:
            raise ValueError("groups cannot be used with Dask input")
        return with_spans(summarize_chunks(X, labels, sample_weight, settings), labels, times)
    if groups is not None:
        return summarize_groups(X, labels, sample_weight, groups, times, settings)
    if not _is_batch(X, labels):
        return with_spans(summarize_rows(X, labels, sample_weight, settings), labels, times)
    found = summarize_sets(X, labels, sample_weight, settings)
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
