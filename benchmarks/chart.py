"""The README's chart: our time beside the fastest other library's, on the headline inputs."""

import argparse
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
    "fit-gaussian-2d": "HDBSCAN of 1 million 2-D points",
    "fit-blobs-16d": "HDBSCAN of 50,000 rows of 16 columns",
}
PEERS = {
    "intelex": "scikit-learn-intelex",
    "hdbscan_rs": "hdbscan-rs",
    "fast_plscan": "PLSCAN",
    "dbscan": "the dbscan package",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, nargs="+", help="saved by `targets` and `hierarchy`")
    parser.add_argument("picture", type=Path)


def main(options: argparse.Namespace) -> int:
    from matplotlib.figure import Figure

    runs = [json.loads(path.read_text()) for path in options.results]
    rows = [Row(**row) for run in runs for row in run["rows"] if row["name"] in INPUTS]
    rows = [row for row in rows if row.ratio and not row.failed]
    if not rows:
        raise SystemExit("the results have no headline row that was timed beside a peer")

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
    machine = runs[0]["machine"]
    cpu = f"{machine['cpu']}, {machine['cores']} cores"
    hardware = cpu if runs[0].get("backend", "numpy") == "numpy" else machine["gpu"] or cpu
    figure.suptitle(f"Time beside the fastest other library ({hardware})", weight="bold")
    figure.savefig(options.picture, dpi=130)
    return 0
