"""HDBSCAN's --scores in every format, and the persistence in its --summary."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpudbscan

from .support import MOONS

pl = pytest.importorskip("polars")

OPTIONS = "--hdbscan --min-cluster-size 20 --columns x,y --scores"
NAMES = ["label", "probability", "outlier_score"]


def results_of(X):
    model = gpudbscan.HDBSCAN(20).fit(X)
    return np.c_[model.labels_, model.probabilities_, model.outlier_scores_], model.persistence_


def columns_in(name):
    if name.endswith((".las", ".laz")):
        return pytest.importorskip("laspy").read(name)
    if name.endswith(".ply"):
        return pytest.importorskip("plyfile").PlyData.read(name)["vertex"]
    if name.endswith(".gpkg"):
        return pytest.importorskip("pyogrio").read_arrow(name)[1]
    if name.endswith(".geojson"):
        features = json.loads(Path(name).read_text())["features"]
        return pl.DataFrame([feature["properties"] for feature in features])
    return pl.read_csv(name) if name.endswith(".csv") else pl.read_parquet(name)


@pytest.mark.parametrize("ending", ["csv", "parquet", "geojson", "gpkg", "las", "laz", "ply"])
def test_scores_go_into_a_new_file_and_into_a_copy(run, ending):
    for module in ("laspy", "lazrs", "plyfile", "pyogrio"):
        pytest.importorskip(module)
    run(f"cluster moons.csv {OPTIONS} --keep-columns -o new.{ending}")
    flat = "" if ending != "geojson" else " --metric euclidean"
    again = run(f"cluster new.{ending} {OPTIONS}{flat} --keep-columns -o copy.{ending}")
    assert "the new one is outlier_score_1" in again.err
    for file, suffix in (("new", ""), ("copy", "_1")):
        found = columns_in(f"{file}.{ending}")
        results = np.transpose([np.array(found[name + suffix]) for name in NAMES])
        assert_allclose(results, results_of(MOONS)[0], atol=1e-5)


def test_each_group_has_its_own_scores_and_persistence(run):
    parts = {"b": MOONS[:200] ** 3, "few": MOONS[:3], "a": MOONS, "none": np.full((1, 2), np.nan)}
    groups = np.repeat(list(parts), [len(X) for X in parts.values()])
    pl.DataFrame(np.vstack([*parts.values()]), ["x", "y"]).with_columns(g=groups).write_csv("t.csv")
    run(f"cluster t.csv {OPTIONS} --group g --missing noise -o out/ --summary s.csv")
    found, summary = pl.read_csv("out/t.csv"), pl.read_csv("s.csv")
    assert found.columns == NAMES
    for name in "ab":
        results, persistence = results_of(parts[name])
        assert_allclose(found.filter(groups == name).to_numpy(), results)
        assert_allclose(summary.filter(group=name)["persistence"], persistence)
    assert found.filter(np.isin(groups, ["few", "none"])).rows() == [(-1, None, None)] * 4


def test_scores_keep_a_tables_decimal_commas(run):
    pl.DataFrame(MOONS, ["x", "y"]).write_csv("t.csv", separator=";", decimal_comma=True)
    run(f"cluster t.csv {OPTIONS} --keep-columns -o out.csv")
    assert "." not in Path("out.csv").read_text()
    found = pl.read_csv("out.csv", separator=";", decimal_comma=True)
    assert_allclose(found[NAMES].to_numpy(), results_of(MOONS)[0])


def test_dbscan_has_no_scores(refusal):
    assert "--scores needs --hdbscan" in refusal("cluster moons.csv --eps 0.1 --scores")
