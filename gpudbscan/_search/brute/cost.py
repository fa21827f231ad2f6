"""What a search by the brute engine would cost, and whether that beats compiling another."""

from typing import Any

import numpy as np

from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr, Metric

from ..contract import Dataset
from .bounds import takes_products

#: A reference's number takes the place of the lowest bits of its bound while lists are sorted.
MOST_REFERENCES = 1 << 20
#: Where there are many sets, the lists of this many queries are made at once.
SET_BLOCK = 128
#: The peak bytes for each stored value.
_VALUE_BYTES = 32
#: About how many seconds a search takes: in any case, for each query, and for each pair.
_SET_UP_SECONDS, _QUERY_SECONDS, _PAIR_SECONDS = 1e-3, 4e-5, 6e-9
#: What each column adds to a pair, in a matrix product and otherwise.
_PRODUCT_SECONDS, _COLUMN_SECONDS = 4e-11, 1e-9


def _seconds(dataset: Dataset, queries: int, columns: float, by_products: bool) -> float:
    """Estimate the time of a search. `columns` is the mean number of values in a row."""
    pairs: Any = queries * dataset.X.shape[0]
    if dataset.sets is not None:
        sizes = dataset.sets.sizes(dataset.backend)
        pairs = np.square(sizes, dtype=np.float64).sum() + queries * SET_BLOCK
    pair_seconds = _PAIR_SECONDS + columns * (_PRODUCT_SECONDS if by_products else _COLUMN_SECONDS)
    return _SET_UP_SECONDS + queries * _QUERY_SECONDS + pairs * pair_seconds


def is_quickest(dataset: Dataset, eps: float, queries: int) -> bool:
    """Tell whether to search for so many queries with this engine, rather than wait for another.

    The backend decides, and takes a yes to mean that the time will be spent.
    """
    backend, metric, X, sets = dataset
    if backend.xp is not np or not isinstance(metric, Metric):
        return False
    count, is_sparse, preferred = X.shape[0], isinstance(X, Csr), backend.thresholds.engine
    if preferred == "brute" and count <= MOST_REFERENCES:
        return True
    values = X.values if is_sparse else X.points if metric.timed else X
    by_products = takes_products(metric) and not is_sparse
    fits = count <= MOST_REFERENCES and values.size * _VALUE_BYTES <= backend.budget
    seconds = INFINITY
    if fits and preferred is None:
        seconds = _seconds(dataset, queries, values.size / count, by_products)
    # These are what the other engines compile their kernels for.
    columns = "sparse" if is_sparse else min(X.shape[1], 5)
    kind = type(metric).__name__, metric.norm, by_products, values.dtype.char, columns
    return backend.postpones_compiling((*kind, eps < INFINITY, sets is None), seconds)
