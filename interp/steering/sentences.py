"""The bundled sentence sets, and users' own."""

from collections.abc import Sequence
from pathlib import Path

from interp.emotions import EMOTIONS, canonical
from interp.errors import InterpError
from interp.files import ASSETS

MOST_SENTENCES = 10_000


def bundled(name: str) -> list[str]:
    """The sentences for an emotion, `flat` for none, or `test`: other flat ones, which no direction sees."""
    name = canonical(name)
    if name not in (*EMOTIONS, "test"):
        raise InterpError(f"There are no sentences for '{name}'; choose from {', '.join(EMOTIONS[1:])}.")
    return read_sentences(ASSETS / "sentences" / f"{name}.txt")


def read_sentences(path: str | Path) -> list[str]:
    """One text a line, in UTF-8. Blank lines are skipped."""
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InterpError(f"{path} is not UTF-8 text; save it as UTF-8, with one sentence a line.")
    return tidy(text.splitlines(), str(path))


def tidy(texts: str | Sequence[str], source: str = "The list of texts") -> list[str]:
    """Texts with single spaces, each once: a repeat would get the same clip and count twice."""
    spaced = (" ".join(text.split()) for text in ([texts] if isinstance(texts, str) else texts))
    kept = list(dict.fromkeys(filter(None, spaced)))
    if not kept:
        raise InterpError(f"{source} has no words; give at least one sentence.")
    if len(kept) > MOST_SENTENCES:
        raise InterpError(f"{source} has {len(kept):,} sentences; give {MOST_SENTENCES:,} at most.")
    return kept
