"""From term weights or embeddings to the vectors that are clustered.

They are *projected* on a few directions (`words`, `components`), and then *smoothed*: averaged with
their neighbours until each topic is compact (`smoothing`).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpudbscan._api.reading import transfer
from gpudbscan._api.types import BackendName

from ..matrices import Rows, Sample, working_on
from ..stages.first_stage import SAMPLE_SIZE
from .components import PrincipalComponents
from .smoothing import Smoother, fit_smoother
from .words import LatentSemantics, TfIdf

PROJECTIONS = {kind.name: kind for kind in (LatentSemantics, TfIdf, PrincipalComponents)}


@dataclass
class TopicSpace:
    """A projection and its smoother. Plain tf-idf is neither projected nor smoothed."""

    projection: TfIdf | PrincipalComponents
    smoother: Smoother | None = None

    def fit_embed(
        self, backend: BackendName, rows: Rows, random: np.random.RandomState
    ) -> tuple[Rows, Sample, sparse.csr_array | None]:
        """Fit the space to some rows of term weights or embeddings, of which none is zero.

        Return their vectors, a sample of them before smoothing, and any links within that sample.
        """
        if not isinstance(self.projection, LatentSemantics | PrincipalComponents):
            chosen = random.permutation(rows.shape[0])[:SAMPLE_SIZE]
            return rows, Sample(chosen, rows[chosen]), None
        with working_on(backend, rows) as opened:
            self.projection.fit(opened, rows, random)
            points = self.projection.project(opened, rows)
        # Sparse rows were projected on the host, but their dense points may go to a GPU.
        with working_on(backend, points) as opened:
            points, recipe = transfer.moved(opened, points, np.float32), self.projection.recipe
            self.smoother, vectors, landmarks, links = fit_smoother(opened, points, recipe, random)
        return vectors, landmarks, links

    def embed(self, backend: BackendName, rows: Rows) -> Rows:
        """Return the vectors of new rows."""
        if not (
            self.smoother and isinstance(self.projection, LatentSemantics | PrincipalComponents)
        ):
            return rows
        with working_on(backend, rows) as opened:
            points = self.projection.project(opened, rows)
        with working_on(backend, points) as opened:
            return self.smoother.smooth(opened, transfer.moved(opened, points, np.float32))

    def export(self) -> dict[str, object]:
        smoother = self.smoother and vars(self.smoother)
        return {"kind": self.projection.name, "arrays": vars(self.projection), "smoother": smoother}

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        projection = PROJECTIONS[data["kind"]]()
        vars(projection).update(data["arrays"])
        return cls(projection, data["smoother"] and Smoother(**data["smoother"]))
