"""Assigning new points to the clusters of a fit."""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._metrics import Csr
from gpudbscan._search import Dataset, prepare

from .borders import Cores, claim, select_cores
from .numbering import UNCLAIMED, labels_by_row, to_tags
from .reduce import distinct_rows


class Classifier:
    """Gives new points the cluster of the cores near them, for any threads and CUDA streams."""

    def __init__(self, cores: Dataset, eps: float, labels: Array, border: str) -> None:
        prepared = prepare(cores, eps)
        self.index = prepared.build(distinct_rows(prepared))
        self.eps, self.border = eps, border
        self.tags = to_tags(labels.take(self.index.order.rows).astype(np.int32), border)
        self.cores: Cores | None = None
        self.index.backend.finish()

    def classify(self, X: Array | Csr) -> Array:
        search = self.index.search(self.eps, X)
        queries = search.queries
        cores = self.cores or select_cores(search, search.references.present, self.tags)
        claims = search.backend.xp.full(queries.size, UNCLAIMED, np.int32)
        claim(search, queries.present, cores, claims, self.border)
        labels, _ = labels_by_row(search, claims, queries.present, self.border, queries.count)
        search.backend.finish()
        self.cores = cores
        return labels
