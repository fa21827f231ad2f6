"""The README's chart: our time beside the fastest other library's, on the headline inputs."""

import json
from pathlib import Path

from benchmarks.report import duration, times
from benchmarks.run import Row

OURS, THEIRS = "#1f6fb2", "#b4b4b4"
#: The rows that are drawn, and their inputs in plain words.
INPUTS = {
    "uniform-2d": "2 million 2-D points, evenly spread",
    "blobs-2d": "2 million 2-D points in dense blobs",
    "uniform-3d": "2 million 3-D points",
    "lidar": "One LiDAR scan",
    "gps": "565,000 GPS points",
    "blobs-16d": "100,000 rows of 16 columns",
    "embeddings-0.25": "50,000 sentence embeddings",
    "sparse": "8,580 documents as tf-idf",
    "batch": "2,000 small sets of points",
}
PEERS = {"intelex": "scikit-learn-intelex"}


def draw(results: Path, picture: Path) -> None:
    from matplotlib.figure import Figure

    saved = json.loads(results.read_text())
    rows = [Row(**row) for row in saved["rows"] if row["name"] in INPUTS]
    rows = [row for row in rows if row.ratio and not row.failed]
    if not rows:
        raise SystemExit(f"{results} has no headline row that was timed beside a peer")

    figure = Figure(figsize=(9, 1 + 0.52 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for y, row in enumerate(rows):
        assert row.fastest_peer
        assert row.seconds
        assert row.ratio
        peer, name = row.peers[row.fastest_peer], PEERS.get(row.fastest_peer, row.fastest_peer)
        over = "over " if peer["stopped"] else ""
        ours = f"gpudbscan, {duration(row.seconds)}: {over}{times(row.ratio)} as fast"
        theirs = f"{name}, {over}{duration(peer['seconds'])}"
        # Each pair of bars has its own scale, on which the longer one is 1.
        bars = (y - 0.19, 1 / row.ratio, OURS, ours), (y + 0.19, 1, THEIRS, theirs)
        for middle, share, colour, text in bars:
            length = share * min(row.ratio, 1)
            axes.barh(middle, length, 0.36, color=colour)
            ink = OURS if colour == OURS else "#555555"
            axes.text(length + 0.01, middle, text, va="center", fontsize=9, color=ink)
    axes.set(xlim=(0, 1.45), ylim=(len(rows) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(rows)), [INPUTS[row.name] for row in rows])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    machine = saved["machine"]
    cpu = f"{machine['cpu']}, {machine['cores']} cores"
    hardware = cpu if saved["backend"] == "numpy" else machine["gpu"] or cpu
    figure.suptitle(
        f"Time for DBSCAN, beside the fastest other library ({hardware})", weight="bold"
    )
    figure.savefig(picture, dpi=130)
