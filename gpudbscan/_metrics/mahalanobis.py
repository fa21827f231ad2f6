"""The Mahalanobis distance, screened as a Euclidean one after whitening."""

import math
from types import ModuleType

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import difference, record, sqrt
from gpudbscan._backends.sampling import sample_rows

from .contract import ROUNDOFF, Embedding, Formula, Metric, Radii, Reach

#: Rows are pulled in once they are this many times the usual length, and their error would be
#: this share of eps.
_FAR, _ERROR_SHARE = 1e4, 0.01


@record
class MahalanobisFormula:
    """The quadratic form of two rows' differences, summed row by row of `inverse`."""

    left: Array
    right: Array
    columns: int
    inverse: Array

    def gap(self, i: int, j: int, k: int) -> float:
        return difference(self.left[i * self.columns + k], self.right[j * self.columns + k])

    def distance(self, i: int, j: int) -> float:
        total = 0.0
        for k in range(self.columns):
            row = 0.0
            for other in range(self.columns):
                row += self.inverse[k * self.columns + other] * self.gap(i, j, other)
            total += row * self.gap(i, j, k)
        return sqrt(max(total, 0.0))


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

    A row's rounding error grows with its length, so rows far beyond the rest are pulled in to a
    sphere. That only shortens distances, but the screen can then confirm none.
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
        self.error_rate = ROUNDOFF * columns * (columns + 4) * math.sqrt(columns)
        self.error_rate += math.sqrt(disagreement * columns) if singular else 0.0
        self.reach = Reach(gain=1 + self.relative_error, rounding=1e-150, rooted=False)

    def inner(self, eps: float) -> float:
        return min(eps * (1 - self.relative_error) - self.reach.rounding, 1e150)

    @np.errstate(over="ignore")
    def _basis(self, sample: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the centre of some rows, and their usual length from it."""
        centre = np.median(sample, axis=0).astype(float)
        return centre, float(np.median(np.abs((sample - centre) * self.units).max(1)))

    def embed(
        self,
        backend: Backend,
        X: Array,
        eps: Radii,
        basis: tuple[np.ndarray, float] | None = None,
    ) -> Embedding:
        xp, basis = backend.xp, basis or self._basis(backend.to_host(sample_rows(backend, X, 64)))
        middle, usual_length = basis
        centre, whiten, units = (xp.asarray(a) for a in (middle, self.whiten, self.units))
        points, lengths = xp.empty(X.shape), xp.empty(len(X))

        @np.errstate(over="ignore", invalid="ignore")
        def whiten_rows(rows: slice) -> None:
            part = backend.widen(X[rows]) - centre
            points[rows] = part @ whiten
            lengths[rows] = xp.abs(part * units).max(axis=1)

        backend.each(whiten_rows, backend.chunks(len(X), 32 * self.columns))
        length = float(lengths.max())
        if not self.columns * length < 1e300:  # Whitening may have overflowed: screen nothing.
            return Embedding(X, xp.zeros_like(points), math.inf, False, basis)
        radius = float(xp.max(xp.asarray(eps)))
        sphere = max(_FAR * usual_length, _ERROR_SHARE * radius / self.error_rate)
        # Whitening stretches no row to more than `columns` times its length.
        if pulled := sphere < self.columns * length:
            length = _pull_in(xp, points, lengths, sphere)
        # Integers past 2**53 are rounded before they are centred.
        offset = float(np.abs(middle * self.units).sum()) if X.dtype.kind in "iu" else 0.0
        error = self.error_rate * length + ROUNDOFF * self.columns * offset
        return Embedding(X, points, error, not pulled, basis)

    def formula(self, backend: Backend, left: Array, right: Array) -> Formula:
        return MahalanobisFormula(left, right, self.columns, backend.xp.asarray(self.inverse))
