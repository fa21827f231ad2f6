"""Fast, exact DBSCAN on NumPy or CuPy: a drop-in for scikit-learn's.

To cluster:
    DBSCAN, dbscan         one set of points at one radius
    dbscan_batch           many independent sets
    dbscan_sweep           many radii
    HDBSCAN                no radius, for clusters of uneven density
    TextClusterer          the topics of documents or embeddings
    CentroidDBSCAN         k-means first, then DBSCAN on the centroids
    gpudbscan.dask.dbscan  data beyond one machine
To drop near-duplicates, or thin a point cloud:
    deduplicate
To choose a radius:
    suggest_eps, k_distances, spanning_tree, dbcv
To use the labels:
    summarize, match_labels, gpudbscan.plot
To check them:
    reference_dbscan, verify
To port a program from the hdbscan package or cuML:
    gpudbscan.hdbscan
To annotate your own code:
    gpudbscan.typing
"""

import importlib.util as _importlib
import re as _re
from typing import TYPE_CHECKING

from ._backends import sources as _sources  # noqa: F401  It reads the kernels' files at import.
from ._backends.forks import imported as _imported

__version__ = "0.3.0"

# Editors and type checkers follow these imports. Python instead imports each name at its first use,
# so that a fit waits for no more code than it runs.
if TYPE_CHECKING:
    from . import dask as dask
    from . import hdbscan as hdbscan
    from . import plot as plot
    from . import typing as typing
    from ._api.batch import dbscan_batch as dbscan_batch
    from ._api.choosing_eps import k_distances as k_distances
    from ._api.choosing_eps import suggest_eps as suggest_eps
    from ._api.deduplicate import deduplicate as deduplicate
    from ._api.estimator import DBSCAN as DBSCAN
    from ._api.fit import dbscan as dbscan
    from ._api.fit import dbscan_sweep as dbscan_sweep
    from ._api.hierarchy.dbcv import dbcv as dbcv
    from ._api.hierarchy.hdbscan import HDBSCAN as HDBSCAN
    from ._api.hierarchy.spanning_tree import spanning_tree as spanning_tree
    from ._api.matching import match_labels as match_labels
    from ._api.reading.data_frames import NotNumbersError as NotNumbersError
    from ._api.settings import InvalidParameterError as InvalidParameterError
    from ._api.summary import Summary as Summary
    from ._api.summary import summarize as summarize
    from ._text import CentroidDBSCAN as CentroidDBSCAN
    from ._text import TextClusterer as TextClusterer
    from ._verify import verify as verify
    from ._verify.reference import reference_dbscan as reference_dbscan
    from ._verify.report import Report as Report
else:
    _source = __loader__.get_data(__file__).decode()
    #: The module of each public name, as the imports above give it.
    _HOMES = {
        name: home for home, name in _re.findall(r"\n    from (\._\S+) import (\w+)", _source)
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(_imported(_HOMES[name]), name)
            return globals()[name]
        if name.isalpha() and _importlib.find_spec(f"{__name__}.{name}"):  # Such as `plot`.
            return _imported(f".{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
