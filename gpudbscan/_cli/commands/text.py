"""`gpudbscan text`: label documents by topic."""

import sys
from argparse import Namespace

import numpy as np
import polars as pl
from scipy import sparse

import gpudbscan
from gpudbscan._text.digest import NAME_TERMS

from .. import outputs
from ..formats import writers
from ..formats.documents import read_documents, read_embeddings, read_lines
from ..messages import counted, say

_SHOWN_TERMS, _SHOWN_CHARACTERS = 6, 62
_COLUMNS: dict = {"label": int, "size": int, "name": str, "terms": list[str]}
_COLUMNS |= {"representative": int, "document": str}


def run(args: Namespace) -> None:
    if args.file is None and args.embeddings is None:
        raise ValueError("name a FILE of documents, or --embeddings")
    inputs = args.file, args.truth, args.terms, args.embeddings, args.stop_words
    outputs.check_targets(inputs, [args.output], args)

    X, rows = read_documents(args) if args.file else (None, None)
    embeddings = read_embeddings(args.embeddings, args) if args.embeddings else None
    if args.keep_columns and rows is None:
        raise ValueError("--keep-columns needs a FILE of text or a table")
    count = len(X) if isinstance(X, list) else 0 if X is None else X.shape[0]
    count = count if embeddings is None else len(embeddings)
    truth = read_lines(args.truth, args) if args.truth else None
    if truth is not None and len(truth) != count:
        raise ValueError(f"--truth has {counted(len(truth), 'line')} for {count:,} documents")
    vocabulary = _read_vocabulary(X, args) if args.terms else None
    write = writers.prepare(rows if args.keep_columns else None, args.output)

    model = gpudbscan.TextClusterer(
        "auto" if args.eps is None else args.eps,
        min_samples="auto" if args.min_samples is None else args.min_samples,
        n_clusters=args.n_clusters,
        noise=args.noise,
        stop_words=read_lines(args.stop_words, args) if args.stop_words else None,
        encoder=args.encoder,
        backend=args.backend,
        random_state=args.seed,
    )
    if sys.stderr.isatty():
        say("finding topics...")
    labels = model.fit(X, embeddings=embeddings).labels_
    table = _topic_table(model, vocabulary)
    names = {"topic": table["name"].extend_constant(None, 1)[labels]} if args.names else {}
    write(label=np.where(labels < 0, -1, labels + 1), **names)  # Noise, -1, takes the last name.
    _report(model, table.drop("name"), args)
    if truth is not None:
        from sklearn.metrics import normalized_mutual_info_score

        say(f"NMI: {normalized_mutual_info_score(truth, labels):.4f}")
    if args.plot:
        from gpudbscan.plot import topics

        with outputs.picture(args.plot, (10, 6)) as axes:
            topics(model, first_label=1, ax=axes)


def _read_vocabulary(X: object, args: Namespace) -> list[str]:
    if not isinstance(X, sparse.csr_array):
        raise ValueError("--terms names the ids of term counts, but these documents are not counts")
    terms, ids = read_lines(args.terms, args), X.shape[1]
    if len(terms) < ids:
        raise ValueError(f"--terms has {len(terms):,} lines for ids up to {ids:,}")
    return terms


def _topic_table(model: "gpudbscan.TextClusterer", vocabulary: list[str] | None) -> pl.DataFrame:
    """Return a model's `topics_`, numbered from 1 and with the terms of counts spelled out."""
    topics, names, terms = model.topics_, model.topics_["name"], model.topics_["terms"]
    if any(isinstance(term, int) for own in terms for term in own):
        terms = [
            [vocabulary[k] if vocabulary else str(k + 1) for k in map(int, own)] for own in terms
        ]
        names = [", ".join(map(str, own[:NAME_TERMS])) for own in terms]
    rows, documents = ([next(iter(own), None) for own in topics[k]] for k in ("rows", "documents"))
    columns = topics["label"] + 1, topics["size"], names, terms, rows, documents
    return pl.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), _COLUMNS)


def _report(model: "gpudbscan.TextClusterer", topics: pl.DataFrame, args: Namespace) -> None:
    found, noise = counted(len(topics), "cluster"), np.count_nonzero(model.labels_ < 0)
    if (fitted := model.clusterer_) is not None:
        found += f", eps={fitted.eps_:.4g}, min_samples={fitted.min_samples_}"
    say(f"{found}, {noise:,} left as noise" if noise else found)
    say("cluster     size  top terms, and a typical document")
    for label, size, terms, _, document in topics.sort(-pl.col("size"), "label").iter_rows():
        say(f"{label:>7} {size:>8,}  {', '.join(terms[:_SHOWN_TERMS])}".rstrip())
        if text := " ".join((document or "").split()):
            cut = text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."
            say(f"{'':18}{cut}")
    if args.summary:
        table = topics.with_columns(pl.col("terms").list.join(", "))
        writers.prepare(None, args.summary)(**table.to_dict())
