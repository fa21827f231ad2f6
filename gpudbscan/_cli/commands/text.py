"""`gpudbscan text`: label documents by topic."""

import contextlib
import threading
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from tqdm import tqdm

import gpudbscan

from .. import pictures, targets, topic_table
from ..formats import writers
from ..formats.documents import Documents, read_documents, read_embeddings, read_lines
from ..formats.labelled import Labelled
from ..messages import counted, say


def run(args: Namespace) -> None:
    _check_options(args)
    axes = pictures.new_axes((10, 6)) if args.plot else None
    documents = read_documents(args) if args.file else Documents(None)
    embeddings = read_embeddings(args.embeddings) if args.embeddings else None
    if args.keep_columns and documents.table is None:
        raise ValueError("--keep-columns needs a FILE of text or a table")
    count = documents.height if embeddings is None else len(embeddings)
    truth = read_lines(args.truth, args.encoding) if args.truth else None
    if truth is not None and len(truth) != count:
        raise ValueError(f"--truth has {counted(len(truth), 'line')} for {count:,} documents")
    vocabulary = _read_vocabulary(documents, args) if args.terms else None

    model = gpudbscan.TextClusterer(
        "auto" if args.eps is None else args.eps,
        min_samples="auto" if args.min_samples is None else args.min_samples,
        n_clusters=args.n_clusters,
        noise=args.noise,
        encoder=args.encoder,
        backend=args.backend,
        random_state=args.seed,
    )
    with _elapsed_time():
        labels = model.fit(documents.X, embeddings=embeddings).labels_
    from_one = np.where(labels < 0, -1, labels + 1)
    if args.keep_columns and documents.table:
        writers.write_rows(Labelled(documents.table, from_one, axes=[], crs=None), args.output)
    else:
        writers.write_labels(from_one, args.output)
    _report(model, topic_table.topic_table(model.topics_, vocabulary), args)
    if truth is not None:
        from sklearn.metrics import normalized_mutual_info_score

        say(f"NMI: {normalized_mutual_info_score(truth, labels):.4f}")
    if axes is not None:
        from gpudbscan.plot import topics

        pictures.save_picture(topics(model, first_label=1, ax=axes), args.plot)


def _check_options(args: Namespace) -> None:
    if args.file is None and args.embeddings is None:
        raise ValueError("name a FILE of documents, or --embeddings")
    targets.check_format("-o", args.output, targets.TABLES)
    targets.check_format("--summary", args.summary, targets.TABLES)
    targets.check_format("--plot", args.plot, targets.PICTURES)
    inputs = args.file, args.truth, args.terms, args.embeddings
    targets.check_targets(inputs, [args.output, args.summary, args.plot])


def _read_vocabulary(documents: Documents, args: Namespace) -> list[str]:
    if not sparse.issparse(documents.X):
        raise ValueError("--terms names the ids of term counts, but these documents are not counts")
    terms, ids = read_lines(args.terms, args.encoding), documents.X.shape[1]
    if len(terms) < ids:
        raise ValueError(f"--terms has {len(terms):,} lines for ids up to {ids:,}")
    return terms


def _report(model: "gpudbscan.TextClusterer", topics: Any, args: Namespace) -> None:
    found, noise = counted(len(topics), "cluster"), np.count_nonzero(model.labels_ < 0)
    if (fitted := model.clusterer_) is not None:
        found += f", eps={fitted.eps_:.4g}, min_samples={fitted.min_samples_}"
    say(f"{found}, {noise:,} left as noise" if noise else found)
    topic_table.show(topics)
    if args.summary:
        topic_table.write(topics, args.summary)


@contextlib.contextmanager
def _elapsed_time() -> Iterator[None]:
    """Show a running clock on a terminal. A bar would need to know how long the fit will take."""
    done = threading.Event()
    # The cursor goes back to the start of the line, so that any notice overwrites the clock.
    with tqdm(bar_format="finding topics {elapsed}\r", delay=1, leave=False, disable=None) as bar:

        def tick() -> None:
            while not done.wait(0.5):
                bar.update()

        clock = threading.Thread(target=tick)
        clock.start()
        try:
            yield
        finally:
            done.set()
            clock.join()
