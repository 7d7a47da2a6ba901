"""A run's tables on disk."""

import json
from pathlib import Path

import pandas as pd

from interp.errors import InterpError
from interp.files import atomic
from interp.formats import reading
from interp.report.terminal import as_json

RESULT, CLIPS = "result.json", "clips.parquet"
_REMEDY = "run the same command again to rewrite it"


def write_result(folder: Path, result: pd.DataFrame) -> None:
    with atomic(folder / RESULT) as scratch:
        scratch.write_text(as_json(result), encoding="utf-8")


def read_result(folder: Path) -> pd.DataFrame:
    if not (folder / RESULT).exists():
        raise InterpError(f"The run in {folder} is unfinished; run its command again.")
    with reading(folder / RESULT, "a run's result", _REMEDY):
        stored = json.loads((folder / RESULT).read_bytes(), object_hook=_with_nan)
        result = pd.DataFrame(stored["rows"])
        result.attrs = stored["meta"]
    return result


def read_clips(folder: Path) -> pd.DataFrame:
    with reading(folder / CLIPS, "a table", _REMEDY):
        return pd.read_parquet(folder / CLIPS)


def _with_nan(record: dict[str, object]) -> dict[str, object]:
    return {key: float("nan") if value is None else value for key, value in record.items()}


def write_tables(folder: Path, result: pd.DataFrame, clips: pd.DataFrame, csv: bool = False) -> None:
    """With `csv`, or if an earlier command asked for it, the clips are also written for spreadsheets."""
    with atomic(folder / CLIPS) as scratch:
        clips.to_parquet(scratch)
    write_result(folder, result)
    if csv or (folder / "clips.csv").exists():
        with atomic(folder / "clips.csv") as scratch:
            # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
            clips.replace(r"^([=+\-@\t\r])(?!\d*\.?\d+$)", r"'\1", regex=True).to_csv(
                scratch, index=False, encoding="utf-8-sig"
            )
