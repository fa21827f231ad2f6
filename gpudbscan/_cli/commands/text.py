"""`gpudbscan text`: label documents by topic."""

import contextlib
import threading
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from sklearn.metrics import normalized_mutual_info_score
from tqdm import tqdm

from gpudbscan._text import TextClusterer

from .. import output
from ..formats.documents import read_documents, read_lines
from ..output import counted, say


def run(args: Namespace) -> None:
    output.check_targets([args.file, args.truth, args.terms], args.output)
    documents = read_documents(args)
    is_text = isinstance(documents, list)
    count = len(documents) if is_text else documents.shape[0]
    truth = read_lines(args.truth, args.encoding) if args.truth else None
    if truth is not None and len(truth) != count:
        raise ValueError(f"--truth has {counted(len(truth), 'line')} for {count:,} documents")
    terms = read_lines(args.terms, args.encoding) if args.terms else None
    if terms is not None and is_text:
        raise ValueError("--terms names the ids of term counts, but these documents are text")
    if terms is not None and len(terms) < documents.shape[1]:
        raise ValueError(f"--terms has {len(terms):,} lines for ids up to {documents.shape[1]:,}")

    model = TextClusterer(
        "auto" if args.eps is None else args.eps,
        min_samples="auto" if args.min_samples is None else args.min_samples,
        n_clusters=args.n_clusters,
        noise=args.noise,
        backend=args.backend,
        random_state=args.seed,
    )
    with _elapsed_time():
        labels = model.fit(documents).labels_
    output.write_labels(np.where(labels < 0, -1, labels + 1), args.output)

    sizes, found = np.bincount(labels + 1), counted(len(model.top_terms_), "cluster")
    if (fitted := model.clusterer_) is not None:
        found += f", eps={fitted.eps_:.4g}, min_samples={fitted.min_samples_}"
    say(found + f", {sizes[0]:,} left as noise" * bool(sizes[0]))
    say("cluster     size  top terms")
    for number, top in enumerate(model.top_terms_, 1):
        words = top if is_text else [terms[k] if terms else str(k + 1) for k in top]
        say(f"{number:>7} {sizes[number]:>8,}  {' '.join(words)}")
    if truth is not None:
        say(f"NMI: {normalized_mutual_info_score(truth, labels):.4f}")


@contextlib.contextmanager
def _elapsed_time() -> Iterator[None]:
    """Show a running clock on a terminal: the length of k-means and the SVD is not known ahead."""
    done = threading.Event()
    with tqdm(bar_format="clustering {elapsed}", delay=1, leave=False, disable=None) as bar:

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
