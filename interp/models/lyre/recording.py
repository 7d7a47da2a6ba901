"""A real recording as Lyre's frames: phone alignment plus pitch and energy, in its voice's range."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from interp.models.lyre.kokoro import UNIT
from interp.models.lyre.tokens import SYMBOLS, Melody
from interp.speech.align import align
from interp.speech.clip import Clip
from interp.speech.prosody import loudness_track, pitch_track, semitones

_LOUD = 7.5  # Lyre's energy on its loud vowels
_DB_PER_ENERGY = 4.3
_LONGEST_QUIET = 0.3  # seconds kept before and after the speech


def transcribe(clip: Clip, symbols: Sequence[int]) -> tuple[Melody, np.ndarray]:
    """The melody with which `clip` says `symbols`, and each frame's (start, end) in the clip.

    The clip's median pitch and its loud level become Lyre's, so only their course survives.
    """
    edges = _edges(clip, [SYMBOLS[symbol].rstrip("012") for symbol in symbols])
    times = np.stack([edges[:-1], edges[1:]], axis=1)

    def within(moments: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        bounds = np.searchsorted(moments, times).clip(max=len(moments) - 1)
        return [values[start : max(end, start + 1)] for start, end in bounds]

    moments, hertz = pitch_track(clip.audio, clip.rate)
    parts = within(moments, semitones(hertz))
    pitch = np.array([np.nanmedian(part) if np.isnan(part).mean() <= 0.5 else np.nan for part in parts])
    if not np.isnan(pitch).all():
        pitch -= np.nanmedian(pitch)
    level = np.array([part.mean() for part in within(*loudness_track(clip.audio, clip.rate))])
    energy = np.maximum(_LOUD + (level - np.percentile(level, 85)) / _DB_PER_ENERGY, -9.3)
    return Melody(np.array(symbols), np.diff(edges) / UNIT, pitch, energy), times


def _edges(clip: Clip, names: list[str]) -> np.ndarray:
    """Boundaries in seconds. Symbols that the aligner didn't place, such as spaces, share the gaps."""
    heard = align(clip.audio, clip.rate, clip.text or "").query("phone != 'SIL'")
    edges = np.full(len(names) + 1, np.nan)
    for ours, theirs, count in SequenceMatcher(None, names, list(heard.phone), False).get_matching_blocks():
        edges[ours : ours + count] = heard.start.iloc[theirs : theirs + count]
        edges[ours + 1 : ours + count + 1] = heard.end.iloc[theirs : theirs + count]
    edges[0] = max(0, heard.start.iloc[0] - _LONGEST_QUIET)
    edges[-1] = min(clip.seconds, heard.end.iloc[-1] + _LONGEST_QUIET)
    places, known = np.arange(len(edges)), ~np.isnan(edges)
    edges = np.interp(places, places[known], edges[known])
    # Each frame lasts at least one unit, which a space between two words takes from the first.
    slack = np.minimum.accumulate((edges - places * UNIT)[::-1])[::-1]
    return np.maximum(slack, 0) + places * UNIT
