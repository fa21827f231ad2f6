"""The figures behind --plot."""

from pathlib import Path
from typing import Any

from .replacing import replacing


def new_axes(inches: tuple[float, float] = (6.4, 4.8)) -> Any:
    """Return axes that need no display. Call it before the work, to find a missing extra early."""
    import matplotlib.figure

    return matplotlib.figure.Figure(figsize=inches, layout="constrained").subplots()


def save_picture(axes: Any, target: Path) -> None:
    with replacing(target) as file:
        axes.figure.savefig(file, format=target.suffix[1:].lower(), dpi=110)
