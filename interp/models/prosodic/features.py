"""Six features at 62.5 frames a second, which hold the prosody and little of the words."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft, rfftfreq

from interp.speech.audio import RATE
from interp.speech.prosody import HIGHEST, pitch_track

VERSION = 1  # of the definitions here, which a checkpoint's tokens depend on
WINDOW, HOP = 800, 256  # 50 ms and 16 ms
# Each feature's fixed range, and its weight in the K-means. Pitch and formants are scaled by their logarithm.
FEATURES = {
    "f0": (np.log(40), np.log(HIGHEST), 3.0),
    "f0_bandwidth": (0, 60, 0.5),
    "f1": (np.log(150), np.log(1200), 0.5),
    "f2": (np.log(500), np.log(3500), 0.5),
    "power": (-80, 0, 2.0),
    "snr": (-20, 30, 1.0),
}
LOW, HIGH, WEIGHTS = np.array(list(FEATURES.values()), np.float32).T
_FFT, _ORDER, _FORMANT_BAND = 1024, 10, 150
_HZ = rfftfreq(_FFT, 1 / RATE)[: _FFT // 4 + 1].astype(np.float32)  # up to 4 kHz


def prosodic_features(wave: np.ndarray) -> np.ndarray:
    """(frames, 6) from 0 to 1, for a 16 kHz wave. An unvoiced frame has 0 for pitch and its bandwidth."""
    if len(wave) < WINDOW:
        return np.zeros((0, len(FEATURES)), np.float32)
    view = sliding_window_view(wave, WINDOW)[::HOP]
    times, track = pitch_track(wave, RATE)
    centres = (np.arange(len(view)) * HOP + WINDOW / 2) / RATE
    f0 = track[np.rint(np.interp(centres, times, np.arange(len(times)))).astype(int)].astype(np.float32)
    values = np.concatenate([_measure(view[n : n + 2000], f0[n : n + 2000]) for n in range(0, len(f0), 2000)])
    return np.nan_to_num((values - LOW) / (HIGH - LOW)).clip(0, 1).astype(np.float32)


def nearest_tokens(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each frame's token: the nearest of the (tokens, 6) centres, by weighted distance."""
    points, centres = features * WEIGHTS, centres * WEIGHTS
    return ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)


def _measure(view: np.ndarray, f0: np.ndarray) -> np.ndarray:
    view = view - view.mean(axis=1, keepdims=True)
    spectrum = np.abs(rfft(view * np.hanning(WINDOW).astype(np.float32), _FFT)[:, : len(_HZ)]) ** 2 + 1e-12
    low = _HZ < 1.5 * HIGHEST
    offsets = _HZ[low] - f0[:, None]
    harmonic = spectrum[:, low] * (np.abs(offsets) < f0[:, None] / 2)
    bandwidth = np.sqrt((harmonic * offsets**2).sum(axis=1) / (harmonic.sum(axis=1) + 1e-20))
    f1, f2 = _formants(spectrum)
    near = (np.abs(_HZ - f1[:, None]) < _FORMANT_BAND) | (np.abs(_HZ - f2[:, None]) < _FORMANT_BAND)
    snr = 10 * np.log10(((spectrum * near).sum(axis=1) + 1e-20) / (spectrum * ~near).sum(axis=1))
    power = 10 * np.log10((view**2).mean(axis=1) + 1e-10)
    return np.stack([np.log(f0), bandwidth, np.log(f1), np.log(f2), power, snr], axis=1)


def _formants(spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two lowest peaks of a linear prediction's envelope, in Hz; NaN where it has none."""
    emphasis = 1.94 - 1.94 * np.cos(np.pi * _HZ / _HZ[-1]) + 1e-3
    lags = irfft(spectrum * emphasis)[:, : _ORDER + 1].astype(float)
    lags = lags / lags[:, :1]
    distances = np.abs(np.subtract.outer(np.arange(_ORDER), np.arange(_ORDER)))
    weights = np.linalg.solve(lags[:, distances] + 1e-6 * np.eye(_ORDER), lags[:, 1:, None])[..., 0]
    inverse = np.abs(rfft(np.c_[np.ones(len(lags)), -weights].astype(np.float32), _FFT // 2))
    middle = inverse[:, 1:-1]
    peaks = ((middle < inverse[:, :-2]) & (middle <= inverse[:, 2:]) & (_HZ[1:-1] > 150)).cumsum(axis=1)
    f1, f2 = (np.where(peaks[:, -1] >= n, _HZ[1:-1][(peaks >= n).argmax(axis=1)], np.nan) for n in (1, 2))
    return f1, f2
