"""What is known of each frame from its sound alone."""

import numpy as np
import pandas as pd

from interp.speech.audio import speech_mask
from interp.speech.clip import Clip
from interp.speech.prosody import loudness_track, pitch_track, semitones


def describe(clip: Clip, times: np.ndarray) -> pd.DataFrame:
    """For (frames, 2) times: `speech`, `pitch` in semitones re 100 Hz (NaN if unvoiced), `loudness` in dB."""
    starts, ends = times.T
    at, hz = pitch_track(clip.audio, clip.rate)
    return pd.DataFrame(
        {
            "start": starts,
            "end": ends,
            "speech": speech_mask(clip.audio, clip.rate, starts, ends),
            "pitch": _mean_over(at, semitones(hz), starts, ends),
            "loudness": _mean_over(*loudness_track(clip.audio, clip.rate), starts, ends),
        }
    )


def _mean_over(times: np.ndarray, values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A track's mean in each span; NaN where it is missing for over half of the span."""
    first = np.searchsorted(times, starts - 1e-6).clip(max=len(times) - 1)
    last = np.maximum(np.searchsorted(times, ends - 1e-6), first + 1)
    sums, counts = (np.r_[0, np.cumsum(x, dtype=float)] for x in (np.nan_to_num(values), ~np.isnan(values)))
    known = counts[last] - counts[first]
    means = (sums[last] - sums[first]) / np.maximum(known, 1)
    return np.where(2 * known >= last - first, means, np.nan).astype(np.float32)
