"""The engines that look rows up in inverted lists: of sparse rows' columns, or of blocks."""

from .blocks import BlockIndex, pack_for_blocks
from .sparse import index_sparse

__all__ = ["BlockIndex", "index_sparse", "pack_for_blocks"]
