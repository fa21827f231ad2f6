"""Precomputed distances as other libraries produce them: narrow, infinite or just below zero."""

import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from scipy.spatial.distance import cdist

from gpudbscan import (
    dbscan,
    dbscan_batch,
    dbscan_sweep,
    k_distances,
    reference_dbscan,
    suggest_eps,
    verify,
)
from tests.support import assert_same, blobs

PAIRS = {"metric": "precomputed", "min_samples": 2}


@pytest.mark.parametrize("eps", [0.1, 0.2, 0.3, 0.7])
@pytest.mark.parametrize(
    ("form", "dtype"),
    [(np.array, "f4"), (np.array, ">f4"), (np.array, "f2"), (sparse.csr_matrix, "f4")],
)
def test_eps_is_rounded_to_a_narrow_matrix(backend, form, dtype, eps):
    at = np.array(eps, dtype)
    for entry, labels in (at, [0, 0]), (np.nextafter(at, np.ones_like(at)), [-1, -1]):
        D, options = form(np.array([[0, entry], [entry, 0]], dtype)), PAIRS | {"backend": backend}
        assert dbscan(D, eps, **options)[1].tolist() == labels
        assert dbscan_sweep(D, [1e300, eps], **options).tolist() == [[0, 0], labels]
        assert dbscan_batch([D], eps, **options)[0].tolist() == labels
        assert reference_dbscan(D, eps, **PAIRS)[1].tolist() == labels
        assert verify(D, eps, **options).ok


def test_float32_ties_fall_as_in_scikit_learn():
    codes = np.random.default_rng(0).integers(0, 2, (200, 10))
    D = cdist(codes, codes, "hamming").astype(np.float32)
    for eps in 0.1, 0.2:
        assert_same(dbscan(D, eps, **PAIRS), sklearn.cluster.dbscan(D, eps, **PAIRS))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_infinity_is_far(backend, dtype):
    D = np.array([[0, 1, np.inf], [1, 0, np.inf], [np.inf, np.inf, 0]], dtype)
    for eps in 1, 1e300:
        assert dbscan(D, eps, backend=backend, **PAIRS)[1].tolist() == [0, 0, -1]
        assert reference_dbscan(D, eps, **PAIRS)[1].tolist() == [0, 0, -1]
    assert k_distances(D, 2, metric="precomputed", backend=backend).tolist() == [1, 1, np.inf]


def test_a_suggestion_stays_within_the_finite_distances():
    X = blobs(200, 2, centres=3, spread=0.3)
    D = np.where(cdist(X, X) < 1, cdist(X, X), np.inf)
    eps = suggest_eps(D, metric="precomputed")
    assert eps < 1
    assert dbscan(D, eps, metric="precomputed")[1].max() == 2


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize(("dtype", "error"), [("f8", -2e-16), ("f4", -4e-7)])
def test_a_rounding_error_below_zero_is_zero(backend, form, dtype, error):
    D = form(np.array([[error, error, 2], [error, 0, 2], [2, 2, 0]], dtype))
    assert dbscan(D, 1, backend=backend, **PAIRS)[1].tolist() == [0, 0, -1]
    assert k_distances(D, 2, metric="precomputed", backend=backend).tolist() == [0, 0, 2]
    assert D.min() < 0


@pytest.mark.parametrize("entry", [-1e-4, -np.inf, np.nan])
def test_other_entries_are_refused_however_far_the_rest(backend, entry):
    with pytest.raises(ValueError, match=r"Negative|NaN, first in row 0"):
        dbscan(np.array([[0, entry], [1e30, 0]], "f4", order="F"), backend=backend, **PAIRS)
