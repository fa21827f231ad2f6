"""Scoring a clustering of the centroids without labels."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import entr
from sklearn.utils.extmath import safe_sparse_dot

from .matrices import Sample, membership, squared_lengths, unit_rows
from .neighbours import renumbered

#: Modularity's usual resolution of 1 splits a large cluster even if it is well knit.
_RESOLUTION = 2 / 3


class Scorer:
    """Scores clusterings of the centroids, at a cost that does not depend on the rows."""

    def __init__(
        self,
        groups: np.ndarray,
        sample: Sample,
        graph: sparse.csr_array,
        distances: np.ndarray,
        angular: bool,
    ) -> None:
        """Take each row's group, some rows, links between rows, and the centroids' distances."""
        self.angular, count = angular, len(distances)
        self.distances, self.sizes = distances, np.bincount(groups).astype(np.float64)
        #: The share of the rows' neighbour links that lead from each group to each other.
        self.links = (renumbered(graph, groups, count) / max(graph.sum(), 1)).tocoo()
        # Sparse input, since the dense form takes distances below 1e-8 for missing edges.
        self.tree = minimum_spanning_tree(sparse.csr_array(distances)).tocoo()
        #: The usual step between centroids. No cluster's inner step is taken to be shorter.
        self.spacing = np.median(self.tree.data) if self.tree.nnz else 0.0
        sampled = membership(groups[sample.rows], count)
        #: Of the sample: the count and the sum of the rows in each group, the dot products between
        #: those sums, and the sum of all squared lengths.
        self.sampled, self.sums = sampled.sum(axis=1), sampled @ sample.points
        self.products = safe_sparse_dot(self.sums, self.sums.T, dense_output=True)
        self.squares = squared_lengths(sample.points).sum(dtype=np.float64)

    def scores(self, labels: np.ndarray, without_noise: np.ndarray) -> dict[str, float]:
        """Score the centroids' labels. `without_noise` has their noise in the nearest cluster."""
        members = membership(without_noise, without_noise.max() + 1)
        links = self._links_between(without_noise)
        # The share of links that stay inside a cluster, less the share expected by chance.
        modularity = float(links.trace() - _RESOLUTION * links.sum(axis=1) @ links.sum(axis=0))
        silhouette, separation = self._silhouette(without_noise, members), self._separation(labels)
        if self.angular:  # Topics are round and overlap, so there are few gaps to find.
            contrast = max(silhouette, separation, 0.0) ** 0.5
        else:  # The slices of a long cluster have a silhouette of about 1/2, so a gap counts more.
            contrast = max(silhouette / 4, separation, 0.0)
        return {
            "modularity": modularity,
            "silhouette": silhouette,
            "separation": separation,
            "calinski_harabasz": self._calinski_harabasz(without_noise, members),
            # Either factor fails alone: modularity would cut up a large cluster, and contrast
            # would split off one outlier.
            "score": max(modularity, 0.0) * contrast,
        }

    def topic_scores(self, labels: np.ndarray, powers: tuple[float, float]) -> dict[str, float]:
        """Score labels without noise as topics, given the powers of `agreement` and `gap`.

        A good clustering has many topics (`entropy`), gives neighbours the same topic
        (`agreement`), and has documents much nearer to their own topic than to the next (`gap`).
        """
        between = self._links_between(labels)
        between = (between + between.T) / 2
        entropy, agreement, gap = float(entr(between.sum(axis=1)).sum()), 0.0, 0.0
        if labels.max() > 0:
            # The mutual information of the topics at the two ends of a link, over their entropy.
            agreement = float(2 - entr(between[between > 0]).sum() / entropy) if entropy else 0.0
            gap = self._gap(labels)
        score = entropy * max(agreement, 0) ** powers[0] * max(gap, 0) ** powers[1]
        return {"entropy": entropy, "agreement": agreement, "gap": gap, "score": score}

    def _links_between(self, labels: np.ndarray) -> np.ndarray:
        """The share of the links that lead from each cluster to each other."""
        count = labels.max() + 1
        pairs = labels[self.links.row] * count + labels[self.links.col]
        return np.bincount(pairs, self.links.data, count * count).reshape(count, count)

    def _gap(self, labels: np.ndarray) -> float:
        """The mean cosine of unit rows with their cluster's centre, less that with the next one."""
        members = membership(labels, labels.max() + 1)
        totals, sizes = members @ self.sums, members @ self.sampled
        # Leave each row out of its own centre, or any few rows would make a tight cluster.
        # A unit vector x has the cosine (x·total - 1) / |total - x| with the others; this sums it.
        squares = squared_lengths(totals)
        others = np.maximum(squares - 2 * squares / np.maximum(sizes, 1) + 1, 1e-6) ** 0.5
        inside = np.where(sizes > 1, (squares - sizes) / others, sizes).sum()
        cosines = self.sums @ unit_rows(totals).T
        # This takes a group's own cluster out of the maximum, and keeps that from being negative.
        cosines[np.arange(len(labels)), labels] = 0
        return float((inside - cosines.max(axis=1).sum()) / sizes.sum())

    def _silhouette(self, labels: np.ndarray, members: sparse.csr_array) -> float:
        """The rows' mean silhouette, with each row standing at its centroid."""
        if members.shape[0] < 2:
            return 0.0
        totals, sizes = members @ (self.sizes[:, None] * self.distances), members @ self.sizes
        means, others = totals / sizes[:, None], sizes[labels] - 1
        means[labels, np.arange(len(labels))] = np.inf
        inside, outside = _own(totals, labels) / np.maximum(others, 1), means.min(axis=0)
        return self._mean_contrast(np.where(others > 0, inside, outside), outside)

    def _separation(self, labels: np.ndarray) -> float:
        """Like the silhouette, but for any shape: a cluster's longest step against its gap."""
        if labels.max() < 1:
            return 0.0
        # The last slot is for noise, which scores 0.
        step, gap = np.full(labels.max() + 2, self.spacing), np.full(labels.max() + 2, np.inf)
        ends, lengths = labels[np.array(self.tree.coords)], self.tree.data
        np.maximum.at(step, np.where(ends[0] == ends[1], ends[0], -1), lengths)
        foreign = (labels[:, None] != labels) & (labels >= 0)
        np.minimum.at(gap, labels, np.where(foreign, self.distances, np.inf).min(axis=1))
        step[-1] = gap[-1] = 0
        return self._mean_contrast(step[labels], gap[labels])

    def _mean_contrast(self, inside: np.ndarray, outside: np.ndarray) -> float:
        """The rows' mean of the silhouette's formula, from two distances for each centroid."""
        larger = np.maximum(inside, outside)
        contrast = (outside - inside) / np.where(larger > 0, larger, 1)
        return float(self.sizes @ contrast / self.sizes.sum())

    def _calinski_harabasz(self, labels: np.ndarray, members: sparse.csr_array) -> float:
        sizes = members @ self.sampled
        rows, clusters = sizes.sum(), np.count_nonzero(sizes)
        if not 1 < clusters < rows:
            return np.nan
        explained = (_own(members @ self.products, labels) / np.maximum(sizes, 1)[labels]).sum()
        between, within = explained - self.products.sum() / rows, self.squares - explained
        if within <= 0:
            return np.inf
        return float(between * (rows - clusters) / (within * (clusters - 1)))


def _own(by_cluster: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each centroid's entry for its own cluster."""
    return by_cluster[labels, np.arange(len(labels))]
