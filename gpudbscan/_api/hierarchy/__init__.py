"""The entry points that work on the spanning tree."""
