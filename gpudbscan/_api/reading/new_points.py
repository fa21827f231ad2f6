"""Reading the points that `predict` is given, so that they can be compared with the fitted ones.

That takes care only for integers past 2**53, such as nanosecond times, which floats would round.
The fitted and the new points must then both be integers, or both be measured from one origin.
"""

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import Array, Matrix
from gpudbscan._metrics.contract import is_large

from ..request import deliver_like
from ..settings import Settings
from . import inputs, mixed_columns
from .mixed_columns import Column, Origin


class NewPointReader:
    """Reads new points for one set of fitted points."""

    def __init__(self, fitted: Matrix, origin: Origin, settings: Settings, exact: bool) -> None:
        """Take the fitted points as measured from their `origin`, if they have one.

        Unless `exact`, large integers among them are rounded where they meet floats.
        """
        self.fitted, self.origin, self.settings = fitted, origin, settings
        values = inputs.stored_values(fitted)
        with _backends.device_of(values):
            subtracted = exact and fitted.dtype.kind in "iu" and settings.large_integers != "round"
            self.has_large_integers = origin is not None or (subtracted and is_large(values))
        #: The fitted integers as floats, and the origin of those, once a call has needed them.
        self.floats: tuple[Matrix, Origin] | None = None if origin is None else (fitted, origin)

    def read(self, X: object) -> tuple[Matrix, Matrix]:
        """Return new points as a matrix, and the fitted points in the same coordinates."""
        if self.settings.metric == "latlon":
            places = inputs.read_matrix(X, "round", latlon=True)[0]
            if (count := places.shape[1]) != 2:
                raise ValueError(f"X has {count} features, but latlon takes (latitude, longitude)")
            return places, self.fitted
        if not self.has_large_integers:
            return inputs.read_matrix(X, "round")[0], self.fitted
        found = inputs.read(X)
        given = found[0].values if isinstance(found, list) else inputs.stored_values(found)
        if not isinstance(found, list) and self.origin is None:
            if _are_integers_within(given, self.fitted.dtype):
                return found, self.fitted
            if inputs.is_sparse(found) and inputs.is_sparse(self.fitted):
                return found, self._fitted_as_floats()[0]
        matrix, fitted = self._join(_host_columns(found))
        return deliver_like(given, matrix), fitted

    def _join(self, columns: list[Column]) -> tuple[np.ndarray, Matrix]:
        """Return new and fitted points, both as integers or else both as floats from one origin."""
        if len(columns) != (count := self.fitted.shape[1]):
            raise ValueError(f"X has {len(columns)} features, but the fit had {count}")
        if self.origin is None:
            integers = mixed_columns.as_integers(columns, self.fitted.dtype)
            if integers is not None:
                return integers, self.fitted
        fitted, origin = self._fitted_as_floats()
        origin = origin or [0] * count
        mixed_columns.refuse_rounded([c for c, start in zip(columns, origin, strict=True) if start])
        return mixed_columns.measured_from([column.values for column in columns], origin), fitted

    def _fitted_as_floats(self) -> tuple[Matrix, Origin]:
        if self.floats is None and inputs.is_sparse(self.fitted):
            # An origin would fill in the zeros, so this only refuses values that would be rounded.
            stored = Column("of X", _backends.to_host(self.fitted.data))
            mixed_columns.as_floats([stored], "keep", ())
            self.floats = self.fitted, None
        elif self.floats is None:
            rule, ignored = self.settings.large_integers, self.settings.ignored_columns
            self.floats = mixed_columns.as_floats(_host_columns(self.fitted), rule, ignored)
        return self.floats


def _host_columns(found: Matrix | list[Column]) -> list[Column]:
    """Return what `inputs.read` found as dense columns on the host."""
    if isinstance(found, list):
        return found
    matrix = _backends.to_host(found.toarray() if inputs.is_sparse(found) else found)
    return [Column(str(k), values) for k, values in enumerate(matrix.T)]


def _are_integers_within(values: Array, dtype: np.dtype) -> bool:
    """Tell whether these are integers, and the dtype is one of integers that holds them all."""
    if dtype.kind not in "iu" or values.dtype.kind not in "iu" or not values.size:
        return False
    return mixed_columns.integers_hold(values, dtype)


def common_dtype(fitted: np.dtype, new_values: Array) -> np.dtype:
    """Return the dtype in which kernels are to read both the fitted points and new ones."""
    fitted = inputs.working_dtype(fitted)
    if _are_integers_within(new_values, fitted):
        return fitted  # Promotion would round where int64 meets uint64.
    return np.promote_types(fitted, inputs.working_dtype(new_values.dtype))


def in_form_of(references: Matrix, X: Matrix) -> Matrix:
    """Make new points sparse or dense, as the references are."""
    if inputs.is_sparse(references) == inputs.is_sparse(X):
        return X
    if inputs.is_sparse(X):
        return X.toarray()
    return sparse.csr_matrix(_backends.to_host(X).astype(inputs.working_dtype(X.dtype)))
