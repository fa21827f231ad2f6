"""Array kinds, and errors for what cannot be clustered."""

import numpy as np
import pytest
from scipy import sparse

from gpudbscan import DBSCAN, _backends, dbscan, reference_dbscan
from tests.support import assert_same, blobs, to_device

POINTS = np.round(blobs(120, 2, spread=2) + 30)
EXPECTED = reference_dbscan(POINTS, 1.5)


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        _read_only,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
        *(
            lambda X, dtype=dtype: X.astype(dtype)
            for dtype in ("f2", ">f4", ">f8", "g", "i1", "u2", "i4", ">i8", "u8", "O")
        ),
    ],
)
def test_dense_kinds(backend, convert):
    X = convert(POINTS)
    cores, labels = found = dbscan(X, 1.5, backend=backend)
    assert_same(found, EXPECTED)
    assert type(labels) is np.ndarray
    assert cores.dtype == labels.dtype == np.intp
    assert np.array_equal(X, POINTS)
    assert not isinstance(X, np.ndarray) or convert is not np.asfortranarray or X.flags.writeable


def test_a_data_frame_keeps_its_names():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(POINTS, columns=["east", "north"])
    model = DBSCAN(1.5).fit(frame)
    assert model.feature_names_in_.tolist() == ["east", "north"]
    assert np.array_equal(model.labels_, EXPECTED[1])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["north", "east"]])
    assert not hasattr(model.fit(POINTS), "feature_names_in_")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_sparse_formats(backend, form):
    model = DBSCAN(1.5, backend=backend).fit(sparse.coo_array(POINTS).asformat(form))
    assert_same((model.core_sample_indices_, model.labels_), EXPECTED)
    assert np.array_equal(model.components_.toarray(), POINTS[EXPECTED[0]])


def test_unused_sparse_columns_cost_nothing(backend):
    rows, wide = np.arange(0, 241, 2), 2**40
    X = sparse.csr_array((POINTS.ravel(), np.tile([7, wide - 1], 120), rows), shape=(120, wide))
    model = DBSCAN(1.5, backend=backend).fit(X)
    assert_same((model.core_sample_indices_, model.labels_), EXPECTED)
    row = EXPECTED[0][0]
    for extra, label in ((0.01, EXPECTED[1][row]), (2, -1)):
        new = sparse.csr_array(([*POINTS[row], extra], [7, wide - 1, 99], [0, 3]), shape=(1, wide))
        assert model.predict(new).tolist() == [label]


def test_unsorted_and_duplicate_entries_are_summed_on_a_copy(backend):
    values = np.stack([POINTS[:, 1] - 7, POINTS[:, 0], np.full(120, 7)], axis=1).ravel()
    X = sparse.csr_matrix((values, np.tile([1, 0, 1], 120), np.arange(0, 361, 3)))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_same(dbscan(X, 1.5, backend=backend), EXPECTED)
    assert np.array_equal(X.indices, np.tile([1, 0, 1], 120))


@pytest.mark.parametrize("asked", ["auto", "numpy", "cupy"])
def test_device_input_gives_device_output(device, asked):
    X = to_device(np.asfortranarray(POINTS))
    model = DBSCAN(1.5, backend=asked).fit(X, sample_weight=to_device(np.ones(120)))
    assert model.backend_ == ("numpy" if asked == "numpy" else "cupy")
    results = model.core_sample_indices_, model.labels_, model.components_, model.predict(X)
    assert all(type(result) is type(X) for result in results)
    assert_same(results[:2], EXPECTED)
    assert np.array_equal(model.predict(POINTS), EXPECTED[1])


def test_a_cuda_tensor_is_taken_through_dlpack(device):
    array = to_device(POINTS)

    class Tensor:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **options):
            return array.__dlpack__(**options)

    model = DBSCAN(1.5).fit(Tensor())
    assert type(model.labels_) is type(array)
    assert_same((model.core_sample_indices_, model.labels_), EXPECTED)


def test_device_sparse_input(device):
    X = to_device(sparse.csr_matrix(POINTS))
    model = DBSCAN(1.5).fit(X)
    assert _backends.on_device(model.labels_)
    assert _backends.is_device_sparse(model.components_)
    assert_same((model.core_sample_indices_, model.predict(X)), EXPECTED)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, "X contains NaN, first in row 1"),
        ([[np.inf, 1]], {}, "X contains infinity"),
        (sparse.csr_matrix([[0, np.nan]]), {}, "X contains NaN"),
        ([[1j, 0]], {}, "[Cc]omplex"),
        (np.zeros((0, 2)), {}, "0 sample"),
        (np.zeros((2, 0)), {}, "0 feature"),
        (np.zeros(3), {}, "2D array"),
        (np.zeros((2, 2, 2)), {}, "dim 3"),
        ([["a", "b"]], {}, "strings"),
        (np.zeros((2, 1), "M8[s]"), {}, "real numbers"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), {}, "X has masked values, first in row 1"),
        (list(np.ma.masked_equal([[1, 2], [3, 4]], 4)), {}, "masked values, first in row 1"),
        ([[0, 1], np.ma.masked_equal([3, 4], 4)], {}, "masked values, first in row 1"),
        # These are what a table of Astropy holds.
        (np.ma.array(np.zeros(3, "f8,i4"), mask=[(0, 0), (0, 0), (0, 1)]), {}, "masked.* row 2"),
        (np.ma.array(np.zeros(3, "f8,i4"), mask=False), {}, "named fields"),
        (np.eye(2), {"metric": "precomputed", "metric_params": {"w": [1, 2]}}, "does not take"),
        (np.eye(2), {"metric_params": {"boxsize": 2}}, "does not take metric_params"),
        (np.broadcast_to(0.0, (2**31, 2)), {}, "at most 2,147,483,647"),
        ([[40.7, -74]], {"metric": "haversine"}, "looks like degrees"),
        ([[0, 1e30]], {"metric": "haversine"}, "longitude of 1e"),
        ([[0, 1]], {"metric_params": {"w": [1, 1e-250]}}, "from 1e-100"),
        ([[0, 0, 0]], {"metric": "haversine"}, "2 columns"),
        (np.zeros((2, 3)), {"metric": "precomputed"}, "square"),
        ([[0, -1], [1, 0]], {"metric": "precomputed"}, "Negative"),
        (sparse.eye(2), {"metric": "chebyshev"}, "sparse"),
        (sparse.eye(2), {"metric": "seuclidean"}, "sparse"),
        (sparse.eye(2), {"boxsize": 3}, "sparse"),
        ([[0, 3.5]], {"boxsize": 3}, "outside the periodic box"),
        ([[0, 1]], {"boxsize": [1, 2, 3]}, "boxsize"),
        ([[0, 1]], {"boxsize": 3, "metric": "cosine"}, "does not take boxsize"),
        ([[0, 1]], {"metric_params": {"w": [1]}}, r"\['w'\]"),
        ([[0, 1]], {"metric_params": {"w": [1, -1]}}, "negative"),
        ([[0, 1]], {"metric_params": {"size": 1}}, "does not take.*size"),
        (
            [[0, 1]],
            {"metric": "mahalanobis", "metric_params": {"VI": [[1, 2], [2, 1]]}},
            "definite",
        ),
        ([[0, 1]], {"metric": "cosine", "algorithm": "kd_tree"}, "not valid"),
        ([[0, 1]], {"sample_weight": [1, 1]}, "sample_weight.shape"),
        ([[0, 1]], {"sample_weight": [np.nan]}, "sample_weight contains NaN"),
        ([[0, 1]], {"sample_weight": 0}, "all zero"),
        ([[0, 1]], {"sample_weight": ["heavy"]}, "sample_weight"),
    ],
)
def test_bad_input(backend, X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dbscan(X, backend=backend, **options)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "eps": [0, -1, np.nan, np.inf, "1", None],
        "min_samples": [0, 2.5, None],
        "metric": ["near", None],
        "metric_params": [[1]],
        "algorithm": ["fast"],
        "leaf_size": [0],
        "p": [0, -1, "2"],
        "n_jobs": [0, 1.5],
        "backend": ["cuda"],
        "border": ["any"],
        "memory_limit": [0, "much", "2 XB"],
        "progress": ["yes"],
    }.items(),
)
def test_bad_parameters_are_refused_at_fit(name, values):
    for value in values:
        model = DBSCAN(**{name: value})
        with pytest.raises(ValueError, match=f"The '{name}' parameter must be"):
            model.fit(POINTS)
        assert not hasattr(model, "n_features_in_")


def test_a_host_metric_is_refused_on_cupy():
    with pytest.raises(ValueError, match="host only"):
        dbscan(POINTS, metric="canberra", backend="cupy")


@pytest.mark.parametrize("weights", [np.ma.masked_equal([1, 2], 2), [1, object()], [1, [2, 3]]])
def test_weights_that_are_not_all_numbers_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        dbscan([[0], [1]], sample_weight=weights)
