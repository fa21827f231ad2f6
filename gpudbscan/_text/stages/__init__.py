"""The parts of `CentroidDBSCAN`: making the groups, and choosing how to cluster their centroids."""
