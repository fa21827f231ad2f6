"""Two-stage clustering: k-means makes small groups, and DBSCAN clusters their centroids."""

from .centroid import CentroidDBSCAN
from .clusterer import TextClusterer

__all__ = ["CentroidDBSCAN", "TextClusterer"]
