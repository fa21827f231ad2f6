"""The way in and out: from Dask arrays to *blocks*, tables of consecutive rows, and back."""

import functools
import math
from typing import NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from gpudbscan._algorithm.dbscan.weighted_cores import weight_slices
from gpudbscan._api.reading import dask_inputs, inputs, transfer
from gpudbscan._api.reading.dask_inputs import task
from gpudbscan._api.reading.times import as_times
from gpudbscan._api.reading.weights import checked_weights
from gpudbscan._api.settings import Settings
from gpudbscan._backends.sampling import spread_rows
from gpudbscan._metrics import Metric
from gpudbscan._metrics.latlon import check_degrees

from ._search import request_for
from ._shuffle import shuffle
from ._space import SplitSpace, host
from ._tables import Table, length, pack_times

#: Sampled rows for each part. Parts then differ in size by about a sixteenth.
SAMPLED = 256


def _load(
    settings: Settings, row_type: type, start: int, points: object, weights: object, times: object
) -> Table:
    with dask_inputs.naming_block(start):
        matrix = dask_inputs.dense_block(points)
        block = {"points": transfer.features(host(), matrix, boxsize=settings.boxsize)}
        if settings.metric == "latlon" and matrix.shape[1] == 2:
            # Here an error can still name the row.
            check_degrees(host(), block["points"])
        if weights is not None:
            block["weights"] = checked_weights(host(), weights, len(matrix), allow_all_zero=True)
        if times is not None:
            block["points"] = pack_times(block["points"], as_times(times, len(matrix)))
    return {**block, "rows": np.arange(start, start + len(matrix), dtype=row_type)}


def load_blocks(
    X: da.Array, weights: da.Array | None, times: da.Array | None, size: int, settings: Settings
) -> list[Delayed]:
    """Return lazy tables of `size` rows each. Every pass over them reads X anew."""
    starts = range(0, len(X), size)
    columns = (dask_inputs.row_blocks(values, size, len(starts)) for values in (X, weights, times))
    row_type = np.int32 if len(X) <= inputs.MOST_ROWS else np.int64
    return [task(_load, settings, row_type, *block) for block in zip(starts, *columns, strict=True)]


def open_space(settings: Settings, eps: float, block: Table) -> SplitSpace:
    """Return the space for all rows, chosen from a sample of one block."""
    sample = block["points"].take(spread_rows(length(block), SAMPLED), axis=0)
    metric = request_for(sample, settings).dataset().metric
    assert isinstance(metric, Metric)
    return SplitSpace(metric, eps, sample)


class BlockFacts(NamedTuple):
    """What the client learns of one block."""

    #: A bound on the error of its coordinates in the space.
    error: float
    #: The exponent of each slice of its weights.
    exponents: list[int]
    #: The sum of the absolute values of its weights, and that of the negative ones alone.
    magnitude: float
    negative: float


def survey(space: SplitSpace, count: int, size: int, block: Table) -> tuple[BlockFacts, Table]:
    """Return the facts of a block and a random sample, the same whenever the task is run."""
    points, rows = block["points"], block["rows"]
    wanted = min(math.ceil(len(rows) * SAMPLED / size), len(rows))
    picked = np.random.default_rng(rows[0]).choice(len(rows), wanted, replace=False)
    weights = block.get("weights", np.zeros(1))
    exponents = [exponent for exponent, _ in weight_slices(weights, count)]
    sums = float(np.abs(weights).sum()), -float(np.minimum(weights, 0).sum())
    sample = {"coordinates": space.locate(points[picked]).T, "rows": rows[picked]}
    return BlockFacts(space.error(points), exponents, *sums), sample


def _block_of_rows(size: int, table: Table) -> np.ndarray:
    return table["rows"] // size


def _in_row_order(table: Table, name: str, start: int, dtype: type) -> np.ndarray:
    column: np.ndarray = np.empty(length(table), dtype)
    column[table["rows"] - start] = table[name]
    return column


def to_arrays(tables: list[Delayed], X: da.Array, size: int) -> tuple[da.Array, da.Array]:
    """Put labelled rows back in order. Return their core mask and labels, chunked like X."""
    starts = range(0, len(X), size)
    blocks = shuffle(tables, functools.partial(_block_of_rows, size), len(starts), size)

    def array(name: str, dtype: type) -> da.Array:
        chunks = []
        for index, start in enumerate(starts):
            column = task(_in_row_order, blocks[index], name, start, dtype)
            chunks.append(da.from_delayed(column, (min(size, len(X) - start),), dtype))
        return da.concatenate(chunks).rechunk(X.chunks[:1], method="tasks")

    return array("core", bool), array("labels", np.intp)
