"""The estimator as a citizen of scikit-learn."""

import inspect
import io
import pickle

import joblib
import numpy as np
import pytest
import sklearn.cluster
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpudbscan
from gpudbscan import DBSCAN
from tests import simulator
from tests.support import blobs

X = blobs(300, 2)


@parametrize_with_checks([DBSCAN()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["DBSCAN", "dbscan"])
def test_signatures_extend_scikit_learns(name):
    ours = inspect.signature(getattr(gpudbscan, name)).parameters
    for key, theirs in inspect.signature(getattr(sklearn.cluster, name)).parameters.items():
        assert (ours[key].kind, ours[key].default) == (theirs.kind, theirs.default)


@pytest.mark.parametrize("eps", [0.5, 1e-6])
def test_attributes_equal_scikit_learns(backend, eps):
    ours, theirs = DBSCAN(eps, backend=backend).fit(X), sklearn.cluster.DBSCAN(eps).fit(X)
    for name in ("labels_", "core_sample_indices_", "components_", "n_features_in_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert ours.backend_ == backend
    assert not np.shares_memory(ours.components_, X)


def test_pipeline_and_clone():
    ours, theirs = (
        make_pipeline(StandardScaler(), kind(0.1)) for kind in (DBSCAN, sklearn.cluster.DBSCAN)
    )
    assert np.array_equal(clone(ours).fit_predict(X), theirs.fit_predict(X))


def test_a_fitted_estimator_pickles_without_its_backend(backend):
    model = DBSCAN(backend=backend).fit(X)
    model.predict(X)
    saved, file = pickle.dumps(model), io.BytesIO()
    assert b"_backends" not in saved
    joblib.dump(model, file)
    for loaded in (pickle.loads(saved), joblib.load(io.BytesIO(file.getvalue()))):
        assert np.array_equal(loaded.predict(X), model.labels_)


def test_a_model_fitted_on_a_gpu_from_host_input_predicts_without_one(simulated, monkeypatch):
    saved = pickle.dumps(DBSCAN(backend="cupy").fit(X))
    monkeypatch.setattr(simulator.settings, "connected", False)
    loaded = pickle.loads(saved).set_params(backend="numpy")
    assert np.array_equal(loaded.predict(X), loaded.labels_)


def test_the_public_names():
    assert all(hasattr(gpudbscan, name) for name in gpudbscan.__all__)
    assert set(gpudbscan.__all__) == {
        *("InvalidParameterError", "NotNumbersError", "Report", "Summary"),
        *("DBSCAN", "dbscan", "dbscan_batch", "dbscan_sweep", "k_distances", "suggest_eps"),
        *("HDBSCAN", "spanning_tree", "dbcv"),
        *("CentroidDBSCAN", "TextClusterer", "reference_dbscan", "verify"),
        *("summarize", "match_labels", "deduplicate"),
    }
