"""Rows that are copied on several threads are those that NumPy takes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudbscan._backends.cpu.backend import NumpyBackend


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "g", "u1", "i8", "?"])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_take_rows(dtype, layout):
    rng = np.random.default_rng(0)
    wide = (200 * rng.random((1000, 6))).astype(dtype)
    matrix = wide[:, ::2] if layout == "strided" else wide.copy(layout)
    for rows in rng.integers(1000, size=50_000), rng.integers(1000, size=90_000, dtype="i4")[::2]:
        assert_array_equal(NumpyBackend().take_rows(matrix, rows), matrix[rows], strict=True)
