"""What `HDBSCAN` keeps of a fit, to choose clusters again, describe them and place new points."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpudbscan._algorithm.hierarchy import SpanningTree
from gpudbscan._algorithm.hierarchy.all_pairs import sums_within
from gpudbscan._algorithm.hierarchy.attach import FittedRows, HierarchyClassifier
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram
from gpudbscan._algorithm.hierarchy.selection import (
    Branches,
    Choice,
    FlatClustering,
    choose_clusters,
)
from gpudbscan._backends import Array, Matrix, backend_of, copy_of, device_of

from ..predict import Predictor, ReferenceIndex
from ..reading import inputs, transfer
from ..reading.finite_rows import FiniteRows
from ..reading.labels import rows_by_cluster
from ..request import Request
from ..settings import METRIC_OPTIONS, Settings
from ..summary import summarize
from .choosing import choose, chosen_min_samples, needs_search, sample_size
from .spanning_tree import tree_of, weights_of


@dataclass
class FittedTree:
    """The spanning tree of the finite rows, where the input lives. Models may share one."""

    tree: SpanningTree
    min_samples: int
    alpha: float
    #: The finite rows, unless X held distances, and their weights, if they have any.
    points: Matrix | None
    weights: Array | None
    finite: FiniteRows
    #: The type of a matrix of distances, to which radii are rounded.
    distance_dtype: np.dtype | None
    #: That matrix. It is too large to copy or save, so this is the caller's own.
    distances: Matrix | None = None
    #: The dendrogram's arrays, the linkage matrix and condensed trees, once they have been needed.
    cache: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def grow(
        cls,
        request: Request,
        min_samples: int | None,
        alpha: float,
        sample_weight: Array | None,
        finite: FiniteRows,
        choice: Choice,
    ) -> tuple["FittedTree", FlatClustering]:
        """Build the tree, and choose clusters while it is still on the request's backend.

        This is work for `Request.run`. The request and the weights hold only the `finite` rows.
        Without `min_samples`, it is chosen.
        """
        weights, size = weights_of(request, sample_weight), None
        if min_samples is None:
            size = sample_size(request, weights)
            min_samples = chosen_min_samples(request, size, choice)
        tree = tree_of(request, min_samples, weights, alpha)
        if float(tree.core_distances.min()) == math.inf:
            raise ValueError(
                f"There exists points with fewer than min_samples={min_samples} neighbors, and "
                "none with enough: a row counts itself and its stored, finite distances"
            )
        request.backend.stage("clusters")
        dendrogram = Dendrogram.of(tree, weights, request.backend)
        flat = choose(request, dendrogram, weights, min_samples, choice, size)
        fitted = cls(
            tree=SpanningTree(*map(request.deliver, tree)),
            min_samples=min_samples,
            alpha=alpha,
            points=None if request.precomputed else copy_of(request.X),
            weights=None if weights is None else request.deliver(weights).copy(),
            finite=finite,
            distance_dtype=request.X.dtype if request.precomputed else None,
            distances=request.X if request.precomputed else None,
        )
        return fitted, flat

    def choose_again(self, choice: Choice, settings: Settings) -> FlatClustering:
        """Choose other clusters. The settings are those of the fit."""
        dendrogram = self.dendrogram(settings.n_jobs)
        if not needs_search(choice):
            return choose_clusters(dendrogram, choice)
        rows = self.distances if settings.precomputed else self.points
        if rows is None:
            raise ValueError(
                'A saved model does not hold its precomputed distances, which "auto", n_clusters '
                'and noise="nearest" need; fit again'
            )
        request = Request(rows, settings)

        def work() -> FlatClustering:
            arrays = (transfer.moved(request.backend, each, each.dtype) for each in dendrogram[1:])
            moved, weights = Dendrogram(request.backend, *arrays), weights_of(request, self.weights)
            return choose(request, moved, weights, self.min_samples, choice)

        return request.run(work)

    def export(self) -> dict[str, Any]:
        """Return the fields as plain data, for a saved model."""
        plain = {name: v for name, v in vars(self).items() if name not in ("distances", "cache")}
        return plain | {"tree": tuple(self.tree), "finite": tuple(self.finite)}

    @classmethod
    def restore(cls, plain: dict[str, Any]) -> "FittedTree":
        tree, finite = SpanningTree(*plain["tree"]), FiniteRows(*plain["finite"])
        return replace(cls(**plain), tree=tree, finite=finite)

    def dendrogram(self, n_jobs: int | None) -> Dendrogram:
        """Return the dendrogram of the finite rows, whose masses are their weights."""
        backend = backend_of(self.tree.core_distances, n_jobs)
        if "dendrogram" not in self.cache:
            self.cache["dendrogram"] = Dendrogram.of(self.tree, self.weights, backend)[1:]
        return Dendrogram(backend, *self.cache["dendrogram"])

    def branches(self, least: float, n_jobs: int | None) -> Branches:
        """Return the condensed tree of the finite rows, for one `min_cluster_size`."""
        if (name := f"branches of {least}") not in self.cache:
            with device_of(self.tree.weights):
                self.cache[name] = Branches(self.dendrogram(n_jobs), least)
        return self.cache[name]

    def linkage(self, n_jobs: int | None) -> Array:
        """Return the linkage matrix of all rows, which counts them whatever they weigh."""
        if "linkage" not in self.cache:
            tree = self.finite.spread_tree(self.tree)
            dendrogram = Dendrogram.of(tree, None, backend_of(tree.core_distances, n_jobs))
            self.cache["linkage"] = dendrogram.linkage()
        return self.cache["linkage"]


@dataclass
class HierarchyPredictor(Predictor):
    """Reads and batches new points as for `DBSCAN`, but looks them up among all finite rows."""

    #: The fields of a `FittedRows`, as a plain tuple.
    fitted: tuple[Any, ...] = ()

    @property
    def radii(self) -> Array:
        """For each label, the radius below which its cluster holds rows."""
        return FittedRows(*self.fitted).radii

    def for_clusters(self, tree: FittedTree, flat: FlatClustering) -> "HierarchyPredictor":
        """Return a predictor for one choice of clusters."""
        fitted = tree.min_samples, tree.alpha, tree.weights, tree.tree.core_distances, flat.radii
        return replace(self, labels=copy_of(flat.labels), fitted=fitted, indexes={})

    def _index(self, request: Request) -> ReferenceIndex:
        move = functools.partial(transfer.moved, request.backend)
        fitted = FittedRows(*self.fitted)
        moved = fitted._replace(
            weights=None if fitted.weights is None else move(fitted.weights, np.float64),
            core_distances=move(fitted.core_distances, np.float64),
            radii=move(fitted.radii, np.float64),
        )
        classifier = HierarchyClassifier(request.dataset(), moved, move(self.labels, np.intp))
        return ReferenceIndex(request, classifier)


def find_centres(kind: str, request: Request, labels: np.ndarray, strengths: np.ndarray) -> Array:
    """Return each cluster's "centroid" or "medoid" as dense rows, with the strengths as weights."""
    if labels.max() < 0:
        return request.deliver(np.empty((0, request.X.shape[1])))
    found: Matrix
    if kind == "centroid":
        options = request.settings.pick((*METRIC_OPTIONS, "n_jobs", "memory_limit"))
        found = summarize(request.X, labels, sample_weight=strengths, **options).center
    else:
        clusters = rows_by_cluster(labels)
        sums = request.run(lambda: sums_within(request.dataset(), clusters, strengths))
        best = [rows[own.argmin()] for rows, own in zip(clusters, sums, strict=True)]
        found = request.rows(request.deliver(np.array(best)))
    return (found.toarray() if inputs.is_sparse(found) else found).astype(np.float64)
