"""Lower bounds on the distances of all pairs of sparse rows, from one sparse product.

The mismatch of two rows is their sizes less twice what they share. With squared differences, they
share the products of their terms. With absolute ones, they share at most the lesser term in each
column, which is no more than the product of the terms' roots.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpudbscan._backends import Array, Backend
from gpudbscan._metrics import Csr
from gpudbscan._metrics.contract import ROUNDOFF, Metric, Reach, SparseForm

from .bounds import TINY, Bounds


class SparseSide(NamedTuple):
    """The queries or the references."""

    form: SparseForm
    #: The rows, with the terms or their roots for values.
    factors: Csr
    sizes: np.ndarray


def _read_terms(row: int, terms: Any, out: Array) -> None:
    for entry in range(terms.rows.starts[row], terms.rows.starts[row + 1]):
        out[entry] = terms.term(row, entry)


def sparse_side(backend: Backend, metric: Metric, X: Csr, eps: float) -> SparseSide:
    """Prepare some sparse rows for `SparseBounds`."""
    form, terms = metric.sparse_form(backend, X, eps), np.zeros(len(X.values))
    backend.launch(_read_terms, X.shape[0], form.terms, terms, grain=X.grain)
    factors, lengths = terms if form.squares else np.sqrt(np.abs(terms)), np.diff(X.starts)
    row_of_entry = np.repeat(np.arange(len(lengths)), lengths)
    sizes = np.maximum(np.bincount(row_of_entry, factors**2, len(lengths)), form.least_size)
    return SparseSide(form, X._replace(values=factors), sizes)


class SparseBounds(Bounds):
    """Bounds the mismatch, or its root if it is a square, or else the Jaccard distance itself."""

    def __init__(self, metric: Metric, queries: SparseSide, references: SparseSide) -> None:
        self.formula = metric.sparse_formula(queries.form.stored, references.form.stored)
        self.tolerance, self.sizes = references.form.tolerance, (queries.sizes, references.sizes)
        gain = 1.0 if self.tolerance.of_union else self.tolerance.gain
        self.reach = Reach(gain, rounding=0.0, rooted=False)
        self.doubts = np.zeros(len(queries.sizes)), np.zeros(len(references.sizes))
        left, right = queries.factors, references.factors
        # There may be billions of columns, so those in use are numbered anew.
        used, columns = np.unique(np.r_[left.columns, right.columns], return_inverse=True)
        width, cut = len(used) + 1, len(left.columns)
        self.queries = sparse.csr_array(
            (left.values, columns[:cut], left.starts), (left.shape[0], width)
        )
        self.by_column = sparse.csr_array(
            (right.values, columns[cut:], right.starts), (right.shape[0], width)
        ).T.tocsr()
        self.rounding = 16 * (width + 8) * ROUNDOFF

    def lower(self, queries: slice, references: slice) -> np.ndarray:
        shared = (self.queries[queries] @ self.by_column).toarray()[:, references]
        sizes = self.sizes[0][queries, None] + self.sizes[1][references]
        mismatch = np.maximum(sizes * (1 - self.rounding) - 2 * shared - TINY**2, 0.0)
        if self.tolerance.of_union:
            return 2 * mismatch / np.maximum(sizes + mismatch, 1.0)
        return np.sqrt(mismatch) if self.tolerance.squared else mismatch
