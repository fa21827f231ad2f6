"""`gpudbscan deduplicate`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpudbscan import deduplicate

from .support import CLOUD, MOONS, needs

SHOPS = "name,lat,lon\n=a,50,8.000\nb,,\nc,50,8.0001\n007,51.0,8\n"


def test_each_row_gets_keep_and_original(run):
    out, err = run("deduplicate moons.csv --eps 0.2")
    keep, original = deduplicate(MOONS, 0.2)
    assert out.split() == ["keep,original", *map("{:d},{}".format, keep.tolist(), original)]
    assert f"{keep.sum()} rows to keep, {(~keep).sum()} near-duplicates" in err


def test_rows_are_counted_and_written_as_the_files_have_them(run):
    Path("shops.csv").write_text(SHOPS)
    line = "deduplicate shops.csv --latlon --eps 20m --missing noise"
    assert run(line).out.split()[1:] == ["1,0", "1,-1", "0,0", "1,3"]
    assert run(f"{line} --drop").out == "name,lat,lon\n'=a,50,8.000\nb,,\n007,51.0,8\n"
    Path("old.csv").write_text("lon,lat\nNA,NA\n8,51\n")
    assert run(f"{line} --against old.csv").out.split()[1:] == ["1,2", "1,-1", "0,2", "0,1"]


def test_a_daily_update_of_embeddings(run):
    vectors = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    frame = pd.DataFrame({"text": list(map(str, range(60))), "vector": list(vectors)})
    frame[:30].to_parquet("monday.parquet")
    frame[30:].to_parquet("tuesday.parquet", index=True)
    line = "deduplicate --metric cosine --eps 0.1 --drop"
    run(f"{line} monday.parquet -o first.parquet")
    run(f"{line} tuesday.parquet --against first.parquet -o second.parquet")
    kept = pd.concat(map(pd.read_parquet, ["first.parquet", "second.parquet"]))
    keep = deduplicate(vectors, 0.1, metric="cosine").keep
    assert kept["text"].tolist() == frame["text"][keep].tolist()
    assert_array_equal(np.stack(kept["vector"]), vectors[keep])


@needs("laspy")
def test_a_cloud_is_marked_or_thinned(run):
    import laspy

    np.save("cloud.npy", CLOUD)
    run("deduplicate cloud.npy --eps 2 -o marked.las")
    keep, original = deduplicate(CLOUD, 2)
    scan = laspy.read("marked.las")
    assert_array_equal([scan["keep"], scan["original"]], [keep, original])
    run("deduplicate marked.las --eps 2.01 --drop -o thin.parquet")
    thin = pd.read_parquet("thin.parquet")[["x", "y", "z"]]
    np.testing.assert_allclose(thin, CLOUD[deduplicate(CLOUD, 2.01).keep], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give --eps"),
        ("--eps auto", "give --eps"),
        ("--eps 1 --drop -o thin.las", "--drop cannot write thin.las"),
        ("--eps 1 --against other.csv -o other.csv", "other.csv is an input"),
        ("--eps 1 --against other.csv", "other.csv: its columns or their units differ"),
    ],
)
def test_mistakes_are_refused(run, options, message):
    Path("other.csv").write_text("y,x\n0.5,1.5\n")
    assert message in run(f"deduplicate moons.csv {options}", status=2).err
