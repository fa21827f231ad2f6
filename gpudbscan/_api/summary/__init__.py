"""`summarize`: a table with an entry for each cluster."""

import itertools
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._metrics import depends_on_data
from gpudbscan._metrics.contract import is_large

from .. import dask_inputs, data_frames, geography, inputs, mixed_columns
from ..finite_rows import FiniteRows, patch_nulls
from ..groups import read_groups
from ..labels import as_labels, fitted_labels, metric_options
from ..mixed_columns import Origin
from ..request import deliver_like
from ..settings import Settings
from .chunks import summarize_chunks
from .dense import summarize_dense
from .sparse import summarize_sparse
from .table import Summary


def summarize(
    X: Any,
    labels_or_model: Any,
    *,
    metric: Any = None,
    boxsize: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    **options: Any,
) -> Any:
    """Describe each cluster by its size, centre, radius, box and most central row.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
        The rows that were clustered. For a batch, the sets that `dbscan_batch` took.
    labels_or_model : array-like of shape (n_samples,), list of them, or fitted estimator
        Negative labels are noise. A model supplies its own metric and box.
    metric, boxsize, **options
        As for `DBSCAN`. Without a model, the default metric is Euclidean.
    sample_weight : default=None
        As for the fit. The centre of a cluster whose weights add up to 0 is its plain mean.
    groups : array-like of shape (n_samples,), default=None
        As for `dbscan_batch`. The summary then has a `group` for each cluster.

    Returns
    -------
    summary : Summary, or for a list of sets a list of them
        Its arrays `label`, `size`, `weight`, `center`, `radius`, `low`, `high` and
        `representative` have an entry for each cluster, and lie where X does. `to_dict()` suits
        pandas and Polars, and `__geo_interface__` gives outlines to GeoPandas and Folium.

    Examples
    --------
    >>> from gpudbscan import summarize
    >>> table = summarize([[0, 0], [2, 0], [1, 0], [9, 9]], [0, 0, 0, -1])
    >>> table.size, table.center, table.radius, table.representative
    (array([3]), array([[1., 0.]]), array([1.]), array([2]))
    """
    given = {"metric": metric, "boxsize": boxsize}
    options |= {name: value for name, value in given.items() if value is not None}
    settings = Settings(**metric_options(labels_or_model, options))
    if settings.metric == "precomputed":
        raise ValueError(
            "a summary needs points, not their distances; pass them with their metric="
        )
    labels = fitted_labels(labels_or_model)
    if dask_inputs.is_dask(X):
        if groups is not None:
            raise ValueError("groups cannot be used with Dask input")
        return summarize_chunks(X, labels, sample_weight, settings)
    if groups is not None:
        return _by_groups(X, labels, sample_weight, groups, settings)
    if (getattr(labels, "ndim", 1) == 2 and getattr(X, "ndim", 3) == 3) or _is_list_of_arrays(
        labels
    ):
        return _of_sets(X, labels, sample_weight, settings)
    return _of_table(X, labels, sample_weight, settings)


def _is_list_of_arrays(labels: Any) -> bool:
    return isinstance(labels, list | tuple) and (not labels or np.ndim(labels[0]) == 1)


def _names(X: Any) -> list[Any] | None:
    return data_frames.column_names(X) if data_frames.is_frame(X) else None


def _of_table(X: Any, labels: Any, weights: Any, settings: Settings) -> Summary:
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
        weights = None if weights is None else finite.take(inputs.as_weights(weights, len(labels)))
        found = _of_matrix(
            finite.take(matrix), finite.take(labels), weights, settings, names, origin
        )
        return found.changed(representative=finite.kept.take(found.representative))


def _of_matrix(
    matrix: Any, labels: Array, weights: Any, settings: Settings, names: Any, origin: Origin
) -> Summary:
    if inputs.is_sparse(matrix):
        return summarize_sparse(matrix, labels, weights, settings)
    if settings.large_integers == "shift" and is_large(matrix):
        # Seen from one clustered row, the others are small enough for float64.
        rows = _backends.to_host(matrix)
        origin = rows[int(_backends.to_host(labels).argmax())].tolist()
        matrix = deliver_like(matrix, mixed_columns.measured_from(list(rows.T), origin))
    return summarize_dense(matrix, labels, weights, settings, names, origin)


def _in_one_numbering(labels: Array, set_of_row: np.ndarray) -> tuple[Array, int]:
    """Give each set a range of labels of its own. Also return the length of such a range."""
    with _backends.device_of(labels):
        xp, span = _backends.namespace(labels), max(int(labels.max()) + 1, 1)
        if span * (int(set_of_row.max()) + 1) >= 2**63:
            raise ValueError(f"labels as large as {span - 1} cannot be told apart in so many sets")
        return xp.where(labels < 0, -1, xp.asarray(set_of_row) * span + labels), span


def _by_groups(X: Any, labels: Any, weights: Any, groups: Any, settings: Settings) -> Summary:
    if depends_on_data(settings.metric, settings.params):
        raise ValueError(
            f"metric={settings.metric!r} differs from group to group; pass V or VI in "
            "metric_params, or a list of sets"
        )
    labels = as_labels(labels)
    found = read_groups(groups, len(labels))
    labels, span = _in_one_numbering(labels, found.of_row())
    whole = _of_table(X, labels, weights, settings)
    with _backends.device_of(whole.label):
        group = found.keys[_backends.to_host(whole.label) // span]
        return whole.changed(label=whole.label % span, group=group)


def _of_sets(sets: Any, labels: Any, sample_weight: Any, settings: Settings) -> list[Summary]:
    if len(sets) != len(labels):
        raise ValueError(f"labels has {len(labels)} entries for {len(sets)} sets")
    arrays = [inputs.one_set(points, number, settings) for number, points in enumerate(sets)]
    lengths = [array.shape[0] for array in arrays]
    labels = [
        as_labels(own, f"labels of set {number}", length)
        for number, (own, length) in enumerate(zip(labels, lengths, strict=True))
    ]
    weights = inputs.weights_by_set(sample_weight, lengths)
    filled = [array for array in arrays if array.shape[0]]
    forms = {(type(array), array.dtype, array.shape[1]) for array in filled}
    # The columns of a frame may have been measured from an origin of its own.
    shifted = settings.large_integers == "shift" and any(map(data_frames.is_frame, sets))
    alone = shifted or depends_on_data(settings.metric, settings.params)
    if len(forms) != 1 or inputs.is_sparse(filled[0]) or alone:
        each = zip(sets, arrays, labels, weights or [None] * len(sets), strict=True)
        empty = np.empty((0, filled[0].shape[1] if filled else 2))
        return [
            _of_table(X if rows.shape[0] else empty, own, shares, settings)
            for X, rows, own, shares in each
        ]

    set_of_row = np.repeat(np.arange(len(sets)), lengths)
    numbered, span = _in_one_numbering(inputs.joined(labels), set_of_row)
    whole = _of_table(inputs.joined(filled), numbered, weights and inputs.joined(weights), settings)
    with _backends.device_of(whole.label):
        set_of_cluster = _backends.to_host(whole.label) // span
        starts = deliver_like(whole.label, (np.cumsum(lengths) - lengths)[set_of_cluster])
        whole = whole.changed(
            label=whole.label % span, representative=whole.representative - starts
        )
    ends = np.searchsorted(set_of_cluster, np.arange(len(sets) + 1)).tolist()
    return [whole.part(start, stop) for start, stop in itertools.pairwise(ends)]
