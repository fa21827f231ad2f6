"""Choosing a radius: `k_distances` and `suggest_eps`."""

import math
from typing import Unpack

import numpy as np

from gpudbscan._algorithm.hierarchy import SpanningTree, build_spanning_tree
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram
from gpudbscan._algorithm.k_nearest import kth_distances
from gpudbscan._backends import Array, backend_of, to_host
from gpudbscan._backends.forks import imported
from gpudbscan._search import open_search
from gpudbscan.typing import MatrixLike, SearchOptions

from .entry_point import entry_point
from .fit import fit_request
from .hierarchy.choosing import AUTOMATIC, choose, chosen_min_samples, sample_size
from .request import Request, open_request
from .settings import SEARCH_OPTIONS, check_count, read_options

#: A sample of k-distances has at most this many rows.
_MOST_QUERIES = 5000
#: Up to this many columns, a fit takes about linear time.
_NARROW = 3
#: For up to so many columns, the hierarchy is built of a sample of at most so many rows.
_MOST_ROWS = {_NARROW: 120_000, 8: 30_000, math.inf: 10_000}
#: In a sample of wide rows, k shrinks with the rows, but not below this.
_LEAST_SAMPLE_K = 10
#: Two clusterings are compared on at most so many rows.
_MOST_COMPARED = 20_000
#: Radii that score at least this share of the best are as good.
_NEAR_BEST = 0.99


@entry_point
def k_distances(X: MatrixLike, k: int = 5, **options: Unpack[SearchOptions]) -> Array:
    """Return the exact distance from each row to its k-th nearest, counting the row itself.

    That is the smallest eps at which the row is a core point for `min_samples=k`.

    Parameters
    ----------
    k : int, default=5
        Which nearest row to measure to: from 1, which gives zeros, to the number of rows.

    Returns
    -------
    distances : ndarray of shape (n_samples,)
        In row order. A row of a precomputed matrix with too few finite entries gets infinity.

    Examples
    --------
    >>> from gpudbscan import k_distances
    >>> k_distances([[0], [1], [3]], k=2)
    array([1., 1., 2.])
    """
    k, settings = check_count(k, "k"), read_options("k_distances", options, SEARCH_OPTIONS)
    return _k_distances(open_request(X, settings), k)


def _k_distances(request: Request, k: int, chosen: np.ndarray | None = None) -> Array:
    """Return the k-distances of all rows, or of those that a boolean host array marks."""
    if k > request.count:
        raise ValueError(f"{k} neighbours were asked for, but X has only {request.count} rows")

    def work() -> Array:
        marks = None if chosen is None else request.backend.xp.asarray(chosen)
        return request.deliver(kth_distances(open_search(request.dataset(), math.inf), k, marks))

    return request.run(work)


def seeded_rows(count: int, size: int) -> np.ndarray:
    """Return at most `size` of `count` row numbers, ascending, and the same at every call."""
    return np.sort(np.random.default_rng(0).choice(count, min(size, count), replace=False))


def sampled_k_distances(request: Request, k: int) -> np.ndarray:
    """Return the k-distances of the same seeded sample of rows at each call, on the host."""
    chosen = np.zeros(request.count, bool)
    chosen[seeded_rows(request.count, _MOST_QUERIES)] = True
    return to_host(_k_distances(request, k, chosen))


@entry_point
def suggest_eps(X: MatrixLike, min_samples: int = 5, **options: Unpack[SearchOptions]) -> float:
    """Suggest the eps at which DBSCAN best shows the clusters that `HDBSCAN("auto")` finds.

    It is a starting point, and the same at every call. No one radius shows clusters of very
    different densities.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Of many rows, a seeded sample is used.
    min_samples : int, default=5
        That of the fit which is to use the radius. Every row counts once: there are no weights.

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
        return _best_radius(request, k)
    rows = seeded_rows(request.count, most)
    sample = request.part(rows)
    if request.X.shape[1] <= _NARROW:
        return _matching_radius(_best_radius(sample, k), rows, sample, request, k)
    # A cluster is smaller in the sample, where it would vanish beside a large k.
    fewer = max(round(k * most / request.count), min(k, _LEAST_SAMPLE_K))
    return _as_many_cores(_best_radius(sample, fewer), sample, fewer, request, k)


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
    wanted = to_host(fit_request(sample, eps, k, None).labels)
    radii = np.geomspace(eps, least, 4).tolist()
    found = (to_host(fit_request(request, radius, k, None).labels)[rows] for radius in radii)
    adjusted_rand_score = imported("sklearn.metrics").adjusted_rand_score
    agreement = np.array([adjusted_rand_score(wanted, labels) for labels in found])
    # The largest radius that agrees about as well as any.
    return radii[np.argmax(agreement >= agreement.max() - 0.005)]


def _best_radius(request: Request, min_samples: int) -> float:
    """Return the radius at which DBSCAN's cores best match the automatic clusters of all rows."""
    if request.count == 1:
        return 1.0
    wanted, tree = _automatic_labels(request), _dendrogram(request, min(min_samples, request.count))
    merges = tree.heights[tree.rows :]
    merges = merges[merges < math.inf]
    if not merges.any():
        return 1.0
    # Clusters change only at merges, and most at the last few.
    last = len(merges) - 1
    tried = np.r_[np.linspace(0, last, 32), len(merges) - np.geomspace(1, len(merges), 48)]
    radii = np.unique(merges[tried.round().astype(np.intp)])
    rows = seeded_rows(request.count, _MOST_COMPARED)
    scores = np.array([_agreement(wanted[rows], tree.cut(radius)[rows]) for radius in radii])
    good = scores >= _NEAR_BEST * scores.max()
    stretch_of = np.cumsum(~good)
    stretch = radii[good & (stretch_of == stretch_of[scores.argmax()])]
    # The stretch lasts until the next merge. Its middle is safest, unless that is far off.
    low, following = float(stretch[0]), merges[merges > stretch[-1]]
    high = float(following[0] if len(following) else stretch[-1])
    return float(np.clip(math.sqrt(low) * math.sqrt(high), low, 2 * low)) or high / 2


def _agreement(wanted: np.ndarray, found: np.ndarray) -> float:
    """Add up the F-score of each wanted cluster's best match, times the root of its size.

    Running clusters together counts as worse than leaving some of their rows out.
    """
    wanted_sizes, found_sizes = (np.bincount(each[each >= 0]) for each in (wanted, found))
    pairs = (found * len(wanted_sizes) + wanted)[(wanted >= 0) & (found >= 0)]
    pairs, shared = np.unique(pairs, return_counts=True)
    matches, clusters = np.divmod(pairs, len(wanted_sizes))
    best = np.zeros(len(wanted_sizes))
    sizes = 0.3 * wanted_sizes[clusters] + 0.7 * found_sizes[matches]
    np.maximum.at(best, clusters, shared / sizes)
    return float((best * np.sqrt(wanted_sizes)).sum())


def _automatic_labels(request: Request) -> np.ndarray:
    def work() -> np.ndarray:
        size = sample_size(request, None)
        k = chosen_min_samples(request, size, AUTOMATIC)
        tree = Dendrogram.of(build_spanning_tree(request.dataset(), k), None, request.backend)
        return to_host(choose(request, tree, None, k, AUTOMATIC, size).labels)

    return request.run(work)


def _dendrogram(request: Request, min_samples: int) -> Dendrogram:
    """Return the hierarchy on the host."""
    found = request.run(lambda: build_spanning_tree(request.dataset(), min_samples))
    tree = SpanningTree(*map(to_host, found))
    return Dendrogram.of(tree, None, backend_of(tree.core_distances, request.settings.n_jobs))
