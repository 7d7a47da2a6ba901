"""Tables of clips: a CSV or JSON Lines manifest, a folder of audio, or audio files."""

import os
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from interp.errors import InterpError
from interp.sheets import column_key, read_rows
from interp.speech.audio import FORMATS, SUFFIXES

Source = str | Path | Sequence[str | Path]

_OTHER_SOUND = (".aac", ".aif", ".aiff", ".amr", ".mkv", ".mov", ".mp4", ".sph", ".webm", ".wma")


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
        elif path.suffix.lower() in _OTHER_SOUND:
            raise InterpError(f"{one} is in a format that is not read; save it as {FORMATS}.")
        elif path.exists():
            parts.append(_manifest(path))
        else:
            raise InterpError(f"{one} does not exist; name audio files, a folder or a manifest.")
    return pd.concat(parts, ignore_index=True)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """A manifest's column, by a name in any letter case."""
    if (key := column_key(name)) not in table:
        have = ", ".join(other for other in table if other != "file")
        raise InterpError(f"The clips have no '{name}' column (only {have}); give a manifest that has one.")
    return table[key]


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
    return read_rows(Path(path).expanduser(), required).reset_index(drop=True)


def _manifest(path: Path) -> pd.DataFrame:
    table, folder = read_rows(path, ["path"]), path.parent.resolve()
    table["file"] = [_resolve(folder, written) for written in table["path"]]
    for line, written, file in table.loc[
        ~table["path"].str.contains(".", regex=False), ["path", "file"]
    ].itertuples():
        if not os.path.isfile(file):
            raise InterpError(
                f"{path}, line {line}: '{written}' names no file; add its .wav or the like, or delete it."
            )
    return table


def _resolve(folder: Path, written: str) -> str:
    """Windows writes backslashes, and macOS stores an accent apart from its letter."""
    name = os.path.expanduser(written.replace("\\", "/"))
    file = os.path.join(folder, name)
    if name.isascii():
        return file
    forms = (os.path.join(folder, form) for form in (name, normalize("NFC", name), normalize("NFD", name)))
    return next(filter(os.path.exists, forms), file)
