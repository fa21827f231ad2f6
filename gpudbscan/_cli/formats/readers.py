"""Reading a table or a sparse matrix from a file of any format."""

import zipfile
from argparse import Namespace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from gpudbscan._api.inputs import working_dtype

from ..output import listed, say
from .delimited import read_delimited
from .layout import Layout
from .source import Source
from .table import Table


def read_table(
    source: Source, args: Namespace, text: str | None = None, prose: bool = False
) -> Table:
    """Read a table. The column `text`, given by name or number, is kept as it is written."""
    if source.kind == "text":
        return read_delimited(Layout(source, args, prose), text)
    if source.kind == "parquet":
        with source.unpacking() as file:
            return _from_frame(pl.read_parquet(file))
    array = _read_array(source, args.array)
    if array.dtype.names and array.ndim == 1:
        return Table([_series(array[name]) for name in array.dtype.names], list(array.dtype.names))
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(f"{source.path} holds {array.dtype} of shape {array.shape}, not a table")
    return Table([_series(values) for values in np.atleast_2d(array.T)], None)


def _series(values: np.ndarray) -> pl.Series:
    numeric = values.dtype.kind in "biuf"
    return pl.Series(np.ascontiguousarray(values, working_dtype(values.dtype) if numeric else None))


def _from_frame(frame: pl.DataFrame) -> Table:
    """Spread each column of equally long lists, such as embeddings, over columns of its own."""
    columns = []
    for values in frame:
        if values.dtype == pl.List and (lengths := values.list.len().drop_nulls()).n_unique() == 1:
            values = values.list.to_array(lengths[0]) if lengths[0] else values
        if isinstance(values.dtype, pl.Array):
            parts = range(values.dtype.size)
            columns += [values.arr.get(k).alias(f"{values.name}[{k}]") for k in parts]
        else:
            columns.append(values)
    return Table(columns, [values.name for values in columns])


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


def _read_array(source: Source, name: str | None) -> np.ndarray:
    with source.unpacking() as file:
        found = np.load(file)
        if source.kind == "npy":
            return found
        if not all(member.endswith(".npy") for member in found.zip.namelist()):
            raise ValueError("it is a spreadsheet or another zip archive; export the table as CSV")
        tables = [name] if name else [key for key in found if found[key].ndim == 2] or list(found)
        if len(tables) != 1 or tables[0] not in found:
            raise ValueError(f"it holds {listed(found)}; choose one with --array")
        if len(found) > 1:
            say(f"array: {tables[0]}")
        return found[tables[0]]
