"""What the judge hears of a clip: speech at one level over one noise floor, in windows of training length."""

from functools import cache

import numpy as np

from interp.evaluators.damage import coloured_noise, rms
from interp.speech.audio import RATE, loudness_track, speech_mask, speech_spans
from interp.speech.prosody import pitch_track

LONGEST = 3.5  # seconds; nearly all of the acted training clips are shorter
MARGIN = 0.1  # seconds kept around speech
LONGEST_PAUSE = 1.0
LEVEL = 0.05
FLOOR_DB = 28
STEADY_DB = 4
TIMELINE_WINDOW, TIMELINE_HOP = 1.0, 0.25


@cache
def _floor() -> np.ndarray:
    hiss = coloured_noise(round(LONGEST * RATE) + 1, np.random.default_rng(0), slope=1)
    return (hiss * LEVEL * 10 ** (-FLOOR_DB / 20)).astype(np.float32)


def is_noise(audio: np.ndarray) -> bool:
    """Whether the sound in 16 kHz audio is steady and unvoiced. A judge takes that for a sad whisper."""
    spans = (speech_spans(audio, RATE) * RATE).astype(int)
    if not len(spans):
        return False
    sound = audio[spans[0, 0] : spans[-1, 1]]
    syllables = np.convolve(loudness_track(sound, RATE)[1], np.full(10, 0.1), "valid")
    low, high = np.percentile(syllables, [5, 95])
    return bool(high - low < STEADY_DB and np.isnan(pitch_track(sound, RATE)[1]).mean() > 0.9)


def levelled(window: np.ndarray) -> np.ndarray:
    """Remove the recording's gain, and bury its own noise floor, which gives quiet acting away."""
    window = window - window.mean()
    return window * np.float32(LEVEL / rms(window)) + _floor()[: len(window)]


def speech_windows(audio: np.ndarray) -> list[np.ndarray]:
    """Equal windows over the speech in 16 kHz audio, without its long pauses. Silence gives none."""
    spans = speech_spans(audio, RATE)
    keep = np.zeros(len(audio), dtype=bool)
    for n, (start, end) in enumerate(spans):
        before = MARGIN if n == 0 else LONGEST_PAUSE / 2
        after = MARGIN if n == len(spans) - 1 else LONGEST_PAUSE / 2
        keep[max(round((start - before) * RATE), 0) : round((end + after) * RATE)] = True
    if not keep.any():
        return []
    count = int(np.ceil(keep.sum() / (LONGEST * RATE)))
    return [levelled(window) for window in np.array_split(audio[keep], count)]


def timeline_windows(audio: np.ndarray) -> tuple[np.ndarray, list[np.ndarray | None]]:
    """Centre times and raw windows along 16 kHz audio. One that is under half speech is None."""
    size, hop = min(round(TIMELINE_WINDOW * RATE), len(audio)), round(TIMELINE_HOP * RATE)
    starts = np.arange(0, len(audio) - size + 1, hop)
    spoken = speech_mask(audio, RATE, starts / RATE, (starts + size) / RATE) & (not is_noise(audio))
    windows = [audio[start : start + size] if ok else None for start, ok in zip(starts, spoken, strict=True)]
    return (starts + size / 2) / RATE, windows
