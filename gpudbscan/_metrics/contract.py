"""What the engines need to know of a metric."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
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

    @property
    def grain(self) -> int:
        """The `grain` of a kernel that does a few operations for each entry of a row."""
        return LIGHT // (len(self.columns) // max(self.shape[0], 1) + 8) + 1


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
    #: True if `points` is a float32 array that the index built on it may overwrite.
    disposable: bool = False
    #: If rows that are equal in X need not be copies, a matrix in which only copies are equal.
    identity: Array = None

    def copies_in(self, X: Array) -> Array:
        """Return the matrix in which copies among the embedded rows are recognised."""
        return X if self.identity is None else self.identity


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
    #: Whether the last column of the embedding is time. It adds nothing to a distance, so `reach`
    #: holds only for the eps of the embedding.
    timed = False
    #: Whether that column is left out of the norm: a pair is then as far apart as the larger of its
    #: gap in time and the norm of its other gaps.
    time_apart = False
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


@record
class Tolerance:
    """How large the *mismatch* of two rows is at some distance: `fixed + share * sizes`.

    The mismatch is a sum over the columns of the rows' differences, and `sizes` is the sum of
    their mismatches with a row of zeros.
    """

    gain: float
    squared: bool
    #: True for the Jaccard distance, which is the mismatch over the size of the union.
    of_union: bool

    def fixed(self, distance: float) -> float:
        scaled = 0.0 if self.of_union else distance * self.gain
        return scaled * scaled if self.squared else scaled

    def share(self, distance: float) -> float:
        capped = min(distance, 1.0)
        return capped / (2.0 - capped) if self.of_union else 0.0


OF_UNION = Tolerance(0.0, False, True)


class SparseForm(NamedTuple):
    """Sparse rows, as the formula reads them and as an index does."""

    stored: Any
    #: A record with the `rows`, whose `term(row, entry)` stands for a value in the mismatch.
    terms: Any
    tolerance: Tolerance
    #: Whether the mismatch adds up squared differences of terms, and not absolute ones.
    squares: bool
    #: A row with a smaller size is taken to have this one.
    least_size: float = 0.0


class PackedForm(NamedTuple):
    """Rows whose mismatch is the number of columns in which they differ."""

    stored: Any
    #: An int32 matrix with a row for each. Equal values in a column give equal bits.
    words: Array
    #: Whether a column takes one bit, and not a whole word.
    binary: bool
    #: Whether unequal values also give unequal bits.
    exact: bool
    #: What the metric took from these rows to pack them. Queries need the same.
    basis: Any = None
