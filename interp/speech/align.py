"""When each phone of a known English text sounds, by pocketsphinx's forced aligner."""

from functools import cache

import numpy as np
import pandas as pd
from pocketsphinx import Decoder

from interp.errors import InterpError
from interp.speech.audio import RATE, resample, speech_spans
from interp.speech.text import spoken_words

MAX_SECONDS = 120  # the aligner's memory grows with the square of the length
_FRAME = 0.01
_NO_WORD = "<[("  # how the aligner's names for silence and noise begin
# An unknown word is aligned as this rough reading of its letters, which holds its place among the others.
_LETTERS = dict(
    zip(
        "abcdefghijklmnopqrstuvwxyz",
        "AA B K D EH F G HH IY JH K L M N OW P K R S T UW V W S IY Z".split(),  # noqa: SIM905
        strict=True,
    )
)


@cache
def _decoder() -> Decoder:
    return Decoder(samprate=RATE, lm=None, bestpath=False, loglevel="FATAL")


def align(audio: np.ndarray, rate: int, text: str) -> pd.DataFrame:
    """One row a phone, with `start` and `end` in seconds, `phone` and `word`.

    Phones are ARPAbet without stress. Silence is `SIL` and has no word. A word that the dictionary lacks
    gets one row with no phone. Audio that can't be fitted to the text at all raises InterpError.
    """
    rows: list[tuple[int, int, str | None, str | None]] = []
    for word in _aligned(audio, rate, spoken_words(text), phones=True).get_alignment():
        name, end = word.name.partition("(")[0], word.start + word.duration
        if name[0] in _NO_WORD:
            rows.append((rows.pop()[0] if rows and rows[-1][2] == "SIL" else word.start, end, "SIL", None))
        elif name[0] == "_":
            rows.append((word.start, end, None, name[1:]))
        else:
            rows += [(phone.start, phone.start + phone.duration, phone.name, name) for phone in word]
    table = pd.DataFrame(rows, columns=["start", "end", "phone", "word"])
    table[["start", "end"]] *= _FRAME
    return table


def word_spans(audio: np.ndarray, rate: int, words: list[str]) -> np.ndarray:
    """(words, 2): when each of the `spoken_words` starts and ends, in seconds."""
    found = _aligned(audio, rate, words, phones=False).seg()
    return _FRAME * np.array([(w.start_frame, w.end_frame + 1) for w in found if w.word[0] not in _NO_WORD])


def _aligned(audio: np.ndarray, rate: int, words: list[str], phones: bool) -> Decoder:
    if len(audio) / rate > MAX_SECONDS:
        raise InterpError(f"Clips over {MAX_SECONDS} s can't be aligned; cut this one into sentences.")
    if not words or not len(speech_spans(audio, rate)):
        raise InterpError("There is nothing to align; give a clip with speech and its text in English.")
    decoder = _decoder()
    names = [word if decoder.lookup_word(word) else _stand_in(decoder, word) for word in words]
    audio = resample(audio, rate, RATE)
    # Digital silence has no spectrum, which upsets the aligner's normalisation; a bit of dither mends it.
    dither = np.random.default_rng(0).normal(0, 1, len(audio))
    pcm = (audio * (20_000 / np.abs(audio).max()) + dither).astype(np.int16).tobytes()
    try:
        decoder.set_align_text(" ".join(names))
        _listen(decoder, pcm)
        if decoder.hyp() is None or len(decoder.hyp().hypstr.split()) < len(names):
            raise RuntimeError("the words were not all found")
        if phones:
            decoder.set_alignment()
            _listen(decoder, pcm)
    except RuntimeError:
        said = " ".join(words)
        raise InterpError(f"The audio could not be aligned with '{said}'; check that it says that.") from None
    return decoder


def _stand_in(decoder: Decoder, word: str) -> str:
    if not decoder.lookup_word(f"_{word}"):
        letters = [a for a, before in zip(word, " " + word, strict=False) if a != before and a in _LETTERS]
        decoder.add_word(f"_{word}", " ".join(_LETTERS[letter] for letter in letters))
    return f"_{word}"


def _listen(decoder: Decoder, pcm: bytes) -> None:
    decoder.reinit_feat()  # forget the noise and channel of the last clip
    decoder.start_utt()
    try:
        decoder.process_raw(pcm, full_utt=True)
    finally:
        decoder.end_utt()
