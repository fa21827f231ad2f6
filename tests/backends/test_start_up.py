"""When kernels are compiled, what the user hears of it, and what later processes find."""

import logging
import operator
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpudbscan import DBSCAN, dbscan, reference_dbscan
from gpudbscan._api.fit import fit
from gpudbscan._backends import contract
from gpudbscan._backends.cpu import backend as cpu
from gpudbscan._backends.cpu import payback
from gpudbscan._search.tree.walk import walk
from tests.support import assert_same, blobs

from .test_processes import _python


@pytest.fixture
def new_process(monkeypatch):
    """Make the accounts those of a process that has compiled nothing, and has no cache."""
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "auto")
    for account in ("_kernel_seconds", "_search_seconds", "_searches", "_compiled_searches"):
        empty = getattr(payback, account).copy()
        empty.clear()
        monkeypatch.setattr(payback, account, empty)
    monkeypatch.setattr(cpu, "_compiled", {})
    monkeypatch.setattr(payback.compiler().cache, "holds_search", lambda kind: False)


def test_small_calls_through_every_entry_point_do_not_start_numba():
    _python(
        """
        import sys, numpy as np, gpudbscan as g
        from gpudbscan._backends.cpu import payback
        from scipy import sparse
        payback._KERNEL_PRICE = 60  # However slow this machine is.
        X = np.random.default_rng(0).random((30, 2))
        for metric in "euclidean", "cosine", "haversine", "mahalanobis", "hamming", "canberra":
            g.DBSCAN(0.2, metric=metric).fit(X, sample_weight=X[:, 0]).predict(X)
        g.dbscan(sparse.csr_matrix(X), 0.1, metric="cosine")
        g.dbscan(X @ X.T, 0.3, metric="precomputed")
        g.dbscan_batch([X, X.astype("float32")], 0.2), g.dbscan_sweep(X, [0.1, 0.2])
        g.k_distances(X), g.suggest_eps(X, 3), g.summarize(X, g.HDBSCAN().fit(X))
        g.TextClusterer().fit(["red apples", "green apples", "fast cars", "slow cars"] * 9)
        assert "numba" not in sys.modules
    """,
        GPUDBSCAN_COMPILE="",
    )


def test_a_loop_of_small_fits_comes_to_be_compiled(new_process):
    X = blobs(20, 2)
    fits = [fit(X, 2.0, min_samples=3) for _ in range(payback._MOST_SEARCHES + 1)]
    assert [fits[0].engine, fits[-1].engine] == ["brute", "cell"]
    assert fit(X.astype(np.float32), 2.0).engine == "brute"
    for found in fits[0], fits[-1]:
        assert_same(found[:2], reference_dbscan(X, 2.0, min_samples=3))


def test_large_input_is_compiled_at_once_and_small_input_then_shares_its_kernels(new_process):
    assert fit(blobs(50_000, 2), 0.1).engine == fit(blobs(20, 2), 0.1).engine == "cell"


def test_a_slow_search_tells_the_next_process_to_compile(new_process, monkeypatch):
    noted = []
    monkeypatch.setattr(payback.compiler().cache, "note_search", noted.append)
    assert payback.postpones("quick", 0.1)
    assert payback.postpones("slow", 0.6)
    assert noted == ["slow"]


def test_many_new_points_get_a_compiled_index_of_few_cores(new_process):
    model, new = DBSCAN(1.0).fit(blobs(200, 2)), blobs(100_000, 2)
    few = model.predict(new[:100])
    assert not payback._compiled_searches
    assert np.array_equal(model.predict(new)[:100], few)
    assert payback._compiled_searches


def test_a_first_prediction_is_not_counted_twice(new_process):
    X = blobs(300, 2)
    model = DBSCAN(5).fit(X)
    after_fit = sum(payback._search_seconds.values())
    model.predict(X)
    assert sum(payback._search_seconds.values()) < 2.5 * after_fit


def _count_visits(item, visits):
    visits[item] += 1


def test_a_launch_that_is_compiled_midway_does_each_item_once(new_process, monkeypatch):
    monkeypatch.setattr(payback, "_KERNEL_PRICE", 1e-3)
    visits = np.zeros(500_000, np.int32)
    cpu.NumpyBackend().launch(_count_visits, len(visits), visits)
    assert _count_visits in cpu._compiled
    assert (visits == 1).all()


def _add_up(item, values):
    for at in range(1, 100_000):
        values[0] += values[at]


def test_one_long_item_is_not_interpreted(new_process):
    values = np.ones(100_000)
    cpu.NumpyBackend().launch(_add_up, 1, values)
    assert _add_up in cpu._compiled
    assert values[0] == 100_000


def test_the_variable_chooses_the_way(new_process, monkeypatch):
    for mode, engine in ("never", "brute"), ("always", "cell"):
        monkeypatch.setenv("GPUDBSCAN_COMPILE", mode)
        assert fit(blobs(20, 2), 1.0).engine == engine
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "yes")
    with pytest.raises(ValueError, match=r"GPUDBSCAN_COMPILE must be one of .*always.*'yes'"):
        dbscan(blobs(20, 2), backend="numpy")


@pytest.mark.parametrize("place", ["terminal", "notebook", "pipe"])
def test_a_long_compilation_is_announced_once(monkeypatch, capsys, caplog, place):
    caplog.set_level(logging.INFO, "gpudbscan")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    backend, lines = cpu.NumpyBackend(), []
    for quiet_seconds in 60, -1, -1:
        monkeypatch.setattr(contract, "_QUIET_SECONDS", quiet_seconds)
        with backend.compiling():
            lines.append((capsys.readouterr().err.count("compiling"), len(caplog.records)))
            caplog.clear()
    assert lines == [(0, 0), (0, 1) if place == "pipe" else (1, 0), (0, 0)]


def test_what_is_compiled_ahead_is_all_that_a_later_process_needs(tmp_path):
    """That process may not write to the cache, as in a container."""
    _python(
        """
        from gpudbscan._api import ahead_of_time as ahead
        ahead.COMMON_KINDS = [ahead.Kind("float64", 2)]
        assert [name for name, _ in ahead.compile_ahead("numpy")] == [
            "numpy: euclidean, float64, 2 columns"
        ]
    """,
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    _python(
        """
        import os, sys, numpy as np
        from gpudbscan._api.fit import fit
        from gpudbscan._backends import Backend
        def deny(event, arguments):
            if event == "os.mkdir" or (event == "open" and arguments[2] & os.O_CREAT):
                raise PermissionError(30, "Read-only file system")
        sys.addaudithook(deny)
        Backend.compiling = None
        X = np.random.default_rng(1).normal(size=(300_000, 2))
        assert fit(X[:9], 0.5).engine == "brute"
        assert fit(X[:5000], 0.1).engine == "cell"  # Without the cache, this would be "brute".
        assert fit(X, 0.01).labels.max() > fit(X, 0.3).labels.max() >= 0
        assert fit(X, 0.01, sample_weight=abs(X[:, 0])).labels.max() > 0
    """,
        NUMBA_CACHE_DIR=str(tmp_path),
        GPUDBSCAN_COMPILE="auto",
    )


def test_one_compiled_walk_serves_other_dtypes_and_formulas():
    X, walks = blobs(300, 2).round(1), payback.compiler()._dispatcher(walk).overloads
    dbscan(X, 0.5, backend="numpy")
    before = len(walks)
    for rows, options in (X.astype(np.float32), {}), (X, {"metric": "minkowski", "p": 3}):
        found = dbscan(rows, 0.5, backend="numpy", **options)
        assert_same(found, reference_dbscan(rows, 0.5, **options))
    assert len(walks) == before > 0


def test_threads_agree_while_their_process_comes_to_compile(new_process, monkeypatch):
    monkeypatch.setattr(payback, "_MOST_SEARCHES", 12)
    monkeypatch.setattr(payback, "_KERNEL_PRICE", 0.01)
    X = blobs(300, 2)
    model, expected = DBSCAN(0.5).fit(X), reference_dbscan(X, 0.5)[1]
    calls = [lambda: dbscan(X, 0.5)[1], lambda: model.predict(X)] * 16
    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(found, expected) for found in pool.map(operator.call, calls))
    assert payback._compiled_searches
