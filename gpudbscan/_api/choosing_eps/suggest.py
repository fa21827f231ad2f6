"""Suggesting a radius: follow the clusters up through the hierarchy, to a stretch where they last.

Radii are compared by *level*, the logarithm of the volume of their ball. A step in level changes
the density that makes a core by the same factor, whatever the dimension.
"""

import math
import sys
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy import SpanningTree, build_spanning_tree
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram, backend_of
from gpudbscan._backends.forks import imported

from ..entry_point import entry_point
from ..fit import fit_request
from ..request import Request, open_request
from ..settings import SEARCH_OPTIONS, check_count, read_options
from .lasting_clusters import MANY_CLUSTERS, LastingClusters
from .sampling import sampled_k_distances, seeded_rows

#: Up to this many columns, a fit takes about linear time.
_NARROW = 3
#: For up to so many columns, the hierarchy is built of a sample of at most so many rows.
_MOST_ROWS = {_NARROW: 120_000, 8: 30_000, math.inf: 10_000}
#: In a sample of wide rows, k shrinks with the rows, but not below this.
_LEAST_SAMPLE_K = 10
#: At most so many radii are tried. They end a few steps after nearly all rows are one cluster.
_MOST_RADII, _NEARLY_ALL, _STEPS_AFTER = 64, 0.999, 4
#: So many rows tell the dimension, and whether most rows are repeated.
_FEW_QUERIES = 400
#: So few distinct rows, each repeated, are taken as one cluster each.
_FEW_PILES = 20


@entry_point
def suggest_eps(X: Any, min_samples: int = 5, **options: Any) -> float:
    """Suggest an eps at which the clusters of X are stable.

    The clusters of every eps are read off one spanning tree. The suggestion is the middle of the
    stretch where most points lie in clusters that last. It is a starting point, and the same at
    every call.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Of many rows, a seeded sample is used.
    min_samples : int, default=5
        That of the fit which is to use the radius. Every row counts once: there are no weights.
    **options
        The `metric`, `metric_params`, `p`, `boxsize`, `algorithm`, `leaf_size`, `backend`,
        `n_jobs`, `memory_limit` and `progress` of `DBSCAN`.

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
    request = open_request(X, read_options("suggest_eps", options, SEARCH_OPTIONS))
    request.run(lambda: request.data)  # Bad values are refused wherever they are, sampled or not.
    most = next(rows for columns, rows in _MOST_ROWS.items() if request.X.shape[1] <= columns)
    most = max(most, 50 * k)
    if request.count <= most or request.precomputed:
        return _stable_radius(request, k)
    rows = seeded_rows(request.count, most)
    sample = request.part(rows)
    if request.X.shape[1] <= _NARROW:
        return _matching_radius(_stable_radius(sample, k), rows, sample, request, k)
    # A cluster is smaller in the sample, where it would vanish beside a large k.
    fewer = max(round(k * most / request.count), min(k, _LEAST_SAMPLE_K))
    return _as_many_cores(_stable_radius(sample, fewer), sample, fewer, request, k)


def _as_many_cores(eps: float, sample: Request, sample_k: int, request: Request, k: int) -> float:
    """Turn the radius for some rows into one that makes the same share of all rows core."""
    in_sample, in_all = sampled_k_distances(sample, sample_k), sampled_k_distances(request, k)
    share = min(float(np.mean(in_sample <= eps)), 0.99)
    before, after = float(np.quantile(in_sample, share)), float(np.quantile(in_all, share))
    return eps * (after / before) if 0 < after < before else eps


def _matching_radius(
    eps: float, rows: np.ndarray, sample: Request, request: Request, k: int
) -> float:
    """Turn the radius for some rows into one that gives all rows the same clusters.

    A gap is as wide among all rows as in a sample, but a background is denser. So the radius lies
    between the sample's and the one that makes the same share of all rows core.
    """
    if (least := _as_many_cores(eps, sample, k, request, k)) == eps:
        return least
    wanted = _backends.to_host(fit_request(sample, eps, k, None).labels)
    radii = np.geomspace(eps, least, 4).tolist()
    found = (
        _backends.to_host(fit_request(request, radius, k, None).labels)[rows] for radius in radii
    )
    adjusted_rand_score = imported("sklearn.metrics").adjusted_rand_score
    agreement = np.array([adjusted_rand_score(wanted, labels) for labels in found])
    # The largest radius that agrees about as well as any.
    return radii[np.argmax(agreement >= agreement.max() - 0.005)]


def _stable_radius(request: Request, min_samples: int) -> float:
    """Return the radius at which the clusters of all rows of a request last the longest."""
    k = min_samples = min(min_samples, request.count)
    unrepeated, distinct = request, None
    if k > 1 and np.mean(sampled_k_distances(request, 2, _FEW_QUERIES) == 0) > 0.5:
        # Repeated rows hide the spacing and pass for clusters, so each is measured only once.
        distinct = _distinct_rows(request)
        unrepeated, k = request.part(distinct), max(round(k * len(distinct) / request.count), 2)
    tree = _dendrogram(request, min_samples, distinct)
    core_distances = tree.heights[: tree.rows]
    if distinct is not None:
        core_distances = sampled_k_distances(unrepeated, min(k, unrepeated.count))
    core_distances = core_distances[(core_distances > 0) & (core_distances < math.inf)]
    if not len(core_distances):
        return 1.0
    if unrepeated.count <= min(_FEW_PILES, request.count / min_samples):
        return float(core_distances.min()) / 2

    # Chance moves a k-distance by about 1 / sqrt(k) in level. Steps start finer, and widen.
    levels = 5 / math.sqrt(k) * np.expm1(np.arange(_MOST_RADII) / 20)
    dimension = _dimension(unrepeated, min(k, unrepeated.count))

    def best_from(core_share: float) -> tuple[float, int]:
        """Return the best radius from where this share of the rows is core, and its clusters."""
        with np.errstate(over="ignore"):
            # The nudge keeps the first radius off a lattice's ties, which rounding would split.
            radii = np.quantile(core_distances, core_share) * 1.001 * np.exp(levels / dimension)
        radii = np.unique(np.minimum(radii, _longest_distance(request)))
        joined = tree.heights[tree.masses > _NEARLY_ALL * tree.masses[-1]].min()
        radii = radii[: np.searchsorted(radii, joined) + 1 + _STEPS_AFTER]
        clusters = LastingClusters(tree, radii, levels[: len(radii)], k)
        step = clusters.stable_step(dimension)
        return float(radii[step]), clusters.clusters_at(step)

    eps, count = best_from(0.1)
    if count == 1:  # Tight clusters of few rows may have merged before the first radius.
        tighter, count = best_from(0.01)
        return tighter if count >= MANY_CLUSTERS else eps
    return eps


def _dendrogram(request: Request, min_samples: int, counted: np.ndarray | None) -> Dendrogram:
    """Return the hierarchy on the host, with the masses of all rows or only of some."""
    found = request.run(lambda: build_spanning_tree(request.dataset(), min_samples))
    tree = SpanningTree(*map(_backends.to_host, found))
    masses = None if counted is None else np.bincount(counted, minlength=request.count) * 1.0
    return Dendrogram.of(tree, masses, backend_of(tree.core_distances, request.settings.n_jobs))


def _longest_distance(request: Request) -> float:
    """Return a radius beyond which no finite distance lies."""
    if not request.precomputed:
        return math.pi if request.settings.metric == "haversine" else sys.float_info.max
    values, longest = request.values, request.run(lambda: float(request.values.max()))
    if longest < math.inf:
        return longest
    return request.run(lambda: float(values[values < math.inf].max()))


def _distinct_rows(request: Request) -> np.ndarray:
    """Return one row of each pile of rows that the metric can hardly tell apart."""
    few = request.part(seeded_rows(request.count, 64))
    extent = float(np.median(sampled_k_distances(few, few.count)))
    eps = extent * 1e-9 if 0 < extent * 1e-9 < math.inf else sys.float_info.min
    return np.unique(_dendrogram(request, 1, None).cut(eps), return_index=True)[1]


def _dimension(request: Request, k: int) -> float:
    """Estimate the data's own dimension from how much a ball must grow to hold more points."""
    more = min(4 * k - 3, request.count)
    near, far = (sampled_k_distances(request, each, _FEW_QUERIES) for each in (k, more))
    with np.errstate(all="ignore"):
        growth = np.log(far) - np.log(near)
    growth = growth[(growth > 0) & (growth < math.inf)]
    if not len(growth):
        return 2.0
    return float(np.clip(math.log((more - 1) / (k - 1)) / np.median(growth), 1, 50))
