import pytest

from gpudbscan._algorithm import dbscan
from gpudbscan._algorithm.dbscan import classifier
from gpudbscan._search import build_index


@pytest.fixture
def indexed(monkeypatch):
    """The radius of each index that is built from here on, for a fit or for `predict`."""
    radii = []

    def recorded(prepared, rows):
        radii.append(prepared.eps)
        return build_index(prepared, rows)

    for module in dbscan, classifier:
        monkeypatch.setattr(module, "build_index", recorded)
    return radii
