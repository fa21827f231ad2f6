"""scikit-learn's own tests of HDBSCAN, with our estimator in place of its own."""

import pytest

import gpudbscan

theirs = pytest.importorskip("sklearn.cluster.tests.test_hdbscan")
_LEFT_OUT = {
    "test_labelling_distinct": "it calls private functions",
    "test_labelling_thresholding": "it calls private functions",
    "test_hdbscan_sparse_distances_disconnected_graph": "such a graph gives a forest here",
    "test_hdbscan_precomputed_copy": "it expects copy=False to overwrite X",
    "test_hdbscan_default_copy_warning": "X is never modified, so no default is about to change",
}
globals().update(
    {
        name: test
        for name, test in vars(theirs).items()
        if name.startswith("test_") and name not in _LEFT_OUT
    }
)
# It compiles kernels for each metric of scikit-learn's.
test_hdbscan_algorithms = pytest.mark.slow(theirs.test_hdbscan_algorithms)


@pytest.fixture(autouse=True)
def _our_name(request, monkeypatch):
    if request.node.name == "test_hdbscan_algorithms[haversine-ball_tree]":
        pytest.skip("its latitudes lie beyond the poles, which is refused here")
    monkeypatch.setattr(theirs, "HDBSCAN", gpudbscan.HDBSCAN)
