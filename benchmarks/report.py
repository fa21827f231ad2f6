"""Results as Markdown tables."""

from collections.abc import Iterable

from benchmarks.limits import Limit
from benchmarks.run import Row


def table_line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"


def table_head(*titles: str) -> str:
    return table_line(titles) + "\n" + "|---" * len(titles) + "|"


ROWS_HEAD = table_head(
    *("Row", "gpudbscan", "Fastest peer", "Ratio", "Target", "Peak MB / target"),
    *("Clusters (peer's)", "Checked", "Result"),
)
LIMITS_HEAD = table_head("Figure", "Measured", "At most", "Result")


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def row_line(row: Row) -> str:
    ours = peer = ratio = memory = clusters = ""
    if row.seconds is not None:
        ours = duration(row.seconds)
    if row.clusters is not None:
        clusters = f"{row.clusters:,}"
    if row.fastest_peer and row.ratio:
        fastest = row.peers[row.fastest_peer]
        bound = "over " if fastest["stopped"] else ""
        peer = f"{row.fastest_peer} {bound}{duration(fastest['seconds'])}"
        ratio = bound + times(row.ratio)
        if fastest["clusters"] is not None:
            clusters += f" ({fastest['clusters']:,})"
    if row.memory is not None and row.memory_target:
        memory = f"{row.memory / 1e6:,.0f} / {row.memory_target / 1e6:,.0f}"
    targets = [times(row.target)] if row.target else []
    targets += [duration(row.target_seconds)] if row.target_seconds else []
    result = "; ".join(filter(None, [_verdict(row), *row.notes]))
    cells = ours, peer, ratio, ", ".join(targets), memory, clusters, row.checked, result
    return table_line([row.name, *cells])


def limit_line(figure: Limit) -> str:
    result = "met" if figure.value <= figure.limit else "**missed**"
    measured, limit = (
        format(value, ",.0f" if value >= 100 else ".3g") + figure.unit
        for value in (figure.value, figure.limit)
    )
    return table_line([figure.name, measured, limit, result])


def _verdict(row: Row) -> str:
    if row.failed:
        return "**failed**"
    if row.seconds is None:
        return ""
    missed = {
        "ratio": row.target and row.ratio and row.ratio < row.target,
        "time": row.target_seconds and row.seconds > row.target_seconds,
        "memory": row.memory_target and row.memory and row.memory > row.memory_target,
    }
    if any(missed.values()):
        return "**missed " + ", ".join(name for name, miss in missed.items() if miss) + "**"
    return "no peer ran" if row.target and row.ratio is None else "met"
