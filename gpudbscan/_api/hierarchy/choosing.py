"""Checking the parameters of `HDBSCAN`, and choosing clusters from a tree as they ask.

Where scikit-learn has a message for a bad parameter, so do these checks.
"""

import math
from numbers import Integral, Real
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram
from gpudbscan._algorithm.hierarchy.peaks import SampleSize, choose_peaks
from gpudbscan._algorithm.hierarchy.selection import (
    METHODS,
    Choice,
    FlatClustering,
    choose_clusters,
)
from gpudbscan._algorithm.hierarchy.surroundings import Surroundings
from gpudbscan._backends import Array, Matrix
from gpudbscan.typing import Radius

from ..reading import inputs
from ..request import Request
from ..settings import (
    ALGORITHMS,
    RUN_OPTIONS,
    Settings,
    check_choice,
    check_count,
    refuse,
    tree_takes,
)

if TYPE_CHECKING:
    from .hdbscan import HDBSCAN

_TREES = {"kd_tree": "KDTree", "ball_tree": "BallTree"}
#: The options that `HDBSCAN` shares with `DBSCAN`. Its `algorithm` is only checked.
_SHARED = ("metric", "metric_params", "boxsize", "leaf_size", *RUN_OPTIONS)
#: The `Choice` of `HDBSCAN("auto")`. Its size is left open until `min_samples` is known.
AUTOMATIC = Choice(0, "peaks")
#: Copies in up to so many places are not taken for repeats of one row each, but for clusters.
_FEW_PLACES = 20
_PRIME = 2**31 - 1


class ReclusterOptions(TypedDict, total=False):
    """The parameters that a fitted tree does not depend on."""

    min_cluster_size: int | Literal["auto"]
    max_cluster_size: int | None
    cluster_selection_method: Literal["eom", "leaf"]
    cluster_selection_epsilon: Radius
    allow_single_cluster: bool
    n_clusters: int | None
    noise: Literal["keep", "nearest"]
    store_centers: Literal["centroid", "medoid", "both"] | None


def read_radius(settings: Settings, radius: Radius, name: str) -> float:
    """Check a radius that may be 0."""
    if isinstance(radius, Real) and not 0 < float(radius) < math.inf:
        if radius != 0:
            raise refuse(name, "a finite number of at least 0", radius)
        return 0.0
    return settings.read_eps(radius, name)


def read_settings(model: "HDBSCAN") -> Settings:
    """Check the parameters of the search."""
    check_choice(model.algorithm, "algorithm", ALGORITHMS)
    check_choice(model.copy, "copy", (True, False, "warn"))
    if model.algorithm in _TREES and not tree_takes(model.algorithm, model.metric):
        raise ValueError(
            f"{model.metric} is not a valid metric for a {_TREES[model.algorithm]}-based "
            "algorithm. Please select a different metric."
        )
    return Settings(**{name: getattr(model, name) for name in _SHARED})


def read_choice(model: "HDBSCAN", settings: Settings) -> Choice:
    """Check the parameters that choose and describe clusters."""
    least, most, count = model.min_cluster_size, model.max_cluster_size, model.n_clusters
    automatic = isinstance(least, str) and least == "auto"
    if not automatic and (not isinstance(least, Integral) or int(least) < 2):
        raise refuse("min_cluster_size", 'an integer of at least 2, or "auto"', least)
    check_choice(model.noise, "noise", ("keep", "nearest"))
    check_choice(model.cluster_selection_method, "cluster_selection_method", METHODS)
    check_choice(model.allow_single_cluster, "allow_single_cluster", (True, False))
    check_choice(model.store_centers, "store_centers", (None, "centroid", "medoid", "both"))
    if model.store_centers and model.metric == "precomputed":
        raise ValueError("Cannot store centers when using a precomputed distance matrix.")
    by_peaks = automatic or count is not None
    if by_peaks and (most is not None or model.cluster_selection_method != "eom"):
        name = "cluster_selection_method" if most is None else "max_cluster_size"
        raise ValueError(f'{name} has no effect with min_cluster_size="auto" or n_clusters')
    return Choice(
        AUTOMATIC.min_cluster_size if automatic else int(least),
        AUTOMATIC.method if by_peaks else model.cluster_selection_method,
        read_radius(settings, model.cluster_selection_epsilon, "cluster_selection_epsilon"),
        math.inf if most is None else check_count(most, "max_cluster_size"),
        bool(model.allow_single_cluster),
        None if count is None else check_count(count, "n_clusters"),
        model.noise,
    )


def check_matrix(model: "HDBSCAN", X: Matrix) -> None:
    """Refuse what scikit-learn refuses, given the finite rows of the input."""
    if model.metric == "precomputed":
        if not inputs.is_sparse(X) and math.isnan(float(X.max())):
            raise ValueError("np.nan values found in precomputed-dense X; use np.inf for no edge")
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"The precomputed distance matrix must be square, but X has shape {X.shape}"
            )
    elif inputs.is_sparse(X) and model.algorithm in _TREES:
        raise ValueError("Sparse data matrices only support algorithm `brute`.")
    if X.shape[0] < 2:
        raise ValueError(
            f"n_samples={X.shape[0]} while HDBSCAN requires more than one sample of finite values"
        )


def with_size(choice: Choice, min_samples: int) -> Choice:
    """Fill in a size that was left open. It only spares work: smaller branches hardly last."""
    size = choice.min_cluster_size or max(math.ceil(min_samples / 2), 2)
    return choice._replace(min_cluster_size=size)


def needs_search(choice: Choice) -> bool:
    return choice.method == "peaks" or choice.noise == "nearest"


def _places(request: Request) -> Array:
    """Return a number for each row, which its copies share and other rows seldom do."""
    xp, columns = request.backend.xp, request.X.shape[1]
    if request.precomputed:
        rows = xp.arange(request.count)
        if inputs.is_sparse(request.X):
            return rows
        # Of its copies, a row's line names the lowest first.
        nearest = request.data.argmin(axis=1)
        return xp.where(request.data[rows, nearest] == 0, nearest, rows)
    data, factors = request.data, np.random.default_rng(0).uniform(0.5, 1, columns) / columns
    if inputs.is_sparse(request.X):
        return xp.asarray(_backends.to_host(request.X) @ factors)
    sums, factors = [], xp.asarray(factors)
    for part in request.backend.chunks(request.count, 8 * columns):
        # Floats would round large integers. A product of matrices may round copies unequally.
        rows = data[part] if data.dtype.kind == "f" else data[part] % _PRIME
        sums.append((rows * factors).sum(axis=1))
    return xp.concatenate(sums)


def sample_size(request: Request, weights: Array | None) -> SampleSize:
    """Count the distinct rows and their usual weight, since a copy of a row is no new evidence."""
    xp, places = request.backend.xp, _places(request)
    if weights is None and len(xp.unique(places)) == request.count:
        return SampleSize(request.count, 1, request.count <= _FEW_PLACES)
    places = xp.unique(places, return_inverse=True)[1]
    by_place = _backends.bincount(places, weights, 0).astype(np.float64)
    masses, total = by_place[by_place > 0], float(by_place.sum())
    if total < 2:
        raise ValueError(
            f'sample_weight adds up to {total:.3g}, which "auto" takes for as many rows; scale the '
            "weights so that a usual one is 1 or more"
        )
    if len(masses) <= _FEW_PLACES:
        return SampleSize(total, 1, True)
    # A few huge piles, as of a value that stands for "missing", say nothing about the rest.
    usual = max(float(xp.sort(masses)[: len(masses) * 99 // 100].mean()), 1)
    piles = xp.where(by_place > 0, by_place, 1).take(places)
    return SampleSize(min(len(masses), total), usual, False, piles)


def chosen_min_samples(request: Request, size: SampleSize, choice: Choice) -> int:
    """Return the usual number, unless a sparse matrix holds fewer distances for most rows."""
    usual = size.min_samples(told_count=choice.n_clusters is not None)
    if not (request.precomputed and inputs.is_sparse(request.X)):
        return usual
    stored = int(np.median(np.diff(_backends.to_host(request.X.indptr))))
    return min(usual, round(max(stored, 1) * size.copies))


def choose(
    request: Request,
    dendrogram: Dendrogram,
    weights: Array | None,
    min_samples: int,
    choice: Choice,
    size: SampleSize | None = None,
) -> FlatClustering:
    """Choose clusters from the dendrogram of a request's rows. This is work for `Request.run`."""
    choice = with_size(choice, min_samples)
    flat = choose_clusters(dendrogram, choice)  # The outlier scores are the same for any method.
    if not needs_search(choice) or float(dendrogram.masses[-1]) < choice.min_cluster_size:
        return flat
    around = Surroundings(request.dataset(), weights, min_samples)
    if choice.method == "peaks":
        size = size or sample_size(request, weights)
        labels, probabilities, radii = choose_peaks(dendrogram, choice, around, size, min_samples)
        flat = flat._replace(labels=labels, probabilities=probabilities, radii=radii)
    if choice.noise == "nearest":
        radii = request.backend.xp.full(len(flat.radii), math.inf)
        flat = flat._replace(labels=around.fill(flat.labels, settle_ties=True), radii=radii)
    return flat
