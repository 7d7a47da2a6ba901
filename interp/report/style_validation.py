"""The style labels' validation on the terminal and on its page."""

from pathlib import Path
from typing import Any

import pandas as pd

from interp.report.terminal import cells, print_table

_PRINTED = (
    "model",
    "depth",
    "target",
    "classifier",
    "f1",
    "f1_floor",
    "eta2",
    "eta2_null",
    "ari",
    "collapsed",
)


def print_validation(result: pd.DataFrame) -> None:
    print_table(result, _PRINTED)
    print(*result.attrs["notes"], f"Report, plot and table: {result.attrs['out']}", sep="\n")


def content(folder: Path, result: pd.DataFrame) -> dict[str, Any]:
    from interp.report.style_plots import plot_validation

    plot_validation(result, folder / "validation")
    return {"table": cells(result), "notes": result.attrs["notes"]}
