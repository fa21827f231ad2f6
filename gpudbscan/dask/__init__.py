"""Exact DBSCAN on Dask arrays, for data beyond one machine's memory."""

try:
    import dask  # noqa: F401
except ImportError as error:
    raise ImportError(
        'gpudbscan.dask needs Dask; install its extra, as in `pip install ".[dask]"`'
    ) from error

from ._driver import dbscan

__all__ = ["dbscan"]
