"""The settings in which topics from words and topics from embeddings differ.

Both take the same steps. But documents that share words are often alike only in their phrasing,
so words get a coarser graph, and their clusterings are scored by distances alone, not by links.
"""

from typing import NamedTuple


class Recipe(NamedTuple):
    """How to smooth one kind of document vectors, and how to score their clusterings."""

    #: The most documents in the sample that is smoothed, and the most neighbours of each.
    landmarks: int
    neighbours: int
    #: A neighbour counts only if its cosine is over this share of the second highest. Otherwise a
    #: topic with fewer documents than each has neighbours would be averaged with other topics.
    likeness: float
    #: How many of the leading coordinates are smoothed and clustered.
    columns: int
    #: The rounds of smoothing, and the most steps in each.
    rounds: int
    steps: int
    #: This share of the links, the longest, is taken to join different topics and is weakened.
    crossing: float
    #: In a document's mean of its nearest landmarks, each weighs 1 / distance ** closeness.
    closeness: int
    #: The number of groups that k-means makes by default.
    centroids: int
    #: The powers of `agreement` and `gap` in the score of a clustering; see `Scorer.topic_scores`.
    agreement_power: float
    gap_power: float


WORDS = Recipe(
    landmarks=8000,
    neighbours=50,
    likeness=0,
    columns=100,
    rounds=2,
    steps=8,
    crossing=0.03,
    closeness=0,
    centroids=200,
    agreement_power=0,
    gap_power=1.75,
)
EMBEDDINGS = Recipe(
    landmarks=20_000,
    neighbours=12,
    likeness=0.4,
    columns=32,
    rounds=4,
    steps=7,
    crossing=0.1,
    closeness=1,
    centroids=400,
    agreement_power=4,
    gap_power=0.25,
)
