"""Where the pickles of version 0.1.0 look for `DBSCAN`, before any other private name."""

from ._api.estimator import DBSCAN
from ._api.saving import format_1

__all__ = ["DBSCAN"]

format_1.provide(format_1.CORE_NAMES)
