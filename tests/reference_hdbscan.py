"""Every way in which `HDBSCAN` chooses clusters, on the tree that `verify` builds by definition."""

import math
from types import SimpleNamespace

import numpy as np

from gpudbscan._verify.reference_hierarchy import Hierarchy, core_distances


def reference_hdbscan(
    D,
    min_cluster_size=5,
    min_samples=None,
    *,
    cluster_selection_method="eom",
    cluster_selection_epsilon=0.0,
    max_cluster_size=math.inf,
    allow_single_cluster=False,
    alpha=1.0,
    sample_weight=None,
):
    """Return what `HDBSCAN` should find for each row, and the level at which each two rows join."""
    weights = np.ones(len(D)) if sample_weight is None else np.asarray(sample_weight, float)
    cores = core_distances(D, min_samples or min_cluster_size, weights)
    tree = Hierarchy(D / alpha, cores, weights, min_cluster_size)
    root, left_at = tree.root, tree.left_at

    def choose(cluster):
        """Return the clusters that the method picks from a family, and their total stability."""
        picks = [choose(child) for child in cluster.children]
        below, worth = [c for some, _ in picks for c in some], sum(worth for _, worth in picks)
        size = math.fsum(weights[left_at <= root.death if cluster is root else cluster.rows])
        if cluster is root and not (
            allow_single_cluster and math.fsum(weights) >= min_cluster_size
        ):
            return below, worth
        if cluster_selection_method == "leaf":
            return (below if picks else [cluster]), 0.0
        if size <= max_cluster_size and cluster.stability * (1 + 1e-9) >= worth:
            return [cluster], cluster.stability
        return below, worth

    chosen = choose(root)[0]
    # A split at a radius below `cluster_selection_epsilon` is undone.
    for cluster in reversed(list(root.family())):
        inside = [c for c in chosen if any(c is member for member in cluster.family())]
        may_merge = cluster is not root or allow_single_cluster
        if inside and may_merge and cluster.children and cluster.death < cluster_selection_epsilon:
            chosen = [c for c in chosen if all(c is not other for other in inside)] + [cluster]

    if any(cluster is root for cluster in chosen):  # As the only cluster, it keeps few of its rows.
        held = (left_at <= (cluster_selection_epsilon or root.death)) & (left_at < math.inf)
        chosen = [root._replace(rows=np.flatnonzero(held))] if held.any() else []
    results = {name.rstrip("_"): values for name, values in tree.results(chosen).items()}
    return SimpleNamespace(levels=tree.levels, **results)
