"""Reading what users pass as X into a matrix, where it lives, or else raising a clear error."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._backends.forks import imported
from gpudbscan._metrics.contract import EXACT_FLOATS

from ..settings import Settings
from . import data_frames, geography, mixed_columns
from .mixed_columns import Column, Origin, Rule

MOST_ROWS = 2**31 - 1


def is_sparse(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and (sparse.issparse(X) or _backends.is_device_sparse(X))


def plain_tensor(X: Any) -> Any:
    """Free a tensor of what NumPy and CuPy cannot take: its gradient, and the type bfloat16."""
    if getattr(X, "requires_grad", False) is True:
        X = X.detach()
    if str(getattr(X, "dtype", "")).endswith("bfloat16"):
        return X.float() if hasattr(X, "float") else X.astype(np.float32)
    return X


def refuse_masked(values: Any, name: str) -> None:
    """Refuse a masked array with holes. NumPy would read the values under its mask."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; fill them or drop their rows")


def as_matrix(X: Any, settings: Settings | None = None, *, allow_empty: bool = False) -> Any:
    """Return X as a real 2-D array or a canonical CSR matrix, where it lives and in its dtype.

    Given the settings, a table's column may be shifted where that changes no distance, and under
    "latlon" only its latitudes and longitudes are taken.
    """
    if settings is None:
        return read_matrix(X, "keep", allow_empty)[0]
    return read_points(X, settings, allow_empty)[0]


def read_points(X: Any, settings: Settings, allow_empty: bool = False) -> tuple[Any, Origin]:
    """Return what `as_matrix` does, and the origin that its columns are measured from."""
    X = geography.coordinates(X) if settings.metric == "latlon" else X
    return read_matrix(X, settings.large_integers, allow_empty, settings.ignored_columns)


def read_matrix(
    X: Any, rule: Rule, allow_empty: bool = False, ignored: Collection[int] = ()
) -> tuple[Any, Origin]:
    """Return all columns of X as a matrix, and their origin. See `mixed_columns.join`."""
    found = read(X, allow_empty)
    return mixed_columns.join(found, rule, ignored) if isinstance(found, list) else (found, None)


def read(X: Any, allow_empty: bool = False) -> Any:
    """Return a checked matrix, or a list of columns if they have dtypes of their own."""
    data_frames.refuse_lazy(X)
    shape: Any = getattr(X, "shape", ())
    if len(shape) and shape[0] > MOST_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows; one call takes at most {MOST_ROWS:,}")
    if type(X) is not np.ndarray or X.dtype.kind not in "biuf" or X.ndim != 2 or not X.size:
        X = plain_tensor(X)
        if _backends.on_device(X):
            X = X if is_sparse(X) else _backends.adopt(X)
        elif isinstance(X := _on_host(X, allow_empty), list):
            return X
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, with a row for each point; got shape {X.shape}")
    if X.shape[1] == 0 or (X.shape[0] == 0 and not allow_empty):
        raise ValueError(f"X is empty: it has shape {X.shape}")
    if is_sparse(X):
        with _backends.device_of(getattr(X, "data", None)):
            X = X.tocsr()
            if not X.has_canonical_format:
                X = X.copy()
                X.sum_duplicates()
    return X


def _on_host(X: Any, allow_empty: bool) -> Any | list[Column]:
    """Turn host input of any kind into an array, a sparse matrix or a list of columns."""
    if geography.has_geometry(X):
        raise ValueError(
            'X holds geometries: pass metric="latlon" for metres on the Earth, or pass '
            "X.get_coordinates() for the units of its CRS"
        )
    if data_frames.is_frame(X):
        if 0 in X.shape:
            return np.empty(X.shape)
        matrix = data_frames.plain_matrix(X)
        return data_frames.read_columns(X) if matrix is None else matrix
    refuse_masked(X, "X")
    cells = np.asarray(X) if isinstance(X, list | tuple | np.ndarray) else X
    if isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.size:
        # From nested lists NumPy makes floats of all numbers if one is a float.
        made_floats = cells.dtype.kind == "f" and not isinstance(X, np.ndarray)
        if cells.dtype == object or (made_floats and _reach_inexact_integers(cells)):
            return data_frames.read_objects(np.array(X, object))
        if cells.dtype.kind in "biuf":
            return cells
    # What is left is sparse, rare or wrong, and gets scikit-learn's treatment and messages.
    least = 0 if allow_empty else 1
    return imported("sklearn.utils").check_array(
        cells, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=least, input_name="X"
    )


def _reach_inexact_integers(floats: np.ndarray) -> bool:
    return EXACT_FLOATS <= float(np.abs(floats).max()) < np.inf


def stored_values(X: Any) -> Array:
    """Return a dense array as it is, or the values that a sparse matrix stores."""
    return X.data if is_sparse(X) else X


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Return the one of float32, float64, int64 and uint64 in which kernels read this dtype."""
    if dtype.kind in "iu" and dtype.itemsize == 8:
        return dtype.newbyteorder("=")
    return np.dtype(np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64)
