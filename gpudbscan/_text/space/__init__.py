"""From term weights or embeddings to the vectors that are clustered.

They are *projected* on a few directions (`words`, `components`), and then *smoothed*: averaged with
their neighbours until each topic is compact (`smoothing`).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpudbscan._api.reading import transfer

from ..matrices import Sample, working_on
from ..neighbours import renumbered
from ..stages.groups import SAMPLE_SIZE
from .components import PrincipalComponents
from .scores import TopicScorer
from .smoothing import Smoother, fit_smoother
from .words import LatentSemantics, TfIdf

PROJECTIONS: dict[str, Any] = {
    kind.name: kind for kind in (LatentSemantics, TfIdf, PrincipalComponents)
}


class Embedded(NamedTuple):
    """The documents of a fit, ready to be clustered."""

    vectors: Any
    #: Some of the documents, as they were before smoothing.
    sample: Sample
    #: The arguments of these names for `CentroidDBSCAN.fit`.
    graph: Any = None
    scoring: Any = None


@dataclass
class Space:
    """A projection and its smoother. Plain tf-idf has no recipe, and gets no smoother."""

    projection: Any
    smoother: Smoother | None = None

    def fit_embed(self, backend: str, rows: Any, random: np.random.RandomState) -> Embedded:
        """Fit the space to some rows of term weights or embeddings, of which none is zero."""
        if (recipe := self.projection.recipe) is None:
            chosen = random.permutation(rows.shape[0])[:SAMPLE_SIZE]
            return Embedded(rows, Sample(chosen, rows[chosen]))
        with working_on(backend, rows) as opened:
            self.projection.fit(opened, rows, random)
            points = self.projection.project(opened, rows)
        # Sparse rows were projected on the host, but their dense points may go to a GPU.
        with working_on(backend, points) as opened:
            points = transfer.moved(opened, points, np.float32)
            self.smoother, vectors, sample, graph = fit_smoother(opened, points, recipe, random)
        links = renumbered(graph, sample.rows, len(vectors))
        return Embedded(vectors, sample, links, partial(TopicScorer, sample, graph, recipe))

    def embed(self, backend: str, rows: Any) -> Any:
        """Return the vectors of new rows."""
        if self.smoother is None:
            return rows
        with working_on(backend, rows) as opened:
            points = self.projection.project(opened, rows)
        with working_on(backend, points) as opened:
            return self.smoother.smooth(opened, transfer.moved(opened, points, np.float32))

    def export(self) -> dict[str, Any]:
        smoother = self.smoother and vars(self.smoother)
        return {"kind": self.projection.name, "arrays": vars(self.projection), "smoother": smoother}

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        projection = PROJECTIONS[data["kind"]]()
        vars(projection).update(data["arrays"])
        return cls(projection, data["smoother"] and Smoother(**data["smoother"]))
