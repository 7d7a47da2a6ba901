"""Results on stdout, as a table or as JSON. A result is a DataFrame with its provenance in `attrs`."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_json(result: pd.DataFrame) -> None:
    print(as_json(result))


def as_json(result: pd.DataFrame) -> str:
    """`{"meta": ..., "rows": ...}`. A missing value is null."""
    versions = {name: version(name) for name in ("interp", "torch", "transformers")}
    rows = json.loads(result.to_json(orient="records"))
    text = json.dumps({"meta": {**result.attrs, "versions": versions}, "rows": rows}, default=str)
    return json.dumps(json.loads(text, parse_constant=lambda _: None))


def print_table(result: pd.DataFrame, columns: Sequence[str] | None = None) -> None:
    """Print the chosen columns, never cutting a cell short. Cells are plain text, not markup."""
    shown = result if columns is None else result[list(columns)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in shown.columns:
        table.add_column(Text(str(name)), justify="right" if shown[name].dtype.kind in "fiu" else "left")
    for row in shown.itertuples(index=False):
        table.add_row(*(Text(cell_text(value)) for value in row))
    Console(width=1000).print(table)


def cells(table: pd.DataFrame) -> dict[str, Any]:
    """A table as the pages' `grid` macro takes it."""
    return {"columns": list(table.columns), "rows": table.astype(object).map(cell_text).to_numpy().tolist()}


def cell_text(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:z.3f}" if isinstance(value, float) else str(value)
