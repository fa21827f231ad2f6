"""Turning what users pass into arrays that kernels can read, or into a clear error."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from . import _backends
from ._backends import LIGHT, Array, Backend
from ._backends.language import double
from ._metrics import Csr

MOST_ROWS = 2**31 - 1
_LARGEST = sys.float_info.max


def is_sparse(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and (sparse.issparse(X) or _backends.is_device_sparse(X))


def as_matrix(X: Any, *, allow_empty: bool = False) -> Any:
    """Return X as a real 2-D array or a canonical CSR matrix, where it lives and in its dtype."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) and shape[0] > MOST_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows; one call takes at most {MOST_ROWS:,}")
    if _backends.on_device(X):
        X = X if is_sparse(X) else _backends.adopt(X)
    elif type(X) is not np.ndarray or X.dtype.kind not in "biuf" or X.ndim != 2 or not X.size:
        if np.ma.is_masked(X):
            raise ValueError("X has masked values; fill them or drop their rows")
        from sklearn.utils import check_array

        least = 0 if allow_empty else 1
        X = check_array(
            X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=least, input_name="X"
        )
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


def stored_values(X: Any) -> Array:
    return X.data if is_sparse(X) else X


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype, of the four that kernels take, that holds all values of this one."""
    if dtype.kind in "iu" and dtype.itemsize == 8:
        return dtype.newbyteorder("=")
    return np.dtype(np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64)


def moved(backend: Backend, array: Array, dtype: Any) -> Array:
    """Return a C-contiguous array of that dtype on the backend, copying only if it must."""
    if backend.xp is np or not _backends.on_device(array):
        with np.errstate(over="ignore"):
            array = np.ascontiguousarray(_backends.to_host(array), dtype).view()
        # Kernels are compiled by writability too, so all input is made alike.
        array.flags.writeable = False
        return backend.xp.asarray(array)
    array = backend.xp.ascontiguousarray(backend.xp.asarray(array))  # It may be on another GPU.
    widens = array.dtype == np.float32 and dtype == np.float64
    return backend.widen(array) if widens else array.astype(dtype, copy=False)


def _check_values(
    item: int, values: Array, count: int, batch: int, least: float, bad: Array
) -> None:
    fine = 0
    for at in range(item * batch, min((item + 1) * batch, count)):
        value = double(values[at])
        fine += int(value >= least) & int(value <= _LARGEST)
    if fine < min(batch, count - item * batch):
        bad[0] = True


def _require_finite(backend: Backend, values: Array, name: str, least: float = -_LARGEST) -> None:
    if values.dtype.kind != "f" and least < 0:
        return
    xp, batch = backend.xp, backend.lanes(4096)
    bad = xp.zeros(1, bool)
    arguments = values, values.size, batch, least, bad
    backend.launch(_check_values, -(-values.size // batch), *arguments, grain=4 * LIGHT // batch)
    if not bool(bad[0]):
        return
    for cause, test in (
        ("NaN", xp.isnan),
        ("infinity, or a value too large for float64", xp.isinf),
    ):
        if bool((found := test(values)).any()):
            row = int(xp.argmax(found)) // values.shape[-1]
            where = f", first in row {row}" if values.ndim == 2 else ""
            raise ValueError(f"Input {name} contains {cause}{where}.")
    raise ValueError("Negative values in data passed to X: precomputed distances must be >= 0.")


def features(backend: Backend, X: Any, dtype: Any = None) -> Any:
    """Return a matrix from `as_matrix` as finite values on the backend."""
    dtype = dtype or working_dtype(X.dtype)
    values = moved(backend, stored_values(X), dtype)
    _require_finite(backend, values, "X")
    return _with_structure(backend, X, values) if is_sparse(X) else values


def distances(backend: Backend, X: Any) -> Any:
    """Return a precomputed matrix on the backend. A contiguous one is not copied."""
    values = stored_values(X)
    kept = values.dtype.isnative and values.dtype.char not in "eg"
    turned = values.ndim == 2 and values.flags.f_contiguous
    values = moved(
        backend, values.T if turned else values, X.dtype if kept else working_dtype(X.dtype)
    )
    _require_finite(backend, values, "X", least=0.0)
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed matrix X must be square; got shape {X.shape}.")
    if is_sparse(X):
        return _with_structure(backend, X, values)
    return values.T if turned else values


def _with_structure(backend: Backend, X: Any, values: Array) -> Csr:
    index = np.int32 if X.shape[1] <= MOST_ROWS else np.int64
    return Csr(
        values, moved(backend, X.indices, index), moved(backend, X.indptr, np.int64), X.shape
    )


def as_weights(sample_weight: Any, count: int) -> Array:
    """Return one weight for each of `count` rows, where they live."""
    if _backends.on_device(sample_weight):
        weights = _backends.adopt(sample_weight)
    else:
        weights = np.asarray(sample_weight)
        weights = weights.astype(np.float64) if weights.dtype == object else weights
    if weights.dtype.kind not in "biuf":
        raise ValueError(f"sample_weight must hold real numbers, not {weights.dtype}")
    if weights.shape not in ((), (count,)):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected a scalar or {(count,)}")
    with _backends.device_of(weights):
        return _backends.namespace(weights).broadcast_to(weights, (count,))


def weights(
    backend: Backend, sample_weight: Any, count: int, all_zero: bool = False
) -> Array | None:
    """Return checked float64 weights on the backend."""
    if sample_weight is None:
        return None
    values = moved(backend, as_weights(sample_weight, count), np.float64)
    _require_finite(backend, values, "sample_weight")
    with np.errstate(over="ignore"):
        total = float(backend.xp.abs(values).sum())
    if total == 0 and not all_zero:
        raise ValueError("sample_weight must contain at least one non-zero weight, not all zero.")
    if total > 1e300:
        raise ValueError("sample_weight is too large to add up: its magnitudes exceed 1e300 in all")
    return values
