"""Flattening a small region of the unit sphere, so that its embedding needs a column less.

The points are projected straight onto the plane that touches the sphere in their middle. That only
shortens chords. A point's *depth* is the cosine of its angle from the middle, and a chord keeps at
least the share of its length that is the lower depth of its ends.
"""

import numpy as np

from gpudbscan._backends import Array, Backend, serial_blas
from gpudbscan._backends.sampling import sample_rows

from .contract import ROUNDOFF, Embedding

#: On the Earth, this is about 600 km from the middle.
_LEAST_DEPTH = 0.995


def _depth(backend: Backend, points: Array, axes: np.ndarray) -> float:
    """Return the lowest depth of any point."""
    with serial_blas():
        return float((points @ backend.xp.asarray(axes[0])).min())


def tangent_axes(backend: Backend, points: Array) -> np.ndarray | None:
    """Return as rows the middle of some unit vectors and the plane's axes, if all lie near it."""
    middle = backend.to_host(sample_rows(backend, points, 64)).sum(axis=0)
    axes = np.linalg.svd(middle[None])[2]
    axes[0] *= 1 if (axes[0] * middle).sum() > 0 else -1
    return axes if _depth(backend, points, axes) >= _LEAST_DEPTH else None


def flattened(backend: Backend, sphere: Embedding, axes: np.ndarray, chord: float) -> Embedding:
    """Return the embedding in a plane, with an error that covers what chords this long lose."""
    depth = _depth(backend, sphere.points, axes)
    with serial_blas():
        points = sphere.points @ backend.xp.asarray(axes[1:].T.copy())
    near = depth >= _LEAST_DEPTH  # Queries may lie anywhere.
    error = sphere.error + 64 * ROUNDOFF + (chord * abs(1 - depth) if near else 0.0)
    return sphere._replace(points=points, error=error, confirms=sphere.confirms and near)
