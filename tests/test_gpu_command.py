"""A rehearsal of `python -m benchmarks gpu`."""

import json

from benchmarks import gpu
from benchmarks.__main__ import parse


def _run(tmp_path, options):
    path = tmp_path / "results.json"
    status = gpu.main(parse(["gpu", "--json", str(path), "--scale", "2e-4", *options.split()]))
    return status, json.loads(path.read_text())


def test_rows_are_timed_checked_and_tuned(simulated, tmp_path):
    status, results = _run(tmp_path, "--steps rows constants --only blobs-2d --commit abc")
    (row,) = results["rows"]
    assert (status, results["commit"], results["machine"]["gpu"]) == (0, "abc", "simulated device")
    assert row["checked"].startswith("all")
    assert row["launches"]["walk[Count]"][0] == 1
    assert "direct_leaves" in [constant["name"] for constant in results["constants"]]


def test_a_wrong_label_fails_the_run(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "gpudbscan._backends.cuda.backend.CupyBackend.may_hold_any", lambda *a: False
    )
    status, results = _run(tmp_path, "--steps rows --only uniform-2d")
    assert status == 1
    assert results["rows"][0]["checked"].startswith("WRONG")


def test_steps_without_time_are_named(simulated, tmp_path):
    _, results = _run(tmp_path, "--steps rows --only uniform-2d --minutes 0 --check-seconds 0")
    assert (results["rows"], results["not run"]) == ([], ["uniform-2d"])
