"""The Mahalanobis distance, screened as a Euclidean one after whitening."""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, record, sqrt
from gpudbscan._backends.survey import sample_rows

from .arithmetic import BoxPairs, RowPairs, box_pairs
from .contract import ROUNDOFF, BoxBounds, Embedding, Formula, Metric, Radii, Reach

#: Rows are *far* once they are this many times the usual length, and their error would be this
#: share of eps.
_FAR, _ERROR_SHARE = 1e4, 0.01
#: About so many rows are measured for each query, if the screen is tight.
_USUAL_CANDIDATES = 8


@record
class MahalanobisFormula(RowPairs):
    """The quadratic form of two rows' differences, summed row by row of `inverse`."""

    inverse: Array

    def distance(self, i: int, j: int) -> float:
        total = 0.0
        for k in range(self.columns):
            row = 0.0
            for other in range(self.columns):
                row += self.inverse[k * self.columns + other] * self.offset(i, j, other)
            total += row * self.offset(i, j, k)
        return sqrt(max(total, 0.0))


@record
class MahalanobisBound:
    """The same steps on intervals. From a fill value they round to one number, so ties are kept."""

    pairs: BoxPairs
    inverse: Array

    def distance(self, i: int, j: int) -> float:
        columns = self.pairs.columns
        total = 0.0
        for k in range(columns):
            low = 0.0
            high = 0.0
            for other in range(columns):
                first = self.inverse[k * columns + other] * self.pairs.lowest(i, j, other)
                second = self.inverse[k * columns + other] * self.pairs.highest(i, j, other)
                low += min(first, second)
                high += max(first, second)
            least = self.pairs.lowest(i, j, k)
            most = self.pairs.highest(i, j, k)
            if not (high - low) + (most - least) < INFINITY:
                return 0.0
            total += min(min(low * least, low * most), min(high * least, high * most))
        return sqrt(total) if total > 0.0 else 0.0


class _Basis(NamedTuple):
    """What queries must know of how their references were embedded."""

    centre: np.ndarray
    usual_length: float
    whitened: bool


def _pull_in(xp: ModuleType, points: Array, lengths: Array, sphere: float) -> float:
    """Move the points outside a sphere onto it, and return a length that bounds their errors."""
    sizes = xp.maximum(lengths, sphere)  # Dividing by these first keeps the squares finite.
    norms = xp.sqrt(((points / sizes[:, None]) ** 2).sum(axis=1)) * sizes
    shrink = sphere / xp.maximum(norms, sphere)
    points *= shrink[:, None]
    # The move at most doubles an error's share of a length, and rounds about as much again.
    return 4 * float((lengths * shrink).max())


class Mahalanobis(Metric):
    """`sqrt((a - b) . VI (a - b))` for a positive semi-definite `VI`.

    Whitening mixes the columns, so a row's rounding error grows with its length. A few far rows are
    pulled in to a sphere, where all their pairs have to be measured. With many, such as fill
    values, the columns are only scaled, which is exact but leaves more pairs of all rows in doubt.
    Either way distances only get shorter, but the screen can then confirm none.
    """

    def __init__(self, columns: int, inverse: np.ndarray) -> None:
        super().__init__(columns)
        self.inverse = np.ascontiguousarray(inverse)
        # With a unit diagonal, the error bounds do not depend on the units of the columns.
        diagonal = np.abs(np.diag(inverse))
        self.units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        balanced = inverse / np.outer(self.units, self.units)
        spectrum, axes = np.linalg.eigh((balanced + balanced.T) / 2)
        if spectrum[0] < -1e-8 * columns:
            raise ValueError("metric_params['VI'] must be positive semi-definite")
        #: Rows times this matrix have the Mahalanobis distance as their Euclidean one.
        self.whiten = self.units[:, None] * axes * np.sqrt(np.maximum(spectrum, 0))
        # The formula and the whitened square differ by at most this times the balanced square.
        disagreement = 8 * (columns + 2) ** 2 * ROUNDOFF * max(np.abs(balanced).max(), 1)
        disagreement += max(-spectrum[0], 0)
        singular = spectrum[0] < 1e3 * disagreement
        #: How far the formula and the whitened distance can differ, as a share of either.
        self.relative_error = 0.0 if singular else float(disagreement / spectrum[0])
        #: A row's error, as a share of its *length*: its largest centred and balanced entry.
        self.error_rate = ROUNDOFF * columns * (columns + 5) * math.sqrt(columns)
        self.error_rate += math.sqrt(disagreement * columns) if singular else 0.0
        #: How many times as many rows pass the screen without whitening.
        self.looseness = math.inf
        if not singular:
            self.scales = self.units * math.sqrt(spectrum[0])
            self.looseness = math.prod(np.sqrt(spectrum / spectrum[0]).tolist())
        self.reach = Reach(gain=1 + self.relative_error, rounding=1e-150, rooted=False)

    def inner(self, eps: float) -> float:
        return min(eps * (1 - self.relative_error) - self.reach.rounding, 1e150)

    @np.errstate(over="ignore", invalid="ignore")
    def _basis(self, sample: np.ndarray) -> _Basis:
        # Copies, and rows with a fill value, have one such sum. However many, they count once.
        sums = (sample * np.cos(np.arange(self.columns))).sum(axis=1)
        sample = sample[np.unique(sums, return_index=True)[1]]
        centre = np.sort(sample, axis=0)[len(sample) // 2].astype(float)
        return _Basis(centre, float(np.median(np.abs((sample - centre) * self.units).max(1))), True)

    def embed(
        self, backend: Backend, X: Array, eps: Radii, basis: _Basis | None = None
    ) -> Embedding:
        xp, are_references = backend.xp, basis is None
        basis = basis or self._basis(backend.to_host(sample_rows(backend, X, 64)))
        middle, usual_length, whitened = basis
        if not whitened:
            return Embedding(X, X, 0.0, False, basis)
        centre, whiten, units = (xp.asarray(a) for a in (middle, self.whiten, self.units))
        points, lengths = xp.empty(X.shape), xp.empty(len(X))

        @np.errstate(over="ignore", invalid="ignore")
        def whiten_rows(rows: slice) -> None:
            part = backend.widen(X[rows]) - centre
            points[rows] = part @ whiten
            lengths[rows] = xp.abs(part * units).max(axis=1)

        backend.each(whiten_rows, backend.chunks(len(X), 32 * self.columns))
        length, radius = float(lengths.max()), float(xp.max(xp.asarray(eps)))
        if radius == math.inf and usual_length > 0:  # Guess how far apart neighbours are.
            radius = usual_length / _FAR
        sphere = max(_FAR * usual_length, _ERROR_SHARE * radius / self.error_rate)
        # Whitening stretches no row to more than `columns` times its length.
        pulled = sphere < self.columns * length
        scales = np.ones(1) if self.scales is None else self.scales
        overflows = not self.columns * length < 1e300 * min(*scales.tolist(), 1.0)
        if (pulled or overflows) and are_references and self.scales is not None:
            # Copies cost little, so count the different values of the far rows.
            far = max(len(xp.unique(column)) for column in X[lengths > sphere].T)
            if overflows or far * far > _USUAL_CANDIDATES * self.looseness * len(X):
                return self.embed(backend, X, eps, basis._replace(whitened=False))
        if overflows:  # Screen nothing.
            return Embedding(X, xp.zeros_like(points), math.inf, False, basis, blurred=len(X))
        blurred = int((lengths > sphere).sum()) if pulled else 0
        if pulled:
            length = _pull_in(xp, points, lengths, sphere)
        points /= xp.asarray(scales)  # The search multiplies by them.
        # Integers past 2**53 are rounded before they are centred.
        offset = float(np.abs(middle * self.units).sum()) if X.dtype.kind in "iu" else 0.0
        error = self.error_rate * length + ROUNDOFF * self.columns * offset
        return Embedding(X, points, error, not pulled, basis, blurred=blurred)

    def formula(self, backend: Backend, left: Array, right: Array) -> Formula:
        return MahalanobisFormula(left, right, self.columns, backend.xp.asarray(self.inverse))

    def box_bounds(
        self, backend: Backend, left: Array, left_boxes: Array, right_boxes: Array
    ) -> BoxBounds:
        inverse, both = backend.xp.asarray(self.inverse), box_pairs(left, left_boxes, right_boxes)
        return BoxBounds(*(MahalanobisBound(pairs, inverse) for pairs in both))
