"""Rotating wide points onto their principal axes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudbscan import DBSCAN, _backends
from gpudbscan._search.tree import rotation, tiles
from tests.support import assert_matches_reference, blobs

RNG = np.random.default_rng(0)
SAMPLES = {
    "few strong axes": RNG.normal(size=(384, 9)) @ RNG.normal(size=(9, 130)),
    "no strong axis": RNG.normal(size=(384, 130)),
    "already rotated": np.pad(RNG.normal(size=(384, 9)), [(0, 0), (0, 121)]),
    "one point": np.ones((384, 130)),
}


def _matrix(sample, axes):
    backend, matrix = _backends.choose("numpy", sample, 1, None), np.empty((130, 130))
    rotation.fit_rotation(backend, sample.copy(), axes).apply(np.eye(130), matrix)
    return matrix


@pytest.mark.parametrize("axes", [32, 130])
@pytest.mark.parametrize("kind", SAMPLES)
def test_distances_are_kept(kind, axes):
    matrix = _matrix(SAMPLES[kind], axes)
    assert_allclose(matrix @ matrix.T, np.eye(130), atol=1e-14)


@pytest.mark.parametrize("axes", [32, 130])
def test_the_strongest_axes_come_first(axes):
    sample = SAMPLES["few strong axes"]
    lengths = np.linalg.svd(sample - sample.mean(axis=0), compute_uv=False)
    assert_allclose((sample @ _matrix(sample, axes)).std(axis=0) * 384**0.5, lengths, atol=1e-9)


def test_a_fit_on_some_axes_keeps_ties(backend, monkeypatch):
    monkeypatch.setattr(tiles, "axes_worth_finding", lambda rows, columns: 32)
    X = np.round(blobs(400, 6, centres=30, spread=0.3) @ SAMPLES["no strong axis"][:6, :70])
    assert_matches_reference(X, 6.0, backend, min_samples=3)
    model = DBSCAN(6.0, min_samples=3, backend=backend).fit(X)
    assert model.labels_.max() > 10
    assert_array_equal(model.predict(X), model.labels_)
