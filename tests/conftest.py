import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gpudbscan import _backends
from tests import emulator

# Kernels compile inside examples, and the backend fixture holds no state between them.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=30, derandomize=True, **_COMMON)
settings.register_profile("thorough", max_examples=1000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

_GPU = pytest.param("gpu", marks=pytest.mark.gpu)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real GPU")


@pytest.fixture
def emulated():
    """The emulated device in CuPy's place, as its stand-in for the `cupy` module."""
    if reason := emulator.why_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with emulator.plugged_in() as fake:
        yield fake


@pytest.fixture(params=["numpy", "emulated", _GPU])
def backend(request):
    """The value for `backend=`: NumPy, then CuPy on the emulated device, then on a real one."""
    return _plug_in(request)


@pytest.fixture(params=["emulated", _GPU])
def device(request):
    return _plug_in(request)


def _plug_in(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated")
    elif request.param == "gpu" and _backends.why_unavailable("cupy"):
        pytest.skip("no GPU")
    return "numpy" if request.param == "numpy" else "cupy"


@pytest.fixture(params=["cells", "tiles"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def data_dir():
    if "GPUDBSCAN_DATA" not in os.environ:
        pytest.skip("set GPUDBSCAN_DATA to the folder of public data sets")
    return Path(os.environ["GPUDBSCAN_DATA"])


@pytest.fixture
def tiny_tiles(monkeypatch):
    """Leaves of four points and single seeds, so that small inputs have many seams and steps."""
    from gpudbscan._algorithm.dbscan import expansion
    from gpudbscan._search.tree.index import TreeEngine

    monkeypatch.setattr(TreeEngine, "widest_leaf", 4)
    monkeypatch.setattr(expansion, "FEWEST_SEEDS", 1)
