"""Assigning new points to the clusters of a fit."""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._metrics import Csr
from gpudbscan._search import Dataset, prepare

from ..lowest_rows import number_by_lowest_row
from .borders import Cores, claim, select_cores
from .numbering import UNCLAIMED, labels_by_row, to_tags
from .reduce.duplicate_rows import drop_duplicates


class Classifier:
    """Gives new points the cluster of the cores near them, for any threads and CUDA streams."""

    def __init__(
        self, cores: Dataset, eps: float, labels: Array, border: str, numbering: str = "row"
    ) -> None:
        self.renamed, xp = None, cores.backend.xp
        if numbering == "size":
            # The border rules go by the order of the clusters' lowest rows, as in the fit.
            labels, old = number_by_lowest_row(cores.backend, labels, int(labels.max()) + 1)
            self.renamed = xp.concatenate([old, xp.full(1, -1, np.intp)])  # The last is for noise.
        prepared = prepare(cores, eps)
        # A tree of boxes settles a pile of copies at once, so only lists gain from this.
        distinct = None if prepared.coordinates else drop_duplicates(prepared, 1)
        self.index = prepared.build(distinct.rows if distinct else None)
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
        return labels if self.renamed is None else self.renamed.take(labels)
