"""Reading `sample_weight`."""

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array, Backend

from .inputs import as_array
from .transfer import moved, require_finite


def check_weights_shape(shape: tuple[int, ...], count: int) -> None:
    if shape not in ((), (count,)):
        raise ValueError(f"sample_weight.shape == {shape}, expected a scalar or {(count,)}")


def as_weights(sample_weight: object, count: int) -> Array:
    """Return one weight for each of `count` rows, where they live."""
    weights = as_array(sample_weight, "sample_weight")
    try:
        weights = weights.astype(np.float64) if weights.dtype == object else weights
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold real numbers: {error}") from None
    if weights.dtype.kind not in "biuf":
        raise ValueError(f"sample_weight must hold real numbers, not {weights.dtype}")
    check_weights_shape(weights.shape, count)
    return _backends.namespace(weights).broadcast_to(weights, (count,))


def checked_weights(
    backend: Backend, sample_weight: object, count: int, allow_all_zero: bool = False
) -> Array | None:
    """Return finite float64 weights on the backend, or None if none were given."""
    if sample_weight is None:
        return None
    values = moved(backend, as_weights(sample_weight, count), np.float64)
    require_finite(backend, values, "sample_weight")
    with np.errstate(over="ignore"):
        total = float(backend.xp.abs(values).sum())
    if total == 0 and not allow_all_zero:
        raise ValueError("sample_weight must contain at least one non-zero weight, not all zero.")
    if total > 1e300:
        raise ValueError("sample_weight is too large to add up: its magnitudes exceed 1e300 in all")
    return values
