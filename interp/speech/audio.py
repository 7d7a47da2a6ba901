"""Reading sound, resampling it, and telling speech from quiet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from interp.errors import InterpError
from interp.speech.clip import Clip

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")
FORMATS = "WAV, FLAC, MP3, Ogg, Opus or M4A"
# libsndfile has no AAC, stops early in an MP3 that lacks a length header, and can't read such a FLAC.
_FFMPEG_SUFFIXES = (".flac", ".mp3", ".m4a")
_CONTAINERS = "aac,flac,matroska,mov,mp3,ogg,wav"  # no playlists, which would open other files
MAX_SECONDS = 2 * 3600
RATE = 16_000  # what every model that listens here expects
HOP = 0.01  # seconds between the frames of a track
SILENCE_DB = -75.0
PAUSE = 0.2  # a shorter gap is part of the speech around it, such as the closure of a stop


def read_audio(path: str | Path) -> Clip:
    """A WAV, FLAC, MP3, Ogg, Opus or M4A file as a mono clip at its own sample rate."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InterpError(f"{path} is not a file; check the path.")
    audio, rate = _read_ffmpeg(path) if path.suffix.lower() in _FFMPEG_SUFFIXES else _read_sndfile(path)
    if not np.isfinite(audio).all():
        raise InterpError(f"{path} holds samples that are not numbers; export it again.")
    return Clip(audio, rate)


def _read_sndfile(path: Path) -> tuple[np.ndarray, int]:
    try:
        with soundfile.SoundFile(path) as file:
            _check_length(path, file.frames / file.samplerate)
            blocks = [np.zeros(0, np.float32)]
            while len(block := file.read(2**20, dtype="float32", always_2d=True)):
                blocks.append(block.mean(axis=1))
            return np.concatenate(blocks), file.samplerate
    except soundfile.SoundFileError:
        raise _unreadable(path) from None


def _read_ffmpeg(path: Path) -> tuple[np.ndarray, int]:
    import av

    options = {"format_whitelist": _CONTAINERS}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=options) as container,
        ):
            _check_length(path, (container.duration or 0) / av.time_base)
            planar, blocks, seconds = av.AudioResampler(format="fltp", frame_size=2**16), [], 0.0
            for frame in _decoded(container):
                for part in planar.resample(frame):
                    blocks.append(part.to_ndarray().mean(axis=0))
                    seconds += part.samples / part.sample_rate
                    _check_length(path, seconds)  # the header may hold no length
            return np.concatenate(blocks), part.sample_rate
    except (av.FFmpegError, OSError, IndexError, ValueError):
        raise _unreadable(path) from None


def _decoded(container: Any) -> Iterator[Any]:
    """Each frame, then the None that flushes a resampler."""
    from av import InvalidDataError

    for packet in container.demux(audio=0):
        try:
            yield from packet.decode()
        except InvalidDataError:
            if container.format.name != "mp3":  # which may have tags and lyrics between its frames
                raise
    yield None


def _unreadable(path: Path) -> InterpError:
    return InterpError(f"{path} could not be read as audio; save it as {FORMATS}.")


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise InterpError(f"{path} is longer than {MAX_SECONDS // 3600} hours; cut it into shorter files.")


def resample(audio: np.ndarray, rate: int, target: int) -> np.ndarray:
    """Float32 audio at the `target` rate."""
    audio = np.asarray(audio, dtype=np.float32)
    return audio if rate == target else soxr.resample(audio, rate, target)


def frames(audio: np.ndarray, rate: int, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Centre times [frames], about `HOP` apart, and a view [frames, samples] of the audio around each."""
    size, hop = round(seconds * rate), round(HOP * rate)
    if not len(audio):
        return np.zeros(0), np.zeros((0, size), np.float32)
    padded = np.pad(audio, (size // 2, size - size // 2 - 1), mode="symmetric")
    view = sliding_window_view(padded, size)[::hop]
    return np.arange(len(view)) * hop / rate, view


def loudness_track(audio: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Times in seconds, and the level of the 30 ms around each in dB re full scale (at least -100)."""
    times, view = frames(audio, rate, 0.03)
    power = np.einsum("ij,ij->i", view, view) / view.shape[1] - view.mean(axis=1) ** 2
    return times, 10 * np.log10(np.maximum(power, 1e-10))


def speech_spans(audio: np.ndarray, rate: int) -> np.ndarray:
    """Start and end [spans, 2], in seconds, of each stretch of sound between pauses.

    The test is level alone: within 30 dB of the clip's loud frames, and clear of its noise floor.
    """
    times, db = loudness_track(audio, rate)
    if not (db > SILENCE_DB).any():
        return np.zeros((0, 2))
    peak, floor = np.percentile(db[db > db.max() - 40], 95), np.percentile(db, 5)
    loud = db > max(peak - 30, min(floor + 7, peak - 6), SILENCE_DB)
    edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2)
    spans = np.append(times, len(audio) / rate)[edges]
    spans = spans[spans[:, 1] - spans[:, 0] > 0.045]  # clicks
    if not len(spans):
        return spans
    pause = spans[1:, 0] - spans[:-1, 1] >= PAUSE
    return np.stack([spans[np.r_[True, pause], 0], spans[np.r_[pause, True], 1]], axis=1)


def speech_mask(audio: np.ndarray, rate: int, starts: ArrayLike, ends: ArrayLike) -> np.ndarray:
    """Which of the time spans, in seconds, are at least half speech rather than quiet."""
    starts, ends = np.asarray(starts, dtype=float), np.asarray(ends, dtype=float)
    spans = speech_spans(audio, rate)
    if not len(spans):
        return np.zeros(starts.shape, dtype=bool)
    lengths = spans[:, 1] - spans[:, 0]
    so_far = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1).ravel()
    inside = np.interp(ends, spans.ravel(), so_far) - np.interp(starts, spans.ravel(), so_far)
    return (inside > 0) & (inside >= (ends - starts) / 2)
