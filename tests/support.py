"""What the tests of the core share."""

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from gpudbscan import _backends, reference_dbscan
from gpudbscan._api.fit import fit as fit_any
from gpudbscan._backends import thresholds
from gpudbscan._verify.reference_distances import distances_by_row

BORDERS = ("first", "last", "nearest", "noise")
borders = st.sampled_from(BORDERS)
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
GPU = pytest.param("gpu", marks=pytest.mark.gpu)
#: One kind of input for each engine and embedding.
KINDS = pytest.mark.parametrize(
    ("columns", "metric", "form"),
    [
        (2, "euclidean", np.asarray),
        (14, "euclidean", np.asarray),
        (14, "cosine", np.asarray),
        (14, "hamming", np.asarray),
        (14, "cosine", sparse.csr_matrix),
        (14, "manhattan", sparse.csr_matrix),
    ],
)


def all_distances(X, metric):
    count, row = distances_by_row(X, 1.0, metric, None, None, None)
    return np.array([row(i) for i in range(count)])


def fit(X, eps, *, engine=None, **options):
    """Like `dbscan`, but it can be told which engine to prefer."""
    with thresholds.using(engine=engine):
        return fit_any(X, eps, **options)[:2]


def assert_same(found, expected):
    for name, ours, theirs in zip(("cores", "labels"), found, expected, strict=True):
        assert_array_equal(_backends.to_host(ours), theirs, err_msg=name)


def assert_matches_reference(X, eps, backend, engine=None, memory_limit=None, **options):
    found = fit(X, eps, backend=backend, engine=engine, memory_limit=memory_limit, **options)
    assert_same(found, reference_dbscan(X, eps, **options))


def to_device(array):
    """Copy an array or a sparse matrix to the GPU."""
    import cupy
    import cupyx.scipy.sparse

    return (cupyx.scipy.sparse.csr_matrix if sparse.issparse(array) else cupy.asarray)(array)


@st.composite
def point_sets(draw, columns, most=150):
    """Clumps on a lattice, so that ties and duplicates abound, perhaps jittered or far away."""
    rng, count = draw(generators), draw(st.integers(1, most) | st.integers(most // 2, most))
    centres = rng.integers(-6, 7, (draw(st.integers(1, 8)), columns))
    moves = rng.integers(-2, 3, (count, columns)) * (rng.random((count, columns)) < 3 / columns)
    X = (centres[rng.integers(len(centres), size=count)] + moves).astype(float)
    X += draw(st.sampled_from([0, 0, 1e-7, 0.3])) * rng.normal(size=X.shape)
    return X * draw(st.sampled_from([1, 1, 0.1]))


def draw_eps(data, X, **metric):
    """Draw the distance of some near pair, or the double below it: the hardest radii."""
    options = [metric.get(name) for name in ("metric_params", "p", "boxsize")]
    count, distances = distances_by_row(X, 1.0, metric.get("metric", "euclidean"), *options)
    row = distances(data.draw(st.integers(0, count - 1)))
    radii = np.unique(row[(row > 1e-12) & np.isfinite(row)])
    eps = float(radii[min(data.draw(st.integers(0, 12)), len(radii) - 1)]) if len(radii) else 1.0
    return float(np.nextafter(eps, 0)) if data.draw(st.booleans()) else eps


def draw_weights(data, count):
    rng = data.draw(generators)
    kinds = {
        "none": None,
        "whole": rng.integers(0, 3, count) * 1.0,
        "tenths": rng.integers(0, 12, count) / 10,
        "signed": rng.integers(-5, 20, count) / 10,
    }
    weights = kinds[data.draw(st.sampled_from(list(kinds)))]
    return weights if weights is None or weights.any() else None


def draw_rules(data, count):
    """Draw `min_samples`, weights and a border rule."""
    return {
        "min_samples": data.draw(st.integers(1, 9)),
        "sample_weight": draw_weights(data, count),
        "border": data.draw(borders),
    }


def draw_sizes(data):
    """Draw size limits and a numbering."""
    least, most = sorted(data.draw(st.integers(1, 25)) for _ in range(2))
    return {
        "min_cluster_size": data.draw(st.sampled_from([None, 2, least])),
        "max_cluster_size": data.draw(st.sampled_from([None, most + 1])),
        "numbering": data.draw(st.sampled_from(["size", "row"])),
    }


def draw_times(data, count, floats=False):
    """Draw `times` and `time_eps`, with many ties: integers, tenths, or nanoseconds past 2**53."""
    steps, window = data.draw(generators).integers(0, 12, count), data.draw(st.integers(0, 4))
    kinds = {
        "whole": (steps, window),
        "tenths": (steps / 10 + data.draw(st.sampled_from([0, 1.7e9])), window / 10),
        "dates": (np.datetime64("2024-05-01", "ns") + steps, f"{window}ns"),
        "days": (steps * 86_400, window * 43_200),
        "far apart": (steps + 2**62 * (steps % 3 - 1), window),
    }
    times, time_eps = kinds[
        data.draw(st.sampled_from([k for k in kinds if floats or k != "tenths"]))
    ]
    return {"times": times, "time_eps": time_eps}


@st.composite
def places(draw, most=100):
    """Clumps of (latitude, longitude) in degrees: in a city, on the date line or at a pole."""
    middle = draw(st.sampled_from([(40.7, -74), (0, 0), (-17, 180), (90, 0)]))
    X = draw(point_sets(2, most)) * draw(st.sampled_from([1e-4, 1])) + middle
    return np.column_stack([np.minimum(X[:, 0], 90), (X[:, 1] + 180) % 360 - 180])


def blobs(count, columns, centres=5, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    middles = rng.uniform(-10, 10, (centres, columns))
    return middles[rng.integers(centres, size=count)] + spread * rng.normal(size=(count, columns))
