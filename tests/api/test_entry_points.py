"""What all public functions have in common: each input and option works, or is refused by name."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpudbscan
from gpudbscan import DBSCAN, HDBSCAN, dbcv, dbscan_batch, summarize
from tests.support import blobs

X, LABELS = blobs(40, 2), np.arange(40) % 2
CLUSTERING = {
    "dbscan": lambda X, **options: gpudbscan.dbscan(X, 3, **options)[1],
    "DBSCAN": lambda X, **options: DBSCAN(3, **options).fit_predict(X),
    "dbscan_batch": lambda X, **options: dbscan_batch([X, X], 3, **options),
    "dbscan_sweep": lambda X, **options: gpudbscan.dbscan_sweep(X, [2, 3], **options),
}
MEASURING = {
    "k_distances": gpudbscan.k_distances,
    "suggest_eps": gpudbscan.suggest_eps,
    "spanning_tree": lambda X, **options: gpudbscan.spanning_tree(X, **options)[1],
    "deduplicate": lambda X, **options: gpudbscan.deduplicate(X, 1, **options).original,
    "dbcv": lambda X, **options: dbcv(X, LABELS, **options),
    "summarize": lambda X, **options: summarize(X, LABELS, **options).radius,
}
OTHERS = {
    "predict": lambda X, **options: DBSCAN(3, **options).fit(X).predict(X),
    "HDBSCAN": lambda X, **options: HDBSCAN(**options).fit(X).predict(X),
    "predict_proba": lambda X, **options: HDBSCAN(**options).fit(X).predict_proba(X),
    "outlier_score": lambda X, **options: HDBSCAN(**options).fit(X).outlier_score(X),
    "groups": lambda X, **options: dbscan_batch(X, 3, groups=LABELS, **options),
}
CALLS = CLUSTERING | MEASURING | OTHERS


@pytest.mark.parametrize("name", MEASURING)
@pytest.mark.parametrize(
    "option",
    [
        {"min_cluster_size": 3},
        {"max_cluster_size": 9},
        {"numbering": "size"},
        {"border": "noise"},
        {"time_eps": 1},
    ],
    ids=lambda option: next(iter(option)),
)
def test_options_of_a_clustering_are_refused_where_there_is_none(name, option):
    with pytest.raises(TypeError, match=rf"{name}\(\) does not take '{next(iter(option))}'"):
        MEASURING[name](X, **option)


@pytest.mark.parametrize("name", sorted(MEASURING.keys() - {"summarize"}))
def test_times_are_refused_where_they_have_no_use(name):
    with pytest.raises(TypeError, match=rf"{name}\(\) does not take 'times'"):
        MEASURING[name](X, times=np.arange(40))


@pytest.mark.parametrize("name", [*MEASURING, "dbscan_batch", "dbscan_sweep"])
def test_an_unknown_option_names_the_function_and_its_options(name):
    with pytest.raises(TypeError, match=rf"{name}\(\) does not take 'njobs'.* n_jobs,"):
        CALLS[name](X, njobs=1)


@pytest.mark.parametrize("name", [*CLUSTERING, *MEASURING])
def test_the_warning_for_p_given_twice_points_at_the_caller(name):
    with pytest.warns(SyntaxWarning, match="found in metric_params") as caught:
        found = CALLS[name](X, metric="minkowski", p=3, metric_params={"p": 1})
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(found, CALLS[name](X, metric="manhattan"))


@pytest.mark.parametrize("name", CALLS)
def test_a_frame_of_places_equals_its_array(name):
    places = X * 1e-5 + [60, 10]
    frame = pd.DataFrame({"lon": places[:, 1], "stop": "a", "lat": places[:, 0]})
    found = CALLS[name](frame, metric="latlon", n_jobs=1, memory_limit="8MB")
    assert_array_equal(found, CALLS[name](places, metric="latlon"))


@pytest.mark.parametrize("name", CALLS)
def test_the_work_is_done_on_the_gpu_that_holds_the_input(name, simulated):
    with simulated.cuda.Device(1):
        there = simulated.asarray(X)
    found, expected = CALLS[name](there), CALLS[name](X)
    if name == "dbscan_batch":
        found, expected = found[1], expected[1]
    assert isinstance(found, float) or found.device.id == 1
    assert_allclose(simulated.asnumpy(found), expected)


@pytest.mark.parametrize("name", CALLS)
def test_lazy_tables_are_refused_with_advice(name):
    with pytest.raises(ValueError, match=r"pass X.collect\(\)"):
        CALLS[name](pytest.importorskip("polars").LazyFrame(X))
    if name != "summarize":
        with pytest.raises(ValueError, match=r"pass X.compute\(\)"):
            CALLS[name](pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(X), 2))


@pytest.mark.parametrize("estimator", [DBSCAN, HDBSCAN])
def test_predict_runs_as_the_model_is_set_now(estimator, capsys):
    model = estimator(3, progress=True, n_jobs=2).fit(X)
    expected = model.predict(X)
    assert capsys.readouterr().err
    model.set_params(progress=False, n_jobs=1, memory_limit="2MB")
    assert_array_equal(model.predict(X), expected)
    assert not capsys.readouterr().err
    backend = list(model._predictor.indexes.values())[-1].request.backend
    assert (backend.jobs, backend.budget) == (1, 2_000_000)


def test_dbcv_refuses_a_model_that_also_goes_by_time():
    model = DBSCAN(3, time_eps=0).fit(X, times=LABELS)
    with pytest.raises(ValueError, match="pass its labels_"):
        dbcv(X, model)
    assert -1 <= dbcv(X, model.labels_) < 0


def test_the_function_does_without_scikit_learn():
    code = "import sys, gpudbscan; gpudbscan.dbscan([[0.0], [1]]); print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
