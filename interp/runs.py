"""Resumable work: a folder with a versioned header, a lock, and units that are whole or absent."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from interp.errors import InterpError
from interp.files import atomic
from interp.formats import check_version, reading

FORMAT = 1
HEADER = "run.json"


@dataclass(frozen=True)
class Run:
    """An open run folder. A unit of work is done once `finish` has stored its record."""

    folder: Path

    def record(self, unit: str) -> Any:
        """The record of a finished unit, or None."""
        path = self.folder / "units" / f"{unit}.json"
        if not path.exists():
            return None
        with reading(path, "a record of finished work", "delete it to redo that work"):
            return json.loads(path.read_bytes())

    def finish(self, unit: str, record: object) -> None:
        """Mark a unit as done. Write its other files first."""
        _write_json(self.folder / "units" / f"{unit}.json", record)


def read_header(folder: Path, kind: str) -> dict[str, Any]:
    """The settings of the `kind` of run that `folder` holds."""
    if not (folder / HEADER).is_file():
        raise InterpError(f"{folder} is not a {kind} folder: it has no {HEADER}.")
    header = _header(folder)
    if header.get("kind") != kind:
        raise InterpError(f"{folder} holds something other than a {kind} run; choose another folder.")
    return header["settings"]


def kind_of(folder: Path) -> str | None:
    """The kind of run that `folder` holds, if any."""
    return _header(folder).get("kind") if (folder / HEADER).is_file() else None


@contextmanager
def open_run(folder: str | Path, kind: str, settings: Mapping[str, object]) -> Iterator[Run]:
    """Start or resume a run. `settings` is all that would change a finished unit, and must match."""
    folder = Path(folder).expanduser()
    check_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InterpError(f"{folder} is in use by another run; wait, or choose another folder.") from None
    with lock:
        wanted = json.loads(json.dumps(settings))
        if not (folder / HEADER).exists():
            _write_json(folder / HEADER, {"format": FORMAT, "kind": kind, "settings": wanted})
        stored = read_header(folder, kind)
        if changed := sorted(key for key in stored | wanted if stored.get(key) != wanted.get(key)):
            raise InterpError(
                f"{folder} was made with other settings ({', '.join(changed)}); "
                "use the same ones, or choose another folder."
            )
        yield Run(folder)


def check_free(folder: Path) -> None:
    """Refuse a place that holds anything but a run, so that no one's files are overwritten."""
    if folder.is_file() or (not (folder / HEADER).exists() and any(folder.glob("[!.]*"))):
        raise InterpError(f"{folder} holds files that are not a run; choose a new or empty folder.")


def _header(folder: Path) -> dict[str, Any]:
    """Empty for another program's file of the same name."""
    with reading(folder / HEADER, "a run's header", "run its command again into a new folder"):
        header = json.loads((folder / HEADER).read_bytes())
        if not isinstance(header, dict) or not {"format", "kind"} <= header.keys():
            return {}
        check_version(folder, header["format"], FORMAT)
        return {"kind": header["kind"], "settings": dict(header["settings"])}


def _write_json(path: Path, value: object) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1), encoding="utf-8")
