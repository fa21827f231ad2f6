"""scikit-learn's own tests of DBSCAN, with our names in place of its own."""

import pytest

import gpudbscan

theirs = pytest.importorskip("sklearn.cluster.tests.test_dbscan")
globals().update({name: test for name, test in vars(theirs).items() if name.startswith("test_")})


@pytest.fixture(params=[0, 42])
def global_random_seed(request):
    return request.param


@pytest.fixture(autouse=True)
def _our_names(monkeypatch):
    monkeypatch.setattr(theirs, "DBSCAN", gpudbscan.DBSCAN)
    monkeypatch.setattr(theirs, "dbscan", gpudbscan.dbscan)
