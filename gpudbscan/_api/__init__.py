"""The entry points, and the way from what users pass to a search and back."""
