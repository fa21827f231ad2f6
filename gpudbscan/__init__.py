"""Fast, exact DBSCAN on NumPy or CuPy: a drop-in for scikit-learn's.

To cluster:
    DBSCAN, dbscan         one set of points at one radius
    dbscan_batch           many independent sets
    dbscan_sweep           many radii
    HDBSCAN                no radius, for clusters of uneven density
    TextClusterer          the topics of documents or embeddings
    CentroidDBSCAN         k-means first, then DBSCAN on the centroids
    gpudbscan.dask.dbscan  data beyond one machine
To choose a radius:
    suggest_eps, k_distances, spanning_tree, dbcv
To use the labels:
    summarize, match_labels, gpudbscan.plot
To check them:
    reference_dbscan, verify
"""

from typing import TYPE_CHECKING, Any

from ._api.batch import dbscan_batch
from ._api.choosing_eps.k_distances import k_distances
from ._api.choosing_eps.suggest import suggest_eps
from ._api.fit import dbscan
from ._api.hierarchy.dbcv import dbcv
from ._api.hierarchy.spanning_tree import spanning_tree
from ._api.matching import match_labels
from ._api.summary import Summary, summarize
from ._api.sweep import dbscan_sweep
from ._backends import sources as _sources  # noqa: F401  It reads the kernels' files at import.
from ._backends.forks import imported as _imported

if TYPE_CHECKING:
    from ._api.estimator import DBSCAN
    from ._api.hierarchy.hdbscan import HDBSCAN
    from ._text import CentroidDBSCAN, TextClusterer
    from ._verify import verify
    from ._verify.reference import reference_dbscan

__version__ = "0.2.0"
__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "CentroidDBSCAN",
    "Summary",
    "TextClusterer",
    "dbcv",
    "dbscan",
    "dbscan_batch",
    "dbscan_sweep",
    "k_distances",
    "match_labels",
    "reference_dbscan",
    "spanning_tree",
    "suggest_eps",
    "summarize",
    "verify",
]

#: These are imported at first use: scikit-learn alone takes longer than a small command.
_LAZY: dict[str, str] = {
    "CentroidDBSCAN": "._text",
    "TextClusterer": "._text",
    "DBSCAN": "._api.estimator",
    "HDBSCAN": "._api.hierarchy.hdbscan",
    "reference_dbscan": "._verify.reference",
    "verify": "._verify",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        globals()[name] = getattr(_imported(_LAZY[name]), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
