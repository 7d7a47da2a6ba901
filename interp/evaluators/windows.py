"""What the judge hears of a clip: speech at one level over one noise floor, in windows of training length."""

from functools import cache

import numpy as np

from interp.evaluators.damage import coloured_noise, rms
from interp.speech.audio import RATE, speech_spans

LONGEST = 3.5  # seconds; nearly all of the acted training clips are shorter
MARGIN = 0.1  # seconds kept around speech
LONGEST_PAUSE = 1.0
LEVEL = 0.05
FLOOR_DB = 28


@cache
def _floor() -> np.ndarray:
    hiss = coloured_noise(round(LONGEST * RATE) + 1, np.random.default_rng(0), slope=1)
    return (hiss * LEVEL * 10 ** (-FLOOR_DB / 20)).astype(np.float32)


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
