"""The picture of the condensed tree."""

import io

import numpy as np
import pytest

from gpudbscan import DBSCAN, HDBSCAN
from tests.support import blobs

pytest.importorskip("matplotlib")

from matplotlib.figure import Figure

from gpudbscan import plot
from gpudbscan.plot._style import cluster_colours


def drawn(model):
    ax = plot.hierarchy(model, ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax, ax.collections[1]


def test_chosen_branches_have_their_clusters_colours_and_widths():
    model = HDBSCAN(10).fit(np.r_[blobs(300, 2, spread=0.6), [[np.nan, 0]]])
    ax, branches = drawn(model)
    sizes = np.bincount(model.labels_[model.labels_ >= 0])
    widths = np.array([np.ptp(path.vertices[:, 0]) for path in branches.get_paths()])
    for size, colour in zip(sizes, cluster_colours(len(sizes)), strict=True):
        own = (branches.get_facecolors()[:, :3] == colour).all(axis=1)
        assert widths[own].max() == pytest.approx(size)
    assert widths.max() == pytest.approx(300)
    assert ax.get_legend().texts[0].get_text() == f"0 ({sizes[0]})"


def test_the_picture_starts_at_the_first_split():
    ax, _ = drawn(HDBSCAN(3, 1).fit(np.c_[[0, 1, 2, 3, 10, 12, 14, 16, 5000]]))
    assert 7 < ax.get_ylim()[1] < 8


@pytest.mark.parametrize("X", [np.zeros((20, 2)), np.repeat(np.eye(2), 9, axis=0), np.eye(2)])
def test_radii_of_zero_and_trees_without_clusters_are_drawn(X):
    _, branches = drawn(HDBSCAN(min_samples=2).fit(X))
    assert all(np.isfinite(path.vertices).all() for path in branches.get_paths())


def test_only_a_fitted_hierarchy_is_taken():
    with pytest.raises(ValueError, match="not fitted"):
        plot.hierarchy(HDBSCAN())
    with pytest.raises(TypeError, match="not DBSCAN"):
        plot.hierarchy(DBSCAN())


def test_clusters_takes_the_model():
    X = blobs(300, 2, spread=0.6)
    model = HDBSCAN(10).fit(X)
    ax = plot.clusters(X, model, ax=Figure().subplots())
    assert f"{model.labels_.max() + 1} clusters" in ax.get_title()
