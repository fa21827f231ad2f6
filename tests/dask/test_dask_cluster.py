"""The Dask driver on worker processes."""

import os
import signal

import numpy as np
import pytest

import gpudbscan

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from gpudbscan.dask import dbscan  # noqa: E402


class Killer(distributed.SchedulerPlugin):
    """Kills the worker that finishes the first task of each of some kinds."""

    def __init__(self, kinds):
        self.waiting, self.killed = set(kinds), []

    def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        kind = str(key).split("-")[0]
        if (start, finish) == ("processing", "memory") and kind in self.waiting:
            self.waiting.remove(kind)
            self.killed.append(self.scheduler.workers[worker].pid)
            os.kill(self.killed[-1], signal.SIGTERM)


@pytest.fixture
def client(tmp_path):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # Even without a dashboard, None takes port 8787.
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def test_labels_stay_equal_when_workers_are_killed(client):
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(0, 45, (2000, 2)), rng.uniform(0, 2, 2000)
    cores, expected = gpudbscan.reference_dbscan(X, 1.2, sample_weight=weights)
    client.register_plugin(Killer(["find_fragments", "label_part"]), name="killer")
    killer = client.cluster.scheduler.plugins["killer"]

    is_core, labels = dbscan(
        da.from_array(X, chunks=300), 1.2, sample_weight=weights, part_rows=250, backend="numpy"
    )

    np.testing.assert_array_equal(labels.compute(), expected)
    np.testing.assert_array_equal(np.flatnonzero(is_core.compute()), cores)
    assert len(set(killer.killed)) == 2
    assert not set(killer.killed) & set(client.run(os.getpid).values())
