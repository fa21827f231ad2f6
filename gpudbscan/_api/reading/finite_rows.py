"""Setting aside the rows that hold NaN or infinity, which `HDBSCAN` labels and does not refuse."""

from typing import Any, NamedTuple

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy import SpanningTree
from gpudbscan._backends import Array, Matrix
from gpudbscan._backends.forks import imported
from gpudbscan.typing import MatrixLike

from ..request import deliver_like
from ..settings import Settings
from . import data_frames, geography, inputs
from .mixed_columns import Origin

#: The labels of such rows, as in scikit-learn.
INFINITE, MISSING = -2, -3


def patch_nulls(X: Any, metric: object) -> tuple[MatrixLike, np.ndarray | None]:
    """Copy a complete row of a table over each row with a null. Also return the numbers of those.

    Nulls cannot simply become NaN: a column of large integers would be rounded.
    """
    if geography.has_geometry(X):
        return X, None
    table = geography.coordinates(X) if metric == "latlon" else X
    if not data_frames.is_frame(table) or data_frames.repeats_a_name(table):
        return X, None
    frame = imported("narwhals.stable.v2").from_native(table, eager_only=True, pass_through=True)
    columns = [] if frame is table else frame.iter_columns()
    holes = np.any([each.is_null().to_numpy() for each in columns if each.null_count()], axis=0)
    if not holes.any() or metric == "precomputed":
        return X, None
    if holes.all():  # There is no row to copy.
        return np.full(table.shape, np.nan), None
    rows = np.where(holes, holes.argmin(), np.arange(len(holes)))
    return frame[rows].to_native(), np.flatnonzero(holes)


def _are_finite(values: Array) -> bool:
    """A finite sum proves it in one pass, for which CuPy compiles nothing."""
    if values.dtype.kind != "f" or not values.size:
        return True
    with np.errstate(all="ignore"):  # The sum of finite values may still overflow.
        if np.isfinite(float(values.sum())):
            return True
    return bool(_backends.namespace(values).isfinite(values).all())


class FiniteRows(NamedTuple):
    """Which rows of a matrix are finite. The arrays are where it lives, or None if all are."""

    #: The numbers of the finite rows.
    kept: Array | None = None
    #: For every row: 0, `INFINITE` or `MISSING`.
    kinds: Array | None = None

    @classmethod
    def of(cls, X: Matrix, patched: np.ndarray | None) -> "FiniteRows":
        """Find them in a matrix. The rows that `patch_nulls` replaced are missing."""
        values = inputs.stored_values(X)
        xp = _backends.namespace(values)
        if patched is None and _are_finite(values):
            return cls()
        kinds = xp.zeros(X.shape[0], np.int8)
        for kind, test in ((INFINITE, xp.isinf), (MISSING, xp.isnan)):
            if inputs.is_sparse(X):
                entries = xp.flatnonzero(test(values))
                kinds[xp.searchsorted(X.indptr, entries, side="right") - 1] = kind
            else:
                kinds[test(values).any(axis=1)] = kind
        if patched is not None:
            kinds[patched] = MISSING
        return cls(xp.flatnonzero(kinds == 0), kinds)

    def require_noise(self, labels: Array) -> None:
        """Refuse labels that put any of the other rows in a cluster."""
        if self.kept is not None:
            clustered = (_backends.to_host(self.kinds) != 0) & (_backends.to_host(labels) >= 0)
            if clustered.any():
                raise ValueError(
                    f"Input X contains NaN, a null or infinity in row {clustered.argmax()}, "
                    "which is not labelled as noise"
                )

    def take(self, rows: Any) -> Any:
        """Return the part of a matrix, or of an array by row, that belongs to the finite rows."""
        if self.kept is None:
            return rows
        return rows[deliver_like(inputs.stored_values(rows), self.kept)]

    def spread(self, values: Array, infinite: float = INFINITE, missing: float = MISSING) -> Array:
        """Extend values of the finite rows to all rows."""
        if self.kept is None:
            return values
        xp = _backends.namespace(self.kept)
        result = xp.where(self.kinds == MISSING, missing, infinite).astype(values.dtype)
        result[self.kept] = values
        return result

    def spread_tree(self, tree: SpanningTree) -> SpanningTree:
        """Extend a tree of the finite rows to all rows, joining the others at infinity."""
        if self.kept is None:
            return tree
        xp = _backends.namespace(self.kept)
        others = xp.flatnonzero(self.kinds)
        links = xp.stack([others, xp.zeros_like(others) + self.kept[0]], axis=1)
        return SpanningTree(
            xp.concatenate([self.kept.take(tree.edges), links]).astype(np.int32),
            xp.concatenate([tree.weights, xp.full(len(others), np.inf)]),
            self.spread(tree.core_distances, np.inf, np.inf),
        )


def read_with_holes(X: object, settings: Settings) -> tuple[Matrix, Origin, FiniteRows]:
    """Read X like `inputs.read_points`, but allow nulls, and say which rows are finite."""
    table, patched = patch_nulls(X, settings.metric)
    matrix, origin = inputs.read_points(table, settings)
    if settings.precomputed:  # There infinity means far, and NaN is an error.
        return matrix, origin, FiniteRows()
    return matrix, origin, FiniteRows.of(matrix, patched)
