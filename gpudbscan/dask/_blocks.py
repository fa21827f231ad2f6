"""The way in and out: Dask arrays as blocks of consecutive rows, checked and sampled."""

import functools
import math
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from gpudbscan._algorithm.dbscan.cores import weight_slices
from gpudbscan._api import inputs
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._metrics import Metric, box_lengths
from gpudbscan._search.tree.survey import spread_rows

from ._space import Space, host
from ._tables import Columns, length, shuffle, task

#: Sampled rows for each part. Parts then differ in size by about a sixteenth.
SAMPLED = 256


def _with_known_chunks(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def as_points(X: Any) -> da.Array:
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array, not {type(X).__name__}; make one with "
            "dask.array.from_array or a Dask DataFrame's to_dask_array"
        )
    X = _with_known_chunks(X)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    if X.ndim != 2 or not X.size:
        raise ValueError(f"X must be 2-D and not empty, with a row for each point; got {X.shape}")
    return X


def as_weights(sample_weight: Any, count: int) -> da.Array | None:
    if sample_weight is None:
        return None
    if not isinstance(sample_weight, da.Array) and np.ndim(sample_weight):
        sample_weight = inputs.as_weights(sample_weight, count)
    weights = _with_known_chunks(da.asarray(sample_weight))
    if weights.shape not in ((), (count,)):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected a scalar or {(count,)}")
    return weights


def _load(start: int, row_type: type, boxsize: Any, points: Any, weights: Any) -> Columns:
    if inputs.is_sparse(points):
        raise ValueError("X has sparse chunks; gpudbscan.dask takes dense ones")
    try:
        block = {"points": inputs.features(host(), inputs.as_matrix(points), boxsize=boxsize)}
        if weights is not None:
            block["weights"] = inputs.weights(host(), weights, len(points), all_zero=True)
    except ValueError as error:
        raise ValueError(f"In the block that starts at row {start:,}: {error}") from None
    return {**block, "rows": np.arange(start, start + len(points), dtype=row_type)}


def load_blocks(X: da.Array, weights: da.Array | None, size: int, boxsize: Any) -> list[Delayed]:
    """Return lazy tables of `size` rows each. Every pass over them reads X anew."""
    starts = range(0, len(X), size)
    points = X.rechunk((size, -1), method="tasks").to_delayed().ravel()
    if weights is None or weights.ndim == 0:
        shares = [weights] * len(starts)
    else:
        shares = weights.rechunk(size, method="tasks").to_delayed()
    row_type = np.int32 if len(X) <= inputs.MOST_ROWS else np.int64
    box = None if boxsize is None else box_lengths(boxsize, X.shape[1])
    blocks = zip(starts, points, shares, strict=True)
    return [task(_load, start, row_type, box, *block) for start, *block in blocks]


def open_space(settings: Settings, eps: float, block: Columns) -> Space:
    sample = block["points"].take(spread_rows(length(block), SAMPLED), axis=0)
    request = Request(sample, settings)
    assert isinstance(request.metric, Metric)
    return Space(request.metric, eps, sample)


class Survey(NamedTuple):
    """What the client learns of one block."""

    error: float
    exponents: list[int]
    #: The sums of the weights' sizes, and of those of the negative weights.
    magnitude: float
    negative: float


def survey(space: Space, count: int, size: int, block: Columns) -> tuple[Survey, Columns]:
    """Return the facts of a block and a random sample, the same whenever the task is run."""
    at, error = space.embed(block["points"])
    rows = block["rows"]
    wanted = min(math.ceil(len(rows) * SAMPLED / size), len(rows))
    picked = np.random.default_rng(rows[0]).choice(len(rows), wanted, replace=False)
    weights = block.get("weights", np.zeros(1))
    exponents = [exponent for exponent, _ in weight_slices(weights, count)]
    sums = float(np.abs(weights).sum()), -float(np.minimum(weights, 0).sum())
    return Survey(error, exponents, *sums), {"at": at[:, picked].T, "rows": rows[picked]}


def _block_of_rows(size: int, table: Columns) -> np.ndarray:
    return table["rows"] // size


def _in_row_order(table: Columns, name: str, start: int, dtype: type) -> np.ndarray:
    column: np.ndarray = np.empty(length(table), dtype)
    column[table["rows"] - start] = table[name]
    return column


def to_arrays(tables: list[Delayed], X: da.Array, size: int) -> tuple[da.Array, da.Array]:
    """Send labelled rows home; return their core mask and labels, chunked like the rows of X."""
    starts = range(0, len(X), size)
    blocks = shuffle(tables, functools.partial(_block_of_rows, size), len(starts), size)

    def array(name: str, dtype: type) -> da.Array:
        chunks = [
            da.from_delayed(
                task(_in_row_order, blocks[index], name, start, dtype),
                (min(size, len(X) - start),),
                dtype,
            )
            for index, start in enumerate(starts)
        ]
        return da.concatenate(chunks).rechunk(X.chunks[:1], method="tasks")

    return array("core", bool), array("labels", np.intp)
