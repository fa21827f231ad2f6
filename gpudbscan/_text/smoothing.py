"""Averaging documents with their neighbours, until each topic is compact enough for one eps.

Only a sample of the documents, the *landmarks*, is averaged repeatedly, so no cost is quadratic.
Every document then takes the mean of its nearest landmarks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpudbscan._backends import Array, Backend, to_host

from .matrices import Sample, by_chunks, unit_rows
from .neighbours import as_graph, cell_centres, most_similar, neighbour_count, renumbered

#: Each step repeats this share of the one before, and so does the work of two or three.
_MOMENTUM = 0.5
#: A round has one step for this many neighbourhoods, each a landmark's count of neighbours.
_NEIGHBOURHOODS_PER_STEP = 20
#: Cosine distances below this are rounding errors in float32.
_ROUNDING = 1e-6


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
    powers: tuple[float, float]


#: Words and embeddings take the same steps. But documents that share words are often alike only in
#: their phrasing, so words get a coarser graph, and are scored by distances alone, not by links.
_WORDS = Recipe(
    landmarks=8000,
    neighbours=50,
    likeness=0,
    columns=100,
    rounds=2,
    steps=8,
    crossing=0.03,
    closeness=0,
    centroids=200,
    powers=(0, 1.75),
)
_EMBEDDINGS = Recipe(
    landmarks=20_000,
    neighbours=12,
    likeness=0.4,
    columns=32,
    rounds=4,
    steps=7,
    crossing=0.1,
    closeness=1,
    centroids=400,
    powers=(4, 0.25),
)
RECIPES = {"topics": _WORDS, "embeddings": _EMBEDDINGS}


@dataclass
class Smoother:
    """Gives a document the mean of the smoothed vectors of its nearest landmarks."""

    #: The landmarks before and after smoothing. All arrays are on the host.
    landmarks: np.ndarray
    smoothed: np.ndarray
    #: The centres of the cells in which neighbours are searched.
    centres: np.ndarray
    #: As in `Recipe`.
    neighbours: int
    closeness: int
    likeness: float

    def smooth(self, backend: Backend, points: Array) -> Array:
        """Return the smoothed vectors of new unit points."""
        move = backend.xp.asarray
        landmarks, centres, smoothed = move(self.landmarks), move(self.centres), move(self.smoothed)
        numbers, cosines = most_similar(backend, points, landmarks, centres, self.neighbours)
        _drop_unlike(cosines, self.likeness)
        return _from_landmarks(backend, smoothed, numbers, cosines, self.closeness)


def fit_smoother(
    backend: Backend, points: Array, recipe: Recipe, random: np.random.RandomState
) -> tuple[Smoother, Array, Sample, sparse.csr_array]:
    """Return a smoother of unit points, their smoothed vectors, the landmarks and their links."""
    # Copies of a document count once: they would be each other's only neighbours.
    first, copies = _shuffled_distinct(backend, points, random)
    distinct = points.take(backend.xp.asarray(first), axis=0)
    landmarks = distinct[: recipe.landmarks]
    size = len(landmarks)
    centres = cell_centres(backend, landmarks)
    count = neighbour_count(size, recipe.neighbours)
    numbers, cosines = most_similar(backend, distinct, landmarks, centres, count)
    # `likeness` protects topics of fewer than `count` documents. In a large corpus those would be
    # lost anyway, being smaller than one k-means group.
    likeness = recipe.likeness if size <= count * recipe.centroids else 0
    _drop_unlike(cosines, likeness)
    graph = as_graph(to_host(numbers[:size]), to_host(cosines[:size] > 0))
    graph = graph.maximum(sparse.eye_array(size, dtype=np.float32))  # No landmark lacks a link.
    smoothed = _diffuse(backend, unit_rows(landmarks[:, -recipe.columns :]), graph, recipe)
    vectors = _from_landmarks(backend, smoothed, numbers, cosines, recipe.closeness)
    landmarks, smoothed, centres = (to_host(a).copy() for a in (landmarks, smoothed, centres))
    smoother = Smoother(landmarks, smoothed, centres, count, recipe.closeness, likeness)
    vectors = vectors.take(backend.xp.asarray(copies), axis=0)
    # A link to itself says nothing about a document's topic, unless it has no other.
    graph -= sparse.diags_array(graph.diagonal() * (np.diff(graph.indptr) > 1))
    links = renumbered(graph, first[:size], len(points))
    return smoother, vectors, Sample(first[:size], landmarks), links


def _drop_unlike(cosines: Array, likeness: float) -> None:
    """Zero the cosines far below a row's second highest. Its highest may be with itself."""
    if likeness and cosines.shape[1] > 1:
        cosines *= cosines > likeness * cosines[:, 1:2]


def _shuffled_distinct(
    backend: Backend, points: Array, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return one row of each set of equal rows, in random order, and every row's place in that."""
    xp = backend.xp
    # Equal texts get vectors that differ by rounding, so they are rounded to a grid and hashed. The
    # hash is a sum of whole numbers, which is exact in any order and so the same on each backend.
    factors = xp.asarray(random.randint(2**30, size=points.shape[1]), np.float64)

    def hashed(rows: slice) -> Array:
        return xp.rint(1024 * points[rows]).astype(np.float64) @ factors

    hashes = by_chunks(backend, hashed, (len(points),), np.float64, 16 * points.shape[1])
    _, first, copies = np.unique(to_host(hashes), return_index=True, return_inverse=True)
    order = random.permutation(len(first))
    return first[order], np.argsort(order)[copies]


def _diffuse(backend: Backend, vectors: Array, graph: sparse.csr_array, recipe: Recipe) -> Array:
    """Replace each vector by the mean of its neighbours', repeatedly.

    That alone would blur neighbouring topics together. But the ends of a link inside a topic soon
    agree, and those of a link between topics do not. So after each round, the links whose ends
    are still farthest apart are weakened, as in Perona and Malik's anisotropic diffusion.
    """
    table, at_first = _both_ways(graph, 3 * recipe.neighbours // 2)
    linked, weights = backend.xp.asarray(table), backend.xp.asarray(at_first)
    # A small corpus gets few steps, since more would blur all of it to one point.
    neighbourhoods = len(vectors) / neighbour_count(len(vectors), recipe.neighbours)
    steps = min(recipe.steps, max(round(neighbourhoods / _NEIGHBOURHOODS_PER_STEP), 2))
    for rounds_done in range(recipe.rounds):
        if rounds_done:
            weights = _weakened(backend, vectors, linked, at_first, recipe.crossing)
        weights, before = (1 + _MOMENTUM) * weights / weights.sum(axis=1)[:, None], vectors
        for _ in range(steps):
            moved = _weighted_sums(backend, vectors, linked, weights)
            moved -= _MOMENTUM * before
            before, vectors = vectors, moved
        vectors = unit_rows(vectors)
    return vectors


def _both_ways(graph: sparse.csr_array, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a table of the rows that each row links to or from, and one of the links' weights.

    Mutual links weigh 2, and padding 0. A row with more than `most` links keeps a random part of
    them, since the rows are shuffled.
    """
    both = graph + graph.T
    both.sort_indices()
    lengths = np.diff(both.indptr)
    places = np.arange(min(lengths.max(), most))
    entries = np.minimum(both.indptr[:-1, None] + places, both.nnz - 1)
    return both.indices[entries], both.data[entries] * (places < lengths[:, None])


def _weakened(
    backend: Backend, vectors: Array, linked: Array, weights: np.ndarray, crossing: float
) -> Array:
    """Weaken each link by its length, so that the longest `crossing` share keep less than half."""

    def measure(rows: slice) -> Array:
        return 1 - (vectors.take(linked[rows], axis=0) @ vectors[rows][:, :, None])[:, :, 0]

    row_bytes = 4 * linked.shape[1] * vectors.shape[1]
    lengths = by_chunks(backend, measure, linked.shape, np.float32, row_bytes)
    sample = slice(2000)  # Enough for a quantile, since the rows are shuffled.
    some = to_host(lengths[sample])[weights[sample] > 0]
    long = max(float(np.quantile(some, 1 - crossing)), _ROUNDING)
    return backend.xp.asarray(weights) / (1 + (lengths / long) ** 2)


def _from_landmarks(
    backend: Backend, smoothed: Array, numbers: Array, cosines: Array, closeness: int
) -> Array:
    """Average the smoothed vectors of each row's neighbours, but none at a right angle or more."""
    weights = (cosines > 0) / backend.xp.maximum(1 - cosines, _ROUNDING) ** closeness
    return unit_rows(_weighted_sums(backend, smoothed, numbers, weights))


def _weighted_sums(backend: Backend, vectors: Array, numbers: Array, weights: Array) -> Array:
    """Return, for each row of `numbers`, the sum of those vectors times that row of `weights`."""

    def add_up(rows: slice) -> Array:
        return (weights[rows][:, None, :] @ vectors.take(numbers[rows], axis=0))[:, 0]

    shape = len(numbers), vectors.shape[1]
    return by_chunks(backend, add_up, shape, np.float32, 4 * numbers.shape[1] * shape[1])
