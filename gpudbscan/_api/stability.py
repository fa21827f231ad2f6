"""Following clusters through a sweep of radii, to find the stretch where they last.

A *step* is one radius of the sweep. Its *level* is the logarithm of the volume of its ball.
"""

import itertools
import math

import numpy as np

#: A cluster lasts while its size stays within this factor.
_SAME_SIZE = 4 / 3
#: The stretch holds the radii that score at least this share of the best.
_NEAR_BEST = 0.9
#: A cluster is alone if it holds more than this share of the clustered rows.
_ALONE = 0.99
#: One cluster of all rows scores 1 but says nothing, so it yields to a division that scores this.
#: In many dimensions the pieces of one blob do not; the topics in embeddings can.
_REAL_DIVISION = 0.7
#: Up to this dimension, one cluster of all rows does not yield to such a division.
_FEW_DIMENSIONS = 3
#: A cluster is stable if it lasts this many times as long as chance would let it.
_STABLE = 4
#: In any dimension, one cluster yields to this many stable ones, however few rows they hold, if
#: they are this share of the clusters at their radius. Among thousands, chance makes a few stable.
MANY, _STABLE_SHARE = 5, 1 / 3


class ClusterTree:
    """The clusters at rising radii. Without border points, each lies within one of the next."""

    def __init__(self, labels: list[np.ndarray], k: int, dimension: float) -> None:
        self.k, self.dimension, self.count = k, dimension, len(labels[0])
        self.sizes = [np.bincount(row[row >= 0]) for row in labels]
        #: For each step and cluster, the cluster that holds it one step up, and its largest
        #: part one step down, or -1.
        self.links: dict[tuple[int, int], np.ndarray] = {}
        for step, (below, above) in enumerate(itertools.pairwise(labels)):
            holder = np.empty_like(self.sizes[step])
            holder[below[below >= 0]] = above[below >= 0]
            by_size = np.argsort(self.sizes[step], kind="stable")
            largest = np.full_like(self.sizes[step + 1], -1)
            largest[holder[by_size]] = by_size
            self.links[step, step + 1], self.links[step + 1, step] = holder, largest

    def _last_step(self, step: int, direction: int) -> np.ndarray:
        """Return how far up or down each cluster of a step keeps about its size."""
        own = self.sizes[step] + self.k
        last, lasting, current = np.full(len(own), step), np.arange(len(own)), np.arange(len(own))
        while len(lasting) and (step, step + direction) in self.links:
            current, step = self.links[step, step + direction][current], step + direction
            lasting, current = lasting[current >= 0], current[current >= 0]
            change = (self.sizes[step][current] + self.k) / own[lasting]
            same = change**direction <= _SAME_SIZE
            lasting, current = lasting[same], current[same]
            last[lasting] = step
        return last

    def _lives(self, levels: np.ndarray) -> list[np.ndarray]:
        """Return how long each cluster of each step lasts, in units of what chance explains."""
        # What lasts to the end of the sweep is taken to last for good.
        ends = np.r_[levels[: len(self.sizes) - 1], math.inf]
        lives = []
        for step, sizes in enumerate(self.sizes):
            life = ends[self._last_step(step, 1)] - levels[self._last_step(step, -1)]
            # Chance alone lets a cluster last about this long, a small one longer.
            by_chance = (0.5 + 2.5 * np.sqrt(self.k / sizes)) / self.k
            lives.append(life / by_chance)
        return lives

    def _scores(self, lives: list[np.ndarray]) -> np.ndarray:
        """Score each step by the points in its lasting clusters, less for each passing one."""
        scores = np.zeros(len(self.sizes))
        for step, sizes in enumerate(self.sizes):
            doubt = 1 / (1 + lives[step] ** 2)
            # The entropy term prefers lasting clusters to the one that they merge into.
            shares = sizes / self.count
            worth = shares * (1 - np.log(shares))
            # Chance clusters in a background grow in number with the rows, whatever the radius.
            passing = doubt.sum() / max(self.count / 5000, 1)
            scores[step] = np.sum(worth * (1 - doubt)) / (1 + passing) ** 0.2
        return scores

    def clusters_at(self, step: int) -> int:
        """Return the number of clusters, or 1 if the others are mere specks beside the largest."""
        sizes = self.sizes[step]
        return 1 if sizes.max(initial=0) > _ALONE * sizes.sum() else len(sizes)

    def stable_step(self, levels: np.ndarray) -> int:
        """Return the middle of the best stretch of steps."""
        lives = self._lives(levels)
        scores = self._scores(lives)
        counts = np.array([len(sizes) for sizes in self.sizes])
        largest = np.array([sizes.max(initial=0) / (sizes.sum() or 1) for sizes in self.sizes])
        alone, divided = largest[scores.argmax()] > _ALONE, scores * (largest <= 0.5)
        if alone and self.dimension > _FEW_DIMENSIONS and divided.max() > _REAL_DIVISION:
            scores, alone = divided, False
        stable = np.array([np.count_nonzero(life > _STABLE) for life in lives])
        many = (stable >= MANY) & (stable >= _STABLE_SHARE * counts)
        if alone and many.any():
            scores, alone = stable * many, False
        good = scores >= _NEAR_BEST * scores.max()
        # One cluster is best seen before it takes in a background, and without specks around it.
        best = np.where(good, counts, math.inf).argmin() if alone else scores.argmax()
        stretch_of = np.cumsum(~good)
        stretch = np.flatnonzero(good & (stretch_of == stretch_of[best]))
        if alone:
            stretch = stretch[counts[stretch] == counts[stretch].min()]
        return int(stretch[len(stretch) // 2])
