"""Choosing clusters without parameters, by telling real peaks of density from those of chance.

The *prominence* of a branch of the condensed tree adds up, along the best way down from it, each
fall in the logarithm of the radius times the square root of the mass that lasts through it. Among
uniform points that is about the same for small and large branches, so one scale serves all.

Each split is scored by the lesser prominence of its two sides. The best splits are made, and the
branches that they leave are the *seeds* of the clusters. Every other row goes to the nearest seed.
Last, the rows that are too sparse for their cluster become noise.

The *depth* of a radius is a constant less its logarithm. Times the dimension, a difference in
depth is the logarithm of a ratio of densities.

Weights and copies are less evidence of a peak than distinct rows are. A *place* is a distinct row,
and its *pile* is the mass of that row and its copies.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend, backend_of, bincount
from gpudbscan._backends.language import INFINITY, record

from ..lowest_rows import number_by_lowest_row
from .condensed import CondensedTree, condense
from .dendrogram import Dendrogram, first_ancestors
from .selection import Choice
from .surroundings import NEAR_TIE, Surroundings, Texture

#: Rows count as copies within this share of a usual radius.
_NEARLY_ZERO = 1e-10
#: A pile is compared with those around it: in so many places, or else in this share of all.
_PLACES_AROUND, _SHARE_AROUND = 64, 1 / 16
#: It stands alone if no other row is within so many usual radii.
_ALONE = 10
#: Against chance, mass counts less and less beyond this. How low the pass between two peaks lies
#: is known only from the few rows there, and along a line some pass is always low.
_ENOUGH_ROWS = 100
#: A gap in the scores is clear if its logarithm, times the root of the cluster count, passes this.
_CLEAR_GAP = 0.7
#: Depths are rounded to this, so that radii which tie in one unit of the data tie in any other.
_DEPTH_STEP = 2.0**-24
#: The depths of an infinite radius, and of the largest finite one.
_APART, _TOP = 1, 11
#: The texture is measured at the rows that have the middle so many depths.
_MEASURED_DEPTHS = 500
#: A row is noise if the logarithm of its density is this far below its cluster's, if not before.
_THINNEST = 5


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


@record
class _Splits:
    """The scores of all splits, descending and ending in 0, and two values for each branch."""

    scores: np.ndarray
    prominence: np.ndarray
    #: The best score of a split within the branch.
    best_within: np.ndarray


def _condense_by_depth(
    dendrogram: Dendrogram, choice: Choice, size: SampleSize
) -> tuple[CondensedTree, float]:
    """Return the condensed tree with `1 / depth` for each radius, and the constant of depths.

    A stability is the integral of a mass over `1 / radius`, so here it is a part of a prominence.
    """
    xp = dendrogram.backend.xp
    depths = xp.log(xp.maximum(dendrogram.heights, choice.epsilon))
    top = float(xp.where(depths < INFINITY, depths, math.log(math.ulp(0))).max())
    depths = xp.rint((top - depths) / _DEPTH_STEP) * _DEPTH_STEP + _TOP
    depths = xp.maximum(depths, _APART)
    enough = _ENOUGH_ROWS if choice.n_clusters is None else INFINITY
    masses, least = (
        xp.sqrt(mass / (size.copies + mass / enough))
        for mass in (dendrogram.masses, xp.full(1, float(choice.min_cluster_size)))
    )
    tree = condense(dendrogram._replace(heights=1 / depths, masses=masses), float(least[0]))
    return tree, top + _TOP


def _pass_upward(item: int, count: int, parent: Array, best_child: Array, splits: _Splits) -> None:
    """Add to each branch's prominence that of its best child. One item does all, on the host."""
    for branch in range(count - 1):
        above = int(parent[branch])
        splits.prominence[branch] += best_child[branch]
        score = min(splits.prominence[branch], best_child[above])
        best_child[above] = max(splits.prominence[branch], best_child[above])
        splits.scores[branch] = score
        best = max(splits.best_within[branch], score)
        splits.best_within[above] = max(splits.best_within[above], best)


def _score_splits(tree: CondensedTree) -> _Splits:
    parent, count = tree.clusters.parent, len(tree.clusters.parent)
    splits = _Splits(np.zeros(count), tree.clusters.stability.copy(), np.zeros(count))
    backend_of(parent).launch(_pass_upward, 1, count, parent, np.zeros(count), splits)
    splits.prominence[-1] = INFINITY
    splits.scores[::-1].sort()
    return splits


def _clear_count(scores: np.ndarray, size: SampleSize, texture: Texture, neighbours: float) -> int:
    """Return how many splits stand out from chance."""
    # Chance moves radii less in more dimensions, with more neighbours, and among evenly spaced
    # rows. These powers keep its best score about the same from 2 to 10 dimensions, and from 3 to
    # 16 neighbours.
    smoothing = max(neighbours, 2 * size.copies) / size.min_samples()
    scores = scores * 2 * (texture.dimension / 2) ** 1.5 * smoothing**0.75 / texture.unevenness
    scores *= min(texture.dimension / 1.5, 1)  # On a line, a single gap is enough to part the rows.
    # Without structure, the best score passes this in a few tries of a hundred.
    chance = max(math.log(size.rows) - 0.4, 4.5)
    if scores[0] < chance:
        return 0
    # Once there is structure, splits from half to twice that level may be part of it or not. The
    # widest gap in the scores tells, allowing for their growing closer with their rank.
    counts = np.arange(max((scores > 2 * chance).sum(), 1), (scores > chance / 2).sum() + 1)
    gaps = np.log((scores[counts - 1] + 0.5) / (scores[counts] + 0.5))
    widest = np.argmax(gaps * (counts + 1) ** 0.75)
    if gaps[widest] * math.sqrt(counts[widest] + 1) > _CLEAR_GAP:
        return int(counts[widest])
    # No gap is clear, so the widest is an accident. Stop where chance would give a split of that
    # rank as high a score: its n-th best is lower than its best by the logarithm of n.
    is_last = scores[counts] <= np.maximum(chance - np.log(counts + 1), chance / 2)
    return int(counts[is_last.argmax()])


def _nearest_count(scores: np.ndarray, wanted: int) -> int:
    """Return the nearest number of splits that parts no two of equal score."""
    counts = np.r_[0, np.flatnonzero(scores[:-1] > scores[1:] * NEAR_TIE) + 1]
    return int(counts[np.argmin(abs(counts - min(wanted, len(scores))))])


def _seeds(
    backend: Backend, tree: CondensedTree, splits: _Splits, count: int
) -> tuple[Array, Array, Array]:
    """Make the best so many splits, and return three values for each row.

    They are its seed or -1, the depth at which it joins any, and how far inside its own it lies.
    """
    xp, branches, least = backend.xp, tree.clusters, splits.scores[count - 1] if count else INFINITY
    # The trunk holds the splits that are made. A branch that leaves it is a seed if prominent.
    in_trunk = splits.best_within >= least
    is_top, is_seed = in_trunk[branches.parent], (splits.prominence >= least) & ~in_trunk
    tops = first_ancestors(backend, xp.asarray(branches.parent), xp.asarray(is_top))
    tops, depths = tops.take(tree.row_cluster), 1 / tree.row_radius
    births = np.r_[1 / branches.birth[:-1], _TOP - _DEPTH_STEP]
    inside = depths - xp.asarray(births).take(tops)
    joins = xp.asarray(np.where(in_trunk | is_seed, INFINITY, births)).take(tops)
    seeded = xp.asarray(is_seed).take(tops) & (inside > 0)
    return xp.where(seeded, tops, -1), xp.minimum(depths, joins), inside * seeded


def _background_level(backend: Backend, thinness: Array, weights: Array) -> float:
    """Return where clusters end, as the logarithm of how much thinner than theirs the density is.

    Through the outskirts of a cluster, rows get fewer ever more quickly as the density falls. A
    background is many rows of one density, so where it begins, their counts level off.
    """
    # Rows are counted in steps of a quarter, and the curve is compared six steps to either side.
    levels = np.arange(-1, _THINNEST + 3, 0.25)
    steps = backend.xp.clip((thinness - levels[0]) / 0.25 + 0.5, 0, len(levels) - 1)
    counts = backend.to_host(bincount(steps.astype(np.intp), weights, len(levels)))
    # Rounded data has only some densities, and the steps between them are no dips.
    kept = (counts > 0) | (levels < 0) | (levels > _THINNEST)
    levels, counts = levels[kept], np.convolve(counts[kept], np.ones(3), "same") + 2
    curve, by_chance = np.log(counts), 0.5 + 3 / np.sqrt(counts)
    fall_before, fall_after = np.roll(curve, 6) - curve, curve - np.roll(curve, -6)
    has_fallen = (levels >= 1.5) & (np.maximum.accumulate(curve) - curve > 1)
    bends = (fall_before - fall_after - by_chance) * (has_fallen & (fall_after < 1))
    # The first bend counts, since the far end of a background makes one too.
    next_bends = np.max([np.roll(bends, -ahead) for ahead in range(1, 5)], axis=0)
    return float(levels[(bends > 0) & (bends >= next_bends)].min(initial=_THINNEST))


def choose_peaks(
    dendrogram: Dendrogram, choice: Choice, around: Surroundings, size: SampleSize, min_samples: int
) -> tuple[Array, Array, Array]:
    """Return the `labels`, `probabilities` and `radii` of a `FlatClustering`."""
    backend, xp = dendrogram.backend, dendrogram.backend.xp
    dendrogram, shares, zero = as_evidence(dendrogram, size)
    tree, log_radius = _condense_by_depth(dendrogram, choice, size)
    # Unlike a random sample, this one does not depend on the order of the rows.
    distinct = xp.unique(tree.row_radius)
    band = distinct[max(len(distinct) - _MEASURED_DEPTHS, 0) // 2 :][:_MEASURED_DEPTHS]
    sample = (tree.row_radius >= band[0]) & (tree.row_radius <= band[-1])
    usual_mass = max(float(dendrogram.masses[-1]) / size.rows, 1)
    texture, splits = around.texture(sample, usual_mass, shares, zero), _score_splits(tree)
    if choice.n_clusters is None:
        # Heavy rows fill a neighbourhood with less evidence than its mass suggests.
        count = _clear_count(splits.scores, size, texture, min_samples * usual_mass / size.copies)
    else:
        count = _nearest_count(splits.scores, choice.n_clusters - 1)
    seeds, depths, inside = _seeds(backend, tree, splits, count)
    labels = around.fill(seeds, settle_ties=False)

    # A cluster's own depth is that of the rows far inside its seed, which may hold background too.
    weights, branches = dendrogram.masses[: dendrogram.rows] / size.copies, len(splits.prominence)
    votes, voters = weights * inside**3, xp.maximum(seeds, 0)
    totals = xp.maximum(bincount(voters, votes, branches), math.ulp(0))
    own_depths = bincount(voters, votes * depths, branches) / totals
    below = own_depths.take(labels) - depths
    level = _background_level(backend, below * texture.dimension, weights * (labels >= 0))
    reach = level / texture.dimension
    labels, used = number_by_lowest_row(backend, xp.where(below < reach, labels, -1), branches)
    with np.errstate(over="ignore"):
        radii = xp.exp(log_radius - own_depths.take(used) + reach + _DEPTH_STEP)
    return labels, xp.exp(-xp.maximum(below, 0)) * (labels >= 0), radii
