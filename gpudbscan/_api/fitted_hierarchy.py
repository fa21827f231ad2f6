"""What `HDBSCAN` keeps of a fit, to choose clusters again and to label new points."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpudbscan._algorithm.hierarchy import SpanningTree
from gpudbscan._algorithm.hierarchy.attach import Fitted, HierarchyClassifier
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram, backend_of
from gpudbscan._backends import Array

from . import inputs
from .finite_rows import FiniteRows
from .predict import Predictor
from .request import Request


@dataclass
class FittedTree:
    """The spanning tree of the finite rows, where the input lives. Models may share one."""

    tree: SpanningTree
    min_samples: int
    alpha: float
    #: The finite rows, unless X held distances, and their weights, if they have any.
    points: Any
    weights: Array
    finite: FiniteRows
    #: The type of a matrix of distances, to which radii are rounded.
    distance_dtype: np.dtype | None
    #: The arrays of the dendrogram and of the linkage matrix, once they have been needed.
    cache: dict[str, Any] = field(default_factory=dict)

    def export(self) -> dict[str, Any]:
        plain = {name: v for name, v in vars(self).items() if name != "cache"}
        return plain | {"tree": tuple(self.tree), "finite": tuple(self.finite)}

    @classmethod
    def restore(cls, plain: dict[str, Any]) -> "FittedTree":
        plain = plain | {
            "tree": SpanningTree(*plain["tree"]),
            "finite": FiniteRows(*plain["finite"]),
        }
        return cls(**plain)

    def dendrogram(self, n_jobs: int | None) -> Dendrogram:
        backend = backend_of(self.tree.cores, n_jobs)
        if "dendrogram" not in self.cache:
            self.cache["dendrogram"] = Dendrogram.of(self.tree, self.weights, backend)[1:]
        return Dendrogram(backend, *self.cache["dendrogram"])

    def linkage(self, n_jobs: int | None) -> Array:
        """Return the linkage matrix of all rows, which counts them whatever they weigh."""
        if "linkage" not in self.cache:
            tree = self.finite.spread_tree(self.tree)
            dendrogram = Dendrogram.of(tree, None, backend_of(tree.cores, n_jobs))
            self.cache["linkage"] = dendrogram.linkage()
        return self.cache["linkage"]


@dataclass
class HierarchyPredictor(Predictor):
    """Reads and batches new points as for `DBSCAN`, but looks them up among all finite rows."""

    #: Its labels are left out, as `predict` is given them.
    fitted: Any = None

    def export(self) -> dict[str, Any]:
        return super().export() | {"fitted": tuple(self.fitted)}

    def _index(self, request: Request, labels: Array) -> Any:
        def work() -> HierarchyClassifier:
            move = functools.partial(inputs.moved, request.backend)
            fitted = Fitted(*self.fitted)
            moved = fitted._replace(
                weights=None if fitted.weights is None else move(fitted.weights, np.float64),
                cores=move(fitted.cores, np.float64),
                labels=move(labels, np.intp),
                radii=move(fitted.radii, np.float64),
            )
            return HierarchyClassifier(request.dataset(), moved)

        return request, request.run(work), None
