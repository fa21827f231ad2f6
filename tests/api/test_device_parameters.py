"""Parameters that CuPy has computed work as NumPy's do, and what comes with X stays on its GPU."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpudbscan
from gpudbscan import DBSCAN, HDBSCAN, CentroidDBSCAN, dbscan, dbscan_batch, reference_dbscan
from gpudbscan._backends import to_host
from gpudbscan._metrics.estimates import inverse_covariance
from tests.simulator.events import events_of
from tests.support import assert_same, blobs

X, TIMES = blobs(120, 2) + 20, np.arange(120) % 7


def _options(n):
    sizes = {"min_samples": n(3), "min_cluster_size": n(4), "max_cluster_size": n(25)}
    metric = {"metric": "minkowski", "p": n(1.0), "boxsize": [n(40.0), 0]}
    return sizes | metric | {"time_eps": n(4)}


def _hierarchy(n):
    sizes = {"min_samples": n(3), "max_cluster_size": n(60), "alpha": n(1.5)}
    return HDBSCAN(n(5), cluster_selection_epsilon=n(0.0), boxsize=n(40.0), **sizes).fit(X)


#: Each takes a function that makes a number.
CALLS = {
    "DBSCAN": lambda n: DBSCAN(n(1.0), n_jobs=n(1), **_options(n)).fit_predict(X, times=TIMES),
    "set_params": lambda n: DBSCAN().set_params(eps=n(1.0)).fit(X).predict(X),
    "dbscan": lambda n: dbscan(X, n(1.0), times=TIMES, memory_limit=n(10**7), **_options(n))[1],
    "reference": lambda n: reference_dbscan(X, n(1.0), times=TIMES, **_options(n))[1],
    "metric_params": lambda n: DBSCAN(metric="minkowski", metric_params={"p": n(3)}).fit_predict(X),
    "sweep": lambda n: gpudbscan.dbscan_sweep(X, [0.5, n(1.0)], min_samples=n(3)),
    "batch": lambda n: [*dbscan_batch([X, X], n(1.0)), *dbscan_batch([X, X], [n(1.0), 0.5])],
    "groups": lambda n: dbscan_batch(X, {0: n(1.0), 1: n(2.0)}, groups=TIMES % 2),
    "deduplicate": lambda n: gpudbscan.deduplicate(X, n(1.0)).original,
    "k_distances": lambda n: gpudbscan.k_distances(X, n(3), boxsize=n(40.0)),
    "suggest_eps": lambda n: gpudbscan.suggest_eps(X, n(3)),
    "HDBSCAN": lambda n: _hierarchy(n).labels_,
    "a cut": lambda n: _hierarchy(n).dbscan_clustering(n(0.7), n(3)),
    "recluster": lambda n: _hierarchy(n).recluster(min_cluster_size=n(9)).labels_,
    "spanning_tree": lambda n: gpudbscan.spanning_tree(X, min_samples=n(3))[1],
    "dbcv": lambda n: gpudbscan.dbcv(X, TIMES, dimension=n(2.0), sample_size=n(10)),
    "summarize": lambda n: gpudbscan.summarize(X, TIMES, boxsize=n(40.0)).radius,
    "match_labels": lambda n: gpudbscan.match_labels(TIMES[:3], TIMES, first_new=n(50)),
    "centroids": lambda n: CentroidDBSCAN(n_centroids=n(20)).fit(X).recut(n(2)).labels_,
    "Dask": lambda n: _on_dask(X, n(1.0), part_rows=n(50), boxsize=n(40.0)),
}


def _on_dask(X, eps, **options):
    chunked = pytest.importorskip("dask.array").from_array(X, chunks=(50, 1), asarray=False)
    return gpudbscan.dask.dbscan(chunked, eps, **options)[1].compute()


def test_numbers_on_a_gpu_work_as_numpys(cupy):
    for name, call in CALLS.items():
        assert_array_equal(call(cupy.asarray), call(lambda number: number), err_msg=name)


def test_an_eps_that_cupy_computed_is_saved_as_a_number(cupy):
    eps = cupy.median(gpudbscan.k_distances(cupy.asarray(X)))
    model = DBSCAN(eps).fit(X)
    assert b"cupy._core" not in pickle.dumps(model)
    assert_array_equal(model.labels_, DBSCAN(np.median(gpudbscan.k_distances(X))).fit_predict(X))


def test_the_reference_takes_arrays_on_a_gpu(cupy):
    arrays = {"X": X, "sample_weight": TIMES / 3, "times": TIMES, "boxsize": np.array([40, 0])}
    moved = {name: cupy.asarray(array) for name, array in arrays.items()}
    assert_same(*(reference_dbscan(eps=1, time_eps=3, **given) for given in (moved, arrays)))


def test_dask_takes_chunks_on_any_gpu(simulated):
    da = pytest.importorskip("dask.array")
    with simulated.cuda.Device(1):
        there, weights, labels = (
            da.from_array(simulated.asarray(array), chunks=7, asarray=False)
            for array in (X, TIMES / 3, TIMES)
        )
    found = gpudbscan.dask.dbscan(there, 1, sample_weight=weights, part_rows=50)[1]
    assert_array_equal(found.compute(), dbscan(X, 1, sample_weight=TIMES / 3)[1])
    assert_allclose(
        *(gpudbscan.summarize(*given).radius for given in ((there, labels), (X, TIMES)))
    )


@pytest.mark.parametrize(("of_x", "of_groups"), [(0, 0), (None, 1), (1, None), (0, 1)])
def test_groups_may_live_anywhere(simulated, of_x, of_groups):
    def on(number, array):
        with simulated.cuda.Device(number or 0):
            return array if number is None else simulated.asarray(array)

    there, groups, weights = on(of_x, X), on(of_groups, TIMES % 3 * 1.5), TIMES / 3
    expected = dbscan_batch(X, 1.5, groups=TIMES % 3, sample_weight=weights)
    labels = dbscan_batch(there, 1.5, groups=groups, sample_weight=weights)
    assert_array_equal(to_host(labels), expected)
    found = gpudbscan.summarize(there, labels, groups=groups)
    expected = gpudbscan.summarize(X, expected, groups=TIMES % 3 * 1.5)
    assert_array_equal([found.group, to_host(found.size)], [expected.group, expected.size])


def test_missing_groups_on_a_gpu_are_refused(cupy):
    with pytest.raises(ValueError, match="groups has missing values"):
        dbscan_batch(X, groups=cupy.asarray(np.where(TIMES, TIMES, np.nan)))


def test_groups_and_the_covariance_are_not_downloaded(simulated):
    many = simulated.asarray(blobs(12_000, 4))
    groups = simulated.asarray(np.arange(12_000) % 9)
    assert events_of(dbscan_batch, many, 0.1, groups=groups).downloaded_bytes < groups.nbytes
    assert events_of(dbscan, many, 0.02, metric="mahalanobis").downloaded_bytes < many.nbytes / 4


@pytest.mark.parametrize("kind", ["far off", "subnormal", "outlier", "large integers"])
def test_the_estimated_covariance_is_numpys_and_has_the_same_bits_everywhere(cupy, kind):
    plain = np.rint(blobs(3000, 3) @ [[1, 0.5, 0], [0, 1, 0], [0, -2, 1]] * 1000)
    plain[0] *= 1e4 if kind == "outlier" else 1
    scale = {"subnormal": 2.0**-149, "far off": 2.0**-10}.get(kind, 1)
    given = {
        "far off": plain * scale + 1e9,
        "subnormal": (plain * scale).astype(np.float32),
        "outlier": np.asfortranarray(plain),
        "large integers": plain.astype(np.int64) + 2**62,
    }[kind]
    found = inverse_covariance(given)
    assert_array_equal(inverse_covariance(cupy.asarray(given)), found)
    assert_allclose(np.linalg.inv(found) / scale**2, np.cov(plain.T), rtol=1e-9)
