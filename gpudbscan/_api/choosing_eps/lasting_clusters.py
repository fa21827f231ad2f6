"""Reading off a dendrogram the stretch of radii over which its clusters last.

A *step* is one of some rising radii. Its *level* is the logarithm of the volume of its ball, so a
rise in level changes the density that makes a core by the same factor, whatever the dimension.
"""

import math
from typing import Any

import numpy as np

from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram, first_ancestors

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
#: Beyond it, a step is scored by its entropy if lasting clusters make this share of that.
_MOSTLY_LASTING = 0.6
#: A cluster is stable if it lasts this many times as long as chance would let it.
_STABLE = 4
#: In any dimension, one cluster yields to this many stable ones, however few rows they hold, if
#: they are this share of the clusters at their radius. Among thousands, chance makes a few stable.
MANY_CLUSTERS, _STABLE_SHARE = 5, 1 / 3


class LastingClusters:
    """The nodes of a dendrogram that are clusters at some step, and how long each lasts."""

    def __init__(self, tree: Dendrogram, radii: np.ndarray, levels: np.ndarray, k: int) -> None:
        """Take a dendrogram on the host, the radius and level of each step, and `min_samples`."""
        self.rows, self.steps = tree.masses[-1], len(radii)
        first: Any = np.searchsorted(radii, tree.heights)
        stop = first.take(tree.parent)
        stop[-1] = self.steps
        nodes = np.flatnonzero((first < stop) & (tree.masses > 0))
        # A cluster goes on as the one that it merges into if it is more than half of that. The
        # nodes that it so passes through are its *line*, along which sizes only grow.
        is_minor = 2 * tree.masses <= tree.masses.take(tree.parent)
        lines = first_ancestors(tree.backend, tree.parent, is_minor).take(nodes)
        order = np.argsort(lines, kind="stable")
        # The lines are set so far apart that `lines + size` ascends, and one search serves all.
        nodes, lines = nodes.take(order), lines.take(order) * (2.0 * (self.rows + k))
        #: Each node is a cluster from step `first` until before `stop`.
        self.first, self.stop, self.sizes = first[nodes], stop[nodes], tree.masses[nodes]
        # For each node, the first and last of its line that have about its size. Adding k keeps a
        # few rows from counting as a large change to a small cluster.
        padded = self.sizes + k
        smallest = np.searchsorted(lines + padded, lines + padded / _SAME_SIZE)
        largest = np.searchsorted(lines + padded, lines + padded * _SAME_SIZE, side="right") - 1
        # What lasts to the last step is taken to last for good.
        ends = np.r_[levels[:-1], math.inf][self.stop[largest] - 1]
        # Chance alone lets a cluster last about this long, a small one longer.
        by_chance = (0.5 + 2.5 * np.sqrt(k / self.sizes)) / k
        lives = (ends - levels[self.first[smallest]]) / by_chance
        #: For each node, from 1 if it passes at once down to 0 if it lasts for good.
        self.doubt = 1 / (1 + lives**2)

        largest_size = np.zeros(self.steps)
        np.maximum.at(largest_size, self.first, self.sizes)
        #: For each step, the clusters, the stable ones, and the largest one's share of their rows.
        self.counts, self.stable = self._total(np.ones(len(nodes))), self._total(lives > _STABLE)
        self.largest = np.maximum.accumulate(largest_size) / np.maximum(self._total(self.sizes), 1)

    def _total(self, values: np.ndarray) -> np.ndarray:
        """Add up a value of each node over the clusters of each step."""
        begun, ended = (np.bincount(at, values, self.steps + 1) for at in (self.first, self.stop))
        return np.maximum(np.cumsum(begun - ended)[:-1], 0)

    def _scores(self) -> np.ndarray:
        """Score each step by the points in its lasting clusters, less for each passing one."""
        doubt, shares = self.doubt, self.sizes / self.rows
        # The entropy term prefers lasting clusters to the one that they merge into.
        worth = self._total(shares * (1 - np.log(shares)) * (1 - doubt))
        # Chance clusters in a background grow in number with the rows, whatever the radius.
        passing = self._total(doubt) / max(self.rows / 5000, 1)
        return worth / (1 + passing) ** 0.2

    def _entropies(self) -> np.ndarray:
        """Score each step by how much its labels tell of a row, unless chance made most of that.

        The topics of embeddings differ so much in density that no radius shows most of them. This
        peaks just before the denser ones run together.
        """
        shares = self.sizes / self.rows
        entropy = -shares * np.log(shares)
        whole, lasting = self._total(entropy), self._total(entropy * (1 - self.doubt))
        # A huge cluster beside much noise is a sign that they have.
        clustered = self._total(shares)
        apart = 1 - 2 * self.largest * clustered * (1 - clustered)
        return (whole + lasting) * apart * (lasting >= _MOSTLY_LASTING * whole)

    def clusters_at(self, step: int) -> int:
        """Return the number of clusters, or 1 if the others are mere specks beside the largest."""
        return 1 if self.largest[step] > _ALONE else int(self.counts[step])

    def stable_step(self, dimension: float) -> int:
        """Return the middle of the best stretch of steps.

        The plain scores often favour one cluster of all rows. Other scores take their place where
        they show that the rows really are divided.
        """
        scores, counts, stable = self._scores(), self.counts, self.stable
        alone = self.largest[scores.argmax()] > _ALONE
        many = (stable >= MANY_CLUSTERS) & (stable >= _STABLE_SHARE * counts)
        if dimension > _FEW_DIMENSIONS:
            entropies, divided = self._entropies(), scores * (self.largest <= 0.5)
            if stable[entropies > 0].max(initial=0) >= MANY_CLUSTERS:
                scores, alone = entropies, False
            elif alone and divided.max() > _REAL_DIVISION:
                scores, alone = divided, False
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
