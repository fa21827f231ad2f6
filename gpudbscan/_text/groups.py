"""The first stage: reduce the rows to small groups, each with a centroid."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize
from threadpoolctl import ThreadpoolController

from .matrices import in_columns, squared_lengths


def _fit_stage(stage: Any, rows: Any, serial: bool) -> None:
    # Mini-batches are too small to gain from OpenMP, which stalls on a busy machine and hangs
    # after a fork.
    with ThreadpoolController().select(user_api="openmp").limit(limits=1 if serial else None):
        stage.fit(rows)


class Groups:
    """A fitted first stage. Groups that got no row are left out.

    The stage sees only the used columns of sparse input, since its centres are dense. It sees
    unit rows if only angles matter. Otherwise it sees dense input relative to the median, since
    k-means expands |x - c|² and loses large offsets.
    """

    def __init__(self, X: Any, angular: bool) -> None:
        self.width, self.dtype, self.angular = X.shape[1], X.dtype, angular
        self.columns, self.origin = None, np.zeros((), X.dtype)
        if sparse.issparse(X):
            used = np.unique(X.indices[X.data != 0])
            self.columns = used if len(used) else np.zeros(1, int)
        elif not angular:
            sample = X[:: max(1, len(X) // 1000)]
            median = np.quantile(sample, 0.5, axis=0, method="lower")
            # Shift only columns that lie far from zero, since a user's stage may measure angles.
            self.origin = np.where(abs(median) > 10 * abs(sample - median).mean(axis=0), median, 0)

    def prepare(self, X: Any) -> Any:
        """Return rows as the stage sees them."""
        X = X.astype(self.dtype, copy=False)
        if self.angular and not np.isin(np.sqrt(squared_lengths(X)).round(5), (0, 1)).all():
            X = normalize(X)
        if self.columns is not None:
            return in_columns(sparse.csr_array(X), self.columns)
        X = X.toarray() if sparse.issparse(X) else X
        return X - self.origin if self.origin.any() else X

    def fit(self, rows: Any, first_stage: Any, count: int, random_state: Any) -> np.ndarray:
        """Fit a copy of the stage on prepared rows, and return the group of each."""
        stage = MiniBatchKMeans(count) if first_stage is None else clone(first_stage)
        given = stage.get_params()
        if (given.get("n_clusters") or 0) > rows.shape[0]:
            stage.set_params(n_clusters=rows.shape[0])
        if given.get("random_state", 0) is None:
            stage.set_params(random_state=random_state)
        if isinstance(given.get("init"), np.ndarray):
            start = self.prepare(given["init"])
            stage.set_params(init=start.toarray() if sparse.issparse(start) else start)
        self.default_stage = first_stage is None
        _fit_stage(stage, rows, serial=self.default_stage)
        if not (hasattr(stage, "cluster_centers_") and hasattr(stage, "labels_")):
            raise ValueError(
                f"first_stage must set cluster_centers_ and labels_, and {first_stage!r} does not"
            )
        labels, centres = stage.labels_, stage.cluster_centers_
        used = np.unique(labels[labels >= 0])
        if not len(used):
            raise ValueError(f"first_stage={first_stage!r} put no row into a group")
        centres = centres if len(used) == centres.shape[0] else centres[used]
        self.stage, self.centres = stage, centres.toarray() if sparse.issparse(centres) else centres
        self.numbers = np.full(stage.cluster_centers_.shape[0] + 1, -1)
        self.numbers[used] = np.arange(len(used))
        return self._settle(rows, labels)

    def export(self) -> dict[str, Any]:
        """Return plain data, in which the default stage is just its centres."""
        names = "width", "dtype", "angular", "columns", "origin", "centres", "numbers"
        stage = self.stage.cluster_centers_ if self.default_stage else self.stage
        return {name: getattr(self, name) for name in names} | {"stage": stage}

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        groups = cls.__new__(cls)
        vars(groups).update(data, default_stage=isinstance(data["stage"], np.ndarray))
        if groups.default_stage:
            centres = np.array(data["stage"])
            # scikit-learn predicts only after a fit. Run a short one, then put the centres back.
            groups.stage = MiniBatchKMeans(len(centres), init=centres, max_iter=1, random_state=0)
            _fit_stage(groups.stage, centres, serial=True)
            groups.stage.cluster_centers_ = centres
        return groups

    def predict(self, X: Any) -> np.ndarray:
        rows = self.prepare(X)
        predicts = hasattr(self.stage, "predict")
        return self._settle(rows, self.stage.predict(rows) if predicts else np.full(X.shape[0], -1))

    def _settle(self, rows: Any, labels: np.ndarray) -> np.ndarray:
        """Renumber the stage's labels. A row in no group, or a dropped one, joins the nearest."""
        groups = self.numbers[labels]
        lost = np.flatnonzero(groups < 0)
        if len(lost):
            groups[lost] = pairwise_distances_argmin(rows[lost], self.centres)
        return groups

    def centroids(self) -> Any:
        """Return the centres in the columns of the input, sparse if that was."""
        if self.columns is None:
            return self.centres + self.origin.astype(np.float64)
        narrow = sparse.csr_array(self.centres)
        parts = narrow.data, self.columns[narrow.indices], narrow.indptr
        return sparse.csr_array(parts, shape=(narrow.shape[0], self.width))
