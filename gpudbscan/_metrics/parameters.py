"""Checking the `metric_params` and `boxsize` of a call."""

from typing import Any

import numpy as np

from gpudbscan._backends import Array, to_host


class Parameters:
    """The `metric_params` and `boxsize` of a call; a metric takes those that it understands."""

    def __init__(self, X: Array, given: dict[str, Any]) -> None:
        self.X, self.columns = X, X.shape[1]
        #: What the metric has not taken yet.
        self.given = given
        #: Copies of the arrays that the metric took or estimated, and of the box.
        self.taken: dict[str, np.ndarray] = {}
        self.boxsize: np.ndarray | None = None

    def array(self, name: str, dimensions: int = 1, infinite: bool = False) -> Any:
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

    def box(self) -> np.ndarray | None:
        """Take the `box_lengths`, or None if no box is given."""
        if self.given.get("boxsize") is not None:
            self.boxsize = box_lengths(self.given.pop("boxsize"), self.columns)
        return self.boxsize


def box_lengths(boxsize: Any, columns: int) -> np.ndarray:
    """Return the side of a periodic box for each column, or infinity where it is open."""
    box = np.array(boxsize, dtype=np.float64)
    if box.shape not in ((), (1,), (columns,)) or not (box >= 0).all():
        raise ValueError(
            f"boxsize must be one length, or one for each of the {columns} columns of X, "
            f"and not negative; got {box}"
        )
    return np.where(box > 0, box, np.inf) * np.ones(columns)
