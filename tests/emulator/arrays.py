"""Stand-ins for CuPy's arrays and module that are at least as strict, and count host traffic."""

import collections
import inspect
import operator
import re
import time
from types import SimpleNamespace
from typing import ClassVar

import cupy
import numpy as np

from .kernels import Kernel

#: Launches, their accesses to arrays, array operations, uploads, and synchronisations.
COUNTS = collections.Counter()
_COMPARISONS = {operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne}
_SYNCHRONISING = {"flatnonzero", "nonzero", "unique", "bincount", "repeat"}
_VIEWS = {"reshape", "view", "ravel", "transpose", "broadcast_to", "ascontiguousarray"}


class Device:
    current = 0
    compute_capability = "90"
    #: The devices that have launched a kernel since their stream was last waited for.
    busy: ClassVar = set()

    @staticmethod
    def finish():
        COUNTS["sync"] += 1
        Device.busy.discard(Device.current)

    def __init__(self, id=None):
        self.id = Device.current if id is None else id

    def __enter__(self):
        self.outer, Device.current = Device.current, self.id

    def __exit__(self, *error):
        Device.current = self.outer


class Event:
    def __init__(self):
        self.time = time.perf_counter()

    @staticmethod
    def synchronize():
        COUNTS["sync"] += 1


def _flushed(value):
    """CuPy compiles with -ftz=true, so its arithmetic reads float32 subnormals as zero."""
    if not isinstance(value, np.ndarray) or value.dtype != np.float32:
        return value
    tiny = (value != 0) & (np.abs(value) < np.finfo(np.float32).tiny)
    return np.where(tiny, 0, value) if tiny.any() else value


def _unwrap(value, what):
    if isinstance(value, DeviceArray):
        if value.device.id != Device.current:
            raise ValueError(f"{what} got an array that is not on the current device")
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError(f"{what} got a host array")
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(part, what) for part in value)
    return value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    if isinstance(value, np.ndarray | np.generic | int | float):
        return DeviceArray(np.asarray(value))
    return value


def _keywords(function):
    if isinstance(function, cupy.ufunc):
        return {"out", "dtype", "casting"}
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:
        return set(re.findall(r"\w+", function.__doc__.partition("\n")[0]))


def _like(real, stand_in, name):
    """Wrap a NumPy function so that it takes only what CuPy's does."""

    def call(*arguments, **keywords):
        if unknown := set(keywords) - _keywords(real):
            raise TypeError(f"CuPy's {name} does not take {unknown}")
        if arguments and isinstance(arguments[0], list) and name not in ("concatenate", "stack"):
            raise TypeError(f"{name} got a list")
        COUNTS["sync"] += name in _SYNCHRONISING
        COUNTS["array operation"] += name not in _VIEWS
        keywords = {key: _unwrap(value, name) for key, value in keywords.items()}
        with np.errstate(all="ignore"):
            return _wrap(stand_in(*_unwrap(arguments, name), **keywords))

    return call


def _index(key):
    parts = key if isinstance(key, tuple) else (key,)
    for part in parts:
        COUNTS["upload"] += isinstance(part, list | np.ndarray)
        COUNTS["sync"] += isinstance(part, DeviceArray) and part.dtype == bool
    return tuple(part._host if isinstance(part, DeviceArray) else part for part in parts)


class DeviceArray:
    __array_ufunc__ = None
    __cuda_array_interface__ = None

    def __init__(self, host):
        if host.dtype.kind not in "biufc" or not host.dtype.isnative:
            raise TypeError(f"CuPy has no arrays of {host.dtype}")
        self._host, self.device = host, Device()

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real, value = getattr(cupy.ndarray, name), getattr(self._host, name)
        if callable(value):
            _unwrap(self, name)
            return _like(real, value, name)
        with Device(self.device.id):
            return _wrap(value) if name == "T" else value

    @property
    def data(self):
        """Its `ptr` leads kernels to the address and the size, so that they can check bounds."""
        extent = [_unwrap(self, "a kernel").ctypes.data, self._host.size]
        vars(self).setdefault("_extent", np.array(extent, np.int64))
        return SimpleNamespace(ptr=self._extent.ctypes.data)

    def astype(self, dtype, copy=True):
        host = _unwrap(self, "astype")
        COUNTS["array operation"] += copy or host.dtype != dtype
        host = host if host.dtype == dtype else _flushed(host)
        with np.errstate(all="ignore"):
            return DeviceArray(host.astype(dtype, copy=copy))

    def get(self):
        COUNTS["sync"] += 1
        COUNTS["downloaded bytes"] += self._host.nbytes
        return self._host.copy()

    def item(self):
        return self.get().item()

    def __dlpack__(self):
        return self

    def tolist(self):
        return self.get().tolist()

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key):
        found = self._host[_index(key)]
        if not (np.isscalar(found) or np.may_share_memory(found, self._host) or not found.size):
            _unwrap(self, "advanced indexing")
            COUNTS["array operation"] += 1
        with Device(self.device.id):
            return _wrap(found)

    def __setitem__(self, key, value):
        COUNTS["array operation"] += 1
        self._host[_index(key)] = _unwrap(value, "assignment")


def _operator(function, reflected=False):
    def method(self, *other):
        operands = _unwrap((self, *other), function.__name__)
        COUNTS["array operation"] += 1
        if function in _COMPARISONS:
            operands = tuple(map(_flushed, operands))
        with np.errstate(all="ignore"):
            return _wrap(function(*(operands[::-1] if reflected else operands)))

    return method


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(DeviceArray, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(DeviceArray, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
    setattr(DeviceArray, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs"):
    setattr(DeviceArray, f"__{_name}__", _operator(getattr(operator, _name)))
for _kind in (bool, int, float):
    setattr(DeviceArray, f"__{_kind.__name__}__", lambda self, kind=_kind: kind(self.get()))


class DeviceCsr:
    """Stands in for `cupyx.scipy.sparse.csr_matrix`."""

    __module__ = "cupyx.scipy.sparse._csr"
    ndim = 2

    def __init__(self, host):
        self._host, self.shape, self.dtype, self.device = host, host.shape, host.dtype, Device()

    @property
    def data(self):
        with Device(self.device.id):
            return DeviceArray(self._host.data)

    indices = property(lambda self: DeviceArray(self._host.indices))
    indptr = property(lambda self: DeviceArray(self._host.indptr))
    has_canonical_format = property(lambda self: self._host.has_canonical_format)

    def tocsr(self):
        return self

    def copy(self):
        return DeviceCsr(self._host.copy())

    def sum_duplicates(self):
        self._host.sum_duplicates()

    def toarray(self):
        return DeviceArray(self._host.toarray())

    def get(self):
        return self._host.copy()

    def __getitem__(self, rows):
        return DeviceCsr(self._host[_index(rows)[0]])


class FakeCupy:
    """Stands in for the `cupy` module, with only the names that the installed one has."""

    ndarray, csr_matrix = DeviceArray, DeviceCsr
    counts = COUNTS
    #: `empty` fails for arrays of more bytes than this.
    largest_allocation = float("inf")

    def __init__(self):
        stream = SimpleNamespace(synchronize=Device.finish, record=Event)
        runtime = {
            "memGetInfo": lambda: (2**31, 2**32),
            "runtimeGetVersion": lambda: 13000,
            "getDeviceCount": lambda: 1,
            "getDeviceProperties": lambda device: {"name": b"emulated device"},
        }
        assert all(hasattr(cupy.cuda.runtime, name) for name in runtime)
        self.cuda = SimpleNamespace(
            runtime=SimpleNamespace(**runtime),
            get_current_stream=lambda: stream,
            get_elapsed_time=lambda start, end: 1000 * (end.time - start.time),
            Device=Device,
        )

    def __getattr__(self, name):
        return _like(getattr(cupy, name), getattr(np, name), name)

    def bincount(self, x, weights=None, minlength=0):
        if weights is None:
            raise MemoryError("without weights, CUB copies all the bins for each block of threads")
        return self.__getattr__("bincount")(x, weights, minlength)

    @staticmethod
    def RawKernel(code, name, options):
        return Kernel(code, name, options)

    @staticmethod
    def get_default_memory_pool():
        return SimpleNamespace(free_bytes=lambda: 0)

    def empty(self, shape, dtype=float):
        array = np.empty(shape, dtype)
        if array.nbytes > self.largest_allocation:
            raise cupy.cuda.memory.OutOfMemoryError(array.nbytes, 0)
        # Reading what was never written must not pass by luck.
        array.reshape(-1).view(np.uint8).fill(1 if array.dtype == bool else 0x7B)
        return DeviceArray(array)

    def empty_like(self, array):
        return self.empty(array.shape, array.dtype)

    @staticmethod
    def asarray(array, dtype=None):
        if isinstance(array, DeviceArray):
            if array.device.id != Device.current:
                if array.device.id in Device.busy:
                    raise RuntimeError("a copy from another device did not wait for its stream")
                array = DeviceArray(array._host.copy())
            return array if dtype is None else array.astype(dtype, copy=False)
        COUNTS["upload"] += 1
        return DeviceArray(np.array(array, dtype))

    @staticmethod
    def asnumpy(array):
        return array.get() if isinstance(array, DeviceArray) else np.asarray(array)

    @staticmethod
    def from_dlpack(array):
        return array.__dlpack__()
