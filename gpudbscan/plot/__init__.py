"""Pictures of clusters, topics and the choice of eps. They need the `plot` extra, Matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError('gpudbscan.plot needs Matplotlib: `pip install ".[plot]"`') from error

from ._choosing_eps import k_distance, sweep
from ._clusters import clusters
from ._hierarchy import hierarchy
from ._topics import topics

__all__ = ["clusters", "hierarchy", "k_distance", "sweep", "topics"]
