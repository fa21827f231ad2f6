"""Reading what users pass to `TextClusterer`: strings, term counts or embeddings."""

import functools
import os
import statistics
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy import sparse
from tqdm.auto import tqdm

from gpudbscan import _backends
from gpudbscan._api.reading import data_frames, inputs
from gpudbscan._backends import Array

from .matrices import finite_floats

#: Texts for one call of `encode`. Models cut these into batches of their own.
_TEXTS_PER_CALL = 256


class Encodes(Protocol):
    def encode(self, texts: list[str], /) -> object:
        """Return a matrix with a row for each text."""


EncoderLike: TypeAlias = str | os.PathLike[str] | Encodes
Encode: TypeAlias = Callable[[list[str]], object]
Documents: TypeAlias = list[str] | sparse.csr_array


def documents_or_counts(X: object) -> Documents:
    """Return a list of strings, which may have been a table's one column, or a CSR matrix."""
    if data_frames.is_frame(X):
        X = data_frames.texts(X) or X
    elif isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind in "OUT":
        X = X.tolist()
    if len(getattr(X, "shape", ())) > 1:
        return checked_counts(X)
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a collection of documents, not one {type(X).__name__}")
    documents = list(X.to_pylist() if hasattr(X, "to_pylist") else X)
    if not documents:
        raise ValueError("X holds no documents")
    if isinstance(documents[0], list | tuple | np.ndarray):
        cells = [row[0] for row in documents if np.shape(row) == (1,)]
        if len(cells) < len(documents) or not any(isinstance(cell, str) for cell in cells):
            return checked_counts(documents)
        documents = cells
    for row, document in enumerate(documents):
        if not isinstance(document, str):
            raise ValueError(f"documents must be strings, but row {row} of X is {document!r:.60}")
    return documents


def count_documents(documents: Documents) -> int:
    return len(documents) if isinstance(documents, list) else documents.shape[0]


def checked_counts(X: object) -> sparse.csr_array:
    counts = sparse.csr_array(finite_floats(X), dtype=np.float64)
    if (counts.data < 0).any():
        raise ValueError(
            "Negative values in data passed to TextClusterer: a matrix X holds term counts, and "
            "vectors of any sign go to `embeddings=`"
        )
    return counts


def _stacked(embeddings: Any) -> object:
    """Return a table's column with a vector in each cell as a matrix, and all else as it is."""
    if data_frames.is_frame(embeddings) and embeddings.shape[1] == 1:
        cells = list(data_frames.first_column(embeddings).to_numpy())
    elif hasattr(embeddings, "to_numpy") and len(getattr(embeddings, "shape", ())) < 2:
        cells = list(np.asarray(embeddings))
    else:
        return embeddings
    shapes = list(map(np.shape, cells))
    if not any(shapes):
        return embeddings
    usual = statistics.mode(filter(None, shapes))
    if odd := [row for row, shape in enumerate(shapes) if shape != usual]:
        raise ValueError(f"the vector in row {odd[0]} is missing, or of another length")
    return np.stack(cells)


def read_embeddings(embeddings: object) -> tuple[Array, np.ndarray]:
    """Return a dense matrix where it lives and in its dtype, and marks of its non-zero rows."""
    try:
        matrix = inputs.read_matrix(_stacked(embeddings), "round")[0]
    except ValueError as error:
        raise ValueError(f"embeddings must be a matrix of numbers: {error}") from error
    if inputs.is_sparse(matrix):
        raise ValueError("embeddings must be dense; pass sparse term counts as X")
    with _backends.device_of(matrix):
        low, high = (_backends.to_host(ends) for ends in (matrix.min(axis=1), matrix.max(axis=1)))
    if not (finite := np.isfinite(low) & np.isfinite(high)).all():
        raise ValueError(f"embeddings contain NaN or infinity, first in row {finite.argmin()}")
    return matrix, (low != 0) | (high != 0)


def encode_all(encode: Encode, texts: list[str], progress: bool | str) -> tuple[Array, np.ndarray]:
    """Return what `read_embeddings` does, for those of the texts. Copies are encoded once."""
    # Texts of like length need little padding. The longest go first, so that a model that has too
    # little memory for them fails at once.
    distinct = sorted(dict.fromkeys(texts), key=len, reverse=True)
    parts, hidden = [], None if progress == "auto" else not progress
    with tqdm(desc="encoding", total=len(distinct), unit=" texts", disable=hidden) as bar:
        for start in range(0, len(distinct), _TEXTS_PER_CALL):
            some = distinct[start : start + _TEXTS_PER_CALL]
            parts.append(read_embeddings(encode(some))[0])
            if len(parts[-1]) != len(some):
                raise ValueError(f"encoder gave {len(parts[-1])} rows for {len(some)} texts")
            bar.update(len(some))
    places = {text: place for place, text in enumerate(distinct)}
    with _backends.device_of(parts[0]):
        joined = _backends.namespace(parts[0]).concatenate(parts)
        matrix, usable = read_embeddings(joined[np.array([places[text] for text in texts])])
    # A model gives even a blank text a vector, in some arbitrary topic.
    return matrix, usable & [bool(text.strip()) for text in texts]


def load_encoder(name: str) -> Encode:
    """Return the `encode` of a model, which would show a bar for each call if logging is on."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            f'encoder={name!r} needs sentence-transformers: `pip install ".[embeddings]"`'
        ) from error
    return functools.partial(SentenceTransformer(name).encode, show_progress_bar=False)
