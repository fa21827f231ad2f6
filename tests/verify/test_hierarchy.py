"""The cases of the hierarchy in `verify`, and the reference that they go by."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import gpudbscan
from gpudbscan._api.settings import Settings
from gpudbscan._verify.report import Report
from gpudbscan._verify.runs import check_hierarchies
from tests.reference_hdbscan import reference_hdbscan
from tests.support import blobs


def checked(backend):
    report = Report("hierarchies", (), {backend: set()})
    check_hierarchies(Settings(), report)
    return report


def test_every_backend_passes(backend):
    assert checked(backend).ok


def test_a_fault_is_reported_by_row(monkeypatch):
    fit = gpudbscan.HDBSCAN.fit

    def faulty(model, X, sample_weight):
        fit(model, X, sample_weight=sample_weight).labels_[7] = 99

    monkeypatch.setattr(gpudbscan.HDBSCAN, "fit", faulty)
    assert "row 7: 99 in labels_, not" in repr(checked("numpy"))


def test_without_ties_the_reference_is_scikit_learns():
    X = blobs(150, 2)
    ours, theirs = reference_hdbscan(cdist(X, X), 5, 1), HDBSCAN(5, 1, copy=True).fit(X)
    assert adjusted_rand_score(ours.labels, theirs.labels_) == 1
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities_)


def test_a_row_midway_between_two_clusters_joins_neither():
    X = np.array([0, 1, 2, 5, 8, 9, 10])[:, None]
    assert reference_hdbscan(cdist(X, X), 3, 1).labels.tolist() == [0, 0, 0, -1, 1, 1, 1]
