import numpy as np
import pytest
from scipy import sparse

from gpudbscan import _backends, dbscan, reference_dbscan, suggest_eps, verify
from gpudbscan._api.fit import fit_request
from gpudbscan._api.settings import Settings
from gpudbscan._verify import runs
from gpudbscan._verify.cases import HARD_CASES, Case, generated_cases
from gpudbscan._verify.report import Report

X = np.random.default_rng(0).integers(0, 40, (301, 2)).astype(float)
GRAPH = np.random.default_rng(0).integers(1, 200, (120, 120)) / 2
WORDS = sparse.random(150, 12, 0.25, "csr", random_state=0).ceil()


@pytest.fixture
def no_gpu(monkeypatch):
    reasons = {"numpy": None, "cupy": "no driver"}
    monkeypatch.setattr(_backends, "why_unavailable", reasons.get)


@pytest.fixture(params=["reference", "definition"])
def standard(request, monkeypatch):
    """Check small input as it is, and then as if it were large, with every row in the sample."""
    if request.param == "definition":
        monkeypatch.setattr(runs, "_WORK", 0)
        monkeypatch.setattr(runs, "_FEWEST_ROWS", 1000)
    return request.param


def plant(monkeypatch, fault):
    """Pass each result of a fit through `fault(request, cores, labels)`."""

    def faulty(request, *arguments):
        found = fit_request(request, *arguments)
        cores, labels = fault(request, found.core_rows, found.labels)
        return found._replace(core_rows=cores, labels=labels)

    monkeypatch.setattr(runs, "fit_request", faulty)


@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case.name)
def test_reference_gives_the_known_labels(case):
    found = reference_dbscan(case.X, case.eps, min_samples=case.min_samples, **case.options)
    assert found[1].tolist() == case.expected


def test_generated_cases_end_in_a_partial_tile():
    assert all(case.X.shape[0] % 16 for case in generated_cases())


def test_built_in_cases_pass(backend):
    report = verify(backend=backend)
    assert report, report
    assert not report.uncompiled
    assert report.ran == {backend: {"cell", "tile", "sparse", "block", "graph"}}


def test_both_backends_run_on_device_input(cupy, standard):
    report = verify(cupy.asarray(X), 2, require="cupy")
    assert report.ok, report
    assert report.ran == {"numpy": {"cell", "tile"}, "cupy": {"cell", "tile"}}


def test_missing_backend_fails_only_if_required(no_gpu):
    assert "cupy: unavailable: no driver\nOK" in str(verify(X, 2))
    for report in verify(X, 2, require=["cupy"]), verify(X, 2, backend="cupy"):
        assert not report
        assert not report.ok
        assert str(report).endswith("FAILED: cupy is required but did not run")


def test_host_metric_does_not_count_as_a_gpu_run(cupy):
    report = verify(X, 0.1, metric="canberra", require="cupy")
    assert not report
    assert not report.differences
    assert "host only" in report.unavailable["cupy"]


@pytest.mark.parametrize("border", ["first", "last", "nearest", "noise"])
@pytest.mark.parametrize(
    ("data", "eps", "options"),
    [
        (X, 2, {}),
        (X, 2, {"sample_weight": np.arange(301) % 4 - 0.3}),
        (GRAPH, 2.5, {"metric": "precomputed"}),
        (WORDS, 0.25, {"metric": "cosine"}),
    ],
    ids=["ties", "weights", "directed", "sparse"],
)
def test_sound_results_pass(no_gpu, standard, data, eps, options, border):
    report = verify(data, eps, border=border, **options)
    assert report, report
    assert f"the {standard}" in report.subject


def test_unused_sparse_columns_cost_nothing(no_gpu):
    parts = WORDS.data, WORDS.indices.astype(np.int64) << 24, WORDS.indptr
    wide = sparse.csr_array(parts, shape=(150, 1 << 30))
    assert verify(wide, 0.25, metric="cosine")
    for rows in wide[:40], WORDS[:40]:
        assert reference_dbscan(rows, 1.5)[1].tolist() == dbscan(WORDS[:40], 1.5)[1].tolist()


def lose_a_core(request, cores, labels):
    return cores[:-1], labels


def split_a_cluster(request, cores, labels):
    labels[cores[-1]] = labels.max() + 1
    return cores, labels


def drop_borders(request, cores, labels):
    return cores, np.where(np.isin(np.arange(len(labels)), cores), labels, -1)


def misnumber(request, cores, labels):
    return cores, np.where(labels < 0, -1, labels + 1)


@pytest.mark.parametrize("fault", [lose_a_core, split_a_cluster, drop_borders, misnumber])
def test_fault_of_all_engines_is_found(no_gpu, standard, monkeypatch, fault):
    plant(monkeypatch, fault)
    report = verify(X, 2)
    assert not report
    assert {difference.against for difference in report.differences} == {f"the {standard}"}


def test_report_names_the_engine_and_the_first_rows(no_gpu, standard, monkeypatch):
    def blind_tiles(request, cores, labels):
        return (
            (cores[:0], labels * 0 - 1)
            if request.backend.thresholds.engine == "tile"
            else (cores, labels)
        )

    plant(monkeypatch, blind_tiles)
    report = verify(X, 2)
    assert {difference.run for difference in report.differences} == {"numpy (tile engine)"}
    first = np.flatnonzero(reference_dbscan(X, 2)[1] >= 0)[0]
    assert f"\n  row {first}: noise, not " in str(report)
    assert len(str(report).splitlines()) < 20


def test_wrong_known_labels_are_found(no_gpu):
    report = Report("", (), unavailable={"cupy": ""})
    runs.check_case(Case("not all noise", X, 2, 5, {}, [-1] * len(X)), Settings(), report)
    assert [difference.against for difference in report.differences] == ["the known labels"]


def test_eps_defaults_to_the_suggestion(no_gpu):
    assert f"eps={suggest_eps(X, 4)} " in str(verify(X, min_samples=4))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"require": "cuda"}, "require"),
        ({"eps": 1}, "pass X"),
        ({"metric": "cosine"}, "pass X with metric"),
        ({"boxsize": np.ones(2)}, "pass X with boxsize"),
        ({"X": X, "eps": -1}, "eps"),
        ({"X": [[np.nan, 0]], "eps": 1}, "NaN"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        verify(**arguments)
