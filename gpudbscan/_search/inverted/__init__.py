"""The engines that look rows up in inverted lists: of sparse rows' columns, or of blocks."""
