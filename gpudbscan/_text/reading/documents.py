"""Reading the argument X: documents as strings, or a matrix of their term counts."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from gpudbscan._api.reading import data_frames, inputs

from ..matrices import on_host

Documents: TypeAlias = list[str] | sparse.csr_array


def documents_or_counts(X: object) -> Documents:
    """Return a list of strings, or a checked CSR matrix."""
    if len(getattr(X, "shape", ())) > 1:
        if (texts := _one_column_of_text(X)) is None:
            return checked_counts(X)
        X = texts
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a collection of documents, not one {type(X).__name__}")
    documents = list(X.to_pylist() if hasattr(X, "to_pylist") else X)
    if not documents:
        raise ValueError("X holds no documents")
    if isinstance(documents[0], list | tuple | np.ndarray):
        rows = documents
        if not all(np.shape(row) == (1,) and isinstance(row[0], str) for row in rows):
            return checked_counts(rows)
        documents = [row[0] for row in rows]
    for row, document in enumerate(documents):
        if not isinstance(document, str):
            raise ValueError(f"documents must be strings, but row {row} of X is {document!r:.60}")
    return documents


def count_documents(documents: Documents) -> int:
    return len(documents) if isinstance(documents, list) else documents.shape[0]


def _one_column_of_text(X: object) -> list[str] | None:
    if data_frames.is_frame(X):
        return data_frames.texts(X)
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind in "OUT":
        cells = X.ravel().tolist()
        return cells if any(isinstance(cell, str) for cell in cells) else None
    return None


def checked_counts(X: object) -> sparse.csr_array:
    X = check_array(
        on_host(X),
        accept_sparse="csr",
        dtype=np.float64,
        input_name="X",
        estimator="TextClusterer",
    )
    counts = inputs.as_matrix(sparse.csr_array(X))
    if (inputs.stored_values(counts) < 0).any():
        raise ValueError(
            "Negative values in data passed to TextClusterer: a matrix X holds term counts, and "
            "vectors of any sign go to `embeddings=`"
        )
    return counts
