"""Putting a matrix or weights on a backend, in a dtype that kernels read, and checking them."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpudbscan import _backends
from gpudbscan._backends import Array, Backend, Matrix, SparseMatrix
from gpudbscan._backends.survey import all_between, column_extremes
from gpudbscan._metrics import Csr, box_lengths

from .inputs import MOST_ROWS, as_array, is_sparse, stored_values, working_dtype

_LARGEST = sys.float_info.max
#: How far below zero rounding can take a computed distance, by the bytes of its float type.
_ROUNDING = {2: 4e-3, 4: 1e-5, 8: 1e-12}


def moved(backend: Backend, array: Array, dtype: DTypeLike) -> Array:
    """Return a C-contiguous array of that dtype on the backend, copying only if it must."""
    if backend.xp is np or not _backends.on_device(array):
        array = _backends.to_host(array)
        if array.dtype != dtype:
            with np.errstate(over="ignore"):  # Long doubles may become infinite, and are refused.
                array = array.astype(dtype, order="C")
        array = np.ascontiguousarray(array).view()
        # This may be the user's own memory, which nothing must change.
        array.flags.writeable = False
        return backend.xp.asarray(array)
    array = backend.xp.ascontiguousarray(_backends.to_current_device(array))
    widens = array.dtype == np.float32 and dtype == np.float64
    return backend.widen(array) if widens else array.astype(dtype, copy=False)


def _refuse_any(backend: Backend, found: Array, name: str, cause: str) -> None:
    if bool(found.any()):
        row = int(backend.xp.argmax(found)) // found.shape[-1]
        where = f", first in row {row}" if found.ndim == 2 else ""
        raise ValueError(f"Input {name} contains {cause}{where}.")


def require_finite(backend: Backend, values: Array, name: str) -> None:
    """Refuse NaN and infinity in the argument of that name, saying in which row."""
    if values.dtype.kind == "f" and not all_between(backend, values, -_LARGEST, _LARGEST):
        _refuse_any(backend, backend.xp.isnan(values), name, "NaN")
        too_large = "infinity, or a value too large for float64"
        _refuse_any(backend, backend.xp.isinf(values), name, too_large)


def features(
    backend: Backend, X: Matrix, dtype: DTypeLike | None = None, boxsize: ArrayLike | None = None
) -> Any:
    """Return a matrix from `read_points` as finite values on the backend."""
    dtype = dtype or working_dtype(X.dtype)
    values = moved(backend, stored_values(X), dtype)
    require_finite(backend, values, "X")
    if is_sparse(X):
        return _with_structure(backend, X, values)
    return values if boxsize is None else _wrap_far_walls(backend, values, X.dtype, boxsize)


def _wrap_far_walls(backend: Backend, values: Array, given: np.dtype, boxsize: ArrayLike) -> Array:
    """Turn values equal to the side of a periodic box into 0. `X % boxsize` can round to it."""
    walls = box_lengths(boxsize, values.shape[1])
    if given.kind == "f":  # It rounds in the type of X, where the side may be a little longer.
        with np.errstate(over="ignore"):
            walls = np.maximum(walls, walls.astype(given).astype(np.float64))
    if (column_extremes(backend, values)[1] < walls).all():
        return values
    on_wall = values == backend.xp.asarray(walls)
    return moved(backend, backend.xp.where(on_wall, values.dtype.type(0), values), values.dtype)


def distances(backend: Backend, X: Matrix) -> Array | Csr:
    """Return a precomputed matrix on the backend. A contiguous one of a usual dtype is not copied.

    Entries just below zero stay, and the search reads them as 0.
    """
    values = stored_values(X)
    kept = values.dtype.isnative and values.dtype.char not in "eg"  # Half and long double.
    # A matrix in Fortran order is moved as its transpose, which needs no copy.
    turned = values.ndim == 2 and values.flags.f_contiguous
    dtype = X.dtype if kept else working_dtype(X.dtype)
    values = moved(backend, values.T if turned else values, dtype)
    if not all_between(backend, values, 0.0, np.inf):
        if np.isnan(lowest := float(values.min())):
            _refuse_any(backend, backend.xp.isnan(values.T if turned else values), "X", "NaN")
        rounding = _ROUNDING[min(X.dtype.itemsize, 8)] if X.dtype.kind == "f" else 0
        if lowest < -rounding:
            raise ValueError(
                "Negative values in data passed to X: precomputed distances must be >= 0, and "
                f"{lowest:.3g} is too far below for a rounding error in {X.dtype}."
            )
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed matrix X must be square; got shape {X.shape}.")
    if is_sparse(X):
        return _with_structure(backend, X, values)
    return values.T if turned else values


def rounded_like(dtype: np.dtype, eps: float) -> float:
    """Return eps as a matrix of distances would store it, so that an entry of eps is within it."""
    if dtype.kind != "f" or dtype.itemsize > 4 or eps == np.inf:
        return eps
    return float(dtype.type(min(eps, float(np.finfo(dtype).max))))


def _with_structure(backend: Backend, X: SparseMatrix, values: Array) -> Csr:
    """Return a CSR matrix on the backend, given its values there."""
    columns = moved(backend, X.indices, np.int32 if X.shape[1] <= MOST_ROWS else np.int64)
    return Csr(values, columns, moved(backend, X.indptr, np.int64), X.shape)


def check_weights_shape(shape: tuple[int, ...], count: int) -> None:
    if shape not in ((), (count,)):
        raise ValueError(f"sample_weight.shape == {shape}, expected a scalar or {(count,)}")


def as_weights(sample_weight: object, count: int) -> Array:
    """Return one weight for each of `count` rows, where they live."""
    weights = as_array(sample_weight, "sample_weight")
    try:
        weights = weights.astype(np.float64) if weights.dtype == object else weights
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold real numbers: {error}") from None
    if weights.dtype.kind not in "biuf":
        raise ValueError(f"sample_weight must hold real numbers, not {weights.dtype}")
    check_weights_shape(weights.shape, count)
    return _backends.namespace(weights).broadcast_to(weights, (count,))


def checked_weights(
    backend: Backend, sample_weight: object, count: int, allow_all_zero: bool = False
) -> Array | None:
    """Return finite float64 weights on the backend, or None if none were given."""
    if sample_weight is None:
        return None
    values = moved(backend, as_weights(sample_weight, count), np.float64)
    require_finite(backend, values, "sample_weight")
    with np.errstate(over="ignore"):
        total = float(backend.xp.abs(values).sum())
    if total == 0 and not allow_all_zero:
        raise ValueError("sample_weight must contain at least one non-zero weight, not all zero.")
    if total > 1e300:
        raise ValueError("sample_weight is too large to add up: its magnitudes exceed 1e300 in all")
    return values
