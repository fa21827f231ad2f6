"""Small operations on host matrices that both stages use."""

from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._api import data_frames, inputs


def on_host(X: Any) -> Any:
    """Return X on the host, where scikit-learn runs. A table's large integers are rounded."""
    X = inputs.plain_tensor(X)
    if data_frames.is_frame(X) or getattr(getattr(X, "dtype", None), "kind", None) in ("M", "m"):
        return inputs.read_matrix(X, "round")[0]
    return X.get() if _backends.is_device_sparse(X) else _backends.to_host(X)


def in_columns(X: Any, columns: np.ndarray) -> sparse.csr_array:
    """Select ascending columns of a sparse matrix, at a cost that ignores its width."""
    X = inputs.as_matrix(X, allow_empty=True)
    if X.shape[1] <= X.nnz:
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


def squared_lengths(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return sparse.csr_array(X).multiply(X).sum(axis=1)
    return np.einsum("ij,ij->i", X, X)


def membership(labels: np.ndarray, count: int) -> sparse.csr_array:
    """Return the matrix whose product with X sums the rows of each label."""
    size = len(labels)
    parts = np.ones(size), labels, np.arange(size + 1)
    return sparse.csc_array(parts, shape=(count, size)).tocsr()
