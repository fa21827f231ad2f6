"""NumPy, CuPy and the reference agree, on inputs that give every step of DBSCAN work to do.

The last tests break a step on purpose, to show that these properties would notice.
"""

import functools

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from gpudbscan import CentroidDBSCAN, dbscan, reference_dbscan
from gpudbscan._algorithm import dbscan as algorithm
from gpudbscan._algorithm.dbscan import expansion
from gpudbscan._backends import thresholds
from gpudbscan._search.coordinates import ScreenCoordinates
from gpudbscan._search.inverted import sums
from gpudbscan._verify.reference_distances import distances_by_row
from tests.support import assert_same

seeds = st.integers(0, 2**32 - 1)


@functools.cache
def partitioned_corpus(groups, dense):
    """Return short documents, as tf-idf or embedded, and the group of each.

    A topic is a range of terms, along which its documents drift. So its centroids form a chain,
    whose links are uneven. A tenth of the documents are on no topic. The groups are those of
    the first step of k-means.
    """
    rng, count, length, terms = np.random.default_rng(groups), 3 * groups, 14, 2 * groups
    middles = rng.integers(6, size=(count, 1)) / 6 + rng.beta(2, 2, (count, 1)) / 7
    words = (middles * terms + rng.normal(0, 2, (count, length))).astype(int) % terms
    words[::10] = rng.integers(terms, size=words[::10].shape)
    places = np.repeat(np.arange(count), length), words.ravel()
    X = TfidfTransformer().fit_transform(sparse.csr_matrix((np.ones(words.size), places)))
    X = normalize(X @ rng.normal(size=(X.shape[1], 40))) if dense else X
    leaders = rng.permutation(count) < groups
    nearest = np.argmax(dense_copy(X @ X[leaders].T), axis=1)
    return X, np.unique(nearest, return_inverse=True)[1]


class KnownGroups(BaseEstimator):
    """A first stage that gives both backends the same groups, and so the same centroids."""

    def __init__(self, groups):
        self.groups = groups

    def fit(self, X):
        self.labels_ = self.groups
        self.cluster_centers_ = sparse.csr_matrix(centroids_of(X, self.groups)).toarray()
        return self


def centroids_of(X, groups):
    members = sparse.csr_matrix((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    return normalize(members, "l1") @ X


def dense_copy(X):
    """The reference is far quicker on this."""
    return X.toarray() if sparse.issparse(X) else X


def radius_on_a_tie(rng, X, metric, min_samples, weights):
    """Draw the radius at which a middling row just becomes a core, or the double below it."""
    count, distances = distances_by_row(dense_copy(X), 1.0, metric, None, None, None)
    weights, radii = np.ones(count) if weights is None else weights, []
    for row in map(distances, rng.choice(count, 15, replace=False)):
        nearest = np.argsort(row)
        radii.append(row[nearest[np.argmax(weights[nearest].cumsum() >= min_samples)]])
    radii = sorted(radius for radius in radii if radius > 1e-9)
    eps = radii[len(radii) * rng.integers(3, 7) // 10]
    return float(rng.choice([eps, np.nextafter(eps, 0)]))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def text_centroids(rng, dense):
    """40 to 400 centroids, which count once or as often as they have documents."""
    documents, groups = partitioned_corpus(pick(rng, 40, 150, 400), dense)
    weights = pick(rng, None, np.bincount(groups) * 1.0)
    rules = {
        "metric": pick(rng, "cosine", "euclidean"),
        "min_samples": pick(rng, 4, 5, 6) * (1 if weights is None else 3),
        "weights": weights,
    }
    # With the neighbours stored, each centroid is a leaf. Without, the engine takes the steps.
    return centroids_of(documents, groups), rules, {"pairs_worth_storing": pick(rng, 1e5, 0)}


def large_point_set(rng, columns):
    """A random walk in noise, with enough leaves for several threads and levels of the tree.

    Leaves of the usual size give two levels. With 4 points in each there are five.
    """
    count, changes = pick(rng, (2100, {"widest_leaf": 4}), (4200, {}))
    shape = count + rng.integers(300), columns
    X = np.cumsum(rng.normal(size=shape) * rng.lognormal(0, 0.5, (shape[0], 1)), axis=0)
    X[::10] = rng.uniform(X.min(axis=0), X.max(axis=0), X[::10].shape)
    X = pick(rng, X, X.round() / 10)  # On a lattice of tenths, many distances are a rounding apart.
    weights = pick(rng, None, rng.integers(-1, 20, len(X)) / 10)
    rules = {"metric": "euclidean", "min_samples": int(rng.integers(4, 10)), "weights": weights}
    return rng.permutation(X) + pick(rng, 0, 1e3), rules, changes


KINDS = {
    "sparse centroids": functools.partial(text_centroids, dense=False),
    "dense centroids": functools.partial(text_centroids, dense=True),
    "2 columns": functools.partial(large_point_set, columns=2),
    "5 columns": functools.partial(large_point_set, columns=5),
}


@functools.lru_cache(maxsize=64)
def solved_case(kind, seed):
    """Return the arguments of a fit, the thresholds to change, and the reference's answer."""
    rng = np.random.default_rng(seed)
    X, rules, changes = KINDS[kind](rng)
    options = {"eps": radius_on_a_tie(rng, X, **rules), "sample_weight": rules.pop("weights")}
    options |= rules | {"border": pick(rng, "first", "last", "nearest")}
    return X, options, changes, reference_dbscan(dense_copy(X), **options)


def check_agreement(kind, backend, **more_settings):
    """Compare NumPy on one thread with a backend on several, and both with the reference.

    Return the reference's answers. These examples are large, so they are fewer than others.
    """
    answers = []

    @settings(max_examples=settings().max_examples // 3, **more_settings)
    @given(seeds)
    def agree(seed):
        X, options, changes, expected = solved_case(kind, seed)
        with thresholds.using(**changes):
            alone = dbscan(X, backend="numpy", n_jobs=1, **options)
            assert_same(dbscan(X, backend=backend, n_jobs=3, **options), alone)
        assert_same(alone, expected)
        answers.append(expected)

    agree()
    return answers


@pytest.mark.parametrize("kind", KINDS)
def test_backends_agree_with_each_other_and_the_reference(backend, kind):
    has_clusters_noise_and_borders = [
        labels.max() > 0 and labels.min() < 0 and np.count_nonzero(labels >= 0) > len(cores)
        for cores, labels in check_agreement(kind, backend)
    ]
    assert np.mean(has_clusters_noise_and_borders) > 0.5


@pytest.mark.parametrize("dense", [False, True])
@settings(max_examples=settings().max_examples // 6)
@given(seed=seeds)
def test_backends_give_documents_the_same_topics(backend, dense, seed):
    rng = np.random.default_rng(seed)
    documents, groups = partitioned_corpus(pick(rng, 40, 150, 400), dense)
    model = CentroidDBSCAN(0.5, metric="cosine", noise="keep", first_stage=KnownGroups(groups))
    X = dense_copy(model.set_params(min_samples=12).fit(documents).centroids_)
    weights = model.centroid_sizes_ * 1.0
    eps = radius_on_a_tie(rng, X, "cosine", 12, weights)
    on_host = model.set_params(eps=eps, backend="numpy").fit_predict(documents)
    assert_array_equal(model.set_params(backend=backend).fit_predict(documents), on_host)
    assert model.backend_ == backend

    cores, labels = reference_dbscan(X, eps, min_samples=12, metric="cosine", sample_weight=weights)
    assert_array_equal(on_host, labels[model.groups_])
    assert_array_equal(np.flatnonzero(model.centroid_roles_ == "core"), cores)
    assert_array_equal(model.centroid_roles_ == "noise", labels < 0)


def skip_the_borders(monkeypatch):
    monkeypatch.setattr(algorithm, "assign_borders", lambda *arguments: None)


def skip_a_frontier(monkeypatch, skipped):
    frontiers = expansion.frontiers

    def all_but_one(*arguments):
        return (marks for step, marks in enumerate(frontiers(*arguments)) if step != skipped)

    monkeypatch.setattr(expansion, "frontiers", all_but_one)


def close_the_error_band(monkeypatch):
    """Let the fast arithmetic decide every pair."""
    band = ScreenCoordinates.band

    def without_width(self, eps, *embeddings):
        radius = self.metric.reach.at(eps) * self.gain
        return band(self, eps, *embeddings)._replace(inner=radius, outer=radius)

    monkeypatch.setattr(ScreenCoordinates, "band", without_width)
    for margin in "ROUNDOFF", "_DRIFT", "_SQUARES_DRIFT", "_MAGNITUDES_DRIFT":
        monkeypatch.setattr(sums, margin, 0.0)


FAULTS = {
    "borders": skip_the_borders,
    "first frontier": functools.partial(skip_a_frontier, skipped=0),
    "second frontier": functools.partial(skip_a_frontier, skipped=1),
    "third frontier": functools.partial(skip_a_frontier, skipped=2),
    "error band": close_the_error_band,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_property_fails_when_a_step_is_broken(monkeypatch, fault, kind):
    FAULTS[fault](monkeypatch)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        check_agreement(kind, "numpy", phases=[Phase.generate], report_multiple_bugs=False)
