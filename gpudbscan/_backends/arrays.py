"""Where an array lives, and moving it. None of this imports CuPy for an array on the host."""

import contextlib
from types import ModuleType
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .availability import cuda_module, require, why_no_cuda
from .language import Array

#: DLPack's codes for the memory of a GPU, and for memory that CUDA manages.
_CUDA_DLPACK_DEVICES = (2, 13)


class SparseMatrix(Protocol):
    """A matrix of SciPy or CuPy in compressed sparse rows. Neither library has types of its own."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    dtype: np.dtype
    nnz: int
    has_canonical_format: bool

    @property
    def T(self) -> Self: ...
    def __getitem__(self, index: object) -> Self: ...
    def __matmul__(self, other: object) -> Any: ...
    def astype(self, dtype: DTypeLike, copy: bool = True) -> Self: ...
    def copy(self) -> Self: ...
    def sum_duplicates(self) -> None: ...
    def toarray(self) -> Array: ...
    def tocsr(self) -> Self: ...


#: Rows of either backend, dense or sparse.
Matrix: TypeAlias = Array | SparseMatrix
AnyMatrix = TypeVar("AnyMatrix", bound=Matrix)


def is_device_sparse(data: object) -> bool:
    """Tell whether this is a sparse matrix of CuPy."""
    return type(data).__module__.startswith("cupyx.scipy.sparse")


def on_device(data: Any) -> bool:
    """Tell whether an array or sparse matrix lives on a GPU, without importing CuPy."""
    if isinstance(data, np.ndarray):
        return False
    if hasattr(type(data), "__dlpack_device__"):
        try:
            return data.__dlpack_device__()[0] in _CUDA_DLPACK_DEVICES
        except TypeError:  # Older PyArrow, for values that DLPack lacks, such as dates.
            return False
    return is_device_sparse(data) or hasattr(type(data), "__cuda_array_interface__")


def _cupy() -> ModuleType:
    require("X is on a GPU", why_no_cuda())
    return cuda_module().cupy


def adopt(data: object) -> Array:
    """View any library's dense array on a GPU as a CuPy array, ordered on the current stream."""
    cupy = _cupy()
    if isinstance(data, cupy.ndarray):
        return data
    if getattr(data, "requires_grad", False) and hasattr(data, "detach"):
        data = data.detach()
    return cupy.from_dlpack(data) if hasattr(data, "__dlpack__") else cupy.asarray(data)


def namespace(array: Array) -> ModuleType:
    """Return the module whose functions work on an array."""
    return cuda_module().cupy if on_device(array) else np


def to_host(data: Any) -> Any:
    """Copy an array or a sparse matrix from any GPU to the host. Return anything else as it is."""
    if not on_device(data):
        return data
    is_sparse = is_device_sparse(data)
    data = data if is_sparse else adopt(data)
    # CuPy copies on the current device's stream, which does not wait for work on another device.
    with device_of(data):
        return data.get()


def to_current_device(array: Array) -> Array:
    """Return a host array, or an array on any GPU, on the current one."""
    cupy = cuda_module().cupy
    if not isinstance(array, cupy.ndarray) or array.device.id == cupy.cuda.Device().id:
        return cupy.asarray(array)
    # The streams of two devices do not wait for each other. The source must be complete before
    # the copy, and the copy before the source's memory can be used again.
    with cupy.cuda.Device(array.device.id):
        array = cupy.ascontiguousarray(array)
        cupy.cuda.get_current_stream().synchronize()
    copy = cupy.asarray(array)
    cupy.cuda.get_current_stream().synchronize()
    return copy


def device_of(data: Any) -> contextlib.AbstractContextManager[object]:
    """Return a context in which the GPU that holds any library's array, if one does, is current."""
    if not on_device(data):
        return contextlib.nullcontext()
    array = data.data if is_device_sparse(data) else data
    # A tensor that needs converting, such as one with a gradient, cannot be adopted as it is.
    array = array if hasattr(array, "__dlpack_device__") else adopt(array)
    return _cupy().cuda.Device(array.__dlpack_device__()[1])


def bincount(numbers: Array, weights: Array | None, length: int) -> Array:
    """Count, or add up the weights of, the occurrences of each number below `length`."""
    xp = namespace(numbers)
    if weights is not None or xp is np:
        return xp.bincount(numbers, weights, length)
    # Without weights CuPy calls CUB, which gives each block of threads a copy of all the counts.
    # That takes gigabytes for a million of them, and its 32-bit offsets overflow at a few million.
    return xp.bincount(numbers, xp.ones(len(numbers)), length).astype(np.intp)


def copy_of(matrix: AnyMatrix) -> AnyMatrix:
    """Return `matrix.copy()`. CuPy would compile a kernel for that, but not for `copyto`."""
    if not (on_device(matrix) and hasattr(matrix, "flags")):
        return matrix.copy()  # type: ignore[return-value]
    xp = cuda_module().cupy
    xp.copyto(copy := xp.empty(matrix.shape, matrix.dtype), matrix)
    return copy


def any_true(marks: Array) -> bool:
    """Return `marks.any()`. CuPy would compile that for two seconds, but has `max` built in."""
    if not on_device(marks):
        return bool(marks.any())
    return marks.size > 0 and bool(marks.ravel().view(np.uint8).max())


def parameter_on_host(value: Any) -> Any:
    """Return a parameter as NumPy would have computed it, also inside a list or a dict.

    Where NumPy gives a number, CuPy gives an array of no dimensions.
    """
    if type(value) in (list, tuple):
        return type(value)(map(parameter_on_host, value))
    if type(value) is dict:
        return {key: parameter_on_host(entry) for key, entry in value.items()}
    return to_host(value)[()] if on_device(value) else value


def number_on_host(value: Any) -> Any:
    """Return a single number on a GPU as NumPy's. Anything else, which may be data, stays."""
    return to_host(value)[()] if getattr(value, "ndim", None) == 0 and on_device(value) else value
