"""Inputs that break other libraries."""

import numpy as np
import pytest

from gpudbscan._verify.cases import HARD_CASES
from tests.support import blobs, fit


@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case.name)
def test_small_case(backend, engine, case):
    _, labels = fit(
        case.X,
        case.eps,
        min_samples=case.min_samples,
        backend=backend,
        engine=engine,
        **case.options,
    )
    assert labels.tolist() == list(case.expected)


def test_one_far_row_leaves_a_cloud_its_labels(backend, engine):
    X = blobs(5000, 2)
    _, alone = fit(X, 0.15, backend=backend, engine=engine)
    for row in (0, 1, 5000):
        _, labels = fit(np.insert(X, row, 1e30, axis=0), 0.15, backend=backend, engine=engine)
        assert np.array_equal(labels, np.insert(alone, row, -1))


def _chain(count, columns):
    X = np.zeros((count, columns))
    X[:, -1] = np.random.default_rng(0).permutation(count)
    return X


LARGE = {
    "all equal": lambda share: np.zeros((1_000_000 // share, 2)),
    "all equal and wide": lambda share: np.ones((100_000 // share, 128)),
    "chain": lambda share: _chain(4_194_241 // share, 1),
    "wide chain": lambda share: _chain(100_001 // share, 64),
}


@pytest.mark.parametrize("share", [40, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", LARGE)
def test_one_large_cluster(backend, engine, name, share):
    X = LARGE[name](share)
    cores, labels = fit(X, 1, min_samples=2, backend=backend, engine=engine)
    assert len(cores) == len(X)
    assert not labels.any()


@pytest.mark.slow
def test_a_matrix_of_more_than_2_to_the_31_entries(backend):
    count = 46_400
    D = np.full((count, count), 9, np.uint8)
    np.fill_diagonal(D, 0)
    D[-1, -2] = D[-2, -1] = 1
    cores, _ = fit(D, 1, min_samples=2, metric="precomputed", backend=backend)
    assert cores.tolist() == [count - 2, count - 1]


@pytest.mark.slow
def test_more_than_2_to_the_31_coordinates():
    X = np.zeros((2**21 + 70, 1024), np.float32)
    X[-3:, -1] = 10, 20, 21  # Pages that are never written take no memory.
    _, labels = fit(X, 1, min_samples=2, metric="manhattan", backend="numpy")
    assert not labels[:-3].any()
    assert labels[-3:].tolist() == [-1, 1, 1]
