"""CSV and JSON Lines tables as people save them."""

import csv
import io
import json
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from interp.emotions import canonical
from interp.errors import InterpError
from interp.files import read_text

MAX_ROWS = 1_000_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_HEADER_LINES = 20  # the header is among the first so many
_SPELLINGS = {"path": ("path", "file_name", "filename", "file")}
_TEXT_COLUMNS = ("path", "text", "speaker", "emotion")
_BLANK = ("na", "n/a", "#n/a", "nan", "null")
_NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def read_rows(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """A table whose index is each row's line in the file. No `required` column may have an empty cell."""
    content, required = read_text(path), [column_key(name) for name in required]
    if content.count("\n") > MAX_ROWS + _HEADER_LINES:
        raise InterpError(f"{path} has more than {MAX_ROWS:,} rows; split it into several files.")
    is_json = path.suffix.lower() in JSON_SUFFIXES
    table, delimiter = (_json_lines(path, content), ",") if is_json else _csv(path, content, required)
    table = table.astype("str").apply(lambda cells: cells.str.strip())
    table = table.mask(table == "").dropna(how="all")
    if table.empty:
        raise InterpError(f"{path} has no rows; add one for each clip or sentence.")
    for name in required:
        written = next((other for other in _spellings(name) if other in table), None)
        if written is None:
            raise InterpError(f"{path} has no '{name}' column (only {', '.join(table)}); add or rename one.")
        table = table.rename(columns={written: name})
        if (empty := table[name].isna()).any():
            raise InterpError(
                f"{path}, line {empty.idxmax()}: the {name} is empty; fill it in or delete the row."
            )
    for name in table.columns.difference(["path"]):
        table[name] = table[name].str.normalize("NFC").str.replace("\xa0", " ")
    labels = table.columns.difference(_TEXT_COLUMNS)
    decimal_commas = delimiter == ";" and any(
        table[name].str.fullmatch(r"-?\d+,\d+").any() for name in labels
    )
    for name in labels:
        table[name] = _numbers_or_text(path, table[name], delimiter, decimal_commas)
    if "emotion" in table:
        named = table["emotion"].map(canonical, na_action="ignore")
        table["emotion"] = named.mask(named.isin(_BLANK))
    for name in table.columns.intersection(["speaker", *required]).difference(["path", "text"]):
        if table[name].dtype == "str":
            _warn_of_twins(path, table[name])
    return table


def column_key(name: str) -> str:
    """A column's name as tables hold it."""
    return name.strip().lower()


def _spellings(name: str) -> tuple[str, ...]:
    return _SPELLINGS.get(name, (name,))


def _json_lines(path: Path, content: str) -> pd.DataFrame:
    """Cells as text, indexed by line number."""
    rows = {}
    for line, text in enumerate(content.split("\n"), 1):
        if text.strip():
            try:
                cells = json.loads(text, parse_int=str, parse_float=str).items()
            except (ValueError, AttributeError):
                raise InterpError(
                    f"{path}, line {line}: not a JSON object; write one on each line."
                ) from None
            rows[line] = {column_key(name): "" if value is None else str(value) for name, value in cells}
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object).fillna("")


def _csv(path: Path, content: str, required: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Cells as text, indexed by line number, and the delimiter."""
    lines = io.StringIO(content).readlines()
    skipped, delimiter, names = _find_header(path, lines, required)
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InterpError(f"{path}, line {skipped}: two columns named '{twice[0]}'; rename or delete one.")
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    rows, line = {}, skipped + 1
    try:
        for cells in reader:
            end = skipped + reader.line_num
            if "\n" in "".join(cells):  # a line break in a cell, or a stray quote that swallowed rows
                next(csv.reader(lines[line - 1 : end], reader.dialect, strict=True))
            if "".join(cells[len(names) :]).strip():
                raise InterpError(
                    f"{path}, line {line}: {len(cells)} cells under {len(names)} column names; "
                    f"name each column, and put double quotes around any cell that holds a {delimiter!r}."
                )
            cells = (cells + [""] * len(names))[: len(names)]
            if column_key(cells[0]) != names[0] or list(map(column_key, cells)) != names:
                rows[line] = cells  # joined files repeat their header
            line = end + 1
    except csv.Error:
        raise InterpError(
            f"{path}, line {line}: a double quote is never closed, or a cell has over "
            f"{csv.field_size_limit():,} characters; mend the cell."
        ) from None
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)
    return table.drop(columns="", errors="ignore"), delimiter


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number of lines up to the header's end, its delimiter and its names.

    A title or a row may hold a required name too. The header has the most of them, then of bare words.
    """
    found = []
    for number, line in enumerate(lines[:_HEADER_LINES], 1):
        # In a table of one column, a comma is part of the cell.
        for delimiter in [mark for mark in ",;\t|" if mark in line] or ["\x1f"]:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            names = list(map(column_key, cells))
            while names and not names[-1]:
                names.pop()
            if matches := sum(not set(names).isdisjoint(_spellings(name)) for name in required):
                words = sum(cell.strip('"\n').isidentifier() for cell in line.split(delimiter))
                rank = matches, words, -number, len(names)
                found.append((rank, (number, delimiter, names)))
    if not found:
        raise InterpError(
            f"{path} has no '{required[0]}' column; add a header row that names {', '.join(required)}."
        )
    return max(found)[1]


def _numbers_or_text(path: Path, cells: pd.Series, delimiter: str, decimal_commas: bool) -> pd.Series:
    """A column as numbers, if it holds nothing else. Ids such as 007 stay text."""
    given = cells[cells.notna() & ~cells.str.lower().isin([*_BLANK, "none", "-"])].str.replace("−", "-")
    numeric = given.str.fullmatch(_NUMBER)
    if numeric.sum() * 2 <= len(given) or given.str.match(r"0\d").any():
        return cells

    def place(among: pd.Series) -> str:
        return f"{path}, line {among.index[0]}: {cells.name} '{among.iloc[0]}'"

    commas, points = (given[numeric & given.str.contains(mark, regex=False)] for mark in ",.")
    if not numeric.all():
        if len(commas) or len(points):  # whole numbers may be names, such as takes 1, 2 and 2b
            raise InterpError(f"{place(given[~numeric])} is not a plain number; mend or empty the cell.")
        warnings.warn(
            f"{place(given[~numeric])} is not a plain number, so that column is text.", stacklevel=2
        )
        return cells
    for marked, suspect in ((commas, delimiter != ";"), (points, decimal_commas)):
        if len(marked) and (
            (len(commas) and len(points)) or (suspect and marked.str.fullmatch(_THOUSANDS).all())
        ):
            raise InterpError(
                f"{place(marked)} could hold a decimal mark or a thousands mark; "
                "write every number with a decimal point and no other mark."
            )
    return pd.to_numeric(given.str.replace(",", ".")).reindex(cells.index)


def _warn_of_twins(path: Path, groups: pd.Series) -> None:
    """One speaker or story under two names would lie on both sides of a split. Excel turns 007 into 7."""
    names = groups.dropna().drop_duplicates()
    plain = names.str.normalize("NFKC").str.lower().str.lstrip("0").str.rstrip(".")
    if (again := plain.duplicated()).any():
        line = again.idxmax()
        warnings.warn(
            f"{path}, line {line}: {groups.name} '{names[line]}' is not counted as "
            f"'{names[plain == plain[line]].iloc[0]}'; spell them alike if they are the same.",
            stacklevel=2,
        )
