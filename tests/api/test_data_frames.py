"""Tables, Python objects and tensors: exact whole numbers, and errors that name the column."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gpudbscan import (
    DBSCAN,
    CentroidDBSCAN,
    TextClusterer,
    dbscan,
    dbscan_batch,
    dbscan_sweep,
    k_distances,
    reference_dbscan,
    suggest_eps,
    verify,
)
from gpudbscan._api.reading.mixed_columns import Column, join
from tests.support import blobs, to_device

START = 1_700_000_000 * 10**9
TIMES = [START + step for step in (0, 1, 100, 101)]
PAIRS = [0, 0, 1, 1]
TEXTS = ["cats purr", "bank shares fell", "cats purr softly", "shares fell"]


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


@pytest.fixture(params=["pandas", "pandas, nullable", "polars", "pyarrow", "pyarrow, a batch"])
def frame(request):
    """A function from columns to a table of one library."""
    library = pytest.importorskip(request.param.partition(",")[0])
    return {
        "pandas": lambda **columns: library.DataFrame(columns),
        "pandas, nullable": lambda **columns: library.DataFrame(columns).convert_dtypes(),
        "polars": lambda **columns: library.DataFrame(columns),
        "pyarrow": lambda **columns: library.table(columns),
        "pyarrow, a batch": lambda **columns: library.record_batch(columns),
    }[request.param]


@pytest.mark.parametrize("beside", [{}, {"x": [0.0] * 4}, {"x": [0.25, 0.5, 0.25, 0.5]}], ids=str)
def test_whole_numbers_stay_exact(frame, beside):
    X = frame(t=TIMES, **beside)
    assert dbscan(X, 2, min_samples=2)[1].tolist() == PAIRS
    assert reference_dbscan(X, 2, min_samples=2)[1].tolist() == PAIRS
    assert dbscan_sweep(X, [2, 200], min_samples=2).tolist() == [PAIRS, [0] * 4]
    assert k_distances(X, 2, metric="chebyshev").tolist() == [1] * 4
    assert dbscan(X, suggest_eps(X, 2), min_samples=2)[1].min() == 0


@pytest.mark.parametrize("beside", [0.0, 0.5])
def test_whole_numbers_stay_exact_in_batches_and_checks(frame, beside):
    X = frame(t=TIMES, x=[beside] * 4)
    assert dbscan_batch([X], 2, min_samples=2)[0].tolist() == PAIRS
    assert dbscan_batch(X, 2, min_samples=2, groups=[7] * 4).tolist() == PAIRS
    assert verify(X, 2, min_samples=2, backend="numpy").ok


def test_a_model_predicts_in_the_coordinates_of_its_table(frame):
    model = DBSCAN(2, min_samples=2).fit(frame(t=TIMES, x=[0.25] * 4))
    assert model.labels_.tolist() == PAIRS
    assert model.components_.tolist() == [[float(time), 0.25] for time in TIMES]
    new = frame(t=[START + 103, START + 104, START - 2, 5], x=[0.25] * 4)
    for fitted in model, pickle.loads(pickle.dumps(model)):
        assert fitted.predict(new).tolist() == [1, -1, 0, -1]


@pytest.mark.parametrize("convert", [list, lambda rows: np.array(rows, object)])
def test_whole_numbers_stay_exact_in_lists(convert):
    model = DBSCAN(2, min_samples=2).fit(convert([[time, 0.5] for time in TIMES]))
    assert model.labels_.tolist() == PAIRS
    assert model.predict(np.array([[START + 102, 0], [START + 50, 0]])).tolist() == [1, -1]
    assert model.predict(np.array([[START, 0.5], [0, 0.5]])).tolist() == [0, -1]
    with pytest.raises(ValueError, match="features"):
        model.predict([[1.0]])


def test_whole_numbers_that_nothing_holds_are_refused(frame):
    X = frame(t=[0, *TIMES], x=[0.5] * 5)
    with pytest.raises(ValueError, match="column 't' has whole numbers that would be rounded"):
        dbscan(X)
    assert dbscan(X, min_samples=2, metric="cosine")[1].tolist() == [-1, 0, 0, 0, 0]
    seconds = frame(t=[0, START, START + 10**9], x=[0.5] * 3)  # Floats hold these exactly.
    assert dbscan(seconds, 2e9, min_samples=2)[1].tolist() == [-1, 0, 0]


def test_rounding_far_below_eps_would_still_decide_ties(frame):
    X = frame(t=[START, START + 10**17 + 7, START + 10**17 + 7 + 2 * 10**9 + 2], x=[0.5] * 3)
    ticks = np.array([[0], [10**17 + 7], [10**17 + 7 + 2 * 10**9 + 2]])
    assert dbscan(ticks, 2e9 + 2, min_samples=2)[1].tolist() == [-1, 0, 0]
    assert dbscan(ticks.astype(float), 2e9 + 2, min_samples=2)[1].tolist() == [-1, -1, -1]
    with pytest.raises(ValueError, match="would be rounded"):
        dbscan(X, 2e9 + 2, min_samples=2)


def test_a_column_without_weight_may_be_rounded(frame):
    X = frame(t=[0, *TIMES[1:]], x=[0.5, 1.5, 8.5, 9.5])
    options = {"min_samples": 2, "metric": "minkowski", "metric_params": {"w": [0, 1]}}
    model = DBSCAN(2, **options).fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == PAIRS
    for cluster in dbscan, reference_dbscan:
        assert cluster(X, 2, **options)[1].tolist() == PAIRS


def test_a_model_of_floats_takes_any_whole_numbers(frame):
    model = DBSCAN(1000, min_samples=1).fit(frame(t=[0.0, float(START)], x=[0.5] * 2))
    assert model.predict(frame(t=[1, START + 1], x=[0.5] * 2)).tolist() == [0, 1]


def test_a_model_of_whole_numbers_takes_fractions(frame):
    model = DBSCAN(2, min_samples=2).fit(frame(t=TIMES[::-1], x=[0] * 4))
    times = [START, START + 3, START + 102, 5]
    for _ in range(2):
        assert model.predict(frame(t=times[:1], x=[0.5])).tolist() == [1]
        assert model.predict(frame(t=times, x=[0.5] * 4)).tolist() == [1, -1, 0, -1]
        assert model.predict(frame(t=times, x=[0] * 4)).tolist() == [1, 1, 0, -1]
        model = pickle.loads(pickle.dumps(model))


def test_arrays_of_whole_numbers_meet_floats_exactly(backend):
    place = np.asarray if backend == "numpy" else to_device
    model = DBSCAN(2, min_samples=2).fit(place(np.array([[time, 0] for time in TIMES[::-1]])))
    for beside in 0.0, 0.5:
        labels = model.predict(place(np.array([[START, beside]])))
        assert (type(labels), labels.tolist()) == (type(model.labels_), [1])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_cores_that_no_floats_hold_refuse_fractions(convert):
    model = DBSCAN(2, min_samples=1).fit(convert([[time] for time in (*TIMES[::-1], 0)]))
    assert model.predict(np.array([[float(START)], [1.0]])).tolist() == [1, 2]
    with pytest.raises(ValueError, match="would be rounded"):
        model.predict(convert([[0.5]]))


@pytest.mark.parametrize("convert", [list, lambda rows: np.array(rows, object)])
def test_whole_numbers_beside_floats_in_one_column(convert):
    rows = [[time] for time in TIMES]
    assert dbscan(convert([*rows, [0.0]]), 2, min_samples=2)[1].tolist() == [*PAIRS, -1]
    for other in 0.5, 2**70:
        X = convert([*rows, [other]])
        with pytest.raises(ValueError, match="column 0 has whole numbers that would be rounded"):
            dbscan(X)
        assert dbscan(X, metric="cosine")[1].tolist() == [0] * 5


@pytest.mark.parametrize("ending", ["", ".0"])
def test_whole_numbers_in_digits(frame, ending):
    X = frame(t=[f"{time}{ending}" for time in TIMES])
    assert dbscan(X, 2, min_samples=2)[1].tolist() == PAIRS


def test_an_arrow_table_may_repeat_a_name():
    arrow = pytest.importorskip("pyarrow")
    X = arrow.table([TIMES, [0.5] * 4], names=["a", "a"])
    for table in X, X.to_batches()[0]:
        assert dbscan(table, 2, min_samples=2)[1].tolist() == PAIRS
        model = DBSCAN(2, min_samples=2).fit(table)
        assert model.labels_.tolist() == model.predict(table).tolist() == PAIRS


def test_a_periodic_column_is_not_shifted(frame):
    X = frame(t=[2**60 + 2**59, 2**61 - 256, 256], x=[0.5] * 3)
    assert dbscan(X, 600, min_samples=2, boxsize=[2.0**61, 0])[1].tolist() == [-1, 0, 0]


@given(
    st.sampled_from([(np.int64, -(2**63)), (np.int64, START), (np.uint64, 2**64 - 2**62)]),
    st.lists(st.integers(0, 1000) | st.integers(0, 2**62 - 1), min_size=1, max_size=4),
    st.sampled_from([0.0, 0.5]),
)
def test_joining_never_rounds_a_difference(kind, steps, other):
    values = np.array([kind[1] + step for step in steps], kind[0])
    columns = [Column("t", values), Column("x", np.full(len(steps), other))]
    if other and max(steps) - min(steps) > 2**53:
        try:
            matrix, _ = join(columns, "shift")
        except ValueError:
            return
    else:
        matrix, _ = join(columns, "shift")
    assert [int(t) - int(matrix[0, 0]) for t in matrix[:, 0]] == [s - steps[0] for s in steps]


@pytest.mark.parametrize(
    "value",
    [
        datetime.datetime(2024, 1, 1),
        datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
        datetime.date(2024, 1, 1),
        datetime.time(12),
        datetime.timedelta(1),
        "north",
    ],
    ids=repr,
)
def test_a_column_of_other_things_is_named(frame, value):
    X = frame(x=[0.5, 1.5], when=[value, value])
    for call in dbscan, k_distances, suggest_eps, verify, CentroidDBSCAN().fit, TextClusterer().fit:
        with pytest.raises(ValueError, match="column 'when' of X"):
            call(X)


def test_a_missing_value_is_located(frame):
    with pytest.raises(ValueError, match="missing value, first in row 1 of column 'n'"):
        dbscan(frame(x=["1", "2"], n=[1, None]))


def test_decimals(frame):
    X = frame(x=[Decimal(text) for text in ("0.1", "0.2", "5.0", "5.1")])
    assert DBSCAN(min_samples=2).fit_predict(X).tolist() == PAIRS
    assert dbscan(frame(t=list(map(Decimal, TIMES))), 2, min_samples=2)[1].tolist() == PAIRS


def test_decimals_in_lists():
    X = [[Decimal(text)] for text in ("0.1", "0.2", "5.0", "5.1")]
    assert dbscan(X, min_samples=4, sample_weight=[Decimal(2)] * 4)[1].tolist() == PAIRS


def test_numeric_categories(pandas):
    X = pandas.DataFrame({"size": pandas.Categorical([10, 11, 50, 51]), "x": [0.5] * 4})
    assert DBSCAN(2, min_samples=2).fit_predict(X).tolist() == PAIRS
    assert (
        dbscan(pandas.DataFrame({"t": pandas.Categorical(TIMES)}), 2, min_samples=2)[1].tolist()
        == PAIRS
    )
    assert len(CentroidDBSCAN().fit(X).labels_) == 4


def test_pandas_frames_with_odd_names_or_sparse_columns(pandas):
    X = pandas.DataFrame({0: [0, 1, 9, 10], 1: [0.5] * 4})
    for variant in X, X.set_axis(["a", "a"], axis=1), X.astype(pandas.SparseDtype(float, 0)):
        assert dbscan(variant, 2, min_samples=2)[1].tolist() == PAIRS
    with pytest.raises(ValueError, match="empty"):
        dbscan(X[:0])


def test_a_table_of_one_column_of_texts(frame):
    expected = TextClusterer().fit(TEXTS).labels_.tolist()
    for X in frame(body=TEXTS), np.array(TEXTS)[:, None], [[text] for text in TEXTS]:
        model = TextClusterer().fit(X)
        assert model.labels_.tolist() == model.predict(X).tolist() == expected


def test_a_table_of_counts_names_its_terms(frame):
    X = frame(cat=[2, 1, 0, 0], purr=[1, 2, 0, 0], bank=[0, 0, 2, 1], fell=[0, 0, 1, 2])
    terms = TextClusterer().fit(X).top_terms_
    assert sorted(map(sorted, terms)) == [["bank", "fell"], ["cat", "purr"]]


class Tensor:
    """Refuses to be read while it has a gradient or is in bfloat16, as PyTorch's tensors do."""

    def __init__(self, array, requires_grad=True, dtype="torch.bfloat16"):
        self.array, self.requires_grad, self.dtype = array, requires_grad, dtype
        self.shape = array.shape

    def detach(self):
        return Tensor(self.array, False, self.dtype)

    def float(self):
        return Tensor(self.array, self.requires_grad, "torch.float32")

    def _readable(self):
        assert not self.requires_grad
        assert self.dtype == "torch.float32"
        return self.array

    def __iter__(self):
        return iter(self._readable())

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._readable(), dtype)

    def __dlpack_device__(self):
        return (1 if isinstance(self.array, np.ndarray) else 2), 0

    def __dlpack__(self, **options):
        return self._readable().__dlpack__(**options)


def test_tensors_with_gradients_in_bfloat16(backend):
    X, weights = np.round(blobs(100, 2)).astype(np.float32), np.full(100, 2, np.float32)
    place = np.asarray if backend == "numpy" else to_device
    model = DBSCAN(1).fit(Tensor(place(X)), sample_weight=Tensor(place(weights)))
    expected = reference_dbscan(X, 1, sample_weight=weights)[1].tolist()
    assert model.labels_.tolist() == model.predict(Tensor(place(X))).tolist() == expected
    stack = Tensor(place(X[None]))
    assert dbscan_batch(stack, 1, sample_weight=2)[0].tolist() == expected
    assert len(CentroidDBSCAN().fit(Tensor(place(X))).labels_) == 100
