"""What the engines need to know of a metric.

Each metric has one *formula*: a float64 expression that decides whether two rows are within eps.
It is too slow for all pairs, so a metric also gives its rows in a form whose distances bracket the
formula's: an `Embedding` of dense rows, a `SparseForm`, or a `PackedForm`. An engine *screens* the
pairs in that form, and asks the formula only about those that come out too near eps to tell.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import record, sqrt

#: The most that one rounding changes a number, as a share of it: in float64, and in float32.
ROUNDOFF, FLOAT32_ROUNDOFF = 2.0**-53, 2.0**-24
#: float64 holds every whole number up to this.
EXACT_FLOATS = 2**53
#: The norms in which engines can screen pairs.
MAX_NORM, SUM_NORM, SQUARE_NORM = 0, 1, 2
#: The eps of a search: one for all rows, or in a batch one for each.
Radii: TypeAlias = float | Array


def is_large(values: np.ndarray) -> bool:
    """Tell whether these are integers, some of which float64 may round."""
    wide = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and values.size > 0
    return wide and max(-int(values.min()), int(values.max())) > EXACT_FLOATS


def exact_difference(values: np.ndarray, start: np.ndarray | int) -> np.ndarray:
    """Subtract whole numbers of any dtypes exactly, and round the result to float64."""
    # Each half of a 64-bit integer fits a float64, so only their sum rounds.
    (high, low), (start_high, start_low) = divmod(values, 2**32), divmod(start, 2**32)
    return (high - 1.0 * start_high) * 2**32 + (low - 1.0 * start_low)


class Formula(Protocol):
    """A record that decides how far apart row `i` of one side and row `j` of the other are."""

    def distance(self, i: int, j: int) -> float: ...


class BoxBounds(NamedTuple):
    """Formulas that never exceed the distance from a row, or any in a box, to any in another."""

    from_row: Formula
    from_box: Formula


@record
class Reach:
    """How far apart in the embedding two points at a given distance can be."""

    gain: float
    #: How far the formula can be off, as a distance.
    rounding: float
    #: Whether embedded points are apart by the square root of their distance, as under cosine.
    rooted: bool

    def at(self, distance: float) -> float:
        padded = distance + self.rounding
        return self.gain * (sqrt(padded) if self.rooted else padded)


class Embedding(NamedTuple):
    """The rows of a data set, as the formula reads them and as the search does."""

    #: What `Metric.formula` takes: the rows themselves, or a record of them.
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
    identity: Array | None = None
    #: How many rows `points` may fail to tell apart, so that all their pairs are measured.
    blurred: int = 0

    def copies_in(self, X: Array) -> Array:
        """Return the matrix in which copies among the embedded rows are recognised."""
        return X if self.identity is None else self.identity


class Metric(ABC):
    """A deciding formula, and an embedding that settles all pairs but those near eps.

    Embedded points further apart than `reach.at(eps)` are not neighbours, and those within
    `inner(eps)` are. Engines widen both by the rounding of a sum over the columns.
    """

    #: The norm in which embedded points are compared.
    norm = SQUARE_NORM
    reach = Reach(gain=1.0, rounding=0.0, rooted=False)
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
    #: If it takes sparse rows, which of the metrics in `sparse.py` it is.
    sparse_kind: int | None = None
    #: The parameters of `DBSCAN` that make this metric again on any rows, with estimates filled in.
    options: dict[str, Any]

    def __init__(self, columns: int) -> None:
        self.columns = columns

    @abstractmethod
    def embed(self, backend: Backend, X: Array, eps: Radii, basis: Any = None) -> Embedding:
        """Check and embed dense rows for a search at `eps`.

        Queries come with the `basis` of their references. A metric itself never changes.
        """

    @abstractmethod
    def formula(self, backend: Backend, left: Any, right: Any) -> Formula:
        """Return the formula for the stored rows of two embeddings."""

    def box_bounds(
        self, backend: Backend, left: Any, left_boxes: Array, right_boxes: Array
    ) -> BoxBounds | None:
        """Return bounds from stored rows, and from boxes of those, to boxes of other rows.

        Each box is two rows: the lowest and the highest values of the rows in it.
        """
        return None

    @property
    def long_reach(self) -> Reach:
        """A `reach` that stays tight at any distance, for searches without a radius."""
        return self.reach

    def inner(self, eps: float) -> float:
        """Return the distance in the embedding up to which points are sure to be within eps."""
        return eps

    def embeds_alike(self, eps: float, other: float) -> bool:
        """Tell whether one embedding serves both radii."""
        return True


@record
class Tolerance:
    """How large the *mismatch* of two rows is at some distance: `fixed + share * sizes`.

    The mismatch is a sum over the columns of the rows' differences, and `sizes` is the sum of
    their mismatches with a row of zeros.
    """

    #: Unless `of_union`, the mismatch is the distance times `gain`, or the square of that.
    gain: float
    squared: bool
    #: True for the Jaccard distance, which is the mismatch over the size of the union.
    of_union: bool

    def fixed(self, distance: float) -> float:
        """Return the part of the mismatch that is the same for all rows."""
        scaled = 0.0 if self.of_union else distance * self.gain
        return scaled * scaled if self.squared else scaled

    def share(self, distance: float) -> float:
        """Return the part that grows with the rows' sizes, as a share of those."""
        capped = min(distance, 1.0)
        return capped / (2.0 - capped) if self.of_union else 0.0


OF_UNION = Tolerance(gain=0.0, squared=False, of_union=True)


class PackedForm(NamedTuple):
    """Rows whose mismatch is the number of columns in which they differ."""

    #: The rows before packing.
    stored: Any
    #: An int32 matrix with a row for each. Equal values in a column give equal bits.
    words: Array
    #: Whether a column takes one bit, and not a whole word.
    binary: bool
    #: Whether unequal values also give unequal bits.
    exact: bool
    #: What the metric took from these rows to pack them. Queries need the same.
    basis: Any = None
