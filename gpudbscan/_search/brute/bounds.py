"""Bounds on the distances of all pairs of two blocks of rows, found by array code on the host."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpudbscan._backends import Backend, serial_blas
from gpudbscan._backends.sampling import sample_rows
from gpudbscan._metrics.contract import MAX_NORM, ROUNDOFF, SQUARE_NORM, Embedding, Metric, Reach

#: The square of this is still a normal double, so it covers whatever underflows.
TINY = 1e-150


class Bounds(ABC):
    """What the brute engine needs to know of some queries, some references and their metric."""

    #: A record whose `distance(i, j)` decides.
    formula: Any
    #: Turns a true distance into the units of the bounds.
    reach: Reach
    #: A number for each query, and one for each reference. Adding those of its two ends turns a
    #: pair's lower bound into an upper one.
    doubts: tuple[np.ndarray, np.ndarray]

    @abstractmethod
    def lower(self, queries: slice, references: slice) -> np.ndarray:
        """Return a new matrix of lower bounds, with a row for each query. None is negative."""

    def inner(self, eps: float) -> float:
        """Return the upper bound up to which a pair is sure to be within eps."""
        return -math.inf


def takes_products(metric: Metric) -> bool:
    """Tell whether a matrix product gives the distances between a metric's embedded points."""
    return metric.norm == SQUARE_NORM and metric.periods is None and not metric.time_apart


class DenseBounds(Bounds):
    """Distances between embedded points in the metric's norm, less the *slack* of both ends.

    The points are centred, and scaled so that no coordinate of a reference exceeds 1. A square
    that comes from a matrix product is then off by a few roundings, for each column, of the
    squared sum of the two lengths. So the distance is off by the root of that, and such a share of
    a point's length also covers every other rounding, in any norm.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, backend: Backend, metric: Metric, queries: Embedding, references: Embedding
    ) -> None:
        self.metric, self.confirms = metric, queries.confirms and references.confirms
        self.formula = metric.formula(backend, queries.stored, references.stored)
        points = references.points
        self.scales = np.ones(points.shape[1]) if metric.scales is None else metric.scales
        sample = np.sort(sample_rows(backend, points, 64), axis=0)
        self.centre = np.nan_to_num(sample[len(sample) // 2].astype(np.float64))
        offsets = self._offsets(references)
        largest = np.abs(offsets).max(initial=0.0, where=np.isfinite(offsets))
        self.gain = math.ldexp(1.0, min(max(-math.frexp(largest)[1], -1000), 1000))
        reach = metric.reach
        self.reach = Reach(reach.gain * self.gain * (1 + 2.0**-40), reach.rounding, reach.rooted)
        self.references, self.reference_slacks = placed = self._placed(references, offsets)
        if queries is not references:
            placed = self._placed(queries, self._offsets(queries))
        self.queries, self.query_slacks = placed
        self.doubts = 3 * self.query_slacks, 3 * self.reference_slacks
        self.squares = [
            np.einsum("ij,ij->i", side, side) for side in (self.queries, self.references)
        ]

    def _offsets(self, embedding: Embedding) -> np.ndarray:
        offsets = np.subtract(embedding.points, self.centre, dtype=np.float64)
        return np.multiply(offsets, self.scales, out=offsets)

    def _placed(self, embedding: Embedding, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scale some offsets in place, and return them with their slacks."""
        columns = offsets.shape[1]
        offsets *= self.gain
        lengths = np.abs(offsets).sum(axis=1)
        error = math.sqrt(columns) * embedding.error + columns * math.ulp(0.0)
        if embedding.points.dtype.kind != "f":  # Large integers were rounded before the centring.
            error += 2 * ROUNDOFF * np.abs(self.centre * self.scales).sum()
        slacks = lengths * math.sqrt(4 * (columns + 8) * ROUNDOFF) + error * self.gain + TINY
        # Nothing is known of a point that is NaN, or so far out that its square might overflow.
        lost = ~(lengths + slacks < 1 / TINY)
        offsets[lost], slacks[lost] = 0.0, math.inf
        return offsets, slacks

    def inner(self, eps: float) -> float:
        return self.metric.inner(eps) * self.gain * (1 - 2.0**-40) if self.confirms else -math.inf

    def lower(self, queries: slice, references: slice) -> np.ndarray:
        left, right, norm = self.queries[queries], self.references[references], self.metric.norm
        if takes_products(self.metric):
            with serial_blas():
                total = (-2 * left) @ right.T
            total += self.squares[0][queries, None]
            total += self.squares[1][references]
        else:
            total = self._by_columns(left, right)
        if norm == SQUARE_NORM:
            np.sqrt(np.abs(total, out=total), out=total)
        total -= self.query_slacks[queries, None]
        total -= self.reference_slacks[references]
        return np.maximum(total, 0.0, out=total)

    @np.errstate(all="ignore")
    def _by_columns(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the distances of all pairs, or their squares, where no product gives them."""
        norm, periods = self.metric.norm, self.metric.periods
        total, gaps = np.zeros((2, len(left), len(right)))
        for k in range(left.shape[1]):
            np.abs(np.subtract(left[:, k, None], right[:, k].copy(), out=gaps), out=gaps)
            if periods is not None:
                np.fmin(gaps, periods[k] * self.scales[k] * self.gain - gaps, out=gaps)
            if norm == SQUARE_NORM:
                gaps *= gaps
            apart = norm == MAX_NORM or (self.metric.time_apart and k == left.shape[1] - 1)
            (np.maximum if apart else np.add)(total, gaps, out=total)
        return total
