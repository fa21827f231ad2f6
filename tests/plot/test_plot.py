import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_moons

from gpudbscan import DBSCAN, dbscan_sweep, k_distances, suggest_eps

pytest.importorskip("matplotlib")

from matplotlib.figure import Figure

from gpudbscan import plot

X = make_moons(400, noise=0.08, random_state=0)[0]


@pytest.fixture
def ax():
    """Axes of a figure that must render without a warning."""
    figure = Figure(layout="constrained")
    yield figure.subplots()
    figure.draw_without_rendering()


def layers(ax):
    return {layer.get_label(): layer for layer in ax.collections}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_cores_borders_and_noise_are_told_apart(ax):
    model = DBSCAN(0.12, min_samples=6).fit(X)
    assert plot.clusters(X, model, ax=ax) is ax
    core = np.isin(np.arange(len(X)), model.core_sample_indices_)
    noise, drawn = model.labels_ < 0, layers(ax)
    for name, rows in ("core", core), ("border", ~core & ~noise), ("noise", noise):
        assert rows.any()
        np.testing.assert_array_equal(drawn[name].get_offsets(), X[rows])
    assert drawn["noise"].get_facecolor().tolist() == [[0, 0, 0, 1]]
    assert len(drawn["border"].get_facecolor()) == 0
    assert ax.get_title() == f"{model.labels_.max() + 1} clusters, eps=0.12, min_samples=6"
    assert legend(ax)[0] == f"0 ({np.sum(model.labels_ == 0)})"


@pytest.mark.parametrize("count", [1, 9, 10, 12, 13, 5000])
def test_every_cluster_has_its_own_colour(ax, count):
    points = np.random.default_rng(0).random((count, 2))
    plot.clusters(points, np.arange(count) * 7, ax=ax, outlines=True)
    colours = layers(ax)["core"].get_facecolor()[:, :3]
    assert len(np.unique(np.round(colours * 255), axis=0)) == count
    assert np.ptp(colours, axis=1).min() > 0.2
    assert len(legend(ax)) == (count + 1 if count <= 12 else 1)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_wide_data_is_projected_on_its_own_plane(ax, kind):
    plane = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 2)))[0].T
    plot.clusters(kind(X @ plane + 5), np.zeros(len(X), int), ax=ax)
    np.testing.assert_allclose(pdist(layers(ax)["core"].get_offsets()), pdist(X), atol=1e-8)
    assert ax.get_xlabel() == "principal component 1 of 30 columns"


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (1, 5), (4, 1), (4, 3)])
def test_tiny_input_of_pure_noise(ax, shape):
    plot.clusters(np.ones(shape), np.full(shape[0], -1), ax=ax)
    assert len(layers(ax)["noise"].get_offsets()) == shape[0]
    assert ax.get_title() == "0 clusters"


def test_only_covered_markers_are_dropped(ax):
    points = np.r_[np.tile(X, (100, 1)), [[50, 50]], X[:1]]
    plot.clusters(points, np.r_[np.zeros(len(points) - 1, int), 1], ax=ax)
    drawn = layers(ax)["core"]
    assert len(drawn.get_offsets()) < len(points) / 10
    assert {*map(tuple, drawn.get_offsets().tolist())} == {*map(tuple, points.tolist())}
    assert len(np.unique(drawn.get_facecolor(), axis=0)) == 2


def test_column_names_stay_text(ax):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["price", r"$\no such$"])
    plot.clusters(frame, np.zeros(len(X), int), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("price", r"$\no such$")


def test_title_shows_parameters_that_the_fit_chose(ax):
    model = DBSCAN(0.2).fit(X)
    model.eps, model.min_samples, model.eps_, model.min_samples_ = "auto", None, 0.2, 5
    assert plot.clusters(X, model, ax=ax).get_title().endswith("eps=0.2, min_samples=5")


def test_title_leaves_out_parameters_without_a_value(ax):
    model = DBSCAN("auto", min_samples="auto")
    model.labels_ = np.zeros(len(X), int)
    assert plot.clusters(X, model, ax=ax).get_title() == "1 cluster"


def test_a_model_without_eps_or_cores(ax):
    model = HDBSCAN(min_cluster_size=30, copy=True).fit(X)
    assert plot.clusters(X, model, ax=ax).get_title() == "2 clusters, min_cluster_size=30"
    assert len(layers(ax)["core"].get_offsets()) == np.sum(model.labels_ >= 0)


PLACES = X * 0.01 + [60, 10.7]


@pytest.mark.parametrize("metric", ["latlon", "haversine"])
def test_geographic_rows_are_a_map(ax, metric):
    rows, eps = (PLACES, "0.2km") if metric == "latlon" else (np.radians(PLACES), 200 / 6371008.8)
    model = DBSCAN(eps, metric=metric)
    model.labels_ = np.zeros(len(X), int)
    plot.clusters(rows, model, ax=ax)
    np.testing.assert_allclose(layers(ax)["core"].get_offsets(), PLACES[:, ::-1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("longitude", "latitude")
    assert ax.get_aspect() == pytest.approx(2, rel=1e-3)
    assert ax.get_title() == "1 cluster, eps=200 m, min_samples=5"


def test_a_map_goes_across_the_date_line(ax):
    frame = pytest.importorskip("pandas").DataFrame({"lng": [179, -179], "lat": [0, 1]})
    plot.clusters(frame, [0, 0], ax=ax)
    assert layers(ax)["core"].get_offsets().tolist() == [[179, 0], [181, 1]]
    assert ax.xaxis.get_major_formatter()(181, 0) == "-179°"


@pytest.mark.parametrize(("columns", "drawn"), [(None, [0, 1]), (("x", 2), [0, 2])])
def test_a_scan_is_drawn_in_its_own_coordinates(ax, columns, drawn):
    scan = pytest.importorskip("pandas").DataFrame(np.c_[X, 9 * X[::-1, 0]], columns=list("xyz"))
    plot.clusters(scan, np.zeros(len(X), int), ax=ax, columns=columns)
    np.testing.assert_array_equal(layers(ax)["core"].get_offsets(), scan.iloc[:, drawn])
    assert [ax.get_xlabel(), ax.get_ylabel()] == list(scan.columns[drawn])
    with pytest.raises(ValueError, match=r"'columns'.*the 3 columns"):
        plot.clusters(scan, np.zeros(len(X), int), columns=("x", "w"))


def test_far_noise_is_counted_but_no_cluster_is_left_out(ax):
    points = np.r_[X, [[30, 0], [1e4, 0], [0, -500], [np.nan, 0]]]
    plot.clusters(points, np.r_[np.zeros(len(X), int), 1, -1, -1, -3], ax=ax)
    assert 30 < ax.get_xlim()[1] < 40
    assert legend(ax)[-1] == "noise (2),\n2 out of view"


def test_outlines(ax):
    points = np.array([[0, 0], [2, 0], [1, 1], [1, 3], [9, 9]])
    plot.clusters(points, [4, 4, 4, 4, -1], ax=ax, outlines=True)
    (path,) = layers(ax)["outline"].get_paths()
    assert path.vertices.tolist() == [[0, 0], [2, 0], [1, 3], [0, 0]]


def test_device_input(ax, cupy):
    on_device = cupy.asarray(X)
    plot.clusters(on_device, DBSCAN(0.2).fit(on_device), ax=ax)
    assert sum(len(layer.get_offsets()) for layer in ax.collections) == len(X)


@pytest.mark.parametrize(
    ("points", "labels", "cause"),
    [
        (X, DBSCAN(), "not fitted"),
        (X, [0, 1], "each of the 400 rows"),
        (X, np.zeros(400), "float64"),
        ([[np.nan, 0]], [0], "NaN"),
    ],
)
def test_bad_input_is_named(points, labels, cause):
    with pytest.raises(ValueError, match=cause):
        plot.clusters(points, labels)


def test_k_distance_marks_the_suggestion(ax):
    assert plot.k_distance(X, 4, ax=ax) is ax
    curve, mark = ax.lines
    np.testing.assert_array_equal(curve.get_ydata(), np.sort(k_distances(X, 4)))
    assert mark.get_ydata()[0] == suggest_eps(X, 4)


def test_k_distance_of_places_is_in_metres(ax):
    plot.k_distance(PLACES, 4, ax=ax, metric="latlon", eps="1.5km")
    assert (ax.get_ylabel(), legend(ax)) == ("k-distance in metres, k=4", ["eps = 1.5 km"])


def test_sweep_shows_clusters_and_noise(ax):
    assert plot.sweep(X, [0.3, 0.002, 0.04, 0.1], min_samples=2, ax=ax) is ax
    labels = dbscan_sweep(X, [0.002, 0.04, 0.1, 0.3], min_samples=2)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), labels.max(axis=1) + 1)
    np.testing.assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), (labels < 0).mean(axis=1))


def test_sweep_takes_weights_and_times(ax):
    options = {"sample_weight": [2, 2, 0], "times": [0, 9, 9], "time_eps": 1}
    plot.sweep(np.zeros((3, 2)), [1], min_samples=2, ax=ax, **options)
    assert ax.lines[0].get_ydata().tolist() == [2]


@pytest.mark.parametrize("columns", [["lon", "lat"], ["height", "lon"]])
def test_the_chosen_columns_of_a_table_of_places_are_drawn(ax, columns):
    table = {"name": "a", "lon": PLACES[:, 1], "lat": PLACES[:, 0], "height": X[:, 0]}
    frame = pytest.importorskip("pandas").DataFrame(table)
    plot.clusters(frame, np.zeros(len(X), int), ax=ax, metric="latlon", columns=columns)
    np.testing.assert_array_equal(layers(ax)["core"].get_offsets(), frame[columns])
    assert [ax.get_xlabel(), ax.get_ylabel()] == columns


def hot_spots(centres):
    """Return points and labels. Cluster `k` has `k + 1` close points, and the last row is noise."""
    labels = np.repeat(np.arange(len(centres)), np.arange(len(centres)) + 1)
    points = centres[labels] + np.random.default_rng(0).normal(0, 1e-4, (len(labels), 2))
    return np.vstack([points, [0.5, 0.5]]), np.append(labels, -1)


def test_many_small_clusters_are_marks_sized_by_their_counts(ax):
    centres = np.vstack([np.random.default_rng(1).random((39, 2)), [50, 0.5]])
    plot.clusters(*hot_spots(centres), ax=ax)
    others, largest = (layer for layer in ax.collections if layer.get_label() == "marks")
    areas = np.r_[largest.get_sizes(), others.get_sizes()]
    np.testing.assert_allclose(areas / areas[0], np.arange(40, 0, -1) / 40)
    np.testing.assert_allclose(others.get_offsets(), centres[29::-1], atol=1e-3)
    assert [text.get_text() for text in ax.texts] == [str(k) for k in range(39, 29, -1)]
    assert legend(ax)[9:] == [
        *("30 (31)", "30 more, up to 30", "1 beyond the edge"),
        "noise (1),\n0 out of view",
    ]
    # The far one leaves the view to the others, and is shown at the edge in its direction.
    assert 1 < largest.get_offsets()[0, 0] < ax.get_xlim()[1] < 1.1


@pytest.mark.parametrize(("spacing", "outlines"), [(1e-3, False), (1, True)])
def test_many_clusters_keep_their_points_if_those_can_be_seen_or_are_asked_for(
    ax, spacing, outlines
):
    centres = spacing * np.random.default_rng(1).random((40, 2))
    plot.clusters(*hot_spots(centres), ax=ax, outlines=outlines)
    assert "marks" not in layers(ax)
    assert len(layers(ax)["core"].get_offsets()) == 820


def test_a_number_stands_beside_a_mark_that_it_would_hide(ax):
    centres = np.mgrid[:6, :6].reshape(2, -1).T
    labels = np.repeat(np.arange(36), [500] + [5] * 35)
    plot.clusters(centres[labels], labels, ax=ax)
    gaps = np.linalg.norm([text.get_position() for text in ax.texts] - centres[:10], axis=1)
    assert gaps[0] < 1e-9
    assert ((gaps[1:] > 0.1) & (gaps[1:] < 0.3)).all()
