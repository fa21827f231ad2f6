import contextlib
import importlib
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from gpudbscan import _backends
from gpudbscan._backends import thresholds
from tests import simulator
from tests.simulator.overflows import trapping_overflows
from tests.support import GPU

# Kernels compile inside examples, and the backend fixture holds no state between them.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
# Shrinking a failure takes minutes, so only the thorough profile does it.
_QUICK = {"max_examples": 30, "derandomize": True, "phases": [Phase.explicit, Phase.generate]}
settings.register_profile("quick", **_QUICK, **_COMMON)
settings.register_profile("thorough", max_examples=1000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_addoption(parser):
    add = parser.getgroup("gpudbscan").addoption
    add("--trap-overflows", action="store_true", help="check the integer arithmetic of GPU kernels")


def pytest_configure(config):
    if simulator.why_missing() is None:
        simulator.plug_in()
        simulator.settings.connected = False  # Else "auto" would choose it in any large test.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cupy" in item.fixturenames:
            item.add_marker("gpu")


@pytest.fixture
def cupy(request, monkeypatch):
    """The module, on the machine's GPU if it has one, else on the simulated device."""
    reason = simulator.why_missing()
    if reason == simulator.HAS_CARD:
        reason = _backends.why_unavailable("cupy")
    if reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    monkeypatch.setattr(simulator.settings, "connected", True)
    assert _backends.why_unavailable("cupy") is None
    checked = request.config.getoption("--trap-overflows")
    with trapping_overflows() if checked else contextlib.nullcontext():
        yield importlib.import_module("cupy")


@pytest.fixture
def simulated(cupy):
    """Like `cupy`, for a test that needs the simulated device's counts, settings or two cards."""
    if reason := simulator.why_missing():
        pytest.skip(reason)
    return cupy


@pytest.fixture
def device(cupy):
    """The value for `backend=` in a test of the GPU alone."""
    return "cupy"


@pytest.fixture(params=["numpy", GPU])
def backend(request):
    """The value for `backend=`: NumPy, then CuPy."""
    return request.getfixturevalue("device") if request.param == "gpu" else "numpy"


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
