"""Ways to spoil 16 kHz speech that leave its emotion alone, for training judges and for testing them."""

from collections.abc import Callable

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from interp.speech.audio import RATE, resample
from interp.speech.clip import Clip

Damage = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def spoiled(clip: Clip, kind: Damage, rng: np.random.Generator) -> Clip:
    return Clip(kind(resample(clip.audio, clip.rate, RATE), rng).astype(np.float32), RATE)


def rms(audio: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(audio, dtype=float)))) + 1e-12


def _filtered(audio: np.ndarray, response: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply a zero-phase filter, given as its gain at each frequency in Hz."""
    size = next_fast_len(len(audio) + 1024, real=True)
    return irfft(rfft(audio, size) * response(rfftfreq(size, 1 / RATE)), size)[: len(audio)]


def coloured_noise(samples: int, rng: np.random.Generator, slope: float) -> np.ndarray:
    """Noise of unit power that falls as frequency ** -slope: 0 is white, 1 pink and 2 brown."""
    shaped = _filtered(rng.standard_normal(samples), lambda hz: np.maximum(hz, 80) ** (-slope / 2))
    return shaped / rms(shaped)


def _mixed(audio: np.ndarray, other: np.ndarray, snr: float) -> np.ndarray:
    return audio + other * (rms(audio) / rms(other) * 10 ** (-snr / 20))


def noise(audio: np.ndarray, rng: np.random.Generator, snr: float, slope: float) -> np.ndarray:
    return _mixed(audio, coloured_noise(len(audio), rng, slope), snr)


def band(audio: np.ndarray, low: float, high: float) -> np.ndarray:
    """Keep `low` to `high` Hz, with the slopes of eighth-order Butterworth filters."""
    return _filtered(audio, lambda hz: ((1 + (low / (hz + 1)) ** 16) * (1 + (hz / high) ** 16)) ** -0.5)


def equaliser(audio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another microphone: random bumps, and a tilt of up to 3 dB an octave."""
    octaves = np.linspace(-4, 3, 10)  # re 1 kHz
    db = rng.normal(0, 4, len(octaves)) + rng.uniform(-3, 3) * octaves
    return _filtered(audio, lambda hz: 10 ** (np.interp(np.log2((hz + 1) / 1000), octaves, db) / 20))


def reverb(audio: np.ndarray, rng: np.random.Generator, rt60: float, direct_db: float) -> np.ndarray:
    """A room whose tail falls 60 dB in `rt60` seconds and lies `direct_db` below the direct sound."""
    taps = round(rt60 * RATE)
    room = rng.standard_normal(taps) * 10 ** (-3 * np.arange(taps) / taps)
    room *= 10 ** (-direct_db / 20) / np.linalg.norm(room)
    room[0] = 1
    size = next_fast_len(len(audio) + taps, real=True)
    return irfft(rfft(audio, size) * rfft(room, size), size)[: len(audio)]


def clipping(audio: np.ndarray, share: float) -> np.ndarray:
    """Flatten the largest `share` of the samples."""
    limit = np.quantile(np.abs(audio), 1 - share)
    return np.clip(audio, -limit, limit)


def _pieces(audio: np.ndarray, seconds: float) -> list[np.ndarray]:
    return np.split(audio, np.arange(0, len(audio), round(seconds * RATE))[1:])


def dropouts(audio: np.ndarray, rng: np.random.Generator, share: float, seconds: float) -> np.ndarray:
    return np.concatenate([piece * (rng.random() >= share) for piece in _pieces(audio, seconds)])


def stutter(audio: np.ndarray, rng: np.random.Generator, share: float, seconds: float) -> np.ndarray:
    """Play a `share` of the frames three times, as a speech model does when it sticks."""
    return np.concatenate([np.tile(x, 3 if rng.random() < share else 1) for x in _pieces(audio, seconds)])


def hum(audio: np.ndarray, snr: float) -> np.ndarray:
    harmonics = np.arange(1, 9)[:, None]
    waves = np.sin(2 * np.pi * 50 * harmonics * np.arange(len(audio)) / RATE) / harmonics
    return _mixed(audio, waves.sum(axis=0), snr)


def crackle(audio: np.ndarray, rng: np.random.Generator, snr: float) -> np.ndarray:
    return _mixed(audio, rng.standard_normal(len(audio)) * (rng.random(len(audio)) < 30 / RATE), snr)


def echo(audio: np.ndarray, seconds: float, gain: float) -> np.ndarray:
    return audio + gain * np.pad(audio, (round(seconds * RATE), 0))[: len(audio)]


def quantised(audio: np.ndarray, bits: int) -> np.ndarray:
    step = np.abs(audio).max() / 2 ** (bits - 1) + 1e-12
    return np.round(audio / step) * step


def at_random(audio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random mix of the kinds in `TRAINED`, at random strengths."""
    between = rng.uniform
    if rng.random() < 0.15:
        audio = stutter(audio, rng, between(0.04, 0.2), between(0.03, 0.12))
    if rng.random() < 0.3:
        audio = reverb(audio, rng, between(0.15, 0.9), between(-3, 12))
    if rng.random() < 0.65:
        audio = equaliser(audio, rng)
    if rng.random() < 0.25:
        audio = band(audio, rng.choice([0, between(100, 500)]), between(1800, 7000))
    if rng.random() < 0.15:
        audio = clipping(audio, between(0.01, 0.25))
    if rng.random() < 0.5:
        audio = noise(audio, rng, between(5, 28), between(-0.3, 2))
    if rng.random() < 0.15:
        audio = dropouts(audio, rng, between(0.03, 0.2), between(0.02, 0.08))
    return audio.astype(np.float32)


TRAINED: dict[str, Damage] = {
    "white noise": lambda x, rng: noise(x, rng, snr=10, slope=0),
    "pink noise": lambda x, rng: noise(x, rng, snr=10, slope=1),
    "low-pass": lambda x, rng: band(x, 0, 2000),
    "telephone": lambda x, rng: band(x, 300, 3400),
    "reverb": lambda x, rng: reverb(x, rng, rt60=0.6, direct_db=0),
    "clipping": lambda x, rng: clipping(x, share=0.15),
    "dropouts": lambda x, rng: dropouts(x, rng, share=0.1, seconds=0.04),
    "stutter": lambda x, rng: stutter(x, rng, share=0.1, seconds=0.085),
    "quieter": lambda x, rng: x * 0.1,
    "louder": lambda x, rng: x * (0.99 / (np.abs(x).max() + 1e-12)),
}
# No judge is fitted on these, so they show whether a judge learnt more than its training damage.
UNSEEN: dict[str, Damage] = {
    "hum": lambda x, rng: hum(x, snr=10),
    "crackle": lambda x, rng: crackle(x, rng, snr=10),
    "echo": lambda x, rng: echo(x, seconds=0.15, gain=0.4),
    "5-bit": lambda x, rng: quantised(x, bits=5),
}
