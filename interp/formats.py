"""What every stored format shares: a version, and one message for a file that can't be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from interp.errors import InterpError


def check_version(path: str | Path, found: int | str, known: int) -> None:
    """Refuse a format that is newer than this code. Every older one opens."""
    if int(found) > known:
        raise InterpError(f"{path} has format {found}, from a newer interp; upgrade to open it.")


@contextmanager
def reading(path: str | Path, what: str, remedy: str) -> Iterator[None]:
    """Turn whatever a missing, cut or foreign file makes its parser raise into one sentence."""
    try:
        yield
    except FileNotFoundError:
        raise InterpError(f"{path} does not exist; check the path, or {remedy}.") from None
    except PermissionError:
        raise
    except (SafetensorError, OSError, EOFError, ValueError, KeyError, TypeError):
        raise InterpError(
            f"{path} can't be read, as it is damaged or not {what}; restore it, or {remedy}."
        ) from None


@contextmanager
def open_tensors(path: str | Path, kind: str, known: int, remedy: str, framework: str) -> Iterator[Any]:
    """A safetensors file whose metadata has this `kind`, and a `format` that is not newer than `known`."""
    with reading(path, f"a {kind}", remedy), safe_open(Path(path).expanduser(), framework) as file:
        if file.metadata()["kind"] != kind:
            raise ValueError(kind)
        check_version(path, file.metadata()["format"], known)
        yield file
