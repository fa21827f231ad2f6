"""What the engines need to know of a metric."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import record, sqrt

ROUNDOFF = 2.0**-53
#: float64 holds every whole number up to this.
EXACT_FLOATS = 2**53
#: The norms in which engines can screen pairs.
MAX_NORM, SUM_NORM, SQUARE_NORM = 0, 1, 2


def is_large(values: np.ndarray) -> bool:
    """Tell whether these are integers, some of which float64 may round."""
    wide = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and values.size > 0
    return wide and max(-int(values.min()), int(values.max())) > EXACT_FLOATS


class Csr(NamedTuple):
    """A sparse matrix, with sorted and distinct columns in each row."""

    values: Array
    columns: Array
    starts: Array
    shape: tuple[int, int]


@record
class Reach:
    """How far apart in the embedding two points at a given distance can be."""

    gain: float
    #: How far the formula can be off, as a distance.
    rounding: float
    rooted: bool

    def at(self, distance: float) -> float:
        padded = distance + self.rounding
        return self.gain * (sqrt(padded) if self.rooted else padded)


class Embedding(NamedTuple):
    """The rows of a data set, as the formula reads them and as the search does."""

    stored: Any
    #: Coordinates in which the metric's norm brackets its distance. NaN is near nothing.
    points: Array
    #: Bound on the Euclidean length of the rounding error in one row of `points`.
    error: float = 0.0
    #: False if points that are close here may yet be far apart by the formula.
    confirms: bool = True
    #: What the metric took from these rows to embed them. Queries need the same.
    basis: Any = None


class Metric(ABC):
    """A deciding formula, and an embedding that settles all pairs but those near eps.

    Embedded points further apart than `reach.at(eps)` are not neighbours, and those within
    `inner(eps)` are. Engines widen both by the rounding of a sum over the columns.
    """

    norm = SQUARE_NORM
    reach = Reach(1.0, 0.0, False)
    #: Factors for the columns of the embedding.
    scales: np.ndarray | None = None
    #: If columns of the embedding wrap around: their lengths before `scales`, or else infinity.
    periods: np.ndarray | None = None
    #: The parameters of `DBSCAN` that make this metric again on any rows, with estimates filled in.
    options: dict[str, Any]

    def __init__(self, columns: int) -> None:
        self.columns = columns

    @abstractmethod
    def embed(self, backend: Backend, X: Array, eps: Any, basis: Any = None) -> Embedding:
        """Check and embed dense rows for a search at `eps`, a scalar or one for each row.

        Queries come with the `basis` of their references. A metric itself never changes.
        """

    @abstractmethod
    def formula(self, backend: Backend, left: Any, right: Any) -> Any:
        """Return a record whose `distance(i, j)` decides on two embeddings' stored rows."""

    def inner(self, eps: float) -> float:
        return eps

    def embeds_alike(self, eps: float, other: float) -> bool:
        """Tell whether one embedding serves both radii."""
        return True

    def sparse_form(self, backend: Backend, X: Csr, eps: float) -> "SparseForm":
        raise NotImplementedError

    def sparse_formula(self, left: Any, right: Any) -> Any:
        raise NotImplementedError


class SparseForm(NamedTuple):
    """Sparse rows whose sum of squared, or absolute, differences gives the metric's distance."""

    stored: Any
    values: Array
    #: A distance times `gain`, squared if `squared`, is a sum over the differences of `values`.
    gain: float
    squared: bool
    #: The size that every row is taken to have, if there is one.
    size: float | None = None
