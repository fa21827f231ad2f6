"""Reading tables whose columns have types: NumPy's files and ARFF."""

import io
import zipfile
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from gpudbscan._api.reading.inputs import working_dtype
from gpudbscan._metrics.contract import EXACT_FLOATS

from ..messages import say
from .source import Source, choose_part
from .table import Table, to_series
from .values import whole_if_possible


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
    with source.unpacking() as file:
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
    with source.unpacking() as file:
        members = zipfile.ZipFile(file).namelist() if source.kind == "npz" else []
        if not {"format.npy", "shape.npy", "data.npy"} <= set(members):
            return None
        file.seek(0)
        matrix = sparse.load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return matrix.tocsr()


def read_arff(source: Source) -> Table:
    from scipy.io.arff import loadarff

    text = io.StringIO("".join(source.lines()), newline=None)
    with source.unpacking():
        try:
            records, _ = loadarff(text)
        except (IndexError, StopIteration):
            raise ValueError("it is cut short, or a row has too few values") from None
        columns = [_arff_column(records[name]) for name in records.dtype.names]
    for name, values in zip(records.dtype.names, columns, strict=True):
        if values.dtype.is_numeric() and values.abs().is_between(EXACT_FLOATS, 1e20).any():
            say(f"warning: ARFF's numbers are read as floats, which may round long ids in {name}")
    return Table(columns, list(records.dtype.names))


def _arff_column(values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "S":  # A nominal attribute.
        return pl.Series(values.astype(str)).replace("?", None)
    if values.dtype.kind == "M":
        return pl.Series(values if values.dtype == "M8[D]" else values.astype("M8[us]"))
    return whole_if_possible(to_series(values).fill_nan(None))
