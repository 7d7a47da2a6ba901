"""The bundled sentence sets, and users' own."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from interp.emotions import EMOTIONS, canonical
from interp.errors import InterpError
from interp.files import ASSETS, read_text
from interp.models.speaker import LONGEST_TEXT
from interp.sheets import JSON_SUFFIXES, read_rows

MOST_SENTENCES = 10_000
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b]")
_ONE_SENTENCE = re.compile(r"""(?:".*[.!?…]["”’']*"|(?:[^,;\t]|[,;](?=[ "”]))*[.!?…]["”’']*)?""")


def bundled(name: str) -> list[str]:
    """The sentences for an emotion, `flat` for none, or `test`: other flat ones, which no direction sees."""
    name = canonical(name)
    if name not in (*EMOTIONS, "test"):
        raise InterpError(f"There are no sentences for '{name}'; choose from {', '.join(EMOTIONS[1:])}.")
    return read_sentences(ASSETS / "sentences" / f"{name}.txt")


def read_sentences(path: str | Path) -> list[str]:
    """One text a line, or the `text` column of a table. Blank lines are skipped."""
    path = Path(path).expanduser()
    lines = [line.strip() for line in read_text(path).split("\n")]
    suffix = path.suffix.lower()
    # A sheet of nothing but sentences needs no header.
    if suffix in JSON_SUFFIXES or (
        suffix in (".csv", ".tsv") and not all(map(_ONE_SENTENCE.fullmatch, lines))
    ):
        texts = read_rows(path, ["text"])["text"].to_dict()
    else:
        texts = {number: _unquoted(line) for number, line in enumerate(lines, 1) if line}
    for number, text in texts.items():
        if _CONTROL.search(text):
            raise InterpError(f"{path}, line {number}: a control character; save it as plain UTF-8 text.")
        if not any(map(str.isalnum, text)):
            raise InterpError(f"{path}, line {number}: {text[:40]!r} has nothing to say; delete the line.")
        if len(text) > LONGEST_TEXT:
            raise InterpError(
                f"{path}, line {number}: {len(text):,} characters; split it to {LONGEST_TEXT:,} at most."
            )
    return tidy(list(texts.values()), str(path))


def _unquoted(line: str) -> str:
    """A spreadsheet puts quotes around a cell that holds a delimiter or a quote."""
    quoted = _QUOTED.fullmatch(line)
    return quoted[1].replace('""', '"') if quoted and set(quoted[1]) & set(',;"') else line


def tidy(texts: str | Sequence[str], source: str = "The list of texts") -> list[str]:
    """Texts with single spaces, each once: a repeat would get the same clip and count twice."""
    listed = [texts] if isinstance(texts, str) else texts
    spaced = (" ".join(unicodedata.normalize("NFC", text).split()) for text in listed)
    kept = list(dict.fromkeys(filter(None, spaced)))
    if not kept:
        raise InterpError(f"{source} has no words; give at least one sentence.")
    if len(kept) > MOST_SENTENCES:
        raise InterpError(f"{source} has {len(kept):,} sentences; give {MOST_SENTENCES:,} at most.")
    return kept
