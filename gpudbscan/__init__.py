"""Fast, exact DBSCAN on NumPy or CuPy: a drop-in for scikit-learn's."""

from typing import TYPE_CHECKING, Any

from ._api.batch import dbscan_batch
from ._api.choosing_eps.k_distances import k_distances
from ._api.choosing_eps.suggest import suggest_eps
from ._api.hierarchy.dbcv import dbcv
from ._api.hierarchy.spanning_tree import spanning_tree
from ._api.matching import match_labels
from ._api.summary import summarize
from ._api.sweep import dbscan_sweep
from ._backends import sources  # noqa: F401  It notes the source files as they are at import.
from ._backends.forks import imported as _imported

if TYPE_CHECKING:
    from ._api.estimator import DBSCAN, dbscan
    from ._api.hierarchy.hdbscan import HDBSCAN
    from ._text import CentroidDBSCAN, TextClusterer
    from ._verify import verify
    from ._verify.reference import reference_dbscan

__version__ = "0.1.0"
__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "CentroidDBSCAN",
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
    "dbscan": "._api.estimator",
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
