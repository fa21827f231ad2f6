"""The lock-free union-find, under threads that really race."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudbscan._algorithm.union_find import flatten, unite
from gpudbscan._backends.cpu.backend import NumpyBackend


def _unite_edge(edge, ends, parent):
    unite(parent, int(ends[2 * edge]), int(ends[2 * edge + 1]))


def _flatten_point(point, parent):
    flatten(parent, point)


COUNT = 200_000
GRAPHS = {
    "near the point of connecting": lambda rng: rng.integers(COUNT, size=(COUNT * 6 // 10, 2)),
    "a descending chain": lambda rng: np.arange(COUNT - 1)[::-1, None] + [0, 1],
    "a star around the last point": lambda rng: (
        np.arange(COUNT)[::-1, None] * [1, 0] + [0, COUNT - 1]
    ),
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_each_point_ends_at_the_lowest_of_its_component(graph):
    ends, backend = GRAPHS[graph](np.random.default_rng(0)), NumpyBackend(n_jobs=8)
    _, components = connected_components(
        sparse.coo_array((np.ones(len(ends)), ends.T), (COUNT, COUNT)), directed=False
    )
    lowest = np.unique(components, return_index=True)[1][components]
    for _ in range(5):
        parent = np.arange(COUNT, dtype=np.int32)
        backend.launch(_unite_edge, len(ends), ends, parent, grain=256)
        backend.launch(_flatten_point, COUNT, parent, grain=256)
        assert np.array_equal(parent, lowest)
