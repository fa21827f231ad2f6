"""NumPy's .npy and .npz files, and SciPy's sparse matrices in .npz."""

import zipfile
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from gpudbscan._api.reading.inputs import working_dtype

from ..messages import say
from .source import Source, choose_part
from .table import Table, to_series


class _Arrays(Table):
    """Columns from NumPy. Booleans and short integers are clustered as floats."""

    def __init__(self, arrays: list[np.ndarray], names: list[str] | None) -> None:
        types = [working_dtype(a.dtype) if a.dtype.kind in "biuf" else a.dtype for a in arrays]
        super().__init__(list(map(to_series, map(np.ascontiguousarray, arrays, types))), names)
        self.arrays = arrays

    def as_written(self) -> list[pl.Series]:
        return [to_series(array).alias(self.heading(k)) for k, array in enumerate(self.arrays)]

    with_types = as_written


def read_numpy(source: Source, name: str | None) -> Table:
    array = read_array(source, name, "--array")
    names = list(array.dtype.names) if array.dtype.names and array.ndim == 1 else None
    if not names and (array.ndim not in (1, 2) or array.dtype.kind not in "biuf"):
        raise ValueError(f"{source.path} holds {array.dtype} of shape {array.shape}, not a table")
    return _Arrays([array[name] for name in names] if names else [*np.atleast_2d(array.T)], names)


def read_array(source: Source, name: str | None, option: str) -> np.ndarray:
    """Return a file's one table. `option` is how the user can choose among several."""
    with source.parsing() as file:
        found = np.load(file)
        if source.kind == "npy":
            return found
        tables = [] if name else [key for key in found if found[key].ndim == 2]
        name = choose_part(tables or list(found), name, option)
        if len(found) > 1:
            say(f"array: {name}")
        return found[name]


def read_sparse(source: Source) -> Any:
    """Return the matrix in a file from `scipy.sparse.save_npz`, or None for another file."""
    with source.parsing() as file:
        members = zipfile.ZipFile(file).namelist() if source.kind == "npz" else []
        if not {"format.npy", "shape.npy", "data.npy"} <= set(members):
            return None
        file.seek(0)
        matrix = sparse.load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return matrix.tocsr()
