"""Checking the parameters and input of `HDBSCAN`. Where scikit-learn has a message, so do these."""

import math
from numbers import Integral, Real
from typing import Any

from gpudbscan._algorithm.hierarchy.selection import METHODS, Choice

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

_TREES = {"kd_tree": "KDTree", "ball_tree": "BallTree"}
_CENTRES = (None, "centroid", "medoid", "both")
#: The options that `HDBSCAN` shares with `DBSCAN`. Its `algorithm` is only checked.
_SHARED = ("metric", "metric_params", "boxsize", "leaf_size", *RUN_OPTIONS)


def read_radius(settings: Settings, radius: Any, name: str) -> float:
    """Check a radius that may be 0."""
    if isinstance(radius, Real) and not 0 < float(radius) < math.inf:
        if radius != 0:
            raise refuse(name, "a finite number of at least 0", radius)
        return 0.0
    radius = settings.read_eps(radius, name)
    settings.check_radius(radius, name)
    return radius


def read_settings(model: Any) -> Settings:
    """Check the parameters of the search."""
    check_choice(model.algorithm, "algorithm", ALGORITHMS)
    check_choice(model.copy, "copy", (True, False, "warn"))
    if model.algorithm in _TREES and not tree_takes(model.algorithm, model.metric):
        raise ValueError(
            f"{model.metric} is not a valid metric for a {_TREES[model.algorithm]}-based "
            "algorithm. Please select a different metric."
        )
    return Settings(**{name: getattr(model, name) for name in _SHARED})


def read_choice(model: Any, settings: Settings) -> Choice:
    """Check the parameters that choose and describe clusters."""
    least, most = model.min_cluster_size, model.max_cluster_size
    if not isinstance(least, Integral) or least < 2:
        raise refuse("min_cluster_size", "an integer of at least 2", least)
    check_choice(model.cluster_selection_method, "cluster_selection_method", METHODS)
    check_choice(model.allow_single_cluster, "allow_single_cluster", (True, False))
    check_choice(model.store_centers, "store_centers", _CENTRES)
    if model.store_centers and model.metric == "precomputed":
        raise ValueError("Cannot store centers when using a precomputed distance matrix.")
    return Choice(
        int(least),
        model.cluster_selection_method,
        read_radius(settings, model.cluster_selection_epsilon, "cluster_selection_epsilon"),
        math.inf if most is None else check_count(most, "max_cluster_size"),
        bool(model.allow_single_cluster),
    )


def check_matrix(model: Any, X: Any) -> None:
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
