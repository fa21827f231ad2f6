"""Turning what users pass into arrays that kernels can read, or into a clear error."""

import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import Array, Backend
from gpudbscan._backends.extremes import column_extremes
from gpudbscan._backends.forks import imported
from gpudbscan._backends.value_check import all_between
from gpudbscan._metrics import Csr, box_lengths
from gpudbscan._metrics.contract import EXACT_FLOATS

from ..settings import Settings
from . import data_frames, geography, mixed_columns
from .mixed_columns import Column, Origin, Rule

MOST_ROWS = 2**31 - 1
_LARGEST = sys.float_info.max
#: How far below zero rounding can take a computed distance, by the bytes of its float type.
_ROUNDING = {2: 4e-3, 4: 1e-5, 8: 1e-12}


def is_sparse(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and (sparse.issparse(X) or _backends.is_device_sparse(X))


def plain_tensor(X: Any) -> Any:
    """Free a tensor of what NumPy and CuPy cannot take: its gradient, and the type bfloat16."""
    if getattr(X, "requires_grad", False) is True:
        X = X.detach()
    if str(getattr(X, "dtype", "")).endswith("bfloat16"):
        return X.float() if hasattr(X, "float") else X.astype(np.float32)
    return X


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


def one_set(points: Any, number: int, settings: Settings) -> Any:
    """Return one set of a batch as a matrix. It may be empty, and then has any shape."""
    try:
        if not is_sparse(points) and len(points) == 0:
            return _backends.namespace(points).empty((0, 1))
        return as_matrix(points, settings, allow_empty=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"set {number}: {error}") from error


def joined(arrays: list[Any]) -> Any:
    """Return arrays one after another, on a GPU if any of them is."""
    if len(arrays) == 1:
        return arrays[0]
    example = next((array for array in arrays if _backends.on_device(array)), arrays[0])
    with _backends.device_of(example):
        if _backends.on_device(example):
            arrays = [_backends.to_current_device(array) for array in arrays]
        return _backends.namespace(example).concatenate(arrays)


def read_matrix(
    X: Any, rule: Rule, allow_empty: bool = False, ignored: Collection[int] = ()
) -> tuple[Any, Origin]:
    """Return all columns of X as a matrix, and their origin."""
    found = read(X, allow_empty)
    return mixed_columns.join(found, rule, ignored) if isinstance(found, list) else (found, None)


def host_columns(found: Any) -> list[Column]:
    """Return what `read` found as dense columns on the host."""
    if isinstance(found, list):
        return found
    matrix = _backends.to_host(found.toarray() if is_sparse(found) else found)
    return [Column(str(k), values) for k, values in enumerate(matrix.T)]


def read(X: Any, allow_empty: bool = False) -> Any:
    """Return a checked matrix, or a list of columns if they have dtypes of their own."""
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
    if np.ma.is_masked(X):
        raise ValueError("X has masked values; fill them or drop their rows")
    cells = np.asarray(X) if isinstance(X, list | tuple | np.ndarray) else X
    if isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.size:
        # From nested lists NumPy makes floats of all numbers if one is a float.
        made_floats = cells.dtype.kind == "f" and not isinstance(X, np.ndarray)
        if cells.dtype == object or (made_floats and _reach_inexact_integers(cells)):
            return data_frames.read_objects(np.array(X, object))
    least = 0 if allow_empty else 1
    return imported("sklearn.utils").check_array(
        cells, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=least, input_name="X"
    )


def _reach_inexact_integers(floats: np.ndarray) -> bool:
    return EXACT_FLOATS <= float(np.abs(floats).max()) < np.inf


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


def _require_finite(backend: Backend, values: Array, name: str) -> None:
    if values.dtype.kind == "f" and not all_between(backend, values, -_LARGEST, _LARGEST):
        _refuse_any(backend, backend.xp.isnan(values), name, "NaN")
        too_large = "infinity, or a value too large for float64"
        _refuse_any(backend, backend.xp.isinf(values), name, too_large)


def features(backend: Backend, X: Any, dtype: Any = None, boxsize: Any = None) -> Any:
    """Return a matrix from `as_matrix` as finite values on the backend."""
    dtype = dtype or working_dtype(X.dtype)
    values = moved(backend, stored_values(X), dtype)
    _require_finite(backend, values, "X")
    if is_sparse(X):
        return _with_structure(backend, X, values)
    return values if boxsize is None else _wrap_far_walls(backend, values, X.dtype, boxsize)


def _wrap_far_walls(backend: Backend, values: Array, given: np.dtype, boxsize: Any) -> Array:
    """Turn values equal to the side of a periodic box into 0. `X % boxsize` can round to it."""
    walls = box_lengths(boxsize, values.shape[1])
    if given.kind == "f":  # It rounds in the type of X, where the side may be a little longer.
        with np.errstate(over="ignore"):
            walls = np.maximum(walls, walls.astype(given).astype(np.float64))
    if (column_extremes(backend, values)[1] < walls).all():
        return values
    on_wall = values == backend.xp.asarray(walls)
    return moved(backend, backend.xp.where(on_wall, values.dtype.type(0), values), values.dtype)


def distances(backend: Backend, X: Any) -> Any:
    """Return a precomputed matrix on the backend. A contiguous one of a usual dtype is not copied.

    Entries just below zero stay, and the search reads them as 0.
    """
    values = stored_values(X)
    kept = values.dtype.isnative and values.dtype.char not in "eg"
    turned = values.ndim == 2 and values.flags.f_contiguous
    values = moved(
        backend, values.T if turned else values, X.dtype if kept else working_dtype(X.dtype)
    )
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


def _with_structure(backend: Backend, X: Any, values: Array) -> Csr:
    index = np.int32 if X.shape[1] <= MOST_ROWS else np.int64
    return Csr(
        values, moved(backend, X.indices, index), moved(backend, X.indptr, np.int64), X.shape
    )


def as_weights(sample_weight: Any, count: int) -> Array:
    """Return one weight for each of `count` rows, where they live."""
    sample_weight = plain_tensor(sample_weight)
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


def weights_by_set(sample_weight: Any, lengths: list[int]) -> list[Array] | None:
    """Return the weights of each set of a batch, given a scalar for all or an entry for each."""
    if sample_weight is None:
        return None
    each = [sample_weight] * len(lengths) if np.isscalar(sample_weight) else sample_weight
    if len(each) != len(lengths):
        raise ValueError(f"sample_weight has {len(each)} entries for {len(lengths)} sets")
    pairs = zip(each, lengths, strict=True)
    return [as_weights(1.0 if given is None else given, length) for given, length in pairs]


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
