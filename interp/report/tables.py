"""A run's tables on disk."""

from pathlib import Path

import pandas as pd

from interp.files import atomic
from interp.report.terminal import as_json

RESULT, CLIPS = "result.json", "clips.parquet"


def write_tables(folder: Path, result: pd.DataFrame, clips: pd.DataFrame, csv: bool = False) -> None:
    """With `csv`, or if an earlier command asked for it, the per-clip table is also written for spreadsheets."""
    with atomic(folder / CLIPS) as scratch:
        clips.to_parquet(scratch)
    with atomic(folder / RESULT) as scratch:
        scratch.write_text(as_json(result), encoding="utf-8")
    if csv or (folder / "clips.csv").exists():
        with atomic(folder / "clips.csv") as scratch:
            # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
            clips.replace(r"^([=+\-@\t\r])(?!\d*\.?\d+$)", r"'\1", regex=True).to_csv(
                scratch, index=False, encoding="utf-8-sig"
            )
