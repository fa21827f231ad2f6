"""Weka's ARFF, through SciPy."""

import io

import numpy as np
import polars as pl

from gpudbscan._metrics.contract import EXACT_FLOATS

from ..messages import say
from .source import Source
from .table import Table, to_series


def read_arff(source: Source) -> Table:
    from scipy.io.arff import loadarff

    text = io.StringIO("".join(source.lines()), newline=None)
    with source.parsing():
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
    numbers = to_series(values).fill_nan(None)  # ARFF has one type for whole numbers and fractions.
    is_whole = (numbers == numbers.floor()) & (numbers.abs() <= EXACT_FLOATS)
    return numbers.cast(pl.Int64) if is_whole.all() else numbers
