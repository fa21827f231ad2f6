"""Turning the sums of clusters into means, and noting those whose sums cannot be trusted."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, record

#: Under a total weight below this, the products of weights and values may have underflowed.
_LEAST_WEIGHT = 1e-100


@record
class Division:
    """By cluster. The sums become the means."""

    weight: Array
    sums: Array
    summed_columns: int
    #: The box around the rows, and for each of its columns the widest extent that raises no doubt.
    low: Array
    high: Array
    boxed_columns: int
    widest: Array
    #: Whether the sums are of the columns that are boxed, and whether no weight is negative.
    same_columns: bool
    convex: bool
    doubtful: Array


def _divide(cluster: int, table: Division) -> None:
    weight = table.weight[cluster]
    doubts = int(abs(weight) < _LEAST_WEIGHT)
    for at in range(cluster * table.summed_columns, (cluster + 1) * table.summed_columns):
        mean = table.sums[at] / (1.0 if weight == 0.0 else weight)
        doubts |= 1 - int(abs(mean) < INFINITY)
        # Only rounding can take such a mean out of the box.
        if table.same_columns and (table.convex or table.low[at] == table.high[at]):
            mean = min(max(mean, table.low[at]), table.high[at])
        table.sums[at] = mean
    for k in range(table.boxed_columns):
        side = cluster * table.boxed_columns + k
        doubts |= int(table.high[side] - table.low[side] > table.widest[k])
    table.doubtful[cluster] = doubts != 0


def divide_sums(
    backend: Backend,
    weight: Array,
    sums: Array,
    low: Array,
    high: Array,
    widest: np.ndarray,
    convex: bool,
) -> Array:
    """Divide each cluster's sums by its weight, in place. Return a mark for each doubtful one.

    That is one which weighs about nothing, whose sums overflowed, or whose box is wider than
    `widest` in some column. Sums of as many columns as the box are taken to be of the same ones.
    `convex` says that no row has a negative weight.
    """
    xp, (count, summed), boxed = backend.xp, sums.shape, low.shape[1]
    doubtful = xp.empty(count, bool)
    box = low, high, boxed, xp.asarray(widest)
    table = Division(weight, sums, summed, *box, summed == boxed, convex, doubtful)
    backend.launch(_divide, count, table, grain=LIGHT // summed + 1)
    return doubtful
