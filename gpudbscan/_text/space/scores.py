"""Scoring a clustering of documents without labels."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from ..matrices import Sample, membership, squared_lengths, unit_rows
from ..neighbours import renumbered
from .recipes import Recipe


class TopicScorer:
    """Scores clusterings of the centroids by the landmarks, as they were before smoothing.

    Smoothing makes any corpus look clustered, so its result cannot be the evidence. A good
    clustering has many topics (`entropy`), gives neighbours the same topic (`agreement`), and has
    documents that are much nearer to their own topic than to the next (`gap`).
    """

    def __init__(self, sample: Sample, graph: Any, recipe: Recipe, groups: np.ndarray) -> None:
        """Take the landmarks, the links between them, and the group of every document."""
        self.recipe, count, own = recipe, groups.max() + 1, groups[sample.rows]
        # A link to itself says nothing about a document, unless it has no other.
        graph = graph - sparse.diags_array(graph.diagonal() * (np.diff(graph.indptr) > 1))
        links = renumbered(graph, own, count)
        #: The share of all links that joins each two groups.
        self.links = ((links + links.T) / max(2 * links.sum(), 1)).tocoo()
        #: The sum of each group's landmarks, and their number.
        self.sums = membership(own, count, np.float32) @ sample.points
        self.sizes = np.bincount(own, minlength=count)

    def __call__(self, labels: np.ndarray) -> dict[str, float]:
        """Score labels that give every centroid a cluster."""
        count = labels.max() + 1
        pairs = labels[self.links.row] * count + labels[self.links.col]
        between = np.bincount(pairs, self.links.data, count * count).reshape(count, count)
        shares = between.sum(axis=1)
        entropy = float(entr(shares).sum())
        # The mutual information between the topics at the two ends of a link, over their entropy.
        agreement = 2 - entr(between[between > 0]).sum() / entropy if count > 1 and entropy else 0.0
        gap = self._gap(labels, count) if count > 1 else 0.0
        score = entropy * max(agreement, 0) ** self.recipe.agreement_power
        score *= max(gap, 0) ** self.recipe.gap_power
        return {"entropy": entropy, "agreement": float(agreement), "gap": gap, "score": score}

    def _gap(self, labels: np.ndarray, count: int) -> float:
        """The mean cosine of documents with their topic's centre, less that with the next one."""
        members = (labels == np.arange(count)[:, None]).astype(np.float32)
        totals, sizes = members @ self.sums, members @ self.sizes
        # Leave each document out of its own centre, or any few documents would make a tight topic.
        # A unit vector x has the cosine (x·total - 1) / |total - x| with the others; this sums it.
        squares = squared_lengths(totals)
        others = np.maximum(squares - 2 * squares / np.maximum(sizes, 1) + 1, 1e-6) ** 0.5
        inside = np.where(sizes > 1, (squares - sizes) / others, sizes).sum()
        cosines = self.sums @ unit_rows(totals).T
        # This takes a group's own topic out of the maximum, and keeps that from being negative.
        cosines[np.arange(len(labels)), labels] = 0
        return float((inside - cosines.max(axis=1).sum()) / sizes.sum())
