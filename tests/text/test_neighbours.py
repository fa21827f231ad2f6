import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudbscan import _backends
from gpudbscan._algorithm.highest import highest
from gpudbscan._text import neighbours
from gpudbscan._text.matrices import backend_for, unit_rows

from .corpora import embeddings


@pytest.mark.parametrize(("width", "count"), [(1, 1), (5, 5), (40, 3), (48, 3), (1013, 12)])
def test_the_highest_scores_are_exact(backend, width, count):
    scores = np.random.default_rng(0).integers(300, size=(70, width)).astype(np.float32)
    opened = backend_for(backend, scores)
    columns, kept = map(_backends.to_host, highest(opened, opened.xp.asarray(scores), count))
    assert_array_equal(columns, np.argsort(-scores, stable=True)[:, :count])
    assert_array_equal(kept, np.take_along_axis(scores, columns, 1))


@pytest.mark.parametrize(("candidates", "recall"), [(1000, 1), (400, 0.99)])
def test_cells_find_the_nearest_landmarks(monkeypatch, backend, candidates, recall):
    monkeypatch.setattr(neighbours, "CANDIDATES", candidates)
    points = unit_rows(np.random.default_rng(0).permutation(embeddings(20, 50)[0]).astype("f4"))
    opened = backend_for(backend, points)
    moved = opened.xp.asarray(points)
    centres = neighbours.cell_centres(opened, moved)
    numbers = _backends.to_host(neighbours.most_similar(opened, moved, moved, centres, 5)[0])
    exact = np.argsort(-points @ points.T)[:, :5]
    assert (numbers[:, :, None] == exact[:, None]).any(axis=2).mean() >= recall
