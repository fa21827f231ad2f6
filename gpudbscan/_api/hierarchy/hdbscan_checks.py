"""Checking the parameters and input of `HDBSCAN`. Where scikit-learn has a message, so do these."""

import math
from numbers import Integral, Real
from typing import TYPE_CHECKING, Literal, TypedDict

from gpudbscan._algorithm.hierarchy.selection import METHODS, Choice
from gpudbscan._backends import Matrix

from ..reading import inputs
from ..settings import (
    ALGORITHMS,
    RUN_OPTIONS,
    Settings,
    check_choice,
    check_count,
    refuse,
    tree_takes,
)
from ..types import Radius
from .choosing import AUTOMATIC

if TYPE_CHECKING:
    from .hdbscan import HDBSCAN

_TREES = {"kd_tree": "KDTree", "ball_tree": "BallTree"}
#: The options that `HDBSCAN` shares with `DBSCAN`. Its `algorithm` is only checked.
_SHARED = ("metric", "metric_params", "boxsize", "leaf_size", *RUN_OPTIONS)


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
