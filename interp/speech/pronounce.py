"""Words to ARPAbet phones with stress: the CMU dictionary that pocketsphinx ships, else the speller."""

import textwrap
from functools import cache, lru_cache
from pathlib import Path

from pocketsphinx import get_model_path

from interp.speech.spelling import VOWELS, add_stress, guess_phones

_WEAK = frozenset(
    (
        *("a", "an", "the", "and", "or", "but", "as", "at", "by", "for", "from", "in", "of", "to", "with"),
        *("am", "is", "are", "was", "were", "be", "been", "has", "have", "had", "can", "will", "would"),
        *("he", "she", "it", "we", "you", "they", "me", "him", "her", "them", "my", "his", "its", "your"),
        *("our", "their", "that", "than", "if", "it's"),
    )
)
_USUAL = {"was": "W AH Z", "live": "L IH V", "read": "R IY D", "wind": "W IH N D", "ay": "EY"}
_LONGEST = 24


@lru_cache(maxsize=100_000)
def pronounce(word: str) -> tuple[str, ...]:
    """Phones for one of `spoken_words`. Function words carry no stress."""
    if known := _USUAL.get(word) or _dictionary().get(word):
        phones = tuple(known.split())
        if word in _WEAK:
            return tuple(phone + "0" if phone in VOWELS else phone for phone in phones)
        return add_stress(word, phones)
    if word.endswith("'s"):
        stem = pronounce(word[:-2])
        if stem[-1] in ("S", "Z", "SH", "ZH", "CH", "JH"):
            return (*stem, "IH0", "Z")
        return (*stem, "S" if stem[-1] in ("P", "T", "K", "F", "TH") else "Z")
    letters = word.replace("'", "")
    guess = [phone for part in textwrap.wrap(letters, _LONGEST) for phone in guess_phones(part)]
    if guess and set(letters) & set("aeiouy"):
        return tuple(guess)
    return tuple(phone for letter in letters for phone in pronounce(letter))


@cache
def _dictionary() -> dict[str, str]:
    lines = Path(get_model_path("en-us/cmudict-en-us.dict")).read_text(encoding="utf-8").splitlines()
    return dict(line.split(" ", 1) for line in lines)
