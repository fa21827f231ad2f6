import pytest

from gpudbscan._algorithm import dbscan


@pytest.fixture
def indexed(monkeypatch):
    """The radius of each index that is built from here on."""
    radii, build = [], dbscan.build_index
    monkeypatch.setattr(dbscan, "build_index", lambda *a: radii.append(a[0].eps) or build(*a))
    return radii
