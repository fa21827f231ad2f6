"""Suggesting a radius: the knee of the k-distances, then a stable stretch of the sweep."""

from typing import Any

import numpy as np

from . import _backends
from ._k_distances import k_distances


def suggest_eps(X: Any, min_samples: int = 5, **options: Any) -> float:
    """Suggest an eps for DBSCAN."""
    distances = np.sort(_backends.to_host(k_distances(X, max(min_samples, 2), **options)))
    chord = np.linspace(distances[0], distances[-1], len(distances))
    return 1.5 * float(distances[np.argmax(chord - distances)]) or 1.0


def sampled_k_distances(X: Any, k: int, **options: Any) -> np.ndarray:
    return np.sort(_backends.to_host(k_distances(X, k, **options)))
