"""One chart of the ratios in a results file."""

import json
from pathlib import Path

from benchmarks.report import duration, times
from benchmarks.run import Row

MET, MISSED, INK = "#1f6fb2", "#e08a2b", "#222222"


def draw(results: Path, picture: Path) -> None:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    saved = json.loads(results.read_text())
    rows = [Row(**row) for row in saved["rows"]]
    ranked = [(row.ratio, row) for row in rows if row.ratio and not row.failed]
    if not ranked:
        raise SystemExit(f"{results} has no row that was timed beside a peer")
    ranked.sort(key=lambda pair: pair[0])

    figure = Figure(figsize=(9, 1.5 + 0.3 * len(ranked)), layout="constrained")
    axes = figure.subplots()
    details = []
    legend: dict[str, Artist] = {}
    for y, (ratio, row) in enumerate(ranked):
        assert row.fastest_peer
        assert row.seconds
        peer = row.peers[row.fastest_peer]
        bound = ">" if peer["stopped"] else ""
        missed = ratio < (row.target or 1)
        axes.barh(y, ratio - 1, 0.68, left=1, color=MISSED if missed else MET)
        if missed:
            legend["below target"] = Patch(color=MISSED)
        if row.target:
            (legend["target"],) = axes.plot(row.target, y, "|", color=INK, markersize=16, mew=1.5)
        end = (max(ratio, row.target or 1), y)
        axes.annotate(bound + times(ratio), end, (5, 0), textcoords="offset points", va="center")
        theirs = f"{row.fastest_peer} {bound}{duration(peer['seconds'])}"
        details.append(f"{duration(row.seconds)} vs {theirs}")

    low, high = min(1, 0.9 * ranked[0][0]), max(max(r, row.target or 1) for r, row in ranked)
    ticks = [
        step * 10.0**power
        for power in range(-3, 6)
        for step in ((1, 2, 5) if high / low < 500 else (1, 3))
    ]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [times(tick) for tick in ticks])
    axes.set_xlim(low, high * max(1.2, (high / low) ** 0.13))
    axes.set_ylim(-0.6, len(ranked) - 0.4)
    axes.set_yticks(range(len(ranked)), [row.name for _, row in ranked])
    right = axes.secondary_yaxis("right")
    right.set_yticks(range(len(ranked)), details, color="#555555", fontsize=9)
    for side in (axes, right):
        side.tick_params(which="both", length=0)
        side.spines[:].set_visible(False)
    axes.axvline(1, color=INK, linewidth=1)
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.legend(legend.values(), legend.keys(), loc="lower right", framealpha=1, edgecolor="none")
    machine = saved["machine"]
    cpu = f"{machine['cpu']}, {machine['cores']} cores"
    hardware = cpu if saved["backend"] == "numpy" else machine["gpu"] or cpu
    axes.set_xlabel(f"Peer's time ÷ gpudbscan's time, log scale ({hardware})")
    figure.suptitle("gpudbscan's speed against the fastest peer on each input", fontweight="bold")
    figure.savefig(picture, dpi=130)
