import pytest

from gpudbscan._algorithm.dbscan import borders, indexer
from gpudbscan._search import prepare


@pytest.fixture
def indexed(monkeypatch):
    """The radius of each index that is built from here on, for a fit or for `predict`."""
    radii = []

    def recorded(dataset, eps):
        radii.append(eps)
        return prepare(dataset, eps)

    for module in indexer, borders:
        monkeypatch.setattr(module, "prepare", recorded)
    return radii
