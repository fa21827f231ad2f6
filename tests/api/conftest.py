import pytest

from gpudbscan._algorithm.dbscan import classifier, indexer
from gpudbscan._search import build_index


@pytest.fixture
def indexed(monkeypatch):
    """The radius of each index that is built from here on, for a fit or for `predict`."""
    radii = []

    def recorded(prepared, rows):
        radii.append(prepared.eps)
        return build_index(prepared, rows)

    for module in indexer, classifier:
        monkeypatch.setattr(module, "build_index", recorded)
    return radii
