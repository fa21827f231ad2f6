"""From term weights or embeddings to the vectors that are clustered: project, then smooth."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gpudbscan._api.reading import transfer

from .embeddings import Components
from .groups import SAMPLE_SIZE
from .matrices import Sample, working_on
from .neighbours import renumbered
from .smoothing import Smoother, fit_smoother
from .topic_scores import TopicJudge
from .vectors import TfIdf, Topics

PROJECTIONS: dict[str, Any] = {kind.name: kind for kind in (Topics, TfIdf, Components)}


@dataclass
class Space:
    """A projection and its smoother. Plain tf-idf has no recipe, and gets no smoother."""

    projection: Any
    smoother: Smoother | None = None

    def fit_embed(
        self, backend: str, rows: Any, random: np.random.RandomState
    ) -> tuple[Any, Sample, dict[str, Any]]:
        """Return the vectors, a sample before smoothing, and arguments of `CentroidDBSCAN.fit`."""
        if (recipe := self.projection.recipe) is None:
            chosen = random.permutation(rows.shape[0])[:SAMPLE_SIZE]
            return rows, Sample(chosen, rows[chosen]), {}
        with working_on(backend, rows) as opened:
            self.projection.fit(opened, rows, random)
            points = self.projection.project(opened, rows)
        with working_on(backend, points) as opened:
            points = transfer.moved(opened, points, np.float32)
            self.smoother, vectors, sample, graph = fit_smoother(opened, points, recipe, random)
        links = renumbered(graph, sample.rows, len(vectors))
        scoring = partial(TopicJudge, sample, graph, recipe)
        return vectors, sample, {"graph": links, "scoring": scoring}

    def embed(self, backend: str, rows: Any) -> Any:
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
