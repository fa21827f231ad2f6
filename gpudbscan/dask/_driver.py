"""The steps of a distributed fit. The client runs them, and sees a few numbers for each part.

Rows are dealt into *parts* of bounded size, one for each region of a k-d tree. A part's *rim* is
its rows that lie near a wall of the region. Only those can have neighbours in other parts, so tasks
need either one part or two rims. Where eps is wide or the columns are many, the rim is the whole
part, and every two parts are searched together.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from gpudbscan._algorithm.dbscan.numbering import SizeRules
from gpudbscan._algorithm.dbscan.weighted_cores import WeightTest
from gpudbscan._algorithm.exact_sums import weight_slices
from gpudbscan._api.entry_point import entry_point
from gpudbscan._api.fit import fit_request
from gpudbscan._api.reading import dask_inputs, inputs, transfer
from gpudbscan._api.reading.dask_inputs import task
from gpudbscan._api.reading.times import as_times
from gpudbscan._api.reading.transfer import checked_weights
from gpudbscan._api.settings import ALL_OPTIONS, Settings, check_count
from gpudbscan._backends.survey import spread_rows
from gpudbscan._metrics import Metric
from gpudbscan._metrics.latlon import check_degrees
from gpudbscan.typing import (
    BackendName,
    Border,
    ColumnLike,
    MetricLike,
    Numbering,
    Radius,
    TimeSpan,
)

from ._numbering import number_fragments, renumber_by_size, sizes_in_part
from ._parts import PartTasks, request_for
from ._space import Box, Regions, SplitSpace, host
from ._tables import Table, concatenate, fold, length, pack_times, persist_fields, shuffle, take

if TYPE_CHECKING:
    from dask.dataframe import DataFrame

#: By default a part is within both of these. A task needs about ten times the bytes.
PART_BYTES, PART_ROWS = 32_000_000, 2_000_000
#: A task may use this many times the bytes of its part for scratch arrays and stored neighbours.
_SCRATCH_FACTOR = 4
#: Sampled rows for each part. Parts then differ in size by about a sixteenth.
_SAMPLED = 256


@entry_point
def dbscan(
    X: "da.Array | DataFrame",
    eps: Radius = 0.5,
    *,
    min_samples: int = 5,
    metric: MetricLike = "minkowski",
    metric_params: Mapping[str, object] | None = None,
    p: float | None = 2,
    sample_weight: ColumnLike | None = None,
    n_jobs: int | None = 1,
    backend: BackendName = "auto",
    border: Border = "first",
    boxsize: ArrayLike | None = None,
    part_rows: int | None = None,
    min_cluster_size: float | None = None,
    max_cluster_size: float | None = None,
    numbering: Numbering = "row",
    time_eps: TimeSpan | None = None,
    times: ColumnLike | None = None,
) -> tuple[da.Array, da.Array]:
    """Cluster a Dask array or DataFrame, with the result of `gpudbscan.dbscan` on one machine.

    The work is done during the call, on the current Dask client.

    Parameters
    ----------
    X : Dask array or DataFrame of shape (n_samples, n_features)
        Dense points, in any chunks. It is computed twice, and a frame once more for its lengths.
    metric : str, default="minkowski"
        A metric with tuned kernels. "seuclidean" and "mahalanobis" need `V` or `VI` in
        `metric_params`.
    p : float, default=2
        The power of `metric="minkowski"`. Other metrics ignore it.
    sample_weight : float, Dask array or series, or array-like of shape (n_samples,), default=None
        What each point counts toward `min_samples`. It may be zero or negative.
    times : Dask array or series, or array-like of shape (n_samples,), default=None
        With `time_eps`, each row's time.
    n_jobs : int, default=1
        CPU threads for each task. Dask already runs a task on each thread of a worker.
    part_rows : int, default=None
        About how many rows a part has; a task holds at most two parts. The default is 32 MB
        of points, and no more than 2 million.

    Returns
    -------
    is_core : dask.array.Array of shape (n_samples,)
        True for the core points.
    labels : dask.array.Array of shape (n_samples,)
        Cluster numbers from 0; -1 is noise. Both arrays have NumPy chunks of the same rows as
        the chunks or partitions of X.

    Examples
    --------
    >>> import dask.array as da
    >>> from gpudbscan.dask import dbscan
    >>> X = da.from_array([[0.0], [9.0], [0.4]], chunks=2)
    >>> is_core, labels = dbscan(X, eps=0.5, min_samples=2)
    >>> labels.compute()
    array([ 0, -1,  0])
    """
    settings = Settings(**{name: v for name, v in locals().items() if name in ALL_OPTIONS})
    eps, min_samples = settings.read_eps(eps), check_count(min_samples, "min_samples")
    dask_inputs.check_metric(settings)
    X = dask_inputs.as_points(X, settings)
    weights = dask_inputs.as_weights(sample_weight, len(X))
    when = dask_inputs.as_times(times, settings, len(X))
    size_rules = settings.size_rules(weighted=weights is not None)
    row_bytes = X.shape[1] * inputs.working_dtype(X.dtype).itemsize
    if part_rows is None:
        part_rows = min(max(PART_BYTES // row_bytes, 1), PART_ROWS)
    # Two parts, with some room for their unevenness, must fit one search.
    size = min(check_count(part_rows, "part_rows"), len(X), inputs.MOST_ROWS // 4)
    scratch = _SCRATCH_FACTOR * max(size * row_bytes, PART_BYTES)
    settings = dataclasses.replace(settings, memory_limit=scratch)

    # A *block* is a table of `size` consecutive rows. Every pass over the blocks reads X anew.
    starts, row_type = range(0, len(X), size), np.int32 if len(X) <= inputs.MOST_ROWS else np.int64
    columns = (dask_inputs.row_blocks(values, size, len(starts)) for values in (X, weights, when))
    blocks = [task(_load, settings, row_type, *own) for own in zip(starts, *columns, strict=True)]
    if len(blocks) == 1:
        return _to_arrays([task(_fit_alone, settings, eps, min_samples, *blocks)], X, size)

    # Read X once: check it, place the walls, and learn what exact sums of its weights need.
    space = task(_open_space, settings, eps, blocks[0]).compute()
    surveys = dask.compute(*(task(_survey, space, len(X), size, block) for block in blocks))
    samples, errors, slices, magnitudes, negatives = zip(*surveys, strict=True)
    if weights is not None:  # No block alone can refuse weights that are all zero or too large.
        checked_weights(host(), magnitudes, len(blocks))
    space.allow_for(float(np.max(errors)))
    test = WeightTest(min_samples, len(X), sum(negatives))
    tasks = PartTasks(settings, space, min_samples, sorted(set().union(*slices)), test)
    regions = Regions(space, len(blocks), concatenate(*samples))
    return _to_arrays(_cluster(tasks, size_rules, size, *_divide(blocks, regions, size)), X, size)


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


def _fit_alone(settings: Settings, eps: float, min_samples: int, block: Table) -> Table:
    """Label input that fits one part, as on one machine."""
    request = request_for(block["points"], settings)
    found = fit_request(request, eps, min_samples, block.get("weights"))
    core = np.zeros(len(found.labels), bool)
    core[found.core_rows] = True
    return {"rows": block["rows"], "core": core, "labels": found.labels}


def _open_space(settings: Settings, eps: float, block: Table) -> SplitSpace:
    """Return the space for all rows, chosen from a sample of one block."""
    sample = block["points"].take(spread_rows(length(block), _SAMPLED), axis=0)
    metric = request_for(sample, settings).dataset().metric
    assert isinstance(metric, Metric)
    return SplitSpace(metric, eps, sample)


def _survey(
    space: SplitSpace, count: int, size: int, block: Table
) -> tuple[Table, float, list[int], float, float]:
    """Return a block's sample, the same in every run, and a bound on the error of its coordinates.

    Then come the exponents of its weights' slices, and the sizes of all and of negative weights.
    """
    points, rows = block["points"], block["rows"]
    wanted = min(math.ceil(len(rows) * _SAMPLED / size), len(rows))
    picked = np.random.default_rng(rows[0]).choice(len(rows), wanted, replace=False)
    weights = block.get("weights", np.zeros(1))
    exponents = [exponent for exponent, _ in weight_slices(weights, count)]
    sums = float(np.abs(weights).sum()), -float(np.minimum(weights, 0).sum())
    sample = {"coordinates": space.locate(points[picked]).T, "rows": rows[picked]}
    return sample, space.error(points), exponents, *sums


def _mark_rim(space: SplitSpace, region: Box, table: Table) -> tuple[Table, Table, Box | None]:
    """Return a part with the column "on_rim", its rim, and the box around that."""
    on_rim = space.rim(table["points"], region)
    rim = take(table, np.flatnonzero(on_rim))
    return {**table, "on_rim": on_rim}, rim, space.box(rim["points"])


def _divide(
    blocks: list[Delayed], regions: Regions, size: int
) -> tuple[list[Delayed], list[Delayed], list[list[int]]]:
    """Return the parts, their rims, and for each the parts adjacent to it."""
    tables = shuffle(blocks, regions.of_rows, regions.count, size)
    marked = [task(_mark_rim, regions.space, regions.boxes[k], tables.pop(k)) for k in list(tables)]
    parts, rims, boxes = persist_fields(marked, 3)
    del marked  # This lets Dask drop the shuffle's pieces as it uses them.
    return parts, rims, regions.space.adjacency(dask.compute(*boxes))


def _cluster(
    tasks: PartTasks,
    rules: SizeRules,
    size: int,
    parts: list[Delayed],
    rims: list[Delayed],
    adjacent: list[list[int]],
) -> list[Delayed]:
    """Return the labelled table of each part."""

    def meet(
        step: Callable[..., object], own: list[Delayed], theirs: list[Delayed]
    ) -> list[Delayed]:
        """Show each part's table those of the adjacent parts, one after another."""
        both = zip(own, adjacent, strict=True)
        return [fold(step, None, [theirs[k] for k in near], table) for table, near in both]

    def each(step: Callable[..., object], *columns: list[Delayed]) -> list[Delayed]:
        return [task(step, *own) for own in zip(*columns, strict=True)]

    # Count each rim's neighbours in other parts. Then each part can find and connect its cores.
    clustered = each(tasks.find_fragments, parts, meet(tasks.add_neighbours, rims, rims))
    found, names, cores, others = persist_fields(clustered, 4)

    # Join the fragments of adjacent parts into clusters.
    pairs = [(own, k) for own, near in enumerate(adjacent) for k in near if k < own]
    links = [task(tasks.find_links, cores[own], cores[k]) for own, k in pairs]
    numbers, clusters = number_fragments(names, links, size)

    # Show each rim's other rows the cores of the adjacent parts, and last those of their own.
    claims = meet(tasks.improve_claims, others, each(tasks.tag_cores, cores, numbers))
    labelled = each(tasks.label_part, parts, found, numbers, claims)
    if not rules.apply:
        return labelled
    spans = [range(start, min(start + size, clusters)) for start in range(0, clusters, size)]
    measure = functools.partial(task, sizes_in_part, tasks.exponents, tasks.test.count)
    shares = [[measure(span, *own) for own in zip(parts, labelled, strict=True)] for span in spans]
    return renumber_by_size(rules, spans, shares, labelled)


def _block_of_rows(size: int, table: Table) -> np.ndarray:
    return table["rows"] // size


def _in_row_order(table: Table, name: str, start: int, dtype: type) -> np.ndarray:
    column: np.ndarray = np.empty(length(table), dtype)
    column[table["rows"] - start] = table[name]
    return column


def _to_arrays(tables: list[Delayed], X: da.Array, size: int) -> tuple[da.Array, da.Array]:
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
