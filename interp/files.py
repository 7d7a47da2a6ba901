"""The cache folder and its keys, reading text, and writes that never leave half a file."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from interp.errors import InterpError

ASSETS = Path(__file__).parent / "assets"
MAX_TEXT_BYTES = 10**9


def cache_path(*parts: str) -> Path:
    """A place in the cache, which `INTERP_CACHE` can move."""
    return Path(os.environ.get("INTERP_CACHE") or user_cache_path("interp"), *parts)


def digest(value: object) -> str:
    """A short, stable key for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A short key for a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_text(path: Path) -> str:
    """A user's UTF-8 file, without its byte-order mark and with plain line ends."""
    if not path.is_file():
        raise InterpError(f"{path} is not a file; check the path.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InterpError(f"{path} is over {MAX_TEXT_BYTES // 10**9} GB; give a smaller text file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise InterpError(
            f"{path}, line {line}: not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)."
        ) from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a new folder, that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)
