"""Tables of clips: a CSV or JSON Lines manifest, a folder of audio, or audio files."""

import csv
import io
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from interp.emotions import canonical
from interp.errors import InterpError
from interp.speech.audio import SUFFIXES

Source = str | Path | Sequence[str | Path]

MAX_ROWS = 1_000_000
_PATH_NAMES = ("path", "file_name", "filename", "file")
_TEXT_COLUMNS = ("path", "text", "speaker", "emotion")
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "-")
_NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"


def read_manifest(source: Source) -> pd.DataFrame:
    """One row a clip, with `path` as it was written, `file` resolved, and the manifest's other columns.

    Column names are in lower case. `text` and `speaker` stay text, `emotion` gets its standard spelling,
    columns of numbers become numbers, and an empty cell is missing. The audio files are not opened.
    """
    sources = [source] if isinstance(source, str | Path) else list(source)
    if not sources:
        raise InterpError("No clips were given; name audio files, a folder or a manifest.")
    parts = []
    for one in sources:
        path = Path(one).expanduser()
        if path.is_dir():
            parts.append(_folder(path))
        elif path.suffix.lower() in SUFFIXES and (path.exists() or len(sources) > 1):
            parts.append(pd.DataFrame({"path": [str(one)], "file": [str(path.resolve())]}))
        elif path.exists():
            parts.append(_manifest(path))
        else:
            raise InterpError(f"{one} does not exist; name audio files, a folder or a manifest.")
    return pd.concat(parts, ignore_index=True)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """A manifest's column, by a name in any letter case."""
    if (key := _key(name)) not in table:
        have = ", ".join(other for other in table if other != "file")
        raise InterpError(f"The clips have no '{name}' column (only {have}); give a manifest that has one.")
    return table[key]


def _key(name: str) -> str:
    return name.strip().lower()


def _folder(folder: Path) -> pd.DataFrame:
    found = sorted(
        path
        for path in folder.rglob("[!.]*")
        if path.suffix.lower() in SUFFIXES and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise InterpError(f"{folder} holds no audio; give a folder of {', '.join(SUFFIXES)} files.")
    return pd.DataFrame({"path": map(str, found), "file": [str(path.resolve()) for path in found]})


def read_table(path: str | Path, required: Sequence[str]) -> pd.DataFrame:
    """A CSV or JSON Lines table, read as a manifest is. Each `required` column must have no empty cell."""
    path, required = Path(path).expanduser(), [_key(name) for name in required]
    if not path.is_file():
        raise InterpError(f"{path} is not a file; give a CSV or JSON Lines table.")
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InterpError(
            f"{path} is neither UTF-8 text nor audio ({', '.join(SUFFIXES)}); save a manifest as CSV UTF-8."
        ) from None
    if content.count("\n") > MAX_ROWS + 1:
        raise InterpError(f"{path} has more than {MAX_ROWS:,} rows; split it into several manifests.")
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    table, delimiter = (_json_lines(path, content), ",") if is_json else _csv(path, content, required)
    table = table.apply(lambda cells: cells.str.strip()).replace("", None).dropna(how="all").astype("str")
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
    for name in table.columns.difference(_TEXT_COLUMNS):
        table[name] = _numbers_or_text(path, table[name], delimiter)
    if "emotion" in table:
        table["emotion"] = table["emotion"].map(canonical, na_action="ignore")
    return table.reset_index(drop=True)


def _manifest(path: Path) -> pd.DataFrame:
    table, folder = read_table(path, ["path"]), path.parent.resolve()
    return table.assign(file=[_resolve(folder, written) for written in table["path"]])


def _spellings(name: str) -> tuple[str, ...]:
    return _PATH_NAMES if name == "path" else (name,)


def _resolve(folder: Path, written: str) -> str:
    """Windows writes backslashes, and macOS stores an accent apart from its letter."""
    file = os.path.join(folder, os.path.expanduser(written.replace("\\", "/")))
    if file.isascii():
        return file
    return next(filter(os.path.exists, (file, normalize("NFC", file), normalize("NFD", file))), file)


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
            rows[line] = {_key(name): "" if value is None else str(value) for name, value in cells}
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object).fillna("")


def _csv(path: Path, content: str, required: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Cells as text, indexed by line number, and the delimiter."""
    lines = io.StringIO(content).readlines()
    skipped, delimiter = _find_header(path, lines, required)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    names, rows, line = [_key(name) for name in next(reader)], {}, skipped + 2
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InterpError(f"{path} has two columns named '{twice[0]}'; rename or delete one.")
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InterpError(
                    f"{path}, line {line}: {len(cells)} cells under {len(names)} column names; "
                    f"put double quotes around any cell that holds a {delimiter!r}."
                )
            if (
                cells
                and "\n" in cells[-1]
                and "".join(lines[line - 1 : skipped + reader.line_num]).count('"') % 2
            ):
                raise csv.Error
            if [_key(cell) for cell in cells] != names:  # joined files repeat their header
                rows[line] = (cells + [""] * len(names))[: len(names)]
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InterpError(
            f"{path}, line {line}: a double quote is never closed; close or remove it."
        ) from None
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)
    return table.drop(columns="", errors="ignore"), delimiter


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> tuple[int, str]:
    wanted = {spelling for name in required for spelling in _spellings(name)}
    for number, line in enumerate(lines[:20]):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            if any(_key(cell).strip('"') in wanted for cell in line.split(delimiter)):
                return number, delimiter
    raise InterpError(
        f"{path} has no '{required[0]}' column; add a header row that names {', '.join(required)}."
    )


def _numbers_or_text(path: Path, cells: pd.Series, delimiter: str) -> pd.Series:
    """A column as numbers, if it holds nothing else. Ids such as 007 stay text."""
    given = cells[cells.notna() & ~cells.str.lower().isin(_MISSING)].str.replace("−", "-")
    if given.empty or not given.str.fullmatch(_NUMBER).all() or given.str.match(r"0\d").any():
        return cells
    commas = given[given.str.contains(",")]
    thousands = commas.map(lambda cell: bool(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell)))
    if len(commas) and (given.str.contains(".", regex=False).any() or (delimiter != ";" and thousands.all())):
        raise InterpError(
            f"{path}, line {commas.index[0]}: the comma in {cells.name} '{commas.iloc[0]}' could mark "
            "decimals or thousands; write the column with decimal points and no separators."
        )
    return pd.to_numeric(given.str.replace(",", ".")).reindex(cells.index)
