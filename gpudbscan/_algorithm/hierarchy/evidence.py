"""How much evidence of a peak there is in weights and copies.

A *place* is a distinct row. Its *pile* is the mass of that row and its copies.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, backend_of
from gpudbscan._backends.language import INFINITY

from .dendrogram import Dendrogram, first_ancestors
from .surroundings import NEAR_TIE

#: Rows count as copies within this share of a usual radius.
_NEARLY_ZERO = 1e-10
#: A pile is compared with those around it: in so many places, or else in this share of all.
_PLACES_AROUND, _SHARE_AROUND = 64, 1 / 16
#: It stands alone if no other row is within so many usual radii.
_ALONE = 10


class SampleSize(NamedTuple):
    """How much evidence the data holds: that of so many `rows`, each with so many `copies`."""

    rows: float
    copies: float
    #: Whether the rows lie in so few places that each pile may be a cluster.
    few_places: bool
    #: Each row's pile, or 1 for an empty one. None if places are few, or there are no piles.
    piles: Array | None = None

    def min_samples(self, told_count: bool = False) -> int:
        """This grows with the rows, which keeps the tallest peak of chance low.

        Where the number of clusters is told, that matters less than seeing narrow gaps.
        """
        factor, least = (1.25, 2) if told_count else (1.8, 3)
        rows = min(max(round(factor * self.rows**0.2), least), 12, int(self.rows))
        return round(rows * self.copies)


def as_evidence(dendrogram: Dendrogram, size: SampleSize) -> tuple[Dendrogram, Array | None, float]:
    """Return the dendrogram with heights and masses in which no pile is a peak by itself.

    Also return the share of each row's mass that is left, or None for all of it, and the distance
    up to which rows count as copies: under cosine, that of multiples need not be 0.
    """
    backend, xp, heights = dendrogram.backend, dendrogram.backend.xp, dendrogram.heights
    if size.piles is None and float(heights.min()) > _NEARLY_ZERO * float(heights[-1]):
        return dendrogram, None, 0.0
    distinct = xp.unique(heights[(heights > 0) & (heights < INFINITY)])
    usual = float(distinct[len(distinct) // 2]) if len(distinct) else 1.0
    zero = _NEARLY_ZERO * usual
    # Copies mostly come from rounding, so that their true density is unknown. They are made no
    # denser than usual, or than their surroundings.
    is_apart = heights > zero
    around = heights.take(first_ancestors(backend, dendrogram.parent, is_apart))
    radii = xp.where(around > zero, xp.minimum(around, usual), usual)
    radii = xp.maximum(radii / 1000, math.ulp(0)) if size.few_places else radii
    dendrogram = dendrogram._replace(heights=xp.where(is_apart, heights, radii))
    if size.piles is None:
        return dendrogram, None, zero
    shares = _shares(dendrogram, size.piles, size.copies, usual)
    masses = _sums(dendrogram, dendrogram.masses[: dendrogram.rows] * shares)
    return dendrogram._replace(masses=masses), shares, zero


def _shares(dendrogram: Dendrogram, piles: Array, usual_pile: float, usual_radius: float) -> Array:
    """Return the share of each row's mass that counts.

    A heavy pile counts as a usual one. It counts for more where those around it are heavy too, and
    in full if it stands alone.
    """
    backend, parent, heights, masses = dendrogram
    xp, rows, ends = backend.xp, dendrogram.rows, dendrogram.ends
    # With `NEAR_TIE`, fractions that add up to a whole number reach it in any order of adding.
    fractions = masses[:rows] / piles * NEAR_TIE
    places = _sums(dendrogram, fractions)
    logarithms = _sums(dendrogram, fractions * (xp.log(piles) - math.log(usual_pile)))
    is_cluster = ends > heights * NEAR_TIE
    enough = min(_PLACES_AROUND, int(float(places[-1]) * _SHARE_AROUND))
    around = first_ancestors(backend, parent, is_cluster & (places >= enough))[:rows]
    # A geometric mean hardly feels one heavy pile. Its square leaves room for the spread of many.
    times_usual = xp.exp(xp.clip(logarithms.take(around) / places.take(around), 0, 100))
    most = usual_pile * times_usual**2
    own = first_ancestors(backend, parent, is_cluster)[:rows]
    is_alone = ends.take(own) > _ALONE * NEAR_TIE * xp.maximum(heights.take(own), usual_radius)
    return xp.where(is_alone, 1, most / xp.maximum(piles, most)) * NEAR_TIE


def _add_upward(item: int, count: int, parent: Array, values: Array) -> None:
    """Add each node's value to its ancestors'. One item does all, on the host."""
    for node in range(count - 1):
        values[parent[node]] += values[node]


def _sums(dendrogram: Dendrogram, by_row: Array) -> Array:
    """Return for each node the sum of its rows' values."""
    backend, rows = dendrogram.backend, dendrogram.rows
    parent, sums = backend.to_host(dendrogram.parent), np.zeros(2 * rows - 1)
    sums[:rows] = backend.to_host(by_row)
    backend_of(parent).launch(_add_upward, 1, len(parent), parent, sums)
    return backend.xp.asarray(sums)
