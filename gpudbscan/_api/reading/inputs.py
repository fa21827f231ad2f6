"""Reading what users pass as X into a matrix, where it lives, or else raising a clear error.

`read` finds the kind of input, and converts it. `read_points` also applies a call's settings.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import Array, Matrix, SparseMatrix
from gpudbscan._backends.forks import imported
from gpudbscan._metrics.contract import EXACT_FLOATS

from ..settings import Settings
from . import data_frames, geography, mixed_columns
from .mixed_columns import Column, Origin, Rule

if TYPE_CHECKING:
    from typing_extensions import TypeIs

MOST_ROWS = 2**31 - 1


def read_points(X: object, settings: Settings, allow_empty: bool = False) -> tuple[Matrix, Origin]:
    """Read X for a call's metric, which says how its columns may be joined, and which to take."""
    rule, ignored = settings.large_integers, settings.ignored_columns
    return read_matrix(X, rule, allow_empty, ignored, latlon=settings.metric == "latlon")


def read_matrix(
    X: object,
    rule: Rule,
    allow_empty: bool = False,
    ignored: Collection[int] = (),
    latlon: bool = False,
) -> tuple[Matrix, Origin]:
    """Return a real 2-D array or a canonical CSR matrix, where X lives and in its dtype.

    Also return the origin that its columns are measured from; see `mixed_columns.join`.
    """
    found = read(X, allow_empty, latlon)
    return mixed_columns.join(found, rule, ignored) if isinstance(found, list) else (found, None)


def read(X: Any, allow_empty: bool = False, latlon: bool = False) -> Matrix | list[Column]:
    """Return a checked matrix, or a list of columns if they have dtypes of their own.

    With `latlon`, only the latitudes and longitudes of a table are read.
    """
    data_frames.refuse_lazy(X)
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) and shape[0] > MOST_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows; one call takes at most {MOST_ROWS:,}")
    found: Matrix | list[Column]
    if type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and X.size:
        return X
    if _backends.on_device(X):
        found = X if is_sparse(X) else _backends.adopt(plain_tensor(X))
    elif geography.has_geometry(X):
        found = geography.degrees_of_points(X.geometry, latlon)
    elif data_frames.is_frame(X):
        found = data_frames.read_frame(geography.coordinates(X) if latlon else X)
    else:
        found = _read_on_host(plain_tensor(X), allow_empty)
    return found if isinstance(found, list) else _checked(found, allow_empty)


def _read_on_host(X: object, allow_empty: bool) -> Matrix | list[Column]:
    """Read nested lists, a sparse matrix, or an array of any library and dtype."""
    refuse_masked(X, "X")
    if getattr(getattr(X, "dtype", None), "names", None):
        raise ValueError("X has named fields; pass pandas.DataFrame(X), or a table's to_pandas()")
    cells = np.asarray(X) if isinstance(X, list | tuple | np.ndarray) else X
    if isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.size:
        # From nested lists NumPy makes floats of all numbers if one is a float.
        made_floats = cells.dtype.kind == "f" and not isinstance(X, np.ndarray)
        rounded = made_floats and EXACT_FLOATS <= float(np.abs(cells).max()) < np.inf
        if cells.dtype == object or rounded:
            return data_frames.read_objects(np.array(X, object))
        if cells.dtype.kind in "biuf":
            return cells
    # What is left is sparse, rare or wrong, and gets scikit-learn's treatment and messages.
    least = 0 if allow_empty else 1
    return imported("sklearn.utils").check_array(
        cells, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=least, input_name="X"
    )


def _checked(X: Matrix, allow_empty: bool) -> Matrix:
    """Refuse a wrong dtype or shape, and put a sparse matrix of any format in canonical CSR."""
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    if len(X.shape) != 2:
        raise ValueError(f"X must be 2-D, with a row for each point; got shape {X.shape}")
    if X.shape[1] == 0 or (X.shape[0] == 0 and not allow_empty):
        raise ValueError(f"X is empty: it has shape {X.shape}")
    if is_sparse(X) and not (X := X.tocsr()).has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_array(values: object, name: str) -> Array:
    """Return an argument with a value for each row as an array of any dtype, where it lives."""
    values = plain_tensor(values)
    if _backends.on_device(values):
        return _backends.adopt(values)
    refuse_masked(values, name)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must hold one value for each row: {error}") from None


def plain_tensor(X: Any) -> Any:
    """Free a tensor of what NumPy and CuPy cannot take: its gradient, and the type bfloat16."""
    if getattr(X, "requires_grad", False) is True:
        X = X.detach()
    if str(getattr(X, "dtype", "")).endswith("bfloat16"):
        return X.float() if hasattr(X, "float") else X.astype(np.float32)
    return X


def refuse_masked(values: Any, name: str) -> None:
    """Refuse a masked array or table with holes. NumPy would read the values under its mask."""
    mask = np.ma.getmask(values)
    kinds = set(map(type, values)) if isinstance(values, list | tuple) else ()
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        mask = np.array([np.ma.is_masked(row) for row in values])
    # The mask of a table has a field for each column.
    mask = np.ascontiguousarray(mask)
    if len(holes := np.flatnonzero(mask.view(bool))):
        row = holes[0] * len(mask) // mask.nbytes
        raise ValueError(
            f"{name} has masked values, first in row {row}; fill them or drop their rows"
        )


def is_sparse(X: object) -> "TypeIs[SparseMatrix]":
    return not isinstance(X, np.ndarray) and (sparse.issparse(X) or _backends.is_device_sparse(X))


def stored_values(X: Matrix) -> Array:
    """Return a dense array as it is, or the values that a sparse matrix stores."""
    return X.data if is_sparse(X) else X


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Return the one of float32, float64, int64 and uint64 in which kernels read this dtype."""
    if dtype.kind in "iu" and dtype.itemsize == 8:
        return dtype.newbyteorder("=")
    return np.dtype(np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64)
