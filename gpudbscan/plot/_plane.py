"""Where each row is drawn."""

from typing import Any

import numpy as np
from scipy import sparse

_PROJECTION_SAMPLE = 5000


def in_plane(X: Any, names: list[str] | None) -> tuple[np.ndarray, list[str]]:
    """Return two coordinates for each row, and the names of the two axes."""
    count, columns = X.shape
    if columns <= 2:
        points = (X.toarray() if sparse.issparse(X) else X).astype(float)
        names = names or [f"column {k}" for k in range(columns)]
        return np.c_[points, np.arange(count)][:, :2], [*names, "row"][:2]
    from sklearn.utils.extmath import randomized_svd

    rows = np.random.default_rng(0).permutation(count)[:_PROJECTION_SAMPLE]
    sample = X[rows].astype(float)
    centre = np.asarray(sample.mean(axis=0)).ravel()
    if sparse.issparse(X):
        # Centring would fill the matrix, so the axes are sought among its leading directions.
        basis = randomized_svd(sample, 20, random_state=0)[2]
        axes = np.linalg.svd(sample @ basis.T - basis @ centre, full_matrices=False)[2] @ basis
    else:
        axes = randomized_svd(sample - centre, 2, random_state=0)[2]
    axes = np.vstack([axes[:2], np.zeros(columns)])[:2].T
    step = count if sparse.issparse(X) else (1 << 22) // columns + 1
    points = np.vstack([X[at : at + step] @ axes for at in range(0, count, step)]) - centre @ axes
    return points, [f"principal component {k} of {columns:,} columns" for k in (1, 2)]
