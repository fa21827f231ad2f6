"""Checking the `metric_params` and `boxsize` of a call."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gpudbscan._backends import Array, to_host


class Parameters:
    """The `metric_params` and `boxsize` of a call; a metric takes those that it understands."""

    def __init__(
        self, X: Array, params: Mapping[str, object], p: float, boxsize: ArrayLike | None
    ) -> None:
        self.X, self.columns, self.p = X, X.shape[1], p
        self.box = None if boxsize is None else box_lengths(boxsize, self.columns)
        #: The `metric_params` that the metric has not taken yet. The power is in `p` already.
        self.given = {name: value for name, value in params.items() if name != "p"}
        #: Copies of the arrays that the metric took or estimated.
        self.taken: dict[str, np.ndarray] = {}

    def array(self, name: str, dimensions: int = 1, infinite: bool = False) -> np.ndarray | None:
        """Take an array with one entry for each column, or each pair of them. None if not given.

        With `infinite`, its entries need not be finite.
        """
        if self.given.get(name) is None:
            return None
        value = np.array(to_host(self.given.pop(name)), dtype=np.float64)
        shape = (self.columns,) * dimensions
        if value.shape != shape or not (np.isfinite(value) | (np.isinf(value) & infinite)).all():
            raise ValueError(
                f"metric_params[{name!r}] must hold finite numbers in shape {shape}, "
                f"to match the columns of X; got shape {value.shape}"
            )
        self.taken[name] = value
        return value


def box_lengths(boxsize: ArrayLike, columns: int) -> np.ndarray:
    """Return the side of a periodic box for each column, or infinity where it is open."""
    box = np.array(boxsize, dtype=np.float64)
    if box.shape not in ((), (1,), (columns,)) or not (box >= 0).all():
        raise ValueError(
            f"boxsize must be one length, or one for each of the {columns} columns of X, "
            f"and not negative; got {box}"
        )
    return np.where(box > 0, box, np.inf) * np.ones(columns)
