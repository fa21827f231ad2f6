"""With `GPUDBSCAN_COMPILE=never`, kernels run as Python and give the same answers."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudbscan import DBSCAN, HDBSCAN, dbscan, dbscan_batch, k_distances, verify
from gpudbscan._verify.cases import HARD_CASES
from tests.support import KINDS, blobs


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "never")


@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case.name)
def test_hard_case(uncompiled, case):
    labels = dbscan(case.X, case.eps, min_samples=case.min_samples, **case.options)[1]
    assert labels.tolist() == case.expected


def _results(X, metric):
    eps = float(np.median(radii := k_distances(X, 4, metric=metric))) or 0.5
    model, hierarchy = DBSCAN(eps, metric=metric).fit(X), HDBSCAN(4, metric=metric).fit(X)
    batch = dbscan_batch([X[:30], X[30:]], eps, metric=metric)
    return radii, model.labels_, model.predict(X[::3] * 1.1), hierarchy.labels_, *batch


@KINDS
def test_results_equal_the_compiled_ones(monkeypatch, columns, metric, form):
    X = form(blobs(70, columns, centres=3).round().clip(0))
    expected = _results(X, metric)
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "never")
    for found, right in zip(_results(X, metric), expected, strict=True):
        assert_array_equal(found, right)


def test_a_debugger_sees_the_kernels(uncompiled):
    called, before = set(), sys.getprofile()
    sys.setprofile(lambda frame, event, argument: called.add(frame.f_code.co_name))
    try:
        dbscan(blobs(40, 2), 2, backend="numpy")
    finally:
        sys.setprofile(before)
    assert "walk" in called


def test_verify_says_so(uncompiled):
    report = verify(blobs(40, 2), 2, backend="numpy")
    assert report.ok
    assert report.uncompiled == {"cell", "tile"}
