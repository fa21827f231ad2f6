"""NumPy's .npy and .npz files, and SciPy's sparse matrices in .npz."""

from typing import BinaryIO

import numpy as np
from scipy import sparse

from gpudbscan._api.reading.inputs import working_dtype

from ..messages import say
from .source import Source, choose_part
from .table import Table, check_width
from .values import from_numpy


class _Array(Table):
    """The columns or fields of an array. Booleans and short integers are clustered as floats."""

    def __init__(self, array: np.ndarray, names: list[str] | None, whole_rows: bool) -> None:
        self.array = array
        stored = [array[name] for name in names] if names else [*np.atleast_2d(array.T)]
        types = [working_dtype(a.dtype) if a.dtype.kind in "biuf" else a.dtype for a in stored]
        super().__init__(list(map(from_numpy, map(np.ascontiguousarray, stored, types))), names)
        if whole_rows:
            self.stored = [from_numpy(a).alias(self.heading(k)) for k, a in enumerate(stored)]

    def matrix(self, columns: list[int]) -> np.ndarray | None:
        whole = self.array.ndim == 2 and columns == list(range(len(self.names)))
        usable = whole and self.array.dtype in (np.float32, np.float64)
        return self.array[self.kept] if usable and np.isfinite(self.array).all() else None


def read_numpy(source: Source, file: BinaryIO) -> Table:
    array = read_array(file, source.args.part, "--array")
    names = list(array.dtype.names) if array.dtype.names and array.ndim == 1 else None
    if not names and (array.ndim not in (1, 2) or array.dtype.kind not in "biuf"):
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a table")
    check_width(array.shape[1] if array.ndim == 2 else 1)
    return _Array(array, names, source.whole_rows)


def read_array(file: BinaryIO, name: str | None, option: str) -> np.ndarray:
    """Return the named array, or else the only 2-D one. An error says to choose with `option`."""
    found = np.load(file)
    if isinstance(found, np.ndarray):
        return found
    tables = [] if name else [key for key in found if found[key].ndim == 2]
    name = choose_part(tables or list(found), name, option)
    if len(found) > 1:
        say(f"array: {name}")
    return found[name]


def read_sparse(source: Source, file: BinaryIO) -> Table:
    matrix = sparse.load_npz(file)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    table = Table([], None, matrix.shape[0])
    table.sparse = sparse.csr_array(matrix)
    return table
