"""Two-stage clustering: k-means makes small groups, and DBSCAN clusters their centroids."""

from gpudbscan._api.saving import format_1

from .centroid import CentroidDBSCAN
from .clusterer import TextClusterer

__all__ = ["CentroidDBSCAN", "TextClusterer"]

format_1.provide(format_1.TEXT_NAMES)
