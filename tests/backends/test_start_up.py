"""Where a process finds its kernels, and what the user hears when it has to compile them."""

import logging
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from gpudbscan import dbscan, reference_dbscan
from gpudbscan._backends import cache_folders, contract, sources
from gpudbscan._backends.cpu import cache, processor
from gpudbscan._backends.cpu.backend import NumpyBackend
from tests.support import assert_same, blobs

from .test_processes import _python


def test_an_unknown_mode_is_refused(monkeypatch):
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "yes")
    with pytest.raises(ValueError, match=r"GPUDBSCAN_COMPILE must be one of .*never.*'yes'"):
        dbscan(blobs(20, 2), backend="numpy")


@pytest.mark.parametrize("place", ["terminal", "notebook", "pipe"])
def test_a_long_compilation_is_announced_once(monkeypatch, capsys, caplog, place):
    caplog.set_level(logging.INFO, "gpudbscan")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    backend, lines = NumpyBackend(), []
    for quiet_seconds in 60, -1, -1:
        monkeypatch.setattr(contract, "_QUIET_SECONDS", quiet_seconds)
        with backend.compiling():
            lines.append((capsys.readouterr().err.count("compiling"), len(caplog.records)))
            caplog.clear()
    assert lines == [(0, 0), (0, 1) if place == "pipe" else (1, 0), (0, 0)]


def test_one_compiled_walk_serves_other_dtypes_and_formulas():
    def walks():
        return [name for name in cache._addresses if name.startswith("walk_")]

    X = blobs(300, 2).round(1)
    dbscan(X, 0.5, backend="numpy")
    before = walks()
    for rows, options in (X.astype(np.float32), {}), (X, {"metric": "minkowski", "p": 3}):
        found = dbscan(rows, 0.5, backend="numpy", **options)
        assert_same(found, reference_dbscan(rows, 0.5, **options))
    assert walks() == before != []


@pytest.fixture
def processor_with(monkeypatch):
    """A function that makes the processor seem an x86 with some features."""

    def pretend(features):
        monkeypatch.setattr(processor, "ARCHITECTURE", "x86_64")
        monkeypatch.setattr(processor, "levels", processor.levels.__wrapped__)
        has = dict.fromkeys(processor._V4.split(), False) | dict.fromkeys(features.split(), True)
        monkeypatch.setattr(processor.llvm, "get_host_cpu_features", lambda: has)

    monkeypatch.delenv("GPUDBSCAN_CPU", raising=False)
    return pretend


@pytest.mark.parametrize(
    ("features", "is_used"),
    [(processor._V4, True), (processor._V3, True), (processor._V2 + " avx", False), ("", False)],
)
def test_built_in_code_is_used_only_with_its_instructions(
    processor_with, monkeypatch, tmp_path, features, is_used
):
    processor_with(features)
    monkeypatch.setattr(cache, "BUILT_IN", tmp_path)
    (folder := tmp_path / cache._folder_name("x86-64-v3")).mkdir()
    monkeypatch.setattr(cache, "usual_level", cache.usual_level.__wrapped__)
    assert cache.built_in_folder() == (folder if is_used else None)


def test_a_level_can_be_chosen_but_not_one_that_the_processor_lacks(processor_with, monkeypatch):
    processor_with(processor._V3)
    monkeypatch.setenv("GPUDBSCAN_CPU", "x86-64-v2")
    assert processor.levels() == ["x86-64-v2", "x86-64"]
    monkeypatch.setenv("GPUDBSCAN_CPU", "x86-64-v4")
    with pytest.raises(ValueError, match=r"GPUDBSCAN_CPU must be .*x86-64-v3.*got 'x86-64-v4'"):
        processor.levels()


def test_the_lowest_level_gives_the_same_labels(tmp_path):
    _python(
        """
        import numpy as np, gpudbscan as g
        X = np.random.default_rng(0).random((700, 2)).round(2)
        assert np.array_equal(g.dbscan(X, 0.03)[1], g.reference_dbscan(X, 0.03)[1])
    """,
        GPUDBSCAN_CPU=processor.levels()[-1],
    )


def test_the_cache_drops_its_oldest_versions_and_nothing_else(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUDBSCAN_CACHE_DIR", str(tmp_path))
    versions = [tmp_path / f"gpudbscan-{k:016x}-linux-x86_64-x86-64" for k in range(20)]
    for age, folder in enumerate([foreign := tmp_path / "gpudbscan-notes", *versions]):
        folder.mkdir()
        os.utime(folder, (1e9 + age, 1e9 + age))
    cache.write("kernel", b"code")
    assert cache.read("kernel") == b"code"
    assert set(tmp_path.iterdir()) == {foreign, cache.own_folder(), *versions[-11:]}


def test_without_a_home_nothing_is_kept_in_the_working_folder(monkeypatch, tmp_path):
    for variable in "GPUDBSCAN_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(os.path, "expanduser", str)  # So it is for a user whom the system lacks.
    monkeypatch.chdir(tmp_path)
    cache.write("kernel", b"code")
    assert cache.read("kernel") is None
    assert list(tmp_path.iterdir()) == []


def test_a_cache_that_cannot_be_looked_at_counts_as_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUDBSCAN_CACHE_DIR", str(tmp_path / ("too long" * 40)))
    assert str(cache.own_folder()) not in cache_folders()


def test_a_zipped_package_leaves_no_kernels_for_its_next_version(tmp_path):
    package = Path(sources.PACKAGE)
    archive = shutil.make_archive(tmp_path / "zipped", "zip", package.parent, package.name)
    _python(
        f"""
        import sys
        sys.path.insert(0, {archive!r})
        import gpudbscan
        assert "zipped.zip" in gpudbscan.__file__
        found = gpudbscan.dbscan([[0, 1.0], [1, 0]], 1, min_samples=2, metric="precomputed")
        assert found[1].tolist() == [0, 0]
    """,
        GPUDBSCAN_CACHE_DIR=str(tmp_path / "cache"),
    )
    assert not (tmp_path / "cache").exists()
