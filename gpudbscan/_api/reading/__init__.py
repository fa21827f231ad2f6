"""Turning what users pass, from arrays and frames to dates and degrees, into checked arrays."""
