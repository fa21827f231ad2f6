"""A wheel brings the kernels for common input, and is built even if they cannot be."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytest.importorskip("hatchling")

CHECKOUT = Path(__file__).parents[1]
FIT = """
import sys, numpy as np, gpudbscan
X = np.random.default_rng(1).normal(size=(900, 2))
assert np.array_equal(gpudbscan.dbscan(X, 0.1)[1], gpudbscan.reference_dbscan(X, 0.1)[1])
print(gpudbscan.__file__, "gpudbscan._backends.cpu.compiler" in sys.modules)
"""


@pytest.fixture
def project(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(CHECKOUT / "gpudbscan", tmp_path / "project/gpudbscan", ignore=ignored)
    for name in "pyproject.toml", "README.md", "hatch_build.py":
        shutil.copy(CHECKOUT / name, tmp_path / "project")
    return tmp_path / "project"


def _run(folder, *arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def _build(project, **environment):
    """Unpack the project's wheel beside it, and return its name and what the build said."""
    said = _run(project, "-m", "hatchling", "build", "--target", "wheel", **environment).stderr
    (wheel,) = project.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(project.parent / "site")
    return wheel.name, said


def _run_installed(project, *arguments):
    site, cache = str(project.parent / "site"), str(project.parent / "cache")
    return _run(site, *arguments, PYTHONPATH=site, GPUDBSCAN_CACHE_DIR=cache).stdout


def test_a_first_fit_neither_compiles_nor_writes(project):
    with (project / "gpudbscan/_api/ahead_of_time.py").open("a") as file:
        file.write('COMMON_KINDS = [Kind("euclidean", "float64", 2)]\n')
    name, _ = _build(project)
    assert not name.endswith("-any.whl")
    origin, has_compiled = _run_installed(project, "-c", FIT).rsplit(maxsplit=1)
    assert Path(origin).is_relative_to(project.parent / "site")
    assert has_compiled == "False"
    assert not (project.parent / "cache").exists()


def test_a_failure_to_compile_is_told_and_leaves_a_working_package(project):
    name, said = _build(project, GPUDBSCAN_CPU="abacus")
    assert name.endswith("-py3-none-any.whl")
    assert "not all kernels could be built in" in said
    assert _run_installed(project, "-c", FIT).endswith("True\n")


@pytest.mark.slow
def test_no_common_call_compiles(project):
    _build(project)
    assert _run_installed(project, CHECKOUT / "tests/common_calls.py") == ""
