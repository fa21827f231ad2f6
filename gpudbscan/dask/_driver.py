"""The steps of a distributed fit. The client runs them, and sees a few numbers for each part.

Rows are dealt into *parts* of bounded size, one for each region of a k-d tree. A part's *rim* is
its rows that lie near a wall of the region. Only those can have neighbours in other parts, so tasks
need either one part or two rims. Where eps is wide or the columns are many, the rim is the whole
part, and every two parts are searched together.
"""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from gpudbscan._api.entry_point import entry_point
from gpudbscan._api.fit import fit_request
from gpudbscan._api.reading import dask_inputs, inputs
from gpudbscan._api.reading.dask_inputs import task
from gpudbscan._api.reading.weights import checked_weights
from gpudbscan._api.settings import ALL_OPTIONS, Settings, check_count
from gpudbscan._api.types import (
    BackendName,
    Border,
    ColumnLike,
    MetricLike,
    Numbering,
    Radius,
    TimeSpan,
)

from . import _blocks
from ._borders import improve_claims, label_part, no_claims, tag_cores
from ._cores import CoreFinder
from ._fragments import Fragments, find_fragments, find_links
from ._numbering import number_fragments
from ._search import Searcher, request_for
from ._shuffle import shuffle
from ._sizes import renumber_by_size
from ._space import Box, Regions, SplitSpace, host
from ._tables import Table, concatenate, fold, persist_fields, take

if TYPE_CHECKING:
    from dask.dataframe import DataFrame

#: By default a part is within both of these. A task needs about ten times the bytes.
PART_BYTES, PART_ROWS = 32_000_000, 2_000_000
#: A task may use this many times the bytes of its part for scratch arrays and stored neighbours.
_SCRATCH_FACTOR = 4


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

    blocks = _blocks.load_blocks(X, weights, when, size, settings)
    if len(blocks) == 1:
        return _blocks.to_arrays([task(_fit_alone, settings, eps, min_samples, *blocks)], X, size)
    space = task(_blocks.open_space, settings, eps, blocks[0]).compute()
    regions, finder = _survey(blocks, space, len(X), size, min_samples, weights is not None)
    parts, rims, adjacent = _divide(blocks, regions, size)
    labelled = _cluster(Searcher(settings, regions.space), finder, size, parts, rims, adjacent)
    del rims
    if size_rules.apply:
        labelled = renumber_by_size(size_rules, finder, size, parts, labelled)
    del parts  # Dask can now drop each part once it is labelled.
    return _blocks.to_arrays(labelled, X, size)


def _fit_alone(settings: Settings, eps: float, min_samples: int, block: Table) -> Table:
    """Label input that fits one part, as on one machine."""
    request = request_for(block["points"], settings)
    found = fit_request(request, eps, min_samples, block.get("weights"))
    core = np.zeros(len(found.labels), bool)
    core[found.core_rows] = True
    return {"rows": block["rows"], "core": core, "labels": found.labels}


def _survey(
    blocks: list[Delayed],
    space: SplitSpace,
    count: int,
    size: int,
    min_samples: int,
    weighted: bool,
) -> tuple[Regions, CoreFinder]:
    """Read X once: check it, place the walls, and learn what exact sums of its weights need."""
    surveys = [task(_blocks.survey, space, count, size, block) for block in blocks]
    sample = task(concatenate, *(survey[1] for survey in surveys))
    regions, facts = dask.compute(
        task(Regions, space, len(blocks), sample), [s[0] for s in surveys]
    )
    errors, exponents, magnitudes, negatives = zip(*facts, strict=True)
    regions.space.allow_for(float(np.max(errors)))
    if weighted:  # Refuse weights that are all zero or too large to add up, as no block alone can.
        checked_weights(host(), magnitudes, len(blocks))
    return regions, CoreFinder(min_samples, count, sorted(set().union(*exponents)), sum(negatives))


def _mark_rim(space: SplitSpace, region: Box, table: Table) -> tuple[Table, Table, Box | None]:
    """Return a part with the column "on_rim", its rim, and the box around that."""
    on_rim = space.rim(table["points"], region)
    rim = take(table, np.flatnonzero(on_rim))
    return {**table, "on_rim": on_rim}, rim, space.box(rim["points"])


def _divide(
    blocks: list[Delayed], regions: Regions, size: int
) -> tuple[list[Delayed], list[Delayed], list[list[int]]]:
    """Return the parts, their rims, and for each the parts adjacent to it."""
    marked = [
        task(_mark_rim, regions.space, regions.boxes[region], table)
        for region, table in shuffle(blocks, regions.of_rows, regions.count, size).items()
    ]
    parts, rims, boxes = persist_fields(marked, 3)
    del marked  # This lets Dask drop the shuffle's pieces as it uses them.
    return parts, rims, regions.space.adjacency(dask.compute(*boxes))


def _cluster(
    searcher: Searcher,
    finder: CoreFinder,
    size: int,
    parts: list[Delayed],
    rims: list[Delayed],
    adjacent: list[list[int]],
) -> list[Delayed]:
    """Return the labelled table of each part."""
    # Count each rim's neighbours in other parts. Then each part can find and connect its cores.
    clustered = []
    for part, rim, near in zip(parts, rims, adjacent, strict=True):
        tally = task(finder.empty_tally, rim)
        tally = fold(finder.add_neighbours, tally, [rims[k] for k in near], searcher, rim)
        clustered.append(task(find_fragments, searcher, finder, part, tally))
    of_rows, names, cores, others = persist_fields(clustered, len(Fragments._fields))

    # Join the fragments of adjacent parts into clusters.
    pairs = [(own, k) for own, near in enumerate(adjacent) for k in near if k < own]
    links = [task(find_links, searcher, cores[own], cores[k]) for own, k in pairs]
    numbers = number_fragments(names, links, size)

    # Show each rim's other rows the cores of the adjacent parts, and last those of their own.
    tagged = [task(tag_cores, searcher, *both) for both in zip(cores, numbers, strict=True)]
    claims = [
        fold(improve_claims, task(no_claims, rim), [tagged[k] for k in near], searcher, rim)
        for rim, near in zip(others, adjacent, strict=True)
    ]
    each = zip(parts, of_rows, numbers, claims, strict=True)
    return [task(label_part, searcher, *own) for own in each]
