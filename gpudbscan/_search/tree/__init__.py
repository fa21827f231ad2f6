"""The cell and tile engines, which search dense rows through a tree of bounding boxes."""
