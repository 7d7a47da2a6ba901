"""Pitch, loudness, rate and pauses: a second opinion on emotion that needs no trained model."""

import numpy as np
from scipy.fft import irfft, rfft

from interp.speech.audio import RATE, frames, loudness_track, resample, speech_mask, speech_spans
from interp.speech.clip import Clip
from interp.speech.text import spoken_words

__all__ = [
    "CUES",
    "PROSODY",
    "cue_tracks",
    "loudness_track",
    "pitch_track",
    "prosody",
    "semitones",
    "tilt_track",
]

PROSODY = ("pitch", "pitch_range", "loudness", "rate", "pauses")
CUES = ("log_f0", "voicing", "delta_log_f0", "log_energy", "tilt")
LOWEST, HIGHEST = 60, 600  # Hz
_RATE, _WINDOW, _FFT, _UPSAMPLE, _CANDIDATES = 8000, 3 / LOWEST, 576, 2, 6
_CREAK = 9  # semitones under the median; creak drops by an octave, and would pass for a wide range
# Thresholds and costs of the autocorrelation method (Boersma 1993).
_VOICING, _SILENCE, _OCTAVE, _OCTAVE_JUMP, _VOICING_CHANGE = 0.45, 0.03, 0.01, 0.35, 0.14


def semitones(hz: np.ndarray) -> np.ndarray:
    """Semitones re 100 Hz."""
    return 12 * np.log2(hz / 100)


def pitch_track(audio: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Times in seconds, 10 ms apart, and the pitch at each in Hz, NaN where unvoiced."""
    audio = resample(audio, rate, _RATE)
    times, view = frames(audio, _RATE, _WINDOW)
    if not len(times):
        return times, np.zeros(0)
    peak = np.abs(audio - audio.mean()).max() + 1e-12
    blocks = [_candidates(view[start : start + 2000], peak) for start in range(0, len(view), 2000)]
    hz, strength = map(np.concatenate, zip(*blocks, strict=True))
    return times, hz[np.arange(len(hz)), _best_path(np.log2(hz), strength)]


def _autocorrelation(x: np.ndarray) -> np.ndarray:
    lags = irfft(np.abs(rfft(x, _FFT)) ** 2, _FFT * _UPSAMPLE)[..., : _RATE * _UPSAMPLE // LOWEST + 2]
    return lags / (lags[..., :1] + 1e-20)


def _candidates(view: np.ndarray, peak: float) -> tuple[np.ndarray, np.ndarray]:
    """Pitch and strength [frames, candidates]. Each frame's first candidate, NaN, is to be unvoiced."""
    taper = np.hanning(view.shape[1]).astype(np.float32)
    tapered = (view - view.mean(axis=1, keepdims=True)) * taper
    r = _autocorrelation(tapered) / _autocorrelation(taper)
    first = _RATE * _UPSAMPLE // HIGHEST
    left, middle, right = r[:, first - 1 : -2], r[:, first:-1], r[:, first + 1 :]
    is_peak = (middle > left) & (middle >= right)
    shift = np.where(is_peak, (right - left) / np.maximum(2 * (2 * middle - left - right), 1e-12), 0)
    hz = _RATE * _UPSAMPLE / (first + np.arange(middle.shape[1]) + shift)
    height = middle + (right - left) * shift / 4
    height = np.minimum(height, 1 / np.maximum(height, 1))
    strength = np.where(is_peak, height - _OCTAVE * np.log2(HIGHEST / hz), -np.inf)
    best = np.argpartition(-strength, _CANDIDATES, axis=1)[:, :_CANDIDATES]
    unvoiced = _VOICING + np.maximum(0, 2 - np.abs(tapered).max(axis=1) / peak * (1 + _VOICING) / _SILENCE)
    return (
        np.column_stack([np.full(len(view), np.nan), np.take_along_axis(hz, best, 1)]),
        np.column_stack([unvoiced, np.take_along_axis(strength, best, 1)]),
    )


def _best_path(octaves: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """The candidate in each frame that gives the most strength, less the cost of jumps (Viterbi)."""
    cost = _OCTAVE_JUMP * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    cost[:, 0, :] = cost[:, :, 0] = _VOICING_CHANGE
    cost[:, 0, 0] = 0
    total, came_from = strength[0], np.zeros(cost.shape[:2], dtype=int)
    for n, step in enumerate(cost):
        options = total - step
        came_from[n] = options.argmax(axis=1)
        total = options.max(axis=1) + strength[n + 1]
    path = [total.argmax()]
    for previous in came_from[::-1]:
        path.append(previous[path[-1]])
    return np.array(path[::-1])


def prosody(clip: Clip) -> dict[str, float]:
    """A clip's prosody. What can't be measured, such as the pitch of a whisper, is NaN.

    `pitch` is the median in semitones re 100 Hz, and `pitch_range` runs from the 10th percentile to the
    90th. `loudness` is the mean power of the speech in dB re full scale. `rate` is the words of the clip's
    text per second of speech, without the `pauses`: the gaps of 0.2 s or more, which are counted.
    """
    found = dict.fromkeys(PROSODY, np.nan)
    spans = speech_spans(clip.audio, clip.rate)
    if not len(spans):
        return found

    def in_speech(times: np.ndarray, values: np.ndarray) -> np.ndarray:
        return values[(np.searchsorted(spans.ravel(), times, side="right") % 2 == 1) & ~np.isnan(values)]

    pitch = semitones(in_speech(*pitch_track(clip.audio, clip.rate)))
    if len(pitch) >= 5:
        low, found["pitch"], high = np.percentile(pitch[pitch > np.median(pitch) - _CREAK], [10, 50, 90])
        found["pitch_range"] = high - low
    found["loudness"] = 10 * np.log10(np.mean(10 ** (in_speech(*loudness_track(clip.audio, clip.rate)) / 10)))
    if words := spoken_words(clip.text or ""):
        found["rate"] = len(words) / (spans[:, 1] - spans[:, 0]).sum()
    found["pauses"] = len(spans) - 1
    return {name: float(value) for name, value in found.items()}


def tilt_track(audio: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Times in seconds, and the slope of the spectrum at each in dB an octave, from 100 to 3,400 Hz."""
    times, view = frames(resample(audio, rate, _RATE), _RATE, 0.032)
    hz = np.fft.rfftfreq(view.shape[1], 1 / _RATE)
    band = (hz >= 100) & (hz <= 3400)
    power = np.abs(rfft(view * np.hanning(view.shape[1]).astype(np.float32))[:, band]) ** 2
    octaves = np.log2(hz[band]) - np.log2(hz[band]).mean()
    return times, 10 * np.log10(power + 1e-12) @ octaves / (octaves @ octaves)


def cue_tracks(audio: np.ndarray, rate: int) -> np.ndarray:
    """The `CUES` [frames, 5], 20 ms apart from time 0 on, with NaN where one is undefined.

    Log F0 needs voice, and its change since the frame before needs voice in both, with no jump of over half
    an octave, which is the tracker's or creak. Energy needs some signal, and tilt needs speech.
    """
    audio = resample(audio, rate, RATE)
    tracks = [track(audio, RATE)[1][::2] for track in (pitch_track, loudness_track, tilt_track)]
    hz, db, tilt = (track[: min(map(len, tracks))] for track in tracks)
    times, change = np.arange(len(hz)) * 0.02, np.diff(np.log(hz), prepend=np.nan)
    return np.column_stack(
        [
            np.log(hz),
            ~np.isnan(hz),
            np.where(np.abs(change) <= np.log(2) / 2, change, np.nan),
            np.where(db > -100, db * np.log(10) / 10, np.nan),
            np.where(speech_mask(audio, RATE, times - 0.01, times + 0.01), tilt, np.nan),
        ]
    ).astype(np.float32)
