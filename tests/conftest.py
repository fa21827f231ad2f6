import contextlib
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from gpudbscan import _backends
from gpudbscan._backends import thresholds
from tests import emulator

# Kernels compile inside examples, and the backend fixture holds no state between them.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
# Shrinking a failure takes minutes, so only the thorough profile does it.
_QUICK = {"max_examples": 30, "derandomize": True, "phases": [Phase.explicit, Phase.generate]}
settings.register_profile("quick", **_QUICK, **_COMMON)
settings.register_profile("thorough", max_examples=1000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

_GPU = pytest.param("gpu", marks=pytest.mark.gpu)

#: The tests in these folders are about kernels, so their small cases must be compiled.
_KERNEL_FOLDERS = ("algorithm", "backends", "metrics", "search")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real GPU")


@pytest.fixture(autouse=True)
def compile_mode(request, monkeypatch):
    """Compile for tests of kernels and of backends. The others run as users' calls do.

    A `GPUDBSCAN_COMPILE` in the environment holds for the others.
    """
    if request.path.parent.name in _KERNEL_FOLDERS or "backend" in request.fixturenames:
        monkeypatch.setenv("GPUDBSCAN_COMPILE", "always")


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
    return plug_in(request)


@pytest.fixture(params=["emulated", _GPU])
def device(request):
    return plug_in(request)


def plug_in(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated")
    elif request.param == "gpu" and _backends.why_unavailable("cupy"):
        pytest.skip("no GPU")
    return "numpy" if request.param == "numpy" else "cupy"


@pytest.fixture(params=["cell", "tile"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def data_dir():
    if "GPUDBSCAN_DATA" not in os.environ:
        pytest.skip("set GPUDBSCAN_DATA to the folder of public data sets")
    return Path(os.environ["GPUDBSCAN_DATA"])


@pytest.fixture
def tune():
    """A function that gives thresholds other values for the rest of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda **changes: stack.enter_context(thresholds.using(**changes))
