"""`gpudbscan text`, from documents in each form to the library's topics."""

import gzip
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from gpudbscan import TextClusterer

from .support import PNG, TEXTS, labels_in, needs

pl = pytest.importorskip("polars")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.txt", "\ufeff" + "\r\n".join(TEXTS) + "\r\n\r\n", ""),
        ("t.tsv", "n\tbody\n" + "".join(f"7\t{text}\n" for text in TEXTS), "--column body"),
        ("t.csv", "\n".join(TEXTS), "--column 1 --no-header --no-comments"),
        ("t.csv", "```csv\nbody;n\n" + ";7\n".join([*TEXTS, "```"]), "--column body --no-comments"),
        ("t.txt", "\n".join([*TEXTS, "the end", "", ""]), "--skip-footer 1"),
        ("t", "\n".join(json.dumps({"n": 7, "body": text}) for text in TEXTS), "--column body"),
    ],
    ids=["lines", "column", "numbered column", "fenced column", "lines and a footer", "JSON"],
)
def test_text_numbers_the_librarys_clusters_from_one(run, name, content, options):
    Path(name).write_bytes(content.encode())
    Path("truth").write_text("pets\nmoney\npets\nmoney\n")
    out, err = run(f"text {name} --truth truth {options}")
    assert labels_in(out) == (TextClusterer().fit(TEXTS).labels_ + 1).tolist()
    assert re.search(r"2  .*purr", err)
    assert "NMI: 1.0000" in err


@pytest.mark.parametrize(("noise", "label"), [("cluster", 3), ("keep", -1)])
def test_an_empty_line_keeps_its_row(run, noise, label):
    Path("t.txt").write_text("\n".join(["", *TEXTS]))
    first, *rest = labels_in(run(f"text t.txt --noise {noise}").out)
    assert (first, sorted(rest)) == (label, [1, 1, 2, 2])


VECTORS = np.array([[1, 0.1, 0], [0, 0.1, 1], [1, 0, 0.1], [0.1, 0, 1]], np.float32)


@pytest.mark.parametrize("given", ["t.txt --embeddings e.npy", "--embeddings e.parquet"])
def test_topics_from_embeddings(run, given):
    Path("t.txt").write_text("\n".join(TEXTS))
    np.save("e.npy", VECTORS)
    pl.DataFrame({"score": [9.0, 9, -9, -9], "vector": VECTORS}).write_parquet("e.parquet")
    labels = TextClusterer().fit(embeddings=VECTORS).labels_ + 1
    assert labels_in(run(f"text {given}").out) == labels.tolist()


def test_an_encoder_is_loaded_by_name(run, monkeypatch):
    Path("t.txt").write_text("\n".join(TEXTS))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert ".[embeddings]" in run("text t.txt --encoder tiny", status=2).err
    encoder = SimpleNamespace(encode=lambda texts, **_: VECTORS[list(map(TEXTS.index, texts))])
    library = SimpleNamespace(SentenceTransformer={"tiny": encoder}.get)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    labels = TextClusterer(encoder=encoder).fit(TEXTS).labels_ + 1
    assert labels_in(run("text t.txt --encoder tiny").out) == labels.tolist()


@needs("matplotlib")
def test_topics_are_listed_saved_and_drawn(run):
    rows = {"code": ["01", "02", "03", "04"], "body": ["=" + text for text in TEXTS]}
    pl.DataFrame(rows).write_csv("t.csv")
    results = "--keep-columns -o out.parquet --summary topics.csv --plot topics.png"
    err = run(f"text t.csv --column body {results}").err
    model = TextClusterer().fit(rows["body"])
    wanted = rows | {"label": (model.labels_ + 1).tolist()}
    assert pl.read_parquet("out.parquet").to_dict(as_series=False) == wanted
    for k, (label, size, terms, row, document) in enumerate(pl.read_csv("topics.csv").rows()):
        assert (label, size, terms.split(", ")) == (k + 1, 2, model.topics_["terms"][k])
        assert (wanted["label"][row], document) == (label, "'" + rows["body"][row])
        assert rows["body"][row] in err
    assert Path("topics.png").read_bytes().startswith(PNG)


def test_topics_are_listed_by_size_and_named_without_the_stop_words(run):
    texts = ["cats purr"] * 3 + ["Acme bank shares", "acme bank shares fell"] * 3 + [""]
    Path("t.tsv").write_text("n\tbody\n" + "".join(f"7\t{text}\n" for text in texts))
    Path("stop").write_text("ACME\npurr fell\n")
    for options in "", "--keep-columns":
        out, err = run(f"text t.tsv --column body --noise keep --names --stop-words stop {options}")
        assert pl.read_csv(out.encode())["topic"].to_list() == (
            ["cats"] * 3 + ["bank shares"] * 6 + [None]
        )
        assert re.findall(r"^ +\d +(\d)  ", err, re.MULTILINE) == ["6", "3"]


def test_a_last_document_about_a_total_is_no_footer(run):
    pl.DataFrame({"by": "Ann", "body": [*TEXTS, "Total disaster"]}).write_csv("t.csv")
    assert len(labels_in(run("text t.csv --column body").out)) == 5


def test_an_empty_last_document_is_no_footer(run):
    Path("t.tsv").write_text("by\tbody\n" + "".join(f"Ann\t{text}\n" for text in [*TEXTS, ""]))
    assert labels_in(run("text t.tsv --column body --noise keep").out)[4:] == [-1]


@pytest.mark.parametrize("header", ["", "4 4 8\n"])
def test_term_counts(run, header):
    lines = header + "1 2 2 1\n3 1 4 1\n2 1 1 2\n4 1 3 1\n"
    Path("t.gz").write_bytes(gzip.compress(lines.encode()))
    Path("terms").write_text("cat\npurr\nbank\nfell\n")
    out, err = run("text t.gz --terms terms")
    assert labels_in(out) in ([1, 2, 1, 2], [2, 1, 2, 1])
    assert re.search("cat, purr|purr, cat", err)
    assert re.search('"cat, purr"|"purr, cat"', run("text t.gz --terms terms --names").out)
    assert re.search('"1, 2"|"2, 1"', run("text t.gz --names").out)
    assert "that are strings" in run("text t.gz --stop-words terms", status=2).err


def test_a_sparse_matrix_of_counts(run):
    counts = sparse.csr_array([[2, 1, 0, 0], [0, 0, 1, 1], [2, 1, 0, 0], [0, 0, 1, 1]])
    sparse.save_npz("t.npz", counts)
    assert labels_in(run("text t.npz").out) == (TextClusterer().fit(counts).labels_ + 1).tolist()


def test_a_table_needs_a_column_of_text(refusal):
    pl.DataFrame({"n": 7, "body": TEXTS}).write_parquet("t.parquet")
    assert "has the columns n, body; choose one with --column" in refusal("text t.parquet")
    assert "column n holds Int32, not text" in refusal("text t.parquet --column n")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1 2\n3 1 4\n", "", "line 2 is not pairs"),
        ("1 2\n0 1\n", "", "line 2 is not pairs"),
        ("3 4 3\n1 2\n3 1\n", "", "declares 3 documents"),
        ("cats,a\ndogs,b\n", "--column 1", "--no-header"),
        ("a,b\ncats,x\ndogs,y\ncows,z\nhens,z\n(4 rows)\n", "--column a", "--skip-footer"),
        ("n,b\n1,cats\n2,dogs\n3,cows\nSource: a zoo,\n", "--column b", "--skip-footer"),
        ("cats\ndogs\n", "--truth moons.csv", "301 lines for 2 documents"),
        ("\n\n", "", "no documents"),
        ("\n\n1 x\n1 2\n", "--format counts", "line 3 is not pairs"),
        ('{"body": "cats"}\n{"body": "dogs"}\n', "", "--column"),
        ("cats\ndogs\n", "--embeddings moons.csv", "must be .npy"),
        ("cats\ndogs\n", "--embeddings e.npy --encoder tiny", "not allowed with"),
        ("1 2\n3 1\n", "--keep-columns", "needs a FILE of text"),
    ],
)
def test_bad_documents(run, content, options, message):
    Path("t").write_text(content)
    assert message in run(f"text t {options}", status=2).err


def test_sports(run, data_dir):
    with gzip.open(data_dir / "sports.dat.gz", "rt") as file:
        rows = [np.array(line.split(), int) for line in file]
    entries = np.concatenate(rows)
    documents = np.repeat(np.arange(len(rows)), [len(row) // 2 for row in rows])
    counts = sparse.csr_array((entries[1::2], (documents, entries[::2] - 1)))
    expected = TextClusterer().fit(counts).labels_ + 1
    assert labels_in(run("text", data_dir / "sports.dat.gz").out) == expected.tolist()
