"""Small operations on dense and sparse matrices."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._api.reading import inputs, transfer
from gpudbscan._backends import Array, Backend
from gpudbscan.typing import BackendName

#: Dense rows on either backend, or sparse ones on the host.
Rows: TypeAlias = Array | sparse.csr_array


class Sample(NamedTuple):
    """Some of the rows, on the host: their numbers, and a dense or sparse matrix of them."""

    rows: np.ndarray
    points: Rows

    def part(self, random: np.random.RandomState, most: int) -> "Sample":
        """Return at most so many of the rows, in random order."""
        chosen = random.permutation(len(self.rows))[:most]
        return Sample(self.rows[chosen], self.points[chosen])


def finite_floats(X: object, keep_device: bool = False) -> Rows:
    """Read X as float32 or float64, on the host unless it is dense and may stay on its GPU."""
    rows = inputs.read_matrix(X, "round")[0]
    if inputs.is_sparse(rows) or not keep_device:
        rows = _backends.to_host(rows)
    rows = rows.astype(np.float32 if rows.dtype == np.float32 else np.float64, copy=False)
    values = inputs.stored_values(rows)
    backend = _backends.backend_of(values)
    transfer.require_finite(backend, backend.xp.ascontiguousarray(values), "X")
    return rows


def in_columns(X: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Select ascending columns of a sparse matrix, at a cost that ignores its width."""
    if X.shape[1] <= X.nnz:  # A table of all columns is quicker than a search, and not too large.
        table = np.full(X.shape[1], -1)
        table[columns] = np.arange(len(columns))
        position = table[X.indices]
        kept = position >= 0
    else:
        position = np.searchsorted(columns, X.indices)
        kept = np.append(columns, -1)[position] == X.indices
    kept &= X.data != 0
    starts = np.append(0, np.cumsum(kept))[X.indptr]
    index = sparse.get_index_dtype(maxval=starts[-1])  # k-means refuses 64-bit indices.
    parts = X.data[kept], position[kept].astype(index), starts.astype(index)
    return sparse.csr_array(parts, shape=(X.shape[0], len(columns)))


def column_uses(X: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns in use, and how many rows use each."""
    return np.unique(X.indices[X.data != 0], return_counts=True)


def shared_columns(X: sparse.csr_array) -> np.ndarray:
    """Return the columns that more than one row uses."""
    columns, uses = column_uses(X)
    return columns[uses > 1]


def squared_lengths(X: Rows) -> Array:
    if inputs.is_sparse(X):
        return sparse.csr_array(X).multiply(X).sum(axis=1)
    return _backends.namespace(X).einsum("ij,ij->i", X, X)


def unit_rows(X: Array) -> Array:
    """Scale the rows of a dense array to length 1, where it lives. Rows of zeros stay."""
    lengths = squared_lengths(X) ** 0.5
    return X / (lengths + (lengths == 0))[:, None]


def by_chunks(
    backend: Backend,
    function: Callable[[slice], Array],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    row_bytes: int,
) -> Array:
    """Fill a new array with a function's result for each slice of rows, on all of the workers.

    `row_bytes` is the scratch memory that the function needs for one row.
    """
    if len(chunks := backend.chunks(shape[0], row_bytes)) == 1:
        return function(chunks[0]).astype(dtype, copy=False)
    result = backend.xp.empty(shape, dtype)

    def fill(rows: slice) -> None:
        result[rows] = function(rows)

    backend.each(fill, chunks)
    return result


def membership(labels: np.ndarray, count: int, dtype: DTypeLike = np.float64) -> sparse.csr_array:
    """Return the matrix whose product with X sums the rows of each of `count` labels."""
    size = len(labels)
    parts = np.ones(size, dtype), labels, np.arange(size + 1)
    return sparse.csc_array(parts, shape=(count, size)).tocsr()


def backend_for(name: BackendName, X: Rows) -> Backend:
    """Open the backend of that name for array work on X. Sparse rows stay on the host."""
    name = "numpy" if sparse.issparse(X) else name
    return _backends.choose(name, inputs.stored_values(X), None, None)
