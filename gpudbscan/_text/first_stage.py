"""The first stage: reduce the rows to small groups, each with a centroid."""

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from threadpoolctl import ThreadpoolController

from gpudbscan import _backends
from gpudbscan._api.reading import inputs
from gpudbscan.typing import BackendName, Seed

from .matrices import Rows, Sample, backend_for, column_uses, in_columns, squared_lengths, unit_rows
from .neighbours import nearest

#: Of dense input, the default stage sees at most this many rows, or 50 for each centroid.
SAMPLE_SIZE = 20_000


def _k_means_plus_plus(
    rows: np.ndarray, count: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Pick rows by k-means++. scikit-learn's version takes ten times as long."""
    exact, chosen = rows.astype(np.float64), [random_state.randint(len(rows))]
    squares, gaps = squared_lengths(exact), np.full(len(rows), np.inf)
    for draw in random_state.random_sample(count - 1):
        last = chosen[-1]
        gaps = np.minimum(gaps, abs(squares + squares[last] - exact @ (2 * exact[last])))
        odds = gaps.cumsum()
        chosen.append(odds.searchsorted(draw * odds[-1]))
    return rows[chosen]


class FirstStage:
    """The groups that a *stage*, k-means or the user's estimator, makes. Empty ones are left out.

    The stage sees only the used `columns` of sparse input, since its centres are dense. If only
    angles matter (`angular`), it sees unit rows. Otherwise it sees dense input relative to an
    `origin`, since k-means expands |x - c|² and loses large offsets.
    """

    def __init__(self, X: Rows, angular: bool) -> None:
        self.width, self.dtype, self.angular = X.shape[1], X.dtype, angular
        self.columns, self.origin = None, np.zeros((), X.dtype)
        if inputs.is_sparse(X):
            used, _ = column_uses(X)
            self.columns = used if len(used) else np.zeros(1, int)
        elif not angular:
            sample = _backends.to_host(X[:: max(1, len(X) // 1000)])
            median = np.quantile(sample, 0.5, axis=0, method="lower")
            # Shift only columns that lie far from zero, since a user's stage may measure angles.
            self.origin = np.where(abs(median) > 10 * abs(sample - median).mean(axis=0), median, 0)

    def prepare(self, X: Rows) -> Rows:
        """Return rows as the stage sees them. Dense rows stay where they are."""
        X = X.astype(self.dtype, copy=False)
        if self.columns is not None:
            X = sparse.csr_array(_backends.to_host(X))
            if self.angular and not np.isin(np.sqrt(squared_lengths(X)).round(5), (0, 1)).all():
                X = normalize(X)
            return in_columns(X, self.columns)
        X = X.toarray() if inputs.is_sparse(X) else X
        if self.angular:
            return unit_rows(X)
        return X - _backends.namespace(X).asarray(self.origin) if self.origin.any() else X

    def fit(
        self,
        backend: BackendName,
        X: Rows,
        first_stage: BaseEstimator | None,
        count: int,
        random_state: Seed,
    ) -> tuple[np.ndarray, Sample]:
        """Fit a copy of `first_stage`, or else k-means with `count` centres.

        Return the group of each row, and the rows that the stage saw.
        """
        most, chosen = max(SAMPLE_SIZE, 50 * count), np.arange(X.shape[0])
        on_sample = first_stage is None and not inputs.is_sparse(X)
        if on_sample and len(chosen) > most:
            chosen = check_random_state(random_state).permutation(chosen)[:most]
        seen = self.prepare(_backends.to_host(X[chosen] if len(chosen) < X.shape[0] else X))
        if first_stage is not None:
            stage = clone(first_stage)
        elif on_sample and self.angular:  # Round topics need small groups, but not even ones.
            rough = {"n_init": 1, "max_iter": 2, "init_size": max(3000, 8 * count)}
            stage = MiniBatchKMeans(count, init=_k_means_plus_plus, compute_labels=False, **rough)
        else:
            stage = MiniBatchKMeans(count)
        self._fit_stage(stage, seen, random_state, serial=first_stage is None)
        if not (on_sample or (hasattr(stage, "cluster_centers_") and hasattr(stage, "labels_"))):
            raise ValueError(
                f"first_stage must set cluster_centers_ and labels_, and {first_stage!r} does not"
            )
        centres = stage.cluster_centers_
        self.centres = centres.toarray() if inputs.is_sparse(centres) else centres
        labels = self._nearest(backend, X) if on_sample else stage.labels_
        used = np.unique(labels[labels >= 0])
        if not len(used):
            raise ValueError(f"first_stage={first_stage!r} put no row into a group")
        #: The group of each of the stage's labels. The last entry is for its label -1.
        self.numbers = np.full(len(self.centres) + 1, -1)
        self.numbers[used] = np.arange(len(used))
        self.centres = self.centres[used]
        #: A stage with its own rule for new rows. Otherwise they join the nearest centre.
        self.stage = stage if hasattr(first_stage, "predict") else None
        return self._renumbered(backend, X, labels), Sample(chosen, seen)

    def _fit_stage(
        self, stage: BaseEstimator, rows: Rows, random_state: Seed, serial: bool
    ) -> None:
        """Suit the stage's parameters to the prepared rows, and fit it."""
        given = stage.get_params()
        if (given.get("n_clusters") or 0) > rows.shape[0]:
            stage.set_params(n_clusters=rows.shape[0])
        if given.get("random_state", 0) is None:
            stage.set_params(random_state=random_state)
        if isinstance(given.get("init"), np.ndarray):
            start = self.prepare(given["init"])
            stage.set_params(init=start.toarray() if inputs.is_sparse(start) else start)
        # Mini-batches are too small to gain from OpenMP, which stalls on a busy machine and hangs
        # after a fork.
        with ThreadpoolController().select(user_api="openmp").limit(limits=1 if serial else None):
            stage.fit(rows)

    def predict(self, backend: BackendName, X: Rows) -> np.ndarray:
        if self.stage is None:
            return self._nearest(backend, X)
        return self._renumbered(backend, X, self.stage.predict(self.prepare(X)))

    def _renumbered(self, backend: BackendName, X: Rows, labels: np.ndarray) -> np.ndarray:
        """Turn the stage's labels into groups. A row whose label has none joins the nearest."""
        groups = self.numbers[labels]
        lost = np.flatnonzero(groups < 0)
        if len(lost):
            groups[lost] = self._nearest(backend, X[lost])
        return groups

    def _nearest(self, backend: BackendName, X: Rows) -> np.ndarray:
        rows = self.prepare(X)
        return nearest(backend_for(backend, rows), rows, self.centres)[:, 0].astype(np.intp)

    def centroids(self) -> Rows:
        """Return the centres in the columns of the input, sparse if that was."""
        if self.columns is None:
            return self.centres + self.origin.astype(np.float64)
        narrow = sparse.csr_array(self.centres)
        parts = narrow.data.copy(), self.columns[narrow.indices], narrow.indptr.copy()
        return sparse.csr_array(parts, shape=(narrow.shape[0], self.width))
