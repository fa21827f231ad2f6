"""Reading the columns of a pandas, Polars or Arrow table, each in a dtype of its own."""

import re
from collections.abc import Hashable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from gpudbscan._backends.forks import imported

from .mixed_columns import Column

if TYPE_CHECKING:
    from narwhals import DataFrame, Series

_DIGITS = re.compile(r"\s*([+-]?\d+)(?:\.0*)?\s*")


class NotNumbersError(ValueError, TypeError):
    """A column of X holds other things than numbers. As in scikit-learn, it is caught as either."""

    __module__ = "gpudbscan"


def is_frame(X: Any) -> bool:
    """Tell a dense table from anything else. A pandas frame of sparse columns is a matrix."""
    if not hasattr(type(X), "columns"):
        return False
    if _is_pandas(X):
        return not hasattr(X, "sparse") or X.empty
    return hasattr(X, "__arrow_c_stream__") and hasattr(X, "shape")


def refuse_lazy(X: object) -> None:
    """Refuse a table that is only a plan for one, and so has no rows to read yet."""
    kind = type(X)
    if not hasattr(kind, "columns"):
        return
    if hasattr(kind, "__dask_graph__"):
        raise ValueError(
            "X is a Dask DataFrame; pass X.compute(), or cluster it with gpudbscan.dask.dbscan"
        )
    if hasattr(kind, "collect"):
        raise ValueError(f"X is a lazy table ({kind.__name__}); pass X.collect()")


def _is_pandas(X: object) -> bool:
    return imported("narwhals.dependencies").is_pandas_dataframe(X)


def _is_arrow(X: object) -> bool:
    return type(X).__module__.startswith("pyarrow")


def column_names(X: Any) -> list[Hashable]:
    if _is_pandas(X):
        return list(X.columns)
    return X.schema.names if _is_arrow(X) else list(_wrapped(X).columns)


def select_columns(X: Any, columns: list[int]) -> Any:
    """Return a frame of some columns, given by position."""
    if _is_pandas(X):
        return X.iloc[:, columns]
    return X.select(columns) if _is_arrow(X) else _wrapped(X)[:, columns].to_native()


def repeats_a_name(X: object) -> bool:
    return is_frame(X) and len(set(names := column_names(X))) < len(names)


def _wrapped(frame: Any) -> "DataFrame":
    """Return a frame of any library as one of Narwhals. Its columns may have other names."""
    narwhals = imported("narwhals.stable.v2")
    # pandas and Arrow allow a name to be repeated, and Narwhals does not.
    if _is_pandas(frame):
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    elif _is_arrow(frame):
        frame = frame.rename_columns(list(map(str, range(frame.shape[1]))))
    wrapped = narwhals.from_native(frame, eager_only=True, pass_through=True)
    return narwhals.from_arrow(frame, backend="pyarrow") if wrapped is frame else wrapped


def read_frame(frame: Any) -> np.ndarray | list[Column]:
    """Return the columns as real numbers: as one matrix, if pandas already holds them so."""
    if 0 in frame.shape:
        return np.empty(frame.shape)
    if _is_pandas(frame) and len(dtypes := set(frame.dtypes)) == 1:
        dtype = dtypes.pop()
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return frame.to_numpy()
    return read_columns(frame)


def first_column(frame: object) -> "Series":
    """Return it as a Narwhals series."""
    return next(_wrapped(frame).iter_columns())


def texts(frame: Any) -> list[str] | None:
    """Return the cells of a frame that is one column of text."""
    if frame.shape[1] != 1:
        return None
    cells = first_column(frame).to_list()
    return cells if any(isinstance(cell, str) for cell in cells) else None


def read_columns(frame: object) -> list[Column]:
    """Return the columns as real numbers, or raise an error that names the one at fault."""
    pairs = zip(column_names(frame), _wrapped(frame).iter_columns(), strict=True)
    return [_numbers(series, repr(name)) for name, series in pairs]


def known_values(frame: object, column: int) -> np.ndarray:
    """Return the real numbers of one column, without its nulls."""
    series = first_column(select_columns(frame, [column])).drop_nulls()
    name = repr(column_names(frame)[column])
    return _numbers(series, name).values if len(series) else np.empty(0)


def read_objects(cells: np.ndarray) -> list[Column]:
    """Return the columns of a matrix of Python objects as real numbers."""
    return [_real(values, str(k)) for k, values in enumerate(cells.T)]


def _numbers(series: "Series", name: str) -> Column:
    """Read one Narwhals series."""
    narwhals, dtype = imported("narwhals.stable.v2"), series.dtype
    if dtype.is_temporal():
        raise ValueError(
            f"column {name} of X holds dates, times or durations; drop it, or convert it to "
            "numbers in the unit of eps"
        )
    if series.null_count():
        row = int(series.is_null().to_numpy().argmax())
        raise ValueError(
            f"Input X contains NaN or a missing value, first in row {row} of column {name}."
        )
    beyond_numpy = dtype in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128)
    return _real(np.array(series.to_list(), object) if beyond_numpy else series.to_numpy(), name)


def _real(values: np.ndarray, name: str) -> Column:
    """Read a column of numbers, or of objects or strings that hold them. Integers stay exact."""
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return Column(name, values)
    refusal = f"column {name} of X must hold real numbers"
    if values.ndim != 1 or values.dtype.kind not in "OUT":
        raise ValueError(f"{refusal}, not {values.dtype if values.ndim == 1 else 'arrays'}")
    cells = values.tolist()
    if any(isinstance(cell, np.datetime64 | np.timedelta64) for cell in cells):
        raise ValueError(f"{refusal}, not dates or durations")
    try:
        floats, whole = values.astype(np.float64), list(map(_whole_number, cells))
    except (TypeError, ValueError, OverflowError) as error:
        raise NotNumbersError(f"{refusal}: {error}") from None
    found = [number for number in whole if number is not None]
    if len(found) == len(cells) and not all(isinstance(c, float | np.floating) for c in cells):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(found) and max(found) <= np.iinfo(dtype).max:
                return Column(name, np.array(found, dtype))
    pairs = zip(whole, floats.tolist(), strict=True)
    return Column(name, floats, any(exact not in (None, stored) for exact, stored in pairs))


def _whole_number(cell: object) -> int | None:
    """Return the whole number that a cell holds or spells, if it does."""
    if isinstance(cell, float | np.floating):
        return int(cell) if cell.is_integer() else None
    if isinstance(cell, str | bytes):
        digits = _DIGITS.fullmatch(cell if isinstance(cell, str) else cell.decode())
        return int(digits[1]) if digits else None
    if isinstance(cell, imported("decimal").Decimal):
        return int(cell) if cell.is_finite() and cell == cell.to_integral_value() else None
    return int(cell) if isinstance(cell, Integral | np.bool_) else None
