"""The CPU's kernels for listing marks and copying rows give what NumPy does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudbscan._backends.cpu.backend import NumpyBackend


@pytest.mark.parametrize("size", [65_537, 70_001, 131_072, 300_031])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_marked(size, share):
    marks = np.random.default_rng(0).random(size) < share
    assert_array_equal(NumpyBackend().marked(marks), np.flatnonzero(marks), strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "g", "u1", "i8", "?"])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_take_rows(dtype, layout):
    rng = np.random.default_rng(0)
    wide = (200 * rng.random((1000, 6))).astype(dtype)
    matrix = wide[:, ::2] if layout == "strided" else wide.copy(layout)
    for rows in rng.integers(1000, size=50_000), rng.integers(1000, size=90_000, dtype="i4")[::2]:
        assert_array_equal(NumpyBackend().take_rows(matrix, rows), matrix[rows], strict=True)
