"""Choosing clusters from a tree in whichever way the parameters of `HDBSCAN` ask for."""

import math

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram
from gpudbscan._algorithm.hierarchy.evidence import SampleSize
from gpudbscan._algorithm.hierarchy.peaks import choose_peaks
from gpudbscan._algorithm.hierarchy.selection import Choice, FlatClustering, choose_clusters
from gpudbscan._algorithm.hierarchy.surroundings import Surroundings
from gpudbscan._backends import Array

from ..reading import inputs
from ..request import Request

#: The `Choice` of `HDBSCAN("auto")`. Its size is left open until `min_samples` is known.
AUTOMATIC = Choice(0, "peaks")
#: Copies in up to so many places are not taken for repeats of one row each, but for clusters.
_FEW_PLACES = 20
_PRIME = 2**31 - 1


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
