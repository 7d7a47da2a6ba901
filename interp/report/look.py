"""The look that all plots share."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from interp.files import atomic

BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#777777"
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "interp",  # the same result gives the same file
    "text.parse_math": False,
}


def save(figure: Figure, stem: Path) -> None:
    """Write the figure as SVG and as PNG."""
    for suffix in (".svg", ".png"):
        with atomic(stem.with_suffix(suffix)) as scratch:
            figure.savefig(scratch, dpi=130, metadata={"Date": None})
