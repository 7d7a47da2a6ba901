"""A piece of speech in memory."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from interp.files import atomic


@dataclass(frozen=True, eq=False)
class Clip:
    """Mono float32 `audio` at `rate` Hz. A speaker's clip also says how it was made.

    `stop` is `end` (the stop token), `length` (cut off at the cap) or `empty` (no valid frame).
    """

    audio: np.ndarray = field(repr=False)
    rate: int
    text: str | None = None
    speaker: str | None = None
    model: str | None = None
    seed: int | None = None
    stop: str | None = None
    invalid_frames: int = 0
    tokens: tuple[int, ...] = field(default=(), repr=False)

    @property
    def seconds(self) -> float:
        return len(self.audio) / self.rate

    def save(self, path: str | Path) -> None:
        """Write a 16-bit WAV file."""
        wav = io.BytesIO()  # so that a full disk is an OSError
        soundfile.write(wav, self.audio, self.rate, subtype="PCM_16", format="WAV")
        with atomic(Path(path)) as scratch:
            scratch.write_bytes(wav.getvalue())
