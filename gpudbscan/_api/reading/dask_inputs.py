"""Reading Dask arrays, frames and series as Dask arrays with known chunks."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpudbscan._backends import on_device, to_host
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import TUNED, depends_on_data

from ..settings import Settings, refuse
from . import data_frames, geography, inputs, mixed_columns
from .times import as_times as as_plain_times
from .times import check_presence, check_times_shape
from .transfer import as_weights as as_plain_weights
from .transfer import check_weights_shape

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import Delayed

#: One task of `merge_all` takes the results of this many others.
_FAN_IN = 4
#: Turns one computed partition of a frame or series into an array.
Reader = Callable[[Any], np.ndarray]


def is_dask(X: object) -> bool:
    return hasattr(type(X), "__dask_graph__")


def task(function: Callable[..., object], *arguments: object) -> Any:
    """Return a `Delayed`, whose own type does not tell that it can be indexed."""
    return imported("dask").delayed(function, pure=False)(*arguments)


def merge_all(merge: Callable[..., object], tasks: list["Delayed"]) -> "Delayed":
    """Merge the results of some tasks in their order, with a list of a few for each `merge`."""
    while len(tasks) > 1:
        tasks = [task(merge, tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
    return tasks[0]


def check_metric(settings: Settings) -> None:
    """Refuse a metric that has no kernels, or that would estimate parameters from the rows."""
    metric = settings.metric
    if not settings.tuned:
        raise refuse("metric", f"one of {', '.join(map(repr, sorted(TUNED)))} on Dask", metric)
    if depends_on_data(metric, settings.params):
        raise ValueError(
            f"metric={metric!r} needs {'V' if metric == 'seuclidean' else 'VI'} in metric_params "
            "on Dask: an estimate summed over chunks would make the result depend on the chunks"
        )


def dense_block(points: object) -> np.ndarray:
    """Return one computed chunk as a matrix."""
    if inputs.is_sparse(matrix := inputs.read_matrix(points, "keep")[0]):
        raise ValueError("X has sparse chunks; on Dask they must be dense")
    return matrix


@contextlib.contextmanager
def naming_block(start: int) -> Iterator[None]:
    """Say in an error which block its row numbers count from."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In the block that starts at row {start:,}: {error}") from None


def _with_known_chunks(array: "da.Array") -> "da.Array":
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _coordinate_frame(frame: "dd.DataFrame", settings: Settings) -> "dd.DataFrame":
    """Return the columns of a Dask frame that the metric reads."""
    if settings.metric != "latlon":
        return frame
    columns = geography.coordinate_columns(
        frame.columns, lambda k: bool((frame.iloc[:, k].abs() > 90).any().compute())
    )
    return frame.iloc[:, columns]


def _read_partition(read: Reader, start: int, partition: object) -> np.ndarray:
    with naming_block(start):
        return read(partition)


def _from_partitions(table: "dd.DataFrame | dd.Series", read: Reader) -> "da.Array":
    """Return a Dask frame or series as the array of what `read` makes of each partition."""
    da, empty = imported("dask.array"), read(table._meta)
    chunks, start = [], 0
    lengths = table.map_partitions(len).compute()
    for partition, length in zip(table.to_delayed(), lengths, strict=True):
        chunk = task(_read_partition, read, start, partition)
        chunks.append(da.from_delayed(chunk, (length, *empty.shape[1:]), empty.dtype))
        start += length
    return da.concatenate(chunks)


def _partition_matrix(dtype: np.dtype, settings: Settings, partition: "pd.DataFrame") -> np.ndarray:
    """Join the columns of a partition. Unlike a whole table's, they cannot be given an origin."""
    if not len(partition):
        return np.empty(partition.shape, dtype)
    columns = data_frames.read_columns(partition)
    if dtype == np.float64 and settings.large_integers != "round":
        return mixed_columns.as_floats(columns, "keep", settings.ignored_columns)[0]
    return np.stack([column.values for column in columns], axis=1, dtype=dtype)


def _frame_matrix(frame: "dd.DataFrame", settings: Settings) -> "da.Array":
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes]
    for name, dtype in zip(frame.columns, dtypes, strict=True):
        if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} of X must hold real numbers, not {dtype}")
    dtype = np.result_type(bool, *dtypes)
    return _from_partitions(frame, functools.partial(_partition_matrix, dtype, settings))


def as_points(X: Any, settings: Settings) -> "da.Array":
    """Return a Dask array or frame as a checked 2-D Dask array with known chunks."""
    if not is_dask(X) or not hasattr(X, "ndim"):
        raise TypeError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}; make one with "
            "dask.array.from_array or dask.dataframe.from_pandas"
        )
    if hasattr(X, "columns"):
        X = _frame_matrix(_coordinate_frame(X, settings), settings)
    X = as_array(X)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    if X.ndim != 2 or not X.size:
        raise ValueError(f"X must be 2-D and not empty, with a row for each point; got {X.shape}")
    return X


def as_array(values: Any, read: Reader = np.asarray) -> "da.Array":
    """Return an array of any kind as a Dask array. Of a Dask series, `read` each partition."""
    if hasattr(values, "to_dask_array") and values.ndim == 1:
        return _from_partitions(values, read)
    array = imported("dask.array").asarray(values if is_dask(values) else to_host(values))
    if on_device(array._meta):  # Dask would join chunks on whichever GPU is current.
        array = array.map_blocks(to_host, meta=np.empty(array._meta.shape, array.dtype))
    return _with_known_chunks(array)


def _partition_weights(partition: "pd.Series") -> np.ndarray:
    return as_plain_weights(partition, len(partition)).astype(np.float64)


def as_weights(sample_weight: Any, count: int) -> "da.Array | None":
    """Return the weights of `count` rows as a Dask array, which may be a scalar; or None."""
    if sample_weight is None:
        return None
    if not is_dask(sample_weight) and np.ndim(sample_weight):
        sample_weight = as_plain_weights(sample_weight, count)
    weights = as_array(sample_weight, _partition_weights)
    check_weights_shape(weights.shape, count)
    return weights


def as_times(times: Any, settings: Settings, count: int) -> "da.Array | None":
    """Return the times of `count` rows as a Dask array, with zoned dates in UTC; or None."""
    check_presence(times, settings)
    if times is None:
        return None
    if not is_dask(times):
        times = as_plain_times(times, count)
    elif times.ndim == 1 and times.dtype.kind not in "Mmiuf":
        raise ValueError(f"on Dask, times must be numbers, dates or durations, not {times.dtype}")
    times = as_array(times, lambda partition: as_plain_times(partition, len(partition)))
    check_times_shape(times.shape, count)
    return times


def row_blocks(values: "da.Array | None", rows: int | tuple[int, ...], count: int) -> list[Any]:
    """Return `count` delayed blocks of an array, cut into these `rows`. A scalar is repeated."""
    if values is None or values.ndim == 0:
        return [values] * count
    chunks = (rows, *[-1] * (values.ndim - 1))
    return list(values.rechunk(chunks, method="tasks").to_delayed().ravel())
