"""Suggesting a radius: sweep upward through the k-distances, and stop on a stable stretch.

Radii are compared by *level*, the logarithm of the volume of their ball. A step in level changes
the density that makes a core by the same factor, whatever the dimension.
"""

import itertools
import math
import sys
from typing import Any

import numpy as np

from . import _backends, _inputs
from ._k_distances import k_distances_of
from ._problem import Problem
from ._settings import Settings, check_count
from ._sweep import dbscan_sweep

#: k-distances are measured from at most this many rows.
_MOST_QUERIES = 5000
#: The most rows to sweep, by the most columns. Fits of wide data take quadratic time.
_MOST_ROWS = {3: 120_000, 8: 30_000, math.inf: 10_000}
_MOST_RADII, _RADII_AT_ONCE = 64, 8
#: So few distinct rows, each repeated, are taken as one cluster each.
_FEW_PILES = 20
#: A cluster lasts while its size stays within this factor.
_SAME_SIZE = 4 / 3
#: The stretch holds the radii that score at least this share of the best.
_NEAR_BEST = 0.9


def suggest_eps(X: Any, min_samples: int = 5, **options: Any) -> float:
    """Suggest an eps at which the clusters of X are stable.

    X is clustered at rising radii, from the low end of its k-distances until one cluster is left.
    The suggestion is the middle of the stretch where most points lie in clusters that last. It is
    a starting point, and the same at every call.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Of many rows, a seeded sample is swept.
    min_samples : int, default=5
    **options
        As for `k_distances`.

    Returns
    -------
    eps : float
        Finite and positive. It is 1.0 where no radius differs from another, as for a single row.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpudbscan import DBSCAN, suggest_eps
    >>> X, _ = make_moons(1000, noise=0.05, random_state=0)
    >>> int(DBSCAN(suggest_eps(X)).fit_predict(X).max()) + 1
    2
    """
    # With min_samples=1 the clusters of two or more points are the same as with 2.
    k = max(check_count(min_samples, "min_samples"), 2)
    problem = Problem(_inputs.as_matrix(X), Settings(**options))
    problem.run(lambda: problem.data)  # Bad values are refused wherever they are, sampled or not.
    most = next(rows for columns, rows in _MOST_ROWS.items() if problem.X.shape[1] <= columns)
    most = max(most, 50 * k)
    if problem.count <= most or problem.precomputed:
        return _stable_radius(problem, k, options)
    sample = _part(problem, _seeded_rows(problem.count, most))
    eps = _stable_radius(sample, k, options)
    return _for_all_rows(eps, sampled_k_distances(sample, k), problem, k)


def _seeded_rows(count: int, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(size, count), replace=False))


def _part(problem: Problem, rows: np.ndarray) -> Problem:
    with _backends.device_of(problem.values):
        rows = _backends.namespace(problem.values).asarray(rows)
        X = problem.rows(rows)
        return Problem(X[:, rows] if problem.precomputed else X, problem.settings)


def sampled_k_distances(problem: Problem, k: int) -> np.ndarray:
    """Return the k-distances of the same seeded sample of rows at each call, on the host."""
    chosen = np.zeros(problem.count, bool)
    chosen[_seeded_rows(problem.count, _MOST_QUERIES)] = True
    return _backends.to_host(k_distances_of(problem, k, chosen))


def _for_all_rows(eps: float, thinned: np.ndarray, problem: Problem, k: int) -> float:
    """Turn a sample's radius into the one that leaves the same share of all rows without a core."""
    share = np.mean(thinned <= eps)
    if share > 0.997:  # No background to keep out: the gaps set eps, and more rows leave them be.
        return eps
    dense = float(np.quantile(sampled_k_distances(problem, k), share, method="lower"))
    return dense if 0 < dense < eps else eps


def _stable_radius(problem: Problem, k: int, options: dict[str, Any]) -> float:
    k = min(k, problem.count)
    spread, near = problem, sampled_k_distances(problem, k)
    if np.mean(near == 0) > 0.5:  # Repeated rows hide the spacing, so measure it without them.
        piles = _backends.to_host(problem.cluster(sys.float_info.min, 1, None)[1])
        spread = _part(problem, np.unique(piles, return_index=True)[1])
        near = sampled_k_distances(spread, min(2, spread.count))
    usable = (near > 0) & (near < math.inf)
    if not usable.any():
        return 1.0
    if spread is not problem and spread.count <= _FEW_PILES:
        return float(near[usable].min()) / 2
    dimension = _dimension(spread, k if spread is problem else 2, near, usable)

    # Chance moves a k-distance by about 1 / sqrt(k) in level. Steps start finer, and widen.
    levels = 5 / math.sqrt(k) * np.expm1(np.arange(_MOST_RADII) / 20)
    with np.errstate(over="ignore"):
        # The nudge keeps the first radius off the ties of a lattice, which rounding would split.
        radii = np.quantile(near[usable], 0.1) * 1.001 * np.exp(levels / dimension)
    longest = float(problem.values.max()) if problem.precomputed else sys.float_info.max
    radii = np.unique(np.minimum(radii, longest))
    tree = _Tree(_sweep_cores(problem, radii, k, options), k)
    return float(radii[_middle_of_best(tree.scores(levels))])


def _dimension(problem: Problem, k: int, near: np.ndarray, usable: np.ndarray) -> float:
    """Estimate the data's own dimension from how much a ball must grow to hold more points."""
    more = min(4 * k - 3, problem.count)
    growth = np.log(sampled_k_distances(problem, more)[usable]) - np.log(near[usable])
    growth = growth[(growth > 0) & (growth < math.inf)]
    if not len(growth):
        return 2.0
    return float(np.clip(math.log((more - 1) / (k - 1)) / np.median(growth), 1, 50))


def _sweep_cores(
    problem: Problem, radii: np.ndarray, k: int, options: dict[str, Any]
) -> list[np.ndarray]:
    """Return the labels of the cores at each radius, until nearly all rows are one cluster."""
    found: list[np.ndarray] = []
    options = options | {"border": "noise", "progress": False}
    for start in range(0, len(radii), _RADII_AT_ONCE):
        labels = dbscan_sweep(problem.X, radii[start:][:_RADII_AT_ONCE], min_samples=k, **options)
        found.extend(_backends.to_host(labels).astype(np.int32))
        if np.mean(found[-1] == 0) > 0.999:
            break
    return found


class _Tree:
    """The clusters at rising radii. Without border points, each lies within one of the next."""

    def __init__(self, labels: list[np.ndarray], k: int) -> None:
        self.k, self.count = k, len(labels[0])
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

    def scores(self, levels: np.ndarray) -> np.ndarray:
        """Score each step by the points in its lasting clusters, less for each passing one."""
        # What lasts to the end of the sweep is taken to last for good.
        ends = np.r_[levels[: len(self.sizes) - 1], math.inf]
        scores = np.zeros(len(self.sizes))
        for step, sizes in enumerate(self.sizes):
            life = ends[self._last_step(step, 1)] - levels[self._last_step(step, -1)]
            # Chance alone lets a cluster last about this long, a small one longer.
            by_chance = (0.5 + 2.5 * np.sqrt(self.k / sizes)) / self.k
            doubt = 1 / (1 + (life / by_chance) ** 2)
            # The entropy term prefers lasting clusters to the one that they merge into.
            shares = sizes / self.count
            worth = shares * (1 - np.log(shares))
            scores[step] = np.sum(worth * (1 - doubt)) / (1 + doubt.sum()) ** 0.2
        return scores


def _middle_of_best(scores: np.ndarray) -> int:
    best = int(scores.argmax())
    breaks = np.r_[-1, np.flatnonzero(scores < _NEAR_BEST * scores[best]), len(scores)]
    return int(breaks[breaks < best][-1] + breaks[breaks > best][0] + 1) // 2
